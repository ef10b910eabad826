"""The map of the field, as a bundle keeps it, and the places on it that fit one reading."""

import math

import msgspec
import numba
import numpy as np

from firmware_bridge.errors import UserError
from models.senses.magnetic.fingerprints import strengths
from models.senses.magnetic.matching import OFFSET_UT, OTHER_SENSOR
from models.senses.sense import SenseModel
from models.site.grid import Grid, draw_in_proportion, look_up

# The table's channels: the field along the site's x, y and z, and the spread of a reading about it.
# A map without headings holds the horizontal strength as x, and zero as y.
X, Y, Z, LEVEL_SPREAD, VERTICAL_SPREAD = range(5)
TYPICAL_PLACES = 512
CANDIDATES_PER_POSE = 6


class MagneticSettings(msgspec.Struct, frozen=True, kw_only=True):
    grid: Grid
    has_headings: bool
    noise_ut: float  # of one reading, on each axis
    rate_hz: float
    usual_speed: float  # m/s; stands in for odometry
    # The survey's own sensor, in the body frame: its offset, and where it sat from its stated mount.
    offset_ut: tuple[float, float, float] = (0.0, 0.0, 0.0)
    lever_m: tuple[float, float] = (0.0, 0.0)


class FieldMap:
    def __init__(self, model: SenseModel) -> None:
        self.settings = msgspec.convert(model.settings, MagneticSettings)
        self._grid, self._table = self.settings.grid, model.arrays["field"].astype(np.float32)
        if self._table.shape != (self._grid.columns, self._grid.rows, VERTICAL_SPREAD + 1):
            raise UserError("The bundle's magnetic map does not fit its grid. Train it again.")
        self._nodes = self._table.reshape(self._grid.size, -1)
        self._surveyed = np.flatnonzero(model.arrays["surveyed"])
        self._typical = self._nodes[np.random.default_rng(0).choice(self._surveyed, TYPICAL_PLACES)]
        mapped = strengths(self._nodes[self._surveyed])
        self._weakest, self._strongest = mapped.min(axis=0), mapped.max(axis=0)

    def at(self, poses: np.ndarray) -> np.ndarray:
        return look_up(self._table, self._grid.frame, poses)

    def density_anywhere(self, field_ut: np.ndarray, uses_heading: bool) -> float:
        return float(density_facing_anywhere(self._typical, field_ut, uses_heading).sum()) / TYPICAL_PLACES

    def excess_ut(self, field_ut: np.ndarray) -> float:
        """How far the horizontal and vertical strengths lie outside all that the map holds."""
        heard = strengths(field_ut[None])[0]
        return math.dist(heard, heard.clip(self._weakest, self._strongest))

    def poses_that_fit(self, field_ut: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        nodes = self._surveyed
        if len(nodes) > CANDIDATES_PER_POSE * count:
            nodes = nodes[rng.integers(len(nodes), size=CANDIDATES_PER_POSE * count)]
        density = density_facing_anywhere(self._nodes.take(nodes, 0), field_ut, self.settings.has_headings)
        chosen, is_other_sensor = np.divmod(draw_in_proportion(density.ravel(), count, rng), 2)
        poses = self._grid.scatter(nodes[chosen], rng)
        if self.settings.has_headings:
            here = self.at(poses)
            turn = (here[:, X] + 1j * here[:, Y]) * complex(field_ut[0], -field_ut[1])
            variance = here[:, LEVEL_SPREAD] ** 2 + is_other_sensor * OFFSET_UT**2
            poses[:, 2] = rng.vonmises(np.angle(turn), np.abs(turn) / variance)
        return poses


@numba.njit(cache=True, fastmath=True)
def density_facing_anywhere(places: np.ndarray, field_ut: np.ndarray, has_headings: bool) -> np.ndarray:
    """(places, 2): the joint density of the reading and of the sensor being the survey's, or another."""
    level, density = math.hypot(field_ut[0], field_ut[1]), np.empty((len(places), 2))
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
            density[i, other] = value * (OTHER_SENSOR if other else 1 - OTHER_SENSOR)
    return density
