"""Relabelling, removing and restoring takes. A crash leaves a take as it was, or changed."""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from agent.files import staging_area, sync
from agent.progress import progress
from agent.survey.anchors import ANCHORS, Anchor, anchors_in
from agent.survey.labels import (
    checked_name,
    checked_point,
    counted,
    describe_floors,
    describe_label,
)
from agent.survey.plans import load_plans, plan_path, save_plan
from agent.survey.route import Point
from agent.survey.store import KEPT, REMOVED, Survey, exclusively, take_file_name, take_number
from agent.survey.take import Take, TakeInfo, TakeWriter, is_blank, is_finished
from firmware_bridge.errors import UserError
from firmware_bridge.kinds import LABEL_KINDS
from firmware_bridge.logs.tables import FLOOR

log = logging.getLogger(__name__)


class Labels(NamedTuple):
    """All that an edit of a take can change."""

    info: TakeInfo
    anchors: list[Anchor]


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
