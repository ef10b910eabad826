"""The Hampel filter: a sample far from the median of its window is replaced by that median."""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from firmware_bridge.errors import UserError
from models.kernels.filter import Filter

SIGMA_PER_MAD = 1.4826  # for Gaussian noise
MAX_WINDOW = 2001

# Channels go through in blocks of a fixed width, which the compiler turns into whole vectors and which
# keeps a block's windows in the first-level cache.
LANES = 32
RANKS_AT_ONCE = 17  # unrolled, so that the carried value stays in a register
MOST_SKEW = 3  # ranks: about how unevenly the two halves of 201 samples share the lower half
CACHE_LINE_BYTES = 64


class Hampel(Filter):
    """Tests each sample against the `window` samples that end with it; `threshold` is in standard deviations.

    The window holds the raw samples, so a real step passes once it fills half of it. At the start it holds
    only what has been seen, and the median of an even count is the upper one.
    """

    def __init__(self, channels: int, window: int, threshold: float) -> None:
        if not (1 <= window <= MAX_WINDOW and window % 2 == 1):
            raise UserError(f"The Hampel window must be odd and from 1 to {MAX_WINDOW}, not {window}.")
        if not 0 < threshold < np.inf:
            raise UserError(f"The Hampel threshold must be a positive number, not {threshold}.")
        self.channels = channels
        self._limit_mads = threshold * SIGMA_PER_MAD
        self._window, self._seen = window, 0
        self._ring = _empty_slots(channels, math.ceil(window / LANES) * LANES)
        slots = (window // 2 + 1 + RANKS_AT_ONCE) * LANES
        self._ranked = _empty_slots(math.ceil(channels / LANES), 2, slots).view(np.int32)  # infinity's key

    def in_place(self, samples: np.ndarray) -> None:
        _filter(samples, self._ring, self._ranked, self._window, self._seen, self._limit_mads)
        self._seen += len(samples)


def _empty_slots(*shape: int) -> np.ndarray:
    """Infinity marks an empty slot, so filling a window is the same step as sliding it."""
    size = math.prod(shape)
    spare = np.full(size + CACHE_LINE_BYTES, np.inf, np.float32)
    start = -spare.ctypes.data % CACHE_LINE_BYTES // spare.itemsize  # vectors astride two lines cost double
    return spare[start : start + size].reshape(shape)


@numba.njit(cache=True, error_model="numpy")
def _filter(
    samples: np.ndarray, ring: np.ndarray, ranked: np.ndarray, window: int, seen: int, mads: float
) -> None:
    """`ring` holds each channel's window by age. `ranked` holds the sorted keys of a block's even slots, and
    of its odd slots, at rank * LANES + lane: a sample changes only one of the two, which halves the sorting.

    Indices are unsigned where it matters, because Numba tests a signed one for being negative.
    """
    limit_mads, keys, suspects = np.float32(mads), np.zeros((2, LANES), np.int32), np.empty(LANES, np.uintp)
    oldest, carried, values = keys[0], keys[1], np.empty((7, LANES), np.float32)
    lower, least, most, upper = values[0], values[1], values[2], values[3]
    leaving, excess, medians = values[4], values[5], values[6]
    for block in range(len(ranked)):
        first = block * LANES
        lanes = min(LANES, samples.shape[1] - first)
        evens, odds, windows = ranked[block, 0], ranked[block, 1], ring[first:]
        for t in range(len(samples)):
            count, slot = min(seen + t + 1, window), np.uintp((seen + t) % window)
            half, newest = count // 2, samples[t, first:]
            for lane in range(lanes):
                leaving[lane], windows[lane, slot] = windows[lane, slot], newest[lane]
            for lane in range(lanes):
                oldest[lane], carried[lane] = _key(leaving[lane]), _key(newest[lane])
            _slide(ranked[block, slot & 1], count - half, oldest, carried)

            # An outlier is over `limit_mads` times as far from the median as more than half the window.
            # Such a half is adjacent in rank and holds a quartile, so the quartiles clear most samples.
            skew = min((half + 12) // 16, MOST_SKEW)  # never more than the lower quartile's rank
            _bound(evens, odds, half // 2, skew, _greater, _lesser, lower)
            _bound(evens, odds, half, skew, _lesser, _greater, least)
            _bound(evens, odds, half, skew, _greater, _lesser, most)
            _bound(evens, odds, half + half // 2, skew, _lesser, _greater, upper)
            for lane in range(lanes):
                distance = _greater(newest[lane] - least[lane], most[lane] - newest[lane])
                mad = _lesser(least[lane] - lower[lane], upper[lane] - most[lane])
                excess[lane] = distance - limit_mads * mad
            found = 0
            for lane in range(lanes):
                suspects[np.uintp(found)] = lane
                found += excess[lane] > 0

            for n in range(found):  # a loop of its own, so that the searches overlap in the processor
                medians[n] = _median(evens, odds, np.intp(suspects[n]), half)
            for n in range(found):
                suspect, median = suspects[n], medians[n]
                distance, near = abs(newest[suspect] - median), np.int32(0)
                for age in range(windows.shape[1]):
                    near = np.int32(near + (limit_mads * abs(windows[suspect, age] - median) < distance))
                newest[suspect] = median if near > half else newest[suspect]


@numba.njit(inline="always")
def _slide(ranks: np.ndarray, count: int, oldest: np.ndarray, carried: np.ndarray) -> None:
    """One pass up the ranks, with no branch, closes the oldest's gap and carries the newest to its place."""
    for rank in range(0, count, RANKS_AT_ONCE):
        run = ranks[rank * LANES :]
        for lane in range(LANES):
            leaving, carry, here = oldest[lane], carried[lane], run[lane]
            for step in range(RANKS_AT_ONCE):
                above = run[(step + 1) * LANES + lane]
                kept = here if here < leaving else above
                run[step * LANES + lane], carry = _lesser(kept, carry), _greater(kept, carry)
                here = above
            carried[lane] = carry


@numba.njit(inline="always")
def _bound(
    evens: np.ndarray,
    odds: np.ndarray,
    rank: int,
    skew: int,
    either: Callable,
    tightest: Callable,
    bound: np.ndarray,
) -> None:
    """A rank of the window lies between any even and odd whose own ranks add up to it, or to one less.

    Three such pairs give a bound from below with `_lesser, _greater`, and from above with the two swapped.
    """
    for lane in range(LANES):
        at, by = rank // 2 * LANES + lane, skew * LANES
        level = either(evens[np.uintp(at)], odds[np.uintp(at)])
        up = either(evens[np.uintp(at + by)], odds[np.uintp(at - by)])
        down = either(evens[np.uintp(at - by)], odds[np.uintp(at + by)])
        bound[lane] = _value(tightest(level, tightest(up, down)))


@numba.njit(inline="always")
def _median(evens: np.ndarray, odds: np.ndarray, lane: np.intp, half: int) -> np.float32:
    """By bisection on how many of the `half` samples under the median are evens."""
    taken, span = 0, half
    while span:
        probe = taken + (span >> 1)
        is_under = evens[np.uintp(probe * LANES + lane)] < odds[np.uintp((half - 1 - probe) * LANES + lane)]
        taken += is_under * (span - (span >> 1))
        span >>= 1
    even, odd = evens[np.uintp(taken * LANES + lane)], odds[np.uintp((half - taken) * LANES + lane)]
    return _value(_lesser(even, odd))


@numba.njit
def _key(value: np.float32) -> np.int32:
    """An integer that sorts as the value does. A processor compares more integers than floats at once."""
    bits = np.float32(value).view(np.int32)
    return np.int32(bits ^ (bits >> 31 & 0x7FFFFFFF))


@numba.njit
def _value(key: np.int32) -> np.float32:
    return np.int32(key ^ (key >> 31 & 0x7FFFFFFF)).view(np.float32)


@numba.njit
def _lesser(one: Any, other: Any) -> Any:
    """One instruction, where `min` would also look out for NaN."""
    return one if one < other else other


@numba.njit
def _greater(one: Any, other: Any) -> Any:
    return one if one > other else other
