"""A take's path, thinned for showing."""

import math
from dataclasses import dataclass, field

STEP_M = 0.1

Point = tuple[float, float]


@dataclass
class Route:
    points: list[Point] = field(default_factory=list)
    floors: list[str | None] = field(default_factory=list)  # of each point

    def extend(self, point: Point, floor: str | None) -> None:
        point = round(point[0], 3), round(point[1], 3)
        if not self.points or floor != self.floors[-1] or math.dist(self.points[-1], point) >= STEP_M:
            self.points.append(point)
            self.floors.append(floor)

    def on(self, floor: str | None) -> list[Point]:
        return [point for point, its in zip(self.points, self.floors, strict=False) if its == floor]

    def __str__(self) -> str:
        """Floors need not line up, so a step from one to another has no length."""
        steps = zip(self.points, self.points[1:], self.floors, self.floors[1:], strict=False)
        return f"{sum(math.dist(a, b) for a, b, left, reached in steps if left == reached):.1f} m of route"
