"""Listing, relabelling, removing and restoring takes. A crash leaves a take as it was, or changed."""

import logging
import math
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from agent.files import staging_area, sync
from agent.progress import progress
from agent.survey.anchors import ANCHORS, Anchor, anchors_in
from agent.survey.plans import load_plans, plan_path, save_plan
from agent.survey.route import Point, Route
from agent.survey.store import KEPT, REMOVED, Survey, exclusively, take_file_name, take_number
from agent.survey.take import Take, TakeInfo, TakeWriter, is_blank, is_finished
from firmware_bridge.errors import UserError
from firmware_bridge.floors import in_floor_order
from firmware_bridge.kinds import LABEL_KINDS, device_of
from firmware_bridge.logs.tables import FLOOR, TRUTH
from firmware_bridge.readings import Reading, Truth

log = logging.getLogger(__name__)

MAX_NAME_LENGTH = 100
MAX_COORDINATE_M = 1e6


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


class Labels(NamedTuple):
    """All that an edit of a take can change."""

    info: TakeInfo
    anchors: list[Anchor]


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def describe_floors(floors: Iterable[str | None]) -> str:
    """To follow a label; empty without a floor."""
    names = in_floor_order(set(filter(None, floors)))
    return f" on floor{'s' * (len(names) > 1)} {', '.join(names)}" if names else ""


def describe_anchors(anchors: list[Anchor], takes_floor: str | None) -> str:
    floors = [anchor.floor or takes_floor for anchor in anchors]
    return counted(len(anchors), "anchor") + describe_floors(floors)


def describe_label(point: Point | None, place: str | None) -> str:
    return " ".join(filter(None, [place, point and "({:g}, {:g})".format(*point)])) or "unlabelled"


def checked_name(text: str, what: str) -> str:
    name = text.strip()
    if not (0 < len(name) <= MAX_NAME_LENGTH and name.isprintable()):
        raise UserError(f"Give the {what} a name of 1 to {MAX_NAME_LENGTH} printable characters.")
    return name


def checked_point(point: Point) -> Point:
    if not all(abs(metres) <= MAX_COORDINATE_M for metres in point):
        raise UserError(f"{point} is not a point of a site. Give x and y in metres.")
    return point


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


def infos(survey: Survey) -> dict[Path, TakeInfo]:
    """Of every take that opens, the removed ones too."""
    found = {}
    for path in survey.take_files() + survey.take_files(REMOVED):
        with suppress(UserError, msgspec.DecodeError):
            found[path] = Take.open(path).info
    return found


def refuse_repeated_name(survey: Survey, info: TakeInfo, apart_from: Path | None = None) -> None:
    for path, other in infos(survey).items():
        if (other.visit, other.name) == (info.visit, info.name) and path != apart_from:
            raise UserError(
                f"Take {take_number(path)} is already {info.visit}/{info.name}. Choose another name."
            )


def relabel(
    survey: Survey,
    number: int,
    point: Point | None = None,
    place: str | None = None,
    name: str | None = None,
    visit: str | None = None,
    floor: str | None = None,
) -> str:
    """Change what is given, and say what it was before. An empty `place` or `floor` clears it."""
    path = _find(survey, KEPT, number)
    with _at_rest(path):
        take = Take.open(path)
        if (point or place) and any(stream.kind in LABEL_KINDS for stream, _ in take.chunks()):
            raise UserError(f"Take {number} is a route, and has no one point. Remove it and record it again.")
        if floor and any(_floors_in_labels(take)):
            raise UserError(
                f"Take {number}'s route names its own floors. Correct its labels, or record it again."
            )
        old = take.info
        new = msgspec.structs.replace(
            old,
            point=old.point if point is None else checked_point(point),
            place=old.place if place is None else checked_name(place, "place") if place else None,
            name=old.name if name is None else checked_name(name, "take"),
            visit=old.visit if visit is None else checked_name(visit, "visit"),
            floor=old.floor if floor is None else survey.enter_floor(floor) if floor else None,
        )
        refuse_repeated_name(survey, new, apart_from=path)
        _rewrite(survey, take, new)
        _move(path, path.with_name(take_file_name(number, new)))
    was, now = (
        f"{info.visit}/{info.name}, {describe_label(info.point, info.place)}{describe_floors([info.floor])}"
        for info in (old, new)
    )
    return f"Take {number} is now {now}. It was {was}."


def labels_of(survey: Survey, number: int) -> Labels:
    return _labels(Take.open(_find(survey, KEPT, number)))


def _labels(take: Take) -> Labels:
    return Labels(take.info, anchors_in(take.readings([ANCHORS.kind])))


def put_labels_back(survey: Survey, number: int, before: Labels, after: Labels) -> None:
    """Undo the edit that turned `before` into `after`, and that kept the take's name."""
    path = _find(survey, KEPT, number)
    with _at_rest(path):
        take = Take.open(path)
        if _labels(take) != after:
            raise UserError(f"Take {number} has been changed since, so it is left as it is.")
        _rewrite(survey, take, *before)


@contextmanager
def changing_anchors(survey: Survey, number: int) -> Iterator[tuple[Take, list[Anchor]]]:
    """A take and its anchors. The list is stored as the block leaves it, unless that fails."""
    path = _find(survey, KEPT, number)
    with _at_rest(path):
        take = Take.open(path)
        anchors = _labels(take).anchors
        yield take, anchors
        _rewrite(survey, take, take.info, anchors)


def set_floor(survey: Survey, floor: str) -> str:
    """Put the labelled takes that have no floor on this one, as when a survey grows to a second floor."""
    floor = survey.enter_floor(floor)
    takes = [take for take in survey.takes() if _lacks_a_floor(take)]
    for take in progress(takes, "relabelling"):
        with _at_rest(take.path):
            _rewrite(survey, take, msgspec.structs.replace(take.info, floor=floor))
    said = f"Put {counted(len(takes), 'take')} on floor {floor}"
    if takes and plan_path(survey.folder).exists() and not plan_path(survey.folder, floor).exists():
        save_plan(load_plans(survey.folder)[""], survey.folder, floor)
        plan_path(survey.folder).unlink()
        return f"{said}, with the plan."
    return f"{said}."


def _lacks_a_floor(take: Take) -> bool:
    if take.info.floor or take.info.point or take.info.place:
        return not take.info.floor
    return _floors_in_labels(take) == {""}


def _floors_in_labels(take: Take) -> set[str]:
    """With "" for the rows that name none."""
    labels = (chunk for stream, chunk in take.chunks() if stream.kind in LABEL_KINDS)
    return {floor for chunk in labels for floor in msgspec.json.decode(chunk.data).get(FLOOR, [""])}


def remove(survey: Survey, numbers: list[int]) -> None:
    """The files move to `removed/`, from where `restore` brings them back."""
    for path in [_find(survey, KEPT, number) for number in dict.fromkeys(numbers)]:
        with _at_rest(path):
            _move(path, survey.folder / REMOVED / path.name)


def restore(survey: Survey, numbers: list[int]) -> list[int]:
    """With no number, the take that was removed last."""
    paths = [_find(survey, REMOVED, number) for number in dict.fromkeys(numbers)]
    if not paths:
        if not (removed := survey.take_files(REMOVED)):
            raise UserError(f"{survey.folder} has no removed take.")
        paths = [max(removed, key=lambda path: (path.stat().st_ctime_ns, path))]  # a rename sets it
    for path in paths:
        _move(path, survey.folder / KEPT / path.name)
    return [take_number(path) for path in paths]


def mend(survey: Survey) -> None:
    """Give takes that a crash cut short the ending that other MCAP tools need. For the sole recorder."""
    for path in survey.take_files():
        try:
            if is_blank(path):
                _move(path, survey.folder / REMOVED / path.name)
            elif not is_finished(path):
                take = Take.open(path)
                with _at_rest(path):
                    _rewrite(survey, take, take.info)
                log.info("Mended take %d.", take_number(path))
        except UserError as error:
            log.warning("%s", error)


def _find(survey: Survey, shelf: str, number: int) -> Path:
    found = [path for path in survey.take_files(shelf) if take_number(path) == number]
    if len(found) > 1:
        raise UserError(f"{found[0]} and {found[1].name} have one number. Rename one of the files.")
    if not found:
        which, option = ("removed take", " --removed") if shelf == REMOVED else ("take", "")
        raise UserError(
            f"There is no {which} {number}. `wayfix survey {survey.folder} list{option}` shows them."
        )
    return found[0]


def _at_rest(path: Path) -> AbstractContextManager[None]:
    return exclusively(path, f"Take {take_number(path)} is still being written. Let it finish first.")


def _rewrite(survey: Survey, take: Take, info: TakeInfo, anchors: list[Anchor] | None = None) -> None:
    """`anchors` take the place of its own."""
    with staging_area(survey.folder / KEPT) as staging:
        with TakeWriter(staging / "take", info) as writer:
            for stream, chunk in take.chunks():
                if anchors is None or stream.kind != ANCHORS.kind:
                    writer.write(stream, chunk)
            for anchor in anchors or []:
                writer.write(ANCHORS, anchor.chunk())
            writer.keep_warnings(take.warnings())
        writer.path.replace(take.path)
    sync(take.path.parent)


def _move(source: Path, target: Path) -> None:
    if target != source and target.exists():
        raise UserError(f"{target} is in the way. Move it out of the survey.")
    target.parent.mkdir(exist_ok=True)
    source.rename(target)
    for folder in {source.parent, target.parent, target.parent.parent}:
        sync(folder)
