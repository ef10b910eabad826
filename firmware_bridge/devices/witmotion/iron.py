"""Hard and soft iron in the horizontal plane. A turn cannot show the vertical, which is left to the map."""

import math
from functools import cache

import msgspec
import numpy as np

from firmware_bridge.errors import UserError

Pair = tuple[float, float]
Vector = tuple[float, float, float]

Z_UP: Vector = (0.0, 0.0, 1.0)
SECTORS = 36
MAX_GAP_RAD = math.radians(40)
MIN_RADIUS_UT = 3.0
MAX_SCATTER = 0.12  # root mean square, as a share of the radius
MAX_STRETCH = 2.0


class Iron(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """corrected = matrix @ (measured − offset), along the two level axes: x and y, if z is up."""

    offset_ut: Pair = (0.0, 0.0)
    matrix: tuple[Pair, Pair] = ((1.0, 0.0), (0.0, 1.0))
    up: Vector = Z_UP  # along the sensor's axes

    def __post_init__(self) -> None:
        (a, b), (c, d) = self.matrix
        if not all(map(math.isfinite, (*self.offset_ut, a, b, c, d))) or a * d <= b * c:
            raise ValueError("iron needs finite numbers and a matrix of positive determinant")
        if not 0.5 < math.hypot(*self.up) < 2:
            raise ValueError("iron's up must be a direction of length 1")

    def correct(self, field_ut: np.ndarray) -> np.ndarray:
        axes = _level_axes(self.up)
        level = field_ut.dot(axes.T)
        return field_ut + (self._correct_level(level) - level).dot(axes)

    def _correct_level(self, level_ut: np.ndarray) -> np.ndarray:
        return (level_ut - self.offset_ut).dot(np.array(self.matrix).T)


@cache
def _level_axes(up: Vector) -> np.ndarray:
    """(2, 3): two directions at right angles to `up` and to each other."""
    unit = np.array(up) / math.hypot(*up)
    second = np.cross(unit, (1, 0, 0) if abs(unit[0]) < 0.9 else (0, 1, 0))
    second /= np.linalg.norm(second)
    return np.array([np.cross(second, unit), second])


def fit_iron(field_ut: np.ndarray, up: Vector = Z_UP) -> Iron:
    """The correction that makes a circle of the uncorrected (n, 3) readings of a full turn on the spot."""
    level = field_ut.dot(_level_axes(up).T)
    if len(level) < SECTORS or np.ptp(level, axis=0).min() < 2 * MIN_RADIUS_UT:
        raise _too_little_turning()
    # Means by direction, so that a long pause weighs no more than any other heading.
    middle = (level.min(axis=0) + level.max(axis=0)) / 2
    sectors = np.floor(_directions(level - middle) / math.tau * SECTORS)
    iron = _fit_ellipse(np.array([level[sectors == each].mean(axis=0) for each in np.unique(sectors)]))

    circle = iron._correct_level(level)
    directions = np.sort(_directions(circle))
    if np.diff(directions, append=directions[0] + math.tau).max() > MAX_GAP_RAD:
        raise _too_little_turning()
    radii = np.hypot(*circle.T)
    if radii.std() > MAX_SCATTER * radii.mean() or np.linalg.cond(iron.matrix) > MAX_STRETCH:
        raise UserError(
            "The field did not trace a circle. Turn on the spot, on a level floor away from steel "
            "furniture, and mount the sensor further from motors and power cables."
        )
    return msgspec.structs.replace(iron, up=up)


def _fit_ellipse(points: np.ndarray) -> Iron:
    origin = points.mean(axis=0)
    x, y = (points - origin).T
    terms = np.column_stack([x * x, 2 * x * y, y * y, x, y])
    a, b, c, d, e = np.linalg.lstsq(terms, np.ones(len(x)))[0]
    shape = np.array([[a, b], [b, c]])
    scales, axes = np.linalg.eigh(shape)
    if scales[0] <= 0:
        raise _too_little_turning()
    centre = origin - np.linalg.solve(shape, [d, e]) / 2
    # The symmetric root adds no rotation, and a determinant of 1 keeps the field's strength.
    matrix = axes * np.sqrt(scales / np.sqrt(scales.prod())) @ axes.T
    (xx, xy), (yx, yy) = matrix.round(4).tolist()
    return Iron(tuple(centre.round(2).tolist()), ((xx, xy), (yx, yy)))


def _directions(points: np.ndarray) -> np.ndarray:
    return np.arctan2(points[:, 1], points[:, 0])


def _too_little_turning() -> UserError:
    return UserError("The sensor turned too little. Turn it through a full circle, on the spot.")
