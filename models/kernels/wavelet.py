"""Wavelet shrinkage on the stationary (undecimated) transform, with DF-Loc's threshold function."""

import math

import numba
import numpy as np
import pywt

from firmware_bridge.errors import UserError
from models.kernels.filter import Filter

SIGMA_PER_MEAN_DEVIATION = math.sqrt(math.pi / 2)  # for Gaussian noise
MAX_LEVELS = 6
MAX_NOISE_WINDOW = 100_000
WAVELETS = frozenset(name for family in ("haar", "db", "sym", "coif") for name in pywt.wavelist(family))


def wavelet_delay(wavelet: str, levels: int) -> int:
    """The samples by which the output lags, at every frequency."""
    return (pywt.Wavelet(wavelet).dec_len - 1) * (2**levels - 1)


class WaveletShrinkage(Filter):
    """Removes details under `threshold` standard deviations of the noise, and keeps those far above it.

    The noise is measured on the finest details of about the last `noise_window` samples.
    The time before the first sample is taken to equal it.
    """

    def __init__(self, channels: int, wavelet: str, levels: int, threshold: float, noise_window: int) -> None:
        if wavelet not in WAVELETS:
            raise UserError(f"{wavelet!r} is not an orthogonal wavelet. Use one such as haar, db2 or sym4.")
        if not 0 <= levels <= MAX_LEVELS:
            raise UserError(f"Wavelet levels must be from 0 to {MAX_LEVELS}, not {levels}.")
        if not 0 < threshold < np.inf:
            raise UserError(f"The wavelet threshold must be a positive number, not {threshold}.")
        if not 1 <= noise_window <= MAX_NOISE_WINDOW:
            raise UserError(f"The noise window must be from 1 to {MAX_NOISE_WINDOW}, not {noise_window}.")
        self.channels = channels
        self._bank = np.array(pywt.Wavelet(wavelet).filter_bank)
        self._threshold = threshold * SIGMA_PER_MEAN_DEVIATION
        self._memory = 1 - 1 / noise_window
        slots = 1 << wavelet_delay(wavelet, levels).bit_length()  # a power of two, so that a mask wraps it
        self._rings = np.zeros((3, levels + 1, slots, channels))
        self._noise_sum = np.zeros(channels)
        self._first = np.zeros(channels)
        self._seen = 0

    def in_place(self, samples: np.ndarray) -> None:
        if self._seen == 0 and len(samples):
            self._first[:] = samples[0]
        state = (self._first, self._rings, self._noise_sum, self._seen)
        _filter(samples, *state, self._bank, self._threshold, self._memory)
        self._seen += len(samples)


@numba.njit(cache=True, error_model="numpy")
def _filter(
    samples: np.ndarray,
    first: np.ndarray,
    rings: np.ndarray,
    noise_sum: np.ndarray,
    seen: int,
    bank: np.ndarray,
    threshold: float,
    memory: float,
) -> None:
    smooth, detail, rebuilt = rings[0], rings[1], rings[2]  # each (level, time modulo slots, channel)
    levels, mask, channels = smooth.shape[0] - 1, smooth.shape[1] - 1, smooth.shape[2]
    taps = bank.shape[1]
    for t in range(len(samples)):
        now = (seen + t) & mask
        # Relative to the first sample, the past is zero, as the rings start out.
        for c in range(channels):
            smooth[0, now, c] = samples[t, c] - first[c]

        for level in range(levels):
            coarse, fine = smooth[level + 1, now], detail[level, now]
            for c in range(channels):
                coarse[c] = fine[c] = 0.0
            for tap in range(0, taps, 2):  # in pairs, which halves the writes
                newer = smooth[level, (now - (tap << level)) & mask]
                older = smooth[level, (now - ((tap + 1) << level)) & mask]
                low, next_low, high, next_high = (
                    bank[0, tap],
                    bank[0, tap + 1],
                    bank[1, tap],
                    bank[1, tap + 1],
                )
                for c in range(channels):
                    one, other = newer[c], older[c]
                    coarse[c] += low * one + next_low * other
                    fine[c] += high * one + next_high * other

        for c in range(channels):
            noise_sum[c] = memory * noise_sum[c] + abs(detail[0, now, c])
            rebuilt[levels, now, c] = smooth[levels, now, c]
        noise_count = (1 - memory ** float(seen + t + 1)) / (1 - memory)
        limit_per_sum = threshold / noise_count

        for level in range(levels - 1, -1, -1):
            result, fine = rebuilt[level, now], detail[level, now]
            for c in range(channels):
                fine[c] = _shrink(fine[c], limit_per_sum * noise_sum[c])
                result[c] = 0.0
            wait = (taps - 1) * ((1 << levels) - (2 << level))  # for the coarser levels to come back
            for tap in range(taps):
                then = now - (tap << level)
                coarse, fine = rebuilt[level + 1, then & mask], detail[level, (then - wait) & mask]
                low, high = bank[2, tap] / 2, bank[3, tap] / 2  # undecimated, so everything is there twice
                for c in range(channels):
                    result[c] += low * coarse[c] + high * fine[c]

        for c in range(channels):
            samples[t, c] = rebuilt[0, now, c] + first[c]


@numba.njit(inline="always")
def _shrink(coefficient: float, limit: float) -> float:
    """DF-Loc's Eq. 1: a soft threshold just above the limit, a hard one far above it."""
    size = abs(coefficient)
    if size <= limit:
        return 0.0
    # With exp, the compiler would drop the branch and call it for every coefficient; it leaves expm1 alone.
    return math.copysign(size - 2 * limit / (math.expm1(size / limit - 1) + 2), coefficient)
