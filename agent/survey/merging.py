"""Adding one survey to another. The one that is added never changes."""

import logging
from pathlib import Path

import msgspec
import numpy as np

from agent.progress import progress
from agent.survey.import_summary import Summary
from agent.survey.labels import checked_name
from agent.survey.plans import is_same_plan, load_plans, save_plan
from agent.survey.store import Survey, exclusively, extend_survey
from agent.survey.take import Take
from firmware_bridge.errors import UserError
from firmware_bridge.floors import find_floor, in_floor_order
from firmware_bridge.kinds import LABEL_KINDS

log = logging.getLogger(__name__)


def merge(source: Survey, folder: Path, same_frame: bool = False, prefix: str = "") -> Summary:
    """`same_frame` is the user's word that two frames are one. `prefix` goes before each take's name."""
    target = Survey.open(folder)
    shares_frame = same_frame or source.frame == target.frame
    adopts_frame = not shares_frame and _has_labels(source)
    if adopts_frame and (_has_labels(target) or _has_other_plans(target, source)):
        raise UserError(
            f"{source.folder} has labels in frame {source.frame}, and {folder} is in frame {target.frame}.\n"
            "If both measure from the same origin along the same axes, add --same-frame. "
            "If not, export one, convert or remove its labels, and add that manifest."
        )
    if len({take.info.simulated for survey in (source, target) for take in survey.takes()}) > 1:
        log.warning("This mixes simulated takes with real ones.")
    with extend_survey(
        folder,
        frame=source.frame if adopts_frame else None,
        if_repeated="If it is another recording, add --prefix TEXT to rename the new takes.",
    ) as extension:
        return copy_survey(source, extension, prefix, with_plans=shares_frame or adopts_frame)


def copy_survey(source: Survey, target: Survey, prefix: str = "", with_plans: bool = True) -> Summary:
    summary = Summary()
    with exclusively(source.folder, f"Another wayfix is recording into {source.folder}. Wait until it ends."):
        for take in progress(source.takes(), "copying"):
            _copy_take(take, target, prefix, summary)
    plans = load_plans(source.folder)
    if with_plans:
        for floor, plan in plans.items():
            save_plan(plan, target.folder, floor)
    elif plans:
        log.warning("The plans of %s are left out, because they are in another frame.", source.folder)
    summary.floors = in_floor_order(target.floor_names())
    return summary


def _copy_take(take: Take, target: Survey, prefix: str, summary: Summary) -> None:
    """Written anew, so that its floors are spelt as the target spells them."""
    name = checked_name(prefix + take.info.name, "take") if prefix else take.info.name
    with target.write_take(msgspec.structs.replace(take.info, name=name)) as writer:
        for stream, chunk, readings in take.decoded():
            writer.write(stream, chunk)
            for reading in readings:
                summary.count(reading, stream.kind)
        writer.keep_warnings(take.warnings())
    if take.info.point:
        summary.cover(np.array([take.info.point]))
    summary.takes += 1


def _has_labels(survey: Survey) -> bool:
    return any(
        take.info.point or take.info.place or any(stream.kind in LABEL_KINDS for stream, _ in take.chunks())
        for take in survey.takes()
    )


def _has_other_plans(survey: Survey, other: Survey) -> bool:
    """A plan ties a survey to its frame as a label does."""
    theirs = load_plans(other.folder)
    return any(
        (name := find_floor(floor, theirs)) is None or not is_same_plan(plan, theirs[name])
        for floor, plan in load_plans(survey.folder).items()
    )
