"""Where two bundles put the same moments, and whether one shift and turn of the frame explains the gaps.

A map's error repeats whenever the body returns, so the evidence is counted in places, not in seconds.
"""

import cmath
import math
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import numpy as np

from firmware_bridge.floors import find_floor

CELL_M = 0.5
LEAST_PLACE_M = 1.0  # errors are taken to be independent this far apart, or two radii apart if that is more
# Smaller moves of the frame are let pass: two honest surveys differ by as much.
TOLERATED_SHIFT_M, TOLERATED_TURN_RAD = 0.25, math.radians(2.5)
SUSPICIOUS, SIGNIFICANT = 2.0, 6.0  # standard errors; many, since a probation asks again and again
FEWEST_PLACES = 4


class Spot(NamedTuple):
    floor: str | None
    point: complex  # x + iy

    def shares_floor(self, other: "Spot") -> bool:
        return not (self.floor and other.floor) or find_floor(self.floor, [other.floor]) is not None


class FrameMove(msgspec.Struct, frozen=True):
    """The shift and turn that best carry the old positions onto the new, on one floor."""

    floor: str | None
    shift_m: float  # at the middle of the places visited
    turn_rad: float
    scatter_m: float  # what it leaves unexplained, as a root mean square; at least half the radius
    reach_m: float  # of those places from their middle, as a root mean square
    places: int

    @property
    def is_suspected(self) -> bool:
        return self._exceeds(SUSPICIOUS * self._standard_error_m)

    @property
    def is_proven(self) -> bool:
        return self.places >= FEWEST_PLACES and self._exceeds(SIGNIFICANT * self._standard_error_m)

    @property
    def is_rigid(self) -> bool:
        """A stale map errs this way here and that way there. Only a frame moves in one piece."""
        return self._exceeds(3 * self.scatter_m)

    @property
    def _standard_error_m(self) -> float:
        """Each place gives two numbers, and the fit uses up three."""
        return self.scatter_m / math.sqrt(max(2 * self.places - 3, 1))

    def _exceeds(self, least_m: float) -> bool:
        is_turned = abs(self.turn_rad) > TOLERATED_TURN_RAD and abs(self.turn_rad) * self.reach_m > least_m
        return is_turned or self.shift_m > max(TOLERATED_SHIFT_M, least_m)

    def __str__(self) -> str:
        where = f" on floor {self.floor}" if self.floor else ""
        return f"shifted by {self.shift_m:.2f} m and turned by {math.degrees(self.turn_rad):z.1f}°{where}"


class Conflict(msgspec.Struct, frozen=True):
    """A place, by the old bundle, and how far off the new one was there."""

    x: float
    y: float
    floor: str | None
    new_floor: str | None
    distance_m: float
    seconds: float


@dataclass(slots=True)
class _Cell:
    """Sums over time."""

    seconds: float = 0.0
    old: complex = 0j
    new: complex = 0j
    radius_m: float = 0.0


class Displacement:
    """Its memory grows with the area visited, not with time."""

    def __init__(self, cell_m: float = CELL_M) -> None:
        self._cell_m = cell_m
        self._cells: dict[tuple[str | None, str | None, float, float], _Cell] = {}

    def note(self, old: Spot, new: Spot, radius_m: float = 0.0, seconds: float = 1.0) -> None:
        key = old.floor, new.floor, old.point.real // self._cell_m, old.point.imag // self._cell_m
        cell = self._cells.setdefault(key, _Cell())
        cell.seconds += seconds
        cell.old += seconds * old.point
        cell.new += seconds * new.point
        cell.radius_m += seconds * radius_m

    def moves(self) -> list[FrameMove]:
        by_floor: dict[str | None, list[_Cell]] = {}
        for (floor, *_), cell in self._cells.items():
            by_floor.setdefault(floor, []).append(cell)
        return [_fitted(floor, cells) for floor, cells in by_floor.items()]

    def bears_out(self, floor: str | None, shift: complex) -> bool:
        """Whether the positions on a floor are nearer to being shifted so than to not being shifted."""
        cells = [cell for (own, *_), cell in self._cells.items() if own == floor]
        if not cells or _fitted(floor, cells).places < FEWEST_PLACES:
            return False
        seen = np.mean([(cell.new - cell.old) / cell.seconds for cell in cells])
        return bool(abs(seen - shift) < abs(seen))

    def conflicts(self) -> list[Conflict]:
        """One for each cell, the longest first."""
        found = [
            Conflict(
                round(cell.old.real / cell.seconds, 2),
                round(cell.old.imag / cell.seconds, 2),
                floor,
                new_floor,
                round(abs(cell.new - cell.old) / cell.seconds, 2),
                round(cell.seconds, 1),
            )
            for (floor, new_floor, *_), cell in self._cells.items()
        ]
        return sorted(found, key=lambda conflict: -conflict.seconds)


def _fitted(floor: str | None, cells: list[_Cell]) -> FrameMove:
    """Least squares in closed form: the turn is the angle of the positions' cross-covariance."""
    old, new, radii_m = np.array([(c.old, c.new, c.radius_m) for c in cells]).T / [c.seconds for c in cells]
    radius_m = float(np.median(radii_m.real))
    places = len(np.unique(np.round((old - old[0]) / max(LEAST_PLACE_M, 2 * radius_m))))
    shift, old, new = new.mean() - old.mean(), old - old.mean(), new - new.mean()
    turn = cmath.phase(np.vdot(old, new)) if len(cells) >= FEWEST_PLACES else 0.0
    # Errors change slowly, so a short track shows less scatter than the radius knows of.
    scatter_m = max(_rms(new - old * cmath.exp(1j * turn)), radius_m / 2)
    return FrameMove(floor, float(abs(shift)), turn, scatter_m, _rms(old), places)


def _rms(values: np.ndarray) -> float:
    return math.sqrt(np.mean(np.abs(values) ** 2))
