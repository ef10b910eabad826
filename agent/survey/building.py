"""A survey in memory, with its takes, floors and plans made to agree."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from agent.progress import progress
from agent.survey.plans import load_plans
from agent.survey.store import Survey, take_number
from agent.survey.take import Labels
from firmware_bridge.errors import UserError
from firmware_bridge.floors import FloorNames, find_floor, in_floor_order
from models.recording import Recording
from models.site.plan import Plan

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Building:
    # Of every take, in the survey's order. With floors, each labelled one has a `floor` or a `truth.floor`.
    recordings: list[Recording]
    floor_names: list[str]  # those with a labelled take, lowest first; empty if the takes name none
    plans: dict[str, Plan]  # by those names; under "" if there are none


def load_building(survey: Survey, spelt_as: Iterable[str] = ()) -> Building:
    """Each floor gets one spelling: that of `spelt_as`, such as a bundle's floors, or else the survey's."""
    takes, names = survey.takes(), FloorNames(spelt_as)
    recordings = [respelt(take.load(), names) for take in progress(takes, "reading")]
    labelled = {
        take.path: recording
        for take, recording in zip(takes, recordings, strict=True)
        if recording.is_labelled or recording.place
    }
    floors = in_floor_order({floor for recording in labelled.values() for floor in _floors_of(recording)})
    if floors and (lacking := [path for path, recording in labelled.items() if not _floors_of(recording)]):
        first, number = labelled[lacking[0]], take_number(lacking[0])
        others = f" Nor do {len(lacking) - 1} more." if len(lacking) > 1 else ""
        raise UserError(
            f"Take {number}, {first.visit}/{first.name}, has no floor, though other takes have one.{others}\n"
            f"Run `wayfix survey {survey.folder} relabel {number} --floor NAME`, "
            "or `set-floor NAME` for all that have none."
        )
    return Building(recordings, floors, plans_for(floors, survey) if labelled else {})


def respelt(recording: Recording, names: FloorNames) -> Recording:
    def of(labels: Labels | None) -> Labels | None:
        if labels is None or labels.floor is None:
            return labels
        spellings, which = np.unique(labels.floor, return_inverse=True)
        return replace(labels, floor=np.array([names.spell(str(text)) for text in spellings])[which])

    floor = recording.floor and names.spell(recording.floor)
    return replace(recording, floor=floor, truth=of(recording.truth), anchors=of(recording.anchors))


def _floors_of(recording: Recording) -> list[str]:
    if recording.truth is not None and recording.truth.floor is not None:
        return np.unique(recording.truth.floor).tolist()
    return [recording.floor] if recording.floor else []


def plans_for(floors: list[str], survey: Survey) -> dict[str, Plan]:
    stored = load_plans(survey.folder)
    # One plan and one floor belong together, if only one of them has a name.
    if len(stored) == 1 and len(floors) <= 1 and ("" in stored or not floors):
        return dict(zip(floors or [""], stored.values(), strict=True))
    if not floors and stored and "" not in stored:
        raise UserError(
            f"There are plans of floors {', '.join(in_floor_order(stored))}, but no take has a floor.\n"
            f"Give the manifest a `floor` column, or run `wayfix survey {survey.folder} set-floor NAME`."
        )
    plans = {}
    for name, plan in stored.items():
        if (floor := find_floor(name, floors or [""])) is not None:
            plans[floor] = plan
        elif name:
            known = f"the takes are on {', '.join(floors)}" if floors else "no take has a floor"
            log.warning(
                "The plan of floor %s is left out, because no labelled take is on it: %s.", name, known
            )
        elif any(find_floor(floor, stored) is None for floor in floors):
            log.warning("A plan that names no floor is left out. Store it with `wayfix plan --floor NAME`.")
    return plans
