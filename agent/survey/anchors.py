"""An anchor: where the body was at one instant of a take."""

import math
from collections.abc import Iterable

import msgspec

from agent.config import Stream
from firmware_bridge.device import Chunk, Settings
from firmware_bridge.logs.tables import table_chunk
from firmware_bridge.readings import Anchors, Reading

ANCHORS = Stream("anchors", Settings())


class Anchor(msgspec.Struct, frozen=True):
    t: float  # on the take's clock
    x: float
    y: float
    heading: float | None = None
    floor: str | None = None  # None: the take's

    def chunk(self) -> Chunk:
        heading = math.nan if self.heading is None else self.heading
        named = {"floor": self.floor} if self.floor else {}
        return table_chunk(t=self.t, x=self.x, y=self.y, heading=heading, **named)

    def __str__(self) -> str:
        heading = "" if self.heading is None else f", heading {self.heading:.2f},"
        floor = f" on floor {self.floor}" if self.floor else ""
        return f"({self.x:g}, {self.y:g}){heading}{floor} at {self.t:.1f} s"


def anchors_in(readings: Iterable[Reading]) -> list[Anchor]:
    """In time order."""
    found = []
    for batch in (reading for reading in readings if isinstance(reading, Anchors)):
        floors = [""] * len(batch) if batch.floor is None else batch.floor.tolist()
        for t, (x, y, heading), floor in zip(batch.t.tolist(), batch.pose.tolist(), floors, strict=True):
            found.append(Anchor(t, x, y, None if math.isnan(heading) else heading, floor or None))
    return sorted(found, key=lambda anchor: anchor.t)


def has_gaps_in_floors(anchors: list[Anchor], takes_floor: str | None) -> bool:
    """Whether some would be left out: those with no floor, among others that have one."""
    return len({bool(anchor.floor or takes_floor) for anchor in anchors}) > 1
