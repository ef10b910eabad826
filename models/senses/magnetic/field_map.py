"""The map of the field, as a bundle keeps it, and the places on it that fit one reading."""

import math
from functools import cached_property
from weakref import WeakValueDictionary

import msgspec
import numba
import numpy as np

from models.senses.magnetic.fingerprints import strengths
from models.senses.magnetic.matching import OFFSET_UT, OTHER_SENSOR, SKEW
from models.senses.sense import SenseModel
from models.site.grid import Grid
from models.site.prior import thinned

# The table's channels: the field along the site's x, y and z, and the spread of a reading about it.
# A map without headings holds the horizontal strength as x, and zero as y.
# A curl-free map has two more, the skew of its level errors: see `matching`.
X, Y, Z, LEVEL_SPREAD, VERTICAL_SPREAD = range(5)
SPREADS = slice(LEVEL_SPREAD, VERTICAL_SPREAD + 1)
STEP_UT = 0.02  # the table holds whole numbers of these
MOST_SEARCHED = 12_000  # nodes; a larger map is searched on a coarser grid


class MagneticSettings(msgspec.Struct, frozen=True, kw_only=True):
    has_headings: bool
    noise_ut: float  # of one reading, on each axis
    rate_hz: float
    usual_speed: float  # m/s, which says how long readings can be averaged
    persistence_m: float  # the map's errors are alike over this distance
    # The survey's own sensor, in the body frame: its offset, and where it sat from its stated mount.
    offset_ut: tuple[float, float, float] = (0.0, 0.0, 0.0)
    lever_m: tuple[float, float] = (0.0, 0.0)


def as_arrays(grid: Grid, table_ut: np.ndarray, is_searched: np.ndarray) -> dict[str, np.ndarray]:
    """`table_ut` has a row for each node, and one for outside."""
    steps = np.rint(table_ut / STEP_UT).clip(-32767, 32767).astype(np.int16)
    return grid.as_arrays() | {"field": steps, "searched": is_searched}


class FieldMap:
    def __init__(self, model: SenseModel) -> None:
        self._model = model  # kept, so that its id stays its own
        self.settings = msgspec.convert(model.settings, MagneticSettings)
        self._grid, self._table = Grid.from_arrays(model.arrays), model.arrays["field"]
        shapes = [(len(self._grid) + 1, channels) for channels in (SKEW, SKEW + 2)]
        if self._table.shape not in shapes or self._table[:, SPREADS].min() <= 0:
            raise ValueError("its map does not fit its grid")
        self.is_curl_free = self._table.shape[1] > SKEW
        (nodes,) = model.arrays["searched"].reshape(len(self._grid)).nonzero()
        mapped = strengths(sample := STEP_UT * self._table[nodes[:: 1 + len(nodes) // MOST_SEARCHED]])
        self._weakest, self._strongest = mapped.min(axis=0), mapped.max(axis=0)
        self._is_searched = model.arrays["searched"].reshape(-1).astype(bool, copy=False)
        self.usual_spread_ut = np.quantile(sample[:, SPREADS], 0.25, axis=0)  # on the survey's paths

    def at(self, poses: np.ndarray) -> np.ndarray:
        return self._grid.look_up(self._table, poses, STEP_UT)

    def excess_ut(self, field_ut: np.ndarray) -> float:
        """How far the horizontal and vertical strengths lie outside all that the map holds."""
        heard = strengths(field_ut[None])[0]
        return math.dist(heard, heard.clip(self._weakest, self._strongest))

    @cached_property
    def search_grid(self) -> tuple[Grid, np.ndarray]:
        """The grid that proposals are drawn on, and the map at its nodes."""
        stride = math.ceil(math.sqrt(self._is_searched.sum() / MOST_SEARCHED))
        # In parts, or a large map's copies would set the agent's peak memory.
        parts = zip(*(np.array_split(a, stride) for a in (self._grid.cells, self._is_searched)), strict=True)
        coarse = [thinned((cells[kept] + stride // 2) // stride, 1) for cells, kept in parts if kept.any()]
        cells = thinned(np.concatenate(coarse), 1)
        grid = Grid(cells, stride * self._grid.step_m, self._grid.origin)
        return grid, self.at(grid.positions)

    def fit_of_nodes(self, field_ut: np.ndarray, uses_heading: bool) -> np.ndarray:
        """The reading's density at each node of the search grid, whichever way the body faces."""
        return density_facing_anywhere(self.search_grid[1], field_ut, uses_heading)

    def facing(self, poses: np.ndarray, field_ut: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The heading that fits the reading at each position, and its spread in radians."""
        here = self.at(poses)
        turn = (here[:, X] + 1j * here[:, Y]) * complex(field_ut[0], -field_ut[1])
        variance = here[:, LEVEL_SPREAD] ** 2 + OTHER_SENSOR * OFFSET_UT**2
        return np.angle(turn), np.sqrt(variance / (np.abs(turn) + variance))


_IN_USE: WeakValueDictionary[int, FieldMap] = WeakValueDictionary()


def shared_map(model: SenseModel) -> FieldMap:
    """A map never changes, so a bundle's engines, such as the agent's and its rehearsal's, share it."""
    return _IN_USE.get(id(model)) or _IN_USE.setdefault(id(model), FieldMap(model))


@numba.njit(cache=True, fastmath=True)
def density_facing_anywhere(places: np.ndarray, field_ut: np.ndarray, has_headings: bool) -> np.ndarray:
    """The reading's density at each place, with the survey's own sensor or another."""
    level, density = math.hypot(field_ut[0], field_ut[1]), np.zeros(len(places))
    for i in range(len(places)):
        mapped = math.sqrt(places[i, X] ** 2 + places[i, Y] ** 2)
        for other in range(2):
            level_variance = places[i, LEVEL_SPREAD] ** 2 + other * OFFSET_UT**2
            vertical_variance = places[i, VERTICAL_SPREAD] ** 2 + other * OFFSET_UT**2
            misfit = (level - mapped) ** 2 / level_variance
            misfit += (field_ut[2] - places[i, Z]) ** 2 / vertical_variance
            # Student's t with four degrees of freedom, in the two strengths.
            value = 1 / ((1 + misfit / 4) ** 3 * 2 * math.pi * math.sqrt(level_variance * vertical_variance))
            if has_headings:  # spread round the circle of directions
                value /= math.sqrt(2 * math.pi * level_variance + (2 * math.pi) ** 2 * level * mapped)
            density[i] += value * (OTHER_SENSOR if other else 1 - OTHER_SENSOR)
    return density
