"""From windows to a map: one Gaussian process for every quantity, solved tile by tile."""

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

    tree, entries = KDTree(places), []
    for nodes in tiles_of(grid.positions, max(TILE_LENGTHS * length_m, 4 * grid.step_m)):
        queries = grid.positions[nodes]
        near = np.atleast_1d(tree.query(queries.mean(axis=0), min(NEIGHBOURS, len(places)))[1])
        weights = _weights(places[near], counts[near], queries, length_m).astype(np.float32)
        near_shares, near_sums = shares[near].toarray(), sums[near].toarray()
        (quantities,) = near_shares.any(axis=0).nonzero()
        chance, total = weights @ near_shares[:, quantities], weights @ near_sums[:, quantities]
        node, column = (chance > LEAST_CHANCE).nonzero()
        quantity, chance, total = quantities[column], chance[node, column], total[node, column]
        pull = 0.1 * (1 - chance).clip(0)
        level = ((total + pull * faint[quantity]) / (chance + pull)).clip(weakest[quantity] - 3)
        entries.append(
            (
                quantity.astype(np.int32),
                nodes[node].astype(np.int32),
                chance.clip(0, 1).astype(np.float32),
                level.astype(np.float32),
            )
        )
    quantity, node, chance, level = map(np.concatenate, zip(*entries, strict=True))
    return quantity, node, chance, level


def _weights(places: np.ndarray, counts: np.ndarray, queries: np.ndarray, length_m: float) -> np.ndarray:
    """(queries, places), with rows that sum to 1, so that a map keeps its level away from the survey."""
    covariance = matern_covariance(LENGTHS * length_m, places, places, VARIANCES) + np.diag(
        WINDOW_NOISE / counts
    )
    cross = matern_covariance(LENGTHS * length_m, places, queries, VARIANCES)
    weights = cho_solve(cho_factor(covariance, check_finite=False), cross, check_finite=False).T
    return weights / weights.sum(axis=1, keepdims=True).clip(0.2)
