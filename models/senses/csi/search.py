"""Finding the cells that an embedding fits, at a cost that does not grow with the site while tracking."""

from typing import NamedTuple

import numpy as np

from models.senses.csi.cells import Cells
from models.senses.sense import Focus
from models.senses.shapes import likeliest

# While tracking, a fix scores the cells near the body and a changing sample of the others, about this large.
FAR_CELLS_PER_FIX = 1500
NEGLIGIBLE = 1e-8  # a likelihood, against that of the best cell


class Found(NamedTuple):
    least_misfit: float
    poses: np.ndarray  # of the likeliest cells
    probability: np.ndarray


class CellSearch:
    """With `pools_neighbours`, a cell of the sample gets the probability of all those that it stands for."""

    def __init__(self, cells: Cells, pools_neighbours: bool) -> None:
        self._cells, self._pools_neighbours = cells, pools_neighbours
        self._x, self._y = cells.poses[:, :2].T.copy()
        self._every_cell = np.arange(len(self._x)), np.ones(len(self._x), np.float32)
        self._samples_taken = 0

    def __call__(
        self, query: np.ndarray, link_weights: np.ndarray, beta: float, focus: Focus | None
    ) -> Found:
        """A cell's likelihood is its misfit to the power −beta."""
        chosen, stands_for = self._cells_to_score(focus)
        misfit = self._cells.misfit(chosen, query, link_weights)
        least = misfit.item(misfit.argmin())
        (close,) = (misfit <= least * NEGLIGIBLE ** (-1 / max(beta, 1))).nonzero()
        likelihood, stands_for = np.exp(beta * np.log(least / misfit.take(close))), stands_for.take(close)
        total = float(likelihood.dot(stands_for))
        if self._pools_neighbours:
            likelihood *= stands_for
        kept = likeliest(likelihood)
        poses = self._cells.poses.take(chosen.take(close.take(kept)), 0)
        return Found(least, poses, likelihood.take(kept).astype(float) / total)

    def _cells_to_score(self, focus: Focus | None) -> tuple[np.ndarray, np.ndarray]:
        """Their indices, and how many cells each stands for."""
        stride = len(self._x) // FAR_CELLS_PER_FIX
        if focus is None or stride < 2:
            return self._every_cell
        self._samples_taken += 1
        stands_for = np.zeros(len(self._x), np.float32)
        stands_for[self._samples_taken % stride :: stride] = stride
        band = slice(*self._x.searchsorted([focus.x - focus.radius, focus.x + focus.radius]))
        stands_for[band][np.abs(self._y[band] - focus.y) <= focus.radius] = 1
        chosen = np.flatnonzero(stands_for > 0)
        return chosen, stands_for.take(chosen)
