"""The recent past of a live stream of samples."""

from collections import deque

import numpy as np


class Tape:
    """Holds blocks as they came, so that samples nobody reads are never copied or converted."""

    def __init__(self, keep: int) -> None:
        self.end = 0  # samples so far
        self._keep = keep
        self._blocks: deque[tuple[int, np.ndarray]] = deque()

    def append(self, block: np.ndarray) -> None:
        """Add complex samples, or (n, 2) integers. At least `keep` samples before them stay readable."""
        while len(self._blocks) > 1 and self._blocks[1][0] <= self.end - self._keep:
            self._blocks.popleft()
        self._blocks.append((self.end, block))
        self.end += len(block)

    def read(self, first: int, count: int) -> np.ndarray:
        samples = np.zeros(count, np.complex64)
        for start, block in reversed(self._blocks):
            low, high = max(first, start), min(first + count, start + len(block))
            if low < high:
                samples[low - first : high - first] = as_complex(block[low - start : high - start])
            if start <= first:
                break
        return samples


def as_complex(samples: np.ndarray) -> np.ndarray:
    """Pairs of integers become complex numbers with a full scale of 1."""
    if samples.dtype.kind == "c":
        return samples
    half_range = 2.0 ** (8 * samples.dtype.itemsize - 1)
    zero = half_range - 0.5 if samples.dtype.kind == "u" else 0.0
    return ((samples.astype(np.float32) - zero) / half_range).view(np.complex64)[:, 0]
