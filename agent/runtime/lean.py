"""Keeping the running agent small."""

import ctypes
import sys
from contextlib import suppress
from importlib import import_module

M_MMAP_THRESHOLD, LARGE_BLOCK_BYTES = -3, 1 << 20


def give_large_blocks_back() -> None:
    """Left to itself, glibc keeps what loading a bundle used, because it raises this threshold as it goes."""
    ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, LARGE_BLOCK_BYTES)


def import_numba_without_blas() -> None:
    """Numba looks for BLAS by importing scipy.linalg, which costs 16 MB and 0.3 s.

    The answer only picks the inner loop of `np.convolve` and `np.correlate` in kernels. Call this before any
    thread starts. Afterwards, scipy.linalg can be imported as usual.
    """
    if "scipy.linalg" not in sys.modules:
        sys.modules["scipy.linalg"] = None  # type: ignore[assignment]  # makes its import fail
        with suppress(ImportError):  # another Numba may keep it elsewhere
            import_module("numba.np.arraymath")
        del sys.modules["scipy.linalg"]
