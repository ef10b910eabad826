"""From windows to a map: one Gaussian process for every quantity, solved tile by tile."""

from itertools import pairwise

import numba
import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from models.senses.radio.radio_map import LEAST_CHANCE
from models.site.grid import Grid
from models.training.cells import group_means
from models.training.radio.windows import Windows
from models.training.smooth_map import NEIGHBOURS, bin_of, matern_covariance, tiles_of

# Matérn terms, in units of the length of the map's detail: one spot's own fading, rooms, wings, the building.
LENGTHS, VARIANCES = np.array([0.1, 1.0, 5.0, 20.0]), np.array([0.25, 0.3, 0.7, 0.5])
WINDOW_NOISE = 0.6
TILE_LENGTHS = 3


def krige(
    windows: Windows, grid: Grid, length_m: float, is_strength: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The entries of `RadioMap.as_arrays`."""
    bins = bin_of(windows.positions, length_m / 5)
    counts, levels = np.bincount(bins), windows.levels
    places = group_means(windows.positions, bins, len(counts))
    averaging = csr_array((1 / counts[bins], (bins, np.arange(len(bins)))))
    sums, shares = ((averaging @ table).astype(np.float32) for table in (levels, levels > 0))
    # Where a transmitter is seldom heard, it is as weak as it ever was. Other quantities are as usual.
    weakest = np.full(levels.shape[1], np.inf)
    np.minimum.at(weakest, levels.indices, levels.data)
    faint = np.where(is_strength, weakest, levels.sum(axis=0) / np.maximum((levels > 0).sum(axis=0), 1))

    tree, by_node = KDTree(places), [np.empty((3, 0))] * len(grid)
    for nodes in tiles_of(grid.positions, max(TILE_LENGTHS * length_m, 4 * grid.step_m)):
        queries = grid.positions[nodes]
        near = np.atleast_1d(tree.query(queries.mean(axis=0), min(NEIGHBOURS, len(places)))[1])
        weights = _weights(places[near], counts[near], queries, length_m).astype(np.float32)
        near_shares = shares[near].toarray()
        (quantities,) = near_shares.any(axis=0).nonzero()
        chance, total = (weights @ table.take(quantities, 1) for table in (near_shares, sums[near].toarray()))
        entries, starts = _entries(chance, total, quantities, faint, weakest)
        for node, (start, end) in zip(nodes.tolist(), pairwise(starts.tolist()), strict=True):
            by_node[node] = entries[:, start:end]
    quantity, chance, level = np.concatenate(by_node, axis=1)
    node = np.arange(len(grid), dtype=np.int32).repeat([own.shape[1] for own in by_node])
    return quantity.astype(np.int32), node, chance, level


@numba.njit(cache=True, error_model="numpy")
def _entries(
    chances: np.ndarray, totals: np.ndarray, quantities: np.ndarray, faint: np.ndarray, weakest: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A column of quantity, chance and level for each that may be heard, and where each node's begin."""
    entries = np.empty((3, chances.size), np.float32)
    starts, count = np.zeros(len(chances) + 1, np.int64), 0
    for node in range(len(chances)):
        for column, q in enumerate(quantities):
            chance = chances[node, column]
            if chance > LEAST_CHANCE:
                pull = 0.1 * max(1 - chance, 0.0)
                level = max((totals[node, column] + pull * faint[q]) / (chance + pull), weakest[q] - 3)
                entries[0, count], entries[1, count], entries[2, count] = q, min(chance, 1.0), level
                count += 1
        starts[node + 1] = count
    return entries[:, :count].copy(), starts


def _weights(places: np.ndarray, counts: np.ndarray, queries: np.ndarray, length_m: float) -> np.ndarray:
    """(queries, places), with rows that sum to 1, so that a map keeps its level away from the survey."""
    covariance = matern_covariance(LENGTHS * length_m, places, places, VARIANCES) + np.diag(
        WINDOW_NOISE / counts
    )
    cross = matern_covariance(LENGTHS * length_m, places, queries, VARIANCES)
    weights = cho_solve(cho_factor(covariance, check_finite=False), cross, check_finite=False).T
    return weights / weights.sum(axis=1, keepdims=True).clip(0.2)
