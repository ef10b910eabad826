"""Takes as a list shows them, in the terminal and in the view."""

import math
from pathlib import Path

import msgspec

from agent.survey.anchors import ANCHORS, Anchor, anchors_in
from agent.survey.labels import counted, describe_anchors, describe_floors, describe_label
from agent.survey.route import Point, Route
from agent.survey.store import take_number
from agent.survey.take import Take, is_blank
from firmware_bridge.errors import UserError
from firmware_bridge.kinds import device_of
from firmware_bridge.logs.tables import TRUTH
from firmware_bridge.readings import Reading, Truth


class Entry(msgspec.Struct, kw_only=True):
    """A take, as a list shows it."""

    number: int
    visit: str = ""
    name: str = ""
    point: Point | None = None
    place: str | None = None
    route: list[Point] = []  # of a moving take, thinned
    floor: str | None = None
    route_floors: list[str | None] = []  # of each point of the route
    route_gaps: list[int] = []  # the points of the route to which the way has no labels
    anchors: list[Anchor] = []
    start: float = 0.0  # on the take's clock
    seconds: float = 0.0
    sensors: list[str] = []
    simulated: bool = False
    problem: str | None = None
    warnings: list[str] = []  # given when it was recorded

    @property
    def label(self) -> str:
        if self.anchors and not self.route:
            return describe_anchors(self.anchors, self.floor)
        route = Route(self.route, self.route_floors, self.route_gaps)
        where = route if self.route else describe_label(self.point, self.place)
        return f"{where}{describe_floors(self.route_floors or [self.floor])}"


def entry_of(path: Path) -> Entry:
    """A damaged take is listed too, so that it can be removed."""
    number, streams, route = take_number(path), set[str](), Route()
    first_t, last_t = math.inf, -math.inf
    anchors: list[Reading] = []
    try:
        if is_blank(path):
            return Entry(number=number, problem="It holds no reading.")
        take = Take.open(path)
        for stream, chunk in take.chunks():
            if stream.kind == "truth":
                for truth in TRUTH.decoder(stream.settings).decode(chunk):
                    assert isinstance(truth, Truth)
                    floors = [""] * len(truth) if truth.floor is None else truth.floor.tolist()
                    for t, (x, y, _), floor in zip(
                        truth.t.tolist(), truth.pose.tolist(), floors, strict=True
                    ):
                        route.extend(t, (x, y), floor or take.info.floor)
            elif stream.kind == ANCHORS.kind:
                anchors += device_of(stream.kind).decoder(stream.settings).decode(chunk)
            else:
                streams.add(str(stream))
                first_t, last_t = min(first_t, chunk.t), max(last_t, chunk.t)
        warnings = take.warnings()
    except UserError as error:
        return Entry(number=number, problem=str(error))
    info = take.info
    return Entry(
        number=number,
        visit=info.visit,
        name=info.name,
        point=info.point,
        place=info.place,
        route=route.points,
        floor=info.floor,
        route_floors=route.floors,
        route_gaps=route.gaps,
        anchors=anchors_in(anchors),
        start=first_t if streams else 0.0,
        seconds=round(max(last_t - first_t, 0.0), 1),
        sensors=sorted(streams),
        simulated=info.simulated,
        warnings=warnings,
    )


def table(entries: list[Entry]) -> str:
    rows: list[tuple[str, ...]] = [("take", "visit", "name", "label", "seconds", "sensors")]
    for entry in entries:
        sensors = " ".join(entry.sensors) + " (simulated)" * entry.simulated
        sensors += f" ({counted(len(entry.warnings), 'warning')})" * bool(entry.warnings)
        cells = (entry.visit, entry.name, entry.label, f"{entry.seconds:.1f}", entry.problem or sensors)
        rows.append((str(entry.number), *(cell if cell.isprintable() else repr(cell) for cell in cells)))
    return _aligned(rows)


def anchor_table(entries: list[Entry]) -> str:
    rows: list[tuple[str, ...]] = [("take", "anchor", "t", "x", "y", "heading", "floor")]
    for entry in entries:
        for n, anchor in enumerate(entry.anchors, 1):
            pose = ("" if value is None else f"{value:g}" for value in (anchor.x, anchor.y, anchor.heading))
            floor = anchor.floor or entry.floor or ""
            rows.append((str(entry.number), str(n), f"{anchor.t:.1f}", *pose, floor))
    return _aligned(rows)


def _aligned(rows: list[tuple[str, ...]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
