"""What the streaming filters share: the check that stands between callers and the compiled code."""

from abc import ABC, abstractmethod

import numba
import numpy as np


class Filter(ABC):
    """Filters one stream of (time, channels) samples. How the stream is cut into calls changes nothing."""

    channels: int

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        if np.iscomplexobj(samples):  # a cast would silently keep the real part
            raise ValueError("samples must be real: filter the amplitude and the phase of complex CSI")
        copy = np.array(samples, np.float32, order="C")  # one layout means one compilation
        # Numba checks no bounds, and a single NaN would stay in a filter's state for good.
        if copy.ndim != 2 or copy.shape[1] != self.channels:
            raise ValueError(f"expected samples of shape (time, {self.channels}), not {copy.shape}")
        if not _is_finite(copy):
            raise ValueError("samples must be finite")
        self.in_place(copy)
        return copy

    @abstractmethod
    def in_place(self, samples: np.ndarray) -> None:
        """For samples that have passed those checks."""


@numba.njit(cache=True)
def _is_finite(samples: np.ndarray) -> bool:
    flat, faults = samples.ravel(), np.int32(0)
    for n in range(len(flat)):
        faults = np.int32(faults | (flat[n] - flat[n] != 0))
    return not faults
