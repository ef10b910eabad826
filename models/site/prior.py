"""Where a body can be before anything is measured: out of the walls, and mostly where the survey went."""

from collections.abc import Mapping, Sequence

import msgspec
import numba
import numpy as np
from msgspec.structs import replace

from models.site.floors import Atlas, Passage
from models.site.grid import Grid
from models.site.plan import Plan
from models.site.walls import Walls

UNTRODDEN = 0.1  # the density within reach of the survey, against that on its paths
STAIRS_M, LIFT_M = 4.0, 1.5  # a passage begins within this distance of its surveyed end


class Straying(msgspec.Struct, frozen=True):
    """How far a body strays from the survey's paths."""

    usual_m: float = 0.7
    reach_m: float = 2.0  # any further, and it is somewhere unsurveyed

    def trodden(self, distance_m: np.ndarray) -> np.ndarray:
        """The prior at a distance from the survey, against that on it."""
        near = UNTRODDEN + (1 - UNTRODDEN) * np.exp(-((distance_m / self.usual_m) ** 2) / 2)
        return near * (distance_m <= self.reach_m)


class Site:
    """All positions are in the atlas."""

    def __init__(
        self,
        atlas: Atlas,
        surveyed_m: np.ndarray,
        straying: Straying = Straying(),  # noqa: B008 - it is frozen
        plans: Mapping[str, Plan] | None = None,
        passages: Sequence[Passage] = (),
    ) -> None:
        self.atlas, self.straying, self.walls = atlas, straying, Walls(atlas, plans or {})
        step_m = max(straying.usual_m / 2, straying.reach_m / 12)
        self._grid, distance = Grid.near(thinned(surveyed_m, step_m / 2), straying.reach_m, step_m)
        trodden = straying.trodden(distance)
        self._trodden = np.append(trodden, 0.0)
        self._whole_area = float(trodden.sum()) * self._grid.step_m**2
        is_free = ~self.walls.hold(self._grid.positions)
        self.area = self._whole_area * float((trodden @ is_free + 1) / (trodden.sum() + 1))
        self.passages = [
            *passages,
            *(replace(p, start=p.end, end=p.start, turn_rad=-p.turn_rad) for p in passages),
        ]
        self.entrances = np.array([p.start for p in self.passages]).reshape(-1, 2)
        self.are_stairs = np.array([not p.is_lift for p in self.passages], bool)
        self._entrance_m = np.where(self.are_stairs, STAIRS_M, LIFT_M)
        # A fixed sample stands for "anywhere" wherever a summary needs points.
        self.typical_points = self.draw(256, np.random.default_rng(0))[:, :2]

    def trodden(self, poses: np.ndarray) -> np.ndarray:
        """1 on the survey's paths, UNTRODDEN at the edge of its reach, and 0 beyond."""
        return self._trodden.take(self._grid.nearest(poses))

    def density(self, poses: np.ndarray) -> np.ndarray:
        """The prior, for each m²."""
        return self.trodden(poses) * ~self.walls.hold(poses) / self.area

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Poses without a heading. Walls aside, they follow the prior."""
        return self._grid.draw(self._trodden, count, rng)

    def draw_density(self, poses: np.ndarray) -> np.ndarray:
        return self.trodden(poses) / self._whole_area

    def at_passages(self, poses: np.ndarray) -> np.ndarray:
        """(poses, passages): whether each pose is at each passage's entrance."""
        return _within(self.entrances, self._entrance_m, poses)


@numba.njit(cache=True)
def _within(centres: np.ndarray, radii: np.ndarray, poses: np.ndarray) -> np.ndarray:
    inside = np.empty((len(poses), len(centres)), np.bool_)
    for i in range(len(poses)):
        for n, radius in enumerate(radii):
            inside[i, n] = (poses[i, 0] - centres[n, 0]) ** 2 + (
                poses[i, 1] - centres[n, 1]
            ) ** 2 <= radius**2
    return inside


def thinned(points: np.ndarray, spacing_m: float) -> np.ndarray:
    """One point from each square of this size."""
    squares = np.floor(points / spacing_m).astype(np.int64)
    squares -= squares.min(axis=0)
    return points[np.unique(squares[:, 0] * (squares[:, 1].max() + 1) + squares[:, 1], return_index=True)[1]]
