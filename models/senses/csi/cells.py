"""Surveyed cells, and how well an embedding fits each."""

import math
from dataclasses import dataclass

import numba
import numpy as np

from firmware_bridge.errors import UserError

# A place looks different on different days, so its nearest past look counts for more than its mean.
NEAREST_WEIGHT = 10


@dataclass(frozen=True)
class Cells:
    """Cell k owns rows `starts[k]` to `starts[k + 1]` of `looks`: its mean, then one row for each pass."""

    poses: np.ndarray  # (cells, 3), by ascending x
    starts: np.ndarray  # (cells + 1,) int64
    looks: np.ndarray  # (rows, links, dimensions) int8, as the networks put them out

    def __post_init__(self) -> None:
        fits = self.looks.ndim == 3 and self.starts.shape == (len(self.poses) + 1,) and len(self.poses) > 0
        if not (
            fits
            and self.poses.shape[1:] == (3,)
            and np.isfinite(self.poses[:, :2]).all()
            and (self.starts.dtype, self.looks.dtype) == (np.int64, np.int8)
            and ((self.starts >= 0) & (self.starts <= len(self.looks))).all()  # or a difference could wrap
            and self.starts[0] == 0
            and self.starts[-1] == len(self.looks)
            and np.diff(self.starts).min() > 1
        ):
            raise UserError("The bundle's table of cells is inconsistent. Train it again.")

    def misfit(self, chosen: np.ndarray, query: np.ndarray, link_weights: np.ndarray) -> np.ndarray:
        """q of the chosen cells. A link whose weight is zero was not heard."""
        if query.shape != self.looks.shape[1:] or link_weights.shape != query.shape[:1]:
            raise UserError("The bundle's networks do not fit its table of cells. Train it again.")
        return _misfit(self.looks.reshape(len(self.looks), -1), self.starts, chosen, query, link_weights)


@numba.njit(cache=True, fastmath={"reassoc", "contract"})
def _misfit(
    looks: np.ndarray, starts: np.ndarray, chosen: np.ndarray, query: np.ndarray, link_weights: np.ndarray
) -> np.ndarray:
    """All links lie in one row here, since one long sum is quicker than several short ones."""
    links, dimensions = query.shape
    gain, target = np.empty(query.size, np.float32), np.empty(query.size, np.float32)
    least = np.float32(0)  # rounding alone leaves some distance, and a misfit must not be zero
    for link in range(links):
        least += np.float32(link_weights[link])
        for d in range(dimensions):
            gain[link * dimensions + d] = math.sqrt(link_weights[link])
            target[link * dimensions + d] = gain[link * dimensions + d] * query[link, d]

    misfit = np.empty(len(chosen), np.float32)
    for n in range(len(chosen)):
        first = starts[chosen[n]]
        to_mean = to_nearest = np.float32(np.inf)
        for row in range(first, starts[chosen[n] + 1]):
            distance = least
            for d in range(len(gain)):
                difference = gain[d] * np.float32(looks[np.uint64(row), d]) - target[d]
                distance += difference * difference
            if row == first:
                to_mean = distance
            else:
                to_nearest = min(to_nearest, distance)
        misfit[n] = to_mean + NEAREST_WEIGHT * to_nearest
    return misfit
