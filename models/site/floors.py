"""A building's floors, laid side by side in one plane, and the stairs and lifts between them.

Every map and every particle lives in that plane, the *atlas*, so a position says which floor it is on.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from firmware_bridge.floors import find_floor, in_floor_order
from models.recording import Recording

GAP_M = 200.0  # between floors in the atlas: no map and no walk reaches across it


@dataclass(frozen=True)
class Bounds:
    """A rectangle."""

    x0: float
    y0: float
    x1: float
    y1: float

    @classmethod
    def around(cls, positions: np.ndarray, margin_m: float = 0.0) -> "Bounds":
        return cls(*(positions.min(axis=0) - margin_m).tolist(), *(positions.max(axis=0) + margin_m).tolist())

    @property
    def area(self) -> float:
        return (self.x1 - self.x0) * (self.y1 - self.y0)

    @property
    def diagonal(self) -> float:
        return math.hypot(self.x1 - self.x0, self.y1 - self.y0)

    def distance_to(self, x: float, y: float) -> float:
        return math.hypot(max(self.x0 - x, x - self.x1, 0), max(self.y0 - y, y - self.y1, 0))


class Floor(msgspec.Struct, frozen=True):
    name: str  # "" if the survey names none
    bounds: Bounds  # of its labels, in its own frame
    shift: tuple[float, float] = (0.0, 0.0)  # from its own frame to the atlas


class Passage(msgspec.Struct, frozen=True):
    """Stairs or a lift, as a take of the survey used it. It leads both ways."""

    start: tuple[float, float]  # in the atlas
    end: tuple[float, float]
    turn_rad: float  # from the one floor's frame to the other's
    is_lift: bool  # or anything else that a robot takes: the body keeps its place
    is_ride: bool = False  # the body stood from floor to floor, which it does not on a ramp


class Atlas:
    def __init__(self, floors: Sequence[Floor]) -> None:
        self.floors, self.names = list(floors), [floor.name for floor in floors]
        self.shifts = np.array([floor.shift for floor in floors], float)
        # Floor n lies between edges n and n + 1.
        self.edges = np.array([-np.inf, *(f.bounds.x0 + f.shift[0] - GAP_M / 2 for f in floors[1:]), np.inf])

    @classmethod
    def of(cls, takes: Sequence[Recording]) -> "Atlas":
        positions = np.concatenate([take.positions for take in takes])
        names = np.concatenate([take.floors for take in takes])
        floors: list[Floor] = []
        for name in in_floor_order(np.unique(names).tolist()):
            box, shift = Bounds.around(positions[names == name]), (0.0, 0.0)
            if floors:
                left = floors[-1].bounds.x1 + floors[-1].shift[0] + GAP_M
                shift = (float(math.ceil(left - box.x0)), float(round(floors[0].bounds.y0 - box.y0)))
            floors.append(Floor(name, box, shift))
        return cls(floors)

    def __len__(self) -> int:
        return len(self.floors)

    def number_of(self, name: str) -> int | None:
        """However it is spelt. A site that names no floor has one, whatever others call it."""
        found = "" if self.names == [""] else find_floor(name, self.names)
        return None if found is None else self.names.index(found)

    def floor_at(self, points: np.ndarray) -> np.ndarray:
        """The number of each point's floor."""
        return self.edges[1:-1].searchsorted(points[:, 0])

    def on_own_floor(self, points: np.ndarray) -> np.ndarray:
        """Rows of x, y in each point's own floor's frame."""
        return points[:, :2] - self.shifts[self.floor_at(points)]

    def from_floors(self, points: np.ndarray, names: np.ndarray) -> np.ndarray:
        """Rows of x, y in the atlas; NaN on a floor that it lacks."""
        distinct, which = np.unique(names, return_inverse=True)
        numbers = [self.number_of(name) for name in distinct.tolist()]
        shifts = [(np.nan, np.nan) if number is None else self.shifts[number] for number in numbers]
        return points[:, :2] + np.reshape(shifts, (-1, 2))[which]

    def lay_out(self, take: Recording) -> Recording:
        """The take with its labels in the atlas."""
        return take if len(self) == 1 else _relabelled(take, self.from_floors(take.positions, take.floors))

    def take_back(self, take: Recording) -> Recording:
        """From the atlas to its floors' own frames."""
        return take if len(self) == 1 else _relabelled(take, self.on_own_floor(take.positions))


def _relabelled(take: Recording, positions: np.ndarray) -> Recording:
    if take.truth is not None:
        return replace(take, truth=replace(take.truth, pose=np.c_[positions, take.truth.pose[:, 2]]))
    return replace(take, point=tuple(positions[0].tolist())) if take.point else take
