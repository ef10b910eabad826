"""The packed floats of the 4358 and the 4366c0.

From the top bit down, a word holds the sign and magnitude of the real part (`mantissa` bits), the same of the
imaginary part, and one two's-complement exponent (`exponent` bits).
"""

import numpy as np
from numba import njit

PEAK_BIT = 10  # where Nexmon's own unpacker puts the top bit of a packet's largest value
FLOAT_BIAS, FLOAT_MANTISSA = 127, 23  # powers of two are built from their bits, which vectorises
LOWEST_EXPONENT = -32


@njit(cache=True)
def unpack(words: np.ndarray, bins: np.ndarray, mantissa: int, exponent: int, values: np.ndarray) -> None:
    """Fill `values`, one for each word. `bins` are those that will be used.

    Truncates as Nexmon's unpacker does, so values equal its own, but keeps the scale between packets.
    """
    # A guard subcarrier's junk may be so large that nothing else survives; then truncate nothing.
    for step in (_unit(words, mantissa, exponent), np.float32(2.0**LOWEST_EXPONENT)):
        for i in range(len(words)):
            steps = _scale(words[i], exponent) * (np.float32(1) / step)
            real, imaginary = (
                _part(words[i], mantissa, exponent + mantissa),
                _part(words[i], mantissa, exponent),
            )
            values[i] = complex(np.trunc(real * steps) * step, np.trunc(imaginary * steps) * step)
        for tone in bins:
            if values[tone] != 0:
                return


@njit(cache=True)
def _unit(words: np.ndarray, mantissa: int, exponent: int) -> np.float32:
    """The smallest value of a packet that is not truncated to zero."""
    peak = np.int32(FLOAT_BIAS + LOWEST_EXPONENT << FLOAT_MANTISSA)
    for i in range(len(words)):  # positive floats order as their bits do
        peak = max(peak, np.float32(size(words[i], mantissa, exponent)).view(np.int32))
    return np.int32((peak >> FLOAT_MANTISSA) - PEAK_BIT << FLOAT_MANTISSA).view(np.float32)


@njit(cache=True)
def size(word: int, mantissa: int, exponent: int) -> np.float32:
    """A value with the same top bit as the larger of the word's two parts."""
    either = _bits(word, exponent, mantissa - 1) | _bits(word, exponent + mantissa, mantissa - 1)
    return np.float32(np.int32(either)) * _scale(word, exponent)


@njit(cache=True)
def _part(word: int, mantissa: int, first: int) -> np.float32:
    """The signed mantissa that starts at bit `first`."""
    magnitude = np.float32(_bits(word, first, mantissa - 1))
    return -magnitude if _bits(word, first + mantissa - 1, 1) else magnitude


@njit(cache=True)
def _scale(word: int, exponent: int) -> np.float32:
    half = 1 << exponent - 1
    power = (_bits(word, 0, exponent) ^ half) - half
    return np.int32(power + FLOAT_BIAS << FLOAT_MANTISSA).view(np.float32)


@njit(cache=True)
def _bits(word: int, first: int, count: int) -> np.int32:
    """The casts and `& 31` let the compiler keep to 32-bit lanes."""
    return np.int32(np.uint32(word) >> np.uint32(first & 31) & np.uint32((1 << count) - 1))
