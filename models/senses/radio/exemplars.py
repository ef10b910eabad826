"""The survey's own windows, which a new one is compared with.

A map averages the windows of a place, and so loses what they have in common, such as the transmitters that
one side of a pillar hears. A place's *likeness* is a kernel density over the windows that were heard near it.
"""

from collections.abc import Mapping
from typing import Self

import numba
import numpy as np

POWER = 2.7  # of a level above its zero: strong transmitters say the most
SHARPNESS = 10.0  # a window counts by its Sørensen distance to minus this power,
NEAREST = 0.02  # and none is nearer than this
UNLIKE = 0.01  # the density where nothing was surveyed
TABLES = ("heard_by", "near")


def strengths(level_db: np.ndarray, window: np.ndarray, share: np.ndarray | float = 1.0) -> np.ndarray:
    """Half of a window's size is divided out: a receiver's gain changes that, but so does the place."""
    raised = share * level_db**POWER
    return raised / np.sqrt(np.bincount(window, raised))[window]


class Exemplars:
    """Two sparse tables: each quantity's strength by window, and each window's weight by node."""

    def __init__(self, arrays: Mapping[str, np.ndarray], quantities: int, nodes: int) -> None:
        self._heard_by, self._near = (
            (arrays[f"{table}_starts"], arrays[f"{table}_columns"], arrays[f"{table}_values"])
            for table in TABLES
        )
        windows, self._nodes = len(self._near[0]) - 1, nodes
        for (starts, columns, values), shape in (
            (self._heard_by, (quantities, windows)),
            (self._near, (windows, nodes)),
        ):
            if not (
                [starts.dtype, columns.dtype, values.dtype] == [np.int64, np.uint32, np.float32]
                and starts.shape == (shape[0] + 1,)
                and columns.shape == values.shape == (starts[-1],)
                and np.diff(starts, prepend=0).min() >= 0
                and columns.max(initial=0) < shape[1]
                and values.min(initial=0) >= 0
            ):
                raise ValueError("its windows do not fit its radio map")
        self._sizes = np.bincount(self._heard_by[1], self._heard_by[2], windows)

    @classmethod
    def of(cls, arrays: Mapping[str, np.ndarray], quantities: int, nodes: int) -> Self | None:
        return cls(arrays, quantities, nodes) if "near_starts" in arrays else None

    def likeness(self, quantities: np.ndarray, level_db: np.ndarray, share: np.ndarray) -> np.ndarray:
        """The log density at each node, and outside."""
        own = strengths(level_db, np.zeros(len(level_db), int), share)
        distance = 1 - 2 * _shared(*self._heard_by, quantities, own, len(self._sizes)) / (
            own.sum() + self._sizes + 1e-9
        )
        density = _spread(*self._near, (NEAREST + distance) ** -SHARPNESS, self._nodes + 1)
        return np.log(density + UNLIKE, dtype=np.float32)


@numba.njit(cache=True, fastmath=True)
def _shared(
    starts: np.ndarray,
    windows: np.ndarray,
    theirs: np.ndarray,
    quantities: np.ndarray,
    own: np.ndarray,
    count: int,
) -> np.ndarray:
    shared = np.zeros(count)
    for n, q in enumerate(quantities):
        its_windows, its_strengths = windows[starts[q] : starts[q + 1]], theirs[starts[q] : starts[q + 1]]
        for entry in range(len(its_windows)):
            shared[its_windows[entry]] += min(own[n], its_strengths[entry])
    return shared


@numba.njit(cache=True, fastmath=True)
def _spread(
    starts: np.ndarray, nodes: np.ndarray, weights: np.ndarray, values: np.ndarray, count: int
) -> np.ndarray:
    sums = np.zeros(count)
    for window, value in enumerate(values):
        own_nodes, own_weights = (
            nodes[starts[window] : starts[window + 1]],
            weights[starts[window] : starts[window + 1]],
        )
        for entry in range(len(own_nodes)):
            sums[own_nodes[entry]] += value * own_weights[entry]
    return sums
