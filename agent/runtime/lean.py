"""Keeping the running agent small."""

import ctypes

M_MMAP_THRESHOLD, LARGE_BLOCK_BYTES = -3, 1 << 20


def give_large_blocks_back() -> None:
    """Left to itself, glibc keeps what loading a bundle used, because it raises this threshold as it goes."""
    ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, LARGE_BLOCK_BYTES)
