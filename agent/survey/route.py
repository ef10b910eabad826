"""A take's path, thinned for showing."""

import math
from dataclasses import dataclass, field
from itertools import pairwise

from models.recording import MAX_LABEL_GAP_S

STEP_M = 0.1

Point = tuple[float, float]


@dataclass
class Route:
    points: list[Point] = field(default_factory=list)
    floors: list[str | None] = field(default_factory=list)  # of each point
    gaps: list[int] = field(default_factory=list)  # the points to which the way is unknown
    last_t: float = -math.inf

    def extend(self, t: float, point: Point, floor: str | None) -> None:
        """It is broken where training breaks it."""
        point = round(point[0], 3), round(point[1], 3)
        is_joined = bool(self.points) and t - self.last_t <= MAX_LABEL_GAP_S and floor == self.floors[-1]
        self.last_t = t
        if self.points and not is_joined:
            self.gaps.append(len(self.points))
        if not is_joined or math.dist(self.points[-1], point) >= STEP_M:
            self.points.append(point)
            self.floors.append(floor)

    def on(self, floor: str | None) -> list[Point]:
        return [point for point, its in zip(self.points, self.floors, strict=False) if its == floor]

    def stretches(self) -> list[tuple[str | None, list[Point]]]:
        """The unbroken parts, each with its floor. Floors need not line up, so a change of floor is a gap."""
        changes = (n for n, (left, reached) in enumerate(pairwise(self.floors), 1) if left != reached)
        ends = sorted({0, *self.gaps, *changes, len(self.points)})
        return [(self.floors[start], self.points[start:end]) for start, end in pairwise(ends)]

    def __str__(self) -> str:
        metres = sum(math.dist(*step) for _, points in self.stretches() for step in pairwise(points))
        return f"{metres:.1f} m of route"
