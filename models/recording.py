"""A take in memory, as trainers see it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeVar

import numpy as np

from firmware_bridge.readings import AT_ORIGIN, Anchors, Mount, Reading, Truth
from models.site.poses import compose, interpolate

R = TypeVar("R", bound=Reading)

# Between labels further apart than this, the path is not known.
MAX_LABEL_GAP_S = 2.5


@dataclass(frozen=True, eq=False)
class Recording:
    visit: str
    name: str
    readings: list[Reading]  # one batch for each source
    point: tuple[float, float] | None = None  # labels a standing take
    truth: Truth | None = None  # labels a moving take
    place: str | None = None  # names where a standing take was
    has_coordinates: bool = True  # False if `point` merely stands for `place`
    floor: str | None = None  # of the whole take; `truth.floor` wins over it
    anchors: Anchors | None = None  # where the body was at a few instants; their floors win too

    @property
    def is_labelled(self) -> bool:
        return len(self.positions) > 0

    @property
    def span(self) -> tuple[float, float]:
        return min(r.t[0] for r in self.readings), max(r.t[-1] for r in self.readings)

    @property
    def positions(self) -> np.ndarray:
        """Its labels, as rows of x, y."""
        if self.truth is not None:
            return self.truth.pose[:, :2]
        return np.array([self.point] if self.point else []).reshape(-1, 2)

    @cached_property
    def floors(self) -> np.ndarray:
        """The name of each label's floor; "" if it has none."""
        if self.truth is not None and self.truth.floor is not None:
            return self.truth.floor
        return np.full(len(self.positions), self.floor or "")

    @cached_property
    def is_joined(self) -> np.ndarray:
        """Whether the path from each label to the next is known."""
        if self.truth is None:
            return np.empty(0, bool)
        return (np.diff(self.truth.t) <= MAX_LABEL_GAP_S) & (self.floors[1:] == self.floors[:-1])

    @property
    def floor_changes(self) -> np.ndarray:
        """The labels after which the body is on another floor."""
        return np.flatnonzero(self.floors[1:] != self.floors[:-1])

    @property
    def duration_s(self) -> float:
        return self.span[1] - self.span[0]

    def __str__(self) -> str:
        return f"{self.visit}/{self.name}"

    def of(self, kind: type[R]) -> list[R]:
        return [reading for reading in self.readings if isinstance(reading, kind)]

    def pose_at(self, t: np.ndarray, mount: Mount = AT_ORIGIN) -> np.ndarray:
        """Rows of x, y, heading; NaN where unknown. The mount's offset applies where the heading is known."""
        if self.truth is None:
            return np.tile([*(self.point or (np.nan, np.nan)), np.nan], (len(t), 1))
        poses = interpolate(self.truth.t, self.truth.pose, t, self.is_joined)
        has_heading = np.isfinite(poses[:, 2])
        poses[has_heading] = compose(poses[has_heading], np.array([mount.x, mount.y, 0.0]))
        return poses

    def speed_at(self, t: np.ndarray, over_s: float = 0.5) -> np.ndarray:
        travel = self.pose_at(t + over_s / 2) - self.pose_at(t - over_s / 2)
        return np.hypot(travel[:, 0], travel[:, 1]) / over_s

    def between(self, start: float, end: float) -> Self:
        def cut(reading: R) -> R:
            return reading[slice(*np.searchsorted(reading.t, [start, end]))]

        readings = [part for reading in self.readings if len(part := cut(reading))]
        return replace(self, readings=readings, truth=None if self.truth is None else cut(self.truth))
