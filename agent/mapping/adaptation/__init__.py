"""Adapting a bundle to a site that has changed, from takes that nobody labelled."""

import logging
import math
from dataclasses import dataclass, replace

import numpy as np
from msgspec.structs import replace as replace_fields
from scipy.spatial import KDTree

from agent.mapping.adaptation.following import Followed, follow
from agent.mapping.adaptation.looks import Looks
from agent.progress import progress
from firmware_bridge.errors import UserError
from models.bundle import Bundle
from models.recording import Recording
from models.training.job import Job
from models.training.methods import method_named
from models.training.motion import with_headings

log = logging.getLogger(__name__)

MAX_LOST_SHARE = 0.5
MIN_COVERAGE = 0.4
REGIONS_ACROSS = 6  # along the site's diagonal, when measuring coverage
MIN_PROBABILITY = 0.7  # for a stop to be given its likeliest point as a label
ROUNDS = 2
MOST_GROUPS = 5  # of visits; each costs a fit in every round


@dataclass(frozen=True)
class Outcome:
    bundle: Bundle | None  # None if it declined
    reason: str


def adapt_bundle(bundle: Bundle, survey: list[Recording], unlabelled: list[Recording], job: Job) -> Outcome:
    method = method_named(bundle.card.method)
    if not (method.adapts or bundle.card.method == "wayfix"):
        raise UserError(f"The method {bundle.card.method} cannot learn from unlabelled takes. Survey again.")
    # The new bundle sees through the same image backbone, so none is fetched or trained again.
    for model in bundle.senses:
        if "backbone" in model.networks:
            job.cache["backbone"] = model.networks["backbone"]
    survey = [with_headings(bundle.card.atlas.lay_out(take), bundle.card.motion) for take in survey]
    job = replace(job, floor_names=bundle.card.floor_names)
    points = np.unique(np.array([take.point for take in survey if take.point]).reshape(-1, 2), axis=0)
    followed = [follow(bundle, take, points) for take in progress(unlabelled, "following")]
    looks = Looks(bundle, survey)
    if reason := _reason_to_decline(bundle, survey, points, followed, looks):
        return Outcome(None, reason)

    def refit(takes: list[Recording], job: Job = job) -> Bundle:
        weights = {model.kind: model.weight for model in bundle.senses}
        senses = [replace(model, weight=weights.get(model.kind, 1.0)) for model in method.fit(takes, job)]
        card = replace_fields(bundle.card, seed=job.seed, adapted_on=len(unlabelled))
        return replace(bundle, card=card, senses=senses, id="")

    if method.adapts:
        return Outcome(
            refit(survey, replace(job, unlabelled=unlabelled)), f"aligned with {len(unlabelled)} takes"
        )

    # A model would only repeat its own mistakes, so visits are labelled by models that have not seen them.
    groups = _visit_groups(followed)
    labelled = [_labelled(group, points, looks) for group in groups]
    if len(points) and len(groups) > 1:
        for index in progress([*range(len(groups))] * ROUNDS, "relabelling", "visit"):
            others = [take for other, takes in enumerate(labelled) if other != index for take in takes]
            unbiased = refit(survey + others)
            labelled[index] = _labelled(
                [follow(unbiased, one.take, points) for one in groups[index]], points, looks
            )
    pieces = [take for takes in labelled for take in takes]
    if not pieces:
        return Outcome(None, "no part of the takes could be placed with confidence")
    stops = sum(take.point is not None for take in pieces)
    return Outcome(
        refit(survey + pieces), f"learnt from {stops} stops and {len(pieces) - stops} stretches of route"
    )


def _reason_to_decline(
    bundle: Bundle, survey: list[Recording], points: np.ndarray, followed: list[Followed], looks: Looks
) -> str | None:
    lost = sum(one.lost_fixes for one in followed) / sum(one.fixes for one in followed)
    if lost > MAX_LOST_SHARE:
        return f"the takes are unlike anything surveyed (lost {lost:.0%} of the time). Survey the site again"

    # Mistakes alone scatter one spot over many points, so no more count than a visit has different looks.
    visits = {one.take.visit for one in followed}
    stops = {
        visit: [stop for one in followed if one.take.visit == visit for stop in one.stops] for visit in visits
    }
    most_looks = max(len(set(looks.group([stop.piece for stop in own]))) for own in stops.values())
    likeliest = {int(stop.probability.argmax()) for own in stops.values() for stop in own}
    covered, places = min(len(likeliest), most_looks), len(points)
    if routes := [take.positions for take in survey if take.truth]:
        region_m = bundle.card.diagonal / REGIONS_ACROSS
        regions = np.unique(np.round(np.concatenate(routes) / region_m), axis=0) * region_m
        driven = np.concatenate([np.empty((0, 2)), *(r.positions for one in followed for r in one.routes)])
        covered, places = covered + len(set(KDTree(regions).query(driven)[1])), places + len(regions)
    if covered < max(MIN_COVERAGE * places, 2):
        needed = max(math.ceil(MIN_COVERAGE * places), 2)
        return f"the takes cover {covered} of the site's {places} places. Record at {needed} or more"
    return None


def _visit_groups(followed: list[Followed]) -> list[list[Followed]]:
    visits = list(dict.fromkeys(one.take.visit for one in followed))
    count = min(len(visits), MOST_GROUPS)
    return [
        [f for f in followed if visits.index(f.take.visit) * count // len(visits) == n] for n in range(count)
    ]


def _labelled(followed: list[Followed], points: np.ndarray, looks: Looks) -> list[Recording]:
    pieces = [route for one in followed for route in one.routes]
    for visit in dict.fromkeys(one.take.visit for one in followed):
        for stop, probability in looks.reconcile(
            [s for one in followed if one.take.visit == visit for s in one.stops]
        ):
            if probability.max() >= MIN_PROBABILITY:
                pieces.append(replace(stop.piece, point=tuple(points[probability.argmax()].tolist())))
    return pieces
