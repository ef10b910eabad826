"""Adapting a bundle to a site that has changed, from takes that nobody labelled."""

import math
from dataclasses import dataclass, replace

import numpy as np
from msgspec.structs import replace as replace_fields

from agent.mapping.adaptation.checking import harm_at_home, with_narrower_radius
from agent.mapping.adaptation.excursions import with_excursions
from agent.mapping.adaptation.following import Followed, by_sound_sensors, follow
from agent.mapping.adaptation.looks import Looks
from agent.mapping.training import train_recordings
from agent.mapping.validation import with_weights
from agent.progress import progress
from agent.survey.labels import counted
from firmware_bridge.errors import UserError
from models.bundle import Bundle
from models.recording import Recording
from models.site.floors import Atlas
from models.training.job import Job
from models.training.methods import method_named
from models.training.motion import with_headings

# A take was made elsewhere if the bundle is lost for so much of it. A look-alike is never tracked for long.
MAX_LOST_SHARE, MIN_TRACKED_SHARE = 0.5, 0.25
MIN_COVERAGE = 0.4
MIN_PROBABILITY = 0.7  # for a stop to be given its likeliest point as a label
ROUNDS, STOPS_HZ = 2, 1.0  # of relabelling, which needs only each stop's last fix
MOST_GROUPS = 5  # of visits; each costs a fit in every round


@dataclass(frozen=True)
class Outcome:
    bundle: Bundle | None  # None if it declined
    reason: str


def adapt_bundle(bundle: Bundle, survey: list[Recording], unlabelled: list[Recording], job: Job) -> Outcome:
    card, method = bundle.card, method_named(bundle.card.method)
    if not (method.adapts or card.method == "wayfix"):
        raise UserError(f"The method {card.method} cannot learn from unlabelled takes. Survey again.")
    # The new bundle sees through the same image backbone, so none is fetched or trained again.
    for model in bundle.senses:
        if "backbone" in model.networks:
            job.cache["backbone"] = model.networks["backbone"]
    job = replace(job, floor_names=card.floor_names)
    laid_out = [with_headings(card.atlas.lay_out(take), card.motion) for take in survey]
    points = np.unique(np.array([take.point for take in laid_out if take.point]).reshape(-1, 2), axis=0)
    followed = [follow(bundle, take, points) for take in progress(unlabelled, "following")]
    followed = [one for one in followed if one.lost_share <= MAX_LOST_SHARE]
    followed = [_without_glimpses(by_sound_sensors(bundle, one, points)) for one in followed]
    if not any(one.stops or one.take.truth for one in followed):
        return Outcome(None, "the takes are unlike anything surveyed. If they were made here, survey again")
    looks = Looks(bundle, laid_out)
    if reason := _too_little(points, followed, looks):
        return Outcome(None, reason)

    if method.adapts:
        pieces, job = [], replace(job, unlabelled=[replace(one.take, truth=None) for one in followed])
        learnt = f"aligned with {counted(len(followed), 'take')}"
    else:
        routes, new_m = with_excursions([one.take for one in followed if one.take.truth], bundle)
        stops = _labelled_stops(bundle, laid_out, followed, points, looks, job)
        if not (pieces := routes + [_on_own_floor(stop, card.atlas) for stop in stops]):
            return Outcome(None, "no part of the takes could be placed with confidence")
        learnt = f"learnt from {counted(len(stops), 'stop')} and {counted(len(routes), 'route')}"
        learnt += f", with {new_m:.0f} m in new places" * (new_m >= 1)
    if left_out := len(unlabelled) - sum(bool(one.stops or one.take.truth) for one in followed):
        learnt += f"; left out {counted(left_out, 'take')} that it could not place"

    weights = {model.kind: model.weight for model in bundle.senses}
    trained = train_recordings(
        survey, card.frame, card.simulated, card.method, job, bundle.plans(), pieces, weights
    )
    if harm := harm_at_home(bundle, trained, weights, replace(job, unlabelled=[])):
        return Outcome(None, harm)
    card = replace_fields(
        with_narrower_radius(trained, card), parent=bundle.id, adapted_on=len(unlabelled) - left_out
    )
    return Outcome(replace(trained.bundle, card=card), learnt)


def _without_glimpses(one: Followed) -> Followed:
    return one if one.tracked_share >= MIN_TRACKED_SHARE else replace(one, take=replace(one.take, truth=None))


def _too_little(points: np.ndarray, followed: list[Followed], looks: Looks) -> str | None:
    """Learning a few of the surveyed points anew would draw every fix to them."""
    if any(one.take.truth for one in followed) or not len(points):
        return None
    # Mistakes alone scatter one spot over many points, so no more count than a visit has different looks.
    visits = {one.take.visit for one in followed}
    stops = {
        visit: [stop for one in followed if one.take.visit == visit for stop in one.stops] for visit in visits
    }
    most_looks = max(len(set(looks.group([stop.piece for stop in own]))) for own in stops.values())
    likeliest = {int(stop.probability.argmax()) for own in stops.values() for stop in own}
    covered, needed = min(len(likeliest), most_looks), max(math.ceil(MIN_COVERAGE * len(points)), 2)
    if covered < needed:
        return f"the takes cover {covered} of the site's {len(points)} places. Record at {needed} or more"
    return None


def _labelled_stops(
    bundle: Bundle,
    survey: list[Recording],
    followed: list[Followed],
    points: np.ndarray,
    looks: Looks,
    job: Job,
) -> list[Recording]:
    """A model would only repeat its own mistakes, so a visit is labelled by one that has not seen it."""
    weights = {model.kind: model.weight for model in bundle.senses}
    groups = _visit_groups([one for one in followed if one.stops])
    labelled = [_labelled(group, points, looks) for group in groups]
    for index in progress([*range(len(groups))] * ROUNDS * (len(groups) > 1), "relabelling", "visit"):
        others = [take for other, takes in enumerate(labelled) if other != index for take in takes]
        senses = method_named(bundle.card.method).fit(survey + others, job)
        unbiased = bundle.with_senses(with_weights(senses, weights))
        labelled[index] = _labelled(
            [follow(unbiased, one.take, points, STOPS_HZ) for one in groups[index]], points, looks
        )
    return [take for takes in labelled for take in takes]


def _on_own_floor(stop: Recording, atlas: Atlas) -> Recording:
    return replace(atlas.take_back(stop), floor=atlas.names[atlas.floor_at(stop.positions)[0]] or None)


def _visit_groups(followed: list[Followed]) -> list[list[Followed]]:
    visits = list(dict.fromkeys(one.take.visit for one in followed))
    count = min(len(visits), MOST_GROUPS)
    return [
        [f for f in followed if visits.index(f.take.visit) * count // len(visits) == n] for n in range(count)
    ]


def _labelled(followed: list[Followed], points: np.ndarray, looks: Looks) -> list[Recording]:
    pieces = []
    for visit in dict.fromkeys(one.take.visit for one in followed):
        for stop, probability in looks.reconcile(
            [s for one in followed if one.take.visit == visit for s in one.stops]
        ):
            if probability.max() >= MIN_PROBABILITY:
                pieces.append(replace(stop.piece, point=tuple(points[probability.argmax()].tolist())))
    return pieces
