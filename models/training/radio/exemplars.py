"""From a survey's windows to the tables of `Exemplars`."""

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from models.senses.radio.exemplars import TABLES, strengths
from models.site.grid import Grid
from models.training.radio.windows import Windows
from models.training.smooth_map import bin_of

WIDTH, REACH = 1.15, 2.5  # of the kernel, in lengths of the map's detail; and where it ends, in widths
EMPTINESS = 0.05  # in windows: a node that has less than this near it is like nothing
MOST_FROM_A_SPOT = 4


def exemplar_arrays(windows: Windows, grid: Grid, length_m: float) -> dict[str, np.ndarray]:
    windows, width_m = windows[_some_of_each_spot(windows, length_m / 4)], WIDTH * length_m
    heard_by = windows.levels.tocoo()
    heard_by.data = strengths(heard_by.data, heard_by.row)
    pairs = KDTree(windows.positions).sparse_distance_matrix(
        KDTree(grid.positions), REACH * width_m, output_type="ndarray"
    )
    weight = np.exp(-((pairs["v"] / width_m) ** 2) / 2)
    weight /= np.bincount(pairs["j"], weight)[pairs["j"]] + EMPTINESS
    near = csr_array((weight, (pairs["i"], pairs["j"])), (len(windows.positions), len(grid)))
    arrays = {}
    for name, table in zip(TABLES, (heard_by.T.tocsr(), near), strict=True):
        arrays[f"{name}_starts"] = table.indptr.astype(np.int64)
        arrays[f"{name}_columns"] = table.indices.astype(np.uint32)
        arrays[f"{name}_values"] = table.data.astype(np.float16).astype(np.float32)  # which deflates well
    return arrays


def _some_of_each_spot(windows: Windows, spot_m: float) -> np.ndarray:
    """The tables follow the area surveyed, and not the time spent on it."""
    order = np.random.default_rng(0).permutation(len(windows.positions))
    spots = bin_of(windows.positions, spot_m)[order]
    order, spots = order[spots.argsort(kind="stable")], np.sort(spots)
    return np.sort(order[np.arange(len(spots)) - spots.searchsorted(spots) < MOST_FROM_A_SPOT])
