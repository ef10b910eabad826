"""Training a bundle: fit on everything, and calibrate by running the engine on held-out takes."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from msgspec.structs import replace as replace_fields

from agent.config import MAX_RADIUS_M
from agent.estimator.integrity import widest_tracking_m
from agent.estimator.places import places_of, with_made_up_points
from agent.mapping import validation
from agent.mapping.evaluation import Evaluation
from agent.mapping.validation import Trial
from agent.survey.building import load_building
from agent.survey.labels import counted
from agent.survey.store import Survey
from firmware_bridge.errors import UserError
from firmware_bridge.readings import Csi
from models.bundle import MARKS, SURVEYED, TRAINED_ON, Bundle, Card, plan_prefix
from models.recording import Recording
from models.senses.sense import SenseModel
from models.site.floors import Atlas, Bounds
from models.site.plan import Plan
from models.site.surveyed import digest, marks, surveyed_places, with_doors_open
from models.training.flaws import refuse_far_labels, without_flaws
from models.training.job import Job
from models.training.methods import fit_baselines, method_named
from models.training.motion import fit_motion, with_headings
from models.training.site import find_passages, fit_straying
from models.training.splits import Split, split

log = logging.getLogger(__name__)

FOLDS = 4
HEARD_EVERYWHERE = 0.9  # a link that fewer of the takes hear is not missed in a take


@dataclass(frozen=True)
class Trained:
    bundle: Bundle
    recordings: list[Recording]  # in the atlas
    parts: Split  # of those
    trials: list[Trial]
    # Both are None if the rest of the survey covers too little of what was held out.
    held_out: Evaluation | None
    from_survey_m: np.ndarray | None  # of each instant judged


def load_labelled(survey: Survey) -> tuple[list[Recording], dict[str, Plan]]:
    building = load_building(survey)
    loaded = with_made_up_points(building.recordings)
    recordings = [take for take in loaded if take.is_labelled and take.readings]
    if not recordings:
        raise UserError(f"{survey.folder} has no labelled take. Give takes x,y, a place or a truth file.")
    refuse_far_labels(recordings)
    is_one_point = np.ptp(np.concatenate([take.positions for take in recordings]), axis=0).max() == 0
    if is_one_point and len(building.floor_names) < 2:
        raise UserError(f"Every take of {survey.folder} is at one point. Survey two places or more.")
    return list(map(without_flaws, recordings)), building.plans


def train_survey(survey: Survey, method: str, job: Job) -> Trained:
    simulated = any(take.info.simulated for take in survey.takes())
    recordings, plans = load_labelled(survey)
    return train_recordings(recordings, survey.frame, simulated, method, job, plans)


def site_of(
    recordings: list[Recording],
    frame: str,
    simulated: bool,
    method: str,
    job: Job,
    plans: Mapping[str, Plan],
    self_labelled: Sequence[Recording] = (),
) -> tuple[Bundle, list[Recording]]:
    """A bundle without senses, and the takes as trainers need them: in the atlas, with headings."""
    everything = [*recordings, *self_labelled]
    atlas, motion = Atlas.of(everything), fit_motion(recordings)
    takes = [with_headings(atlas.lay_out(take), motion) for take in everything]
    surveyed = takes[: len(recordings)]
    card = Card(
        method=method,
        seed=job.seed,
        options={key: Path(value).name if key == "backbone" else value for key, value in job.options.items()},
        frame=frame,
        simulated=simulated,
        bounds=Bounds.around(np.concatenate([take.positions for take in everything])),
        centre=tuple(np.concatenate([take.positions for take in recordings]).mean(axis=0).tolist()),
        floors=[] if atlas.names == [""] else atlas.floors,
        passages=find_passages(surveyed, motion),
        straying=fit_straying(surveyed),
        motion=motion,
        places=places_of(takes),
        has_coordinates=takes[0].has_coordinates,
        local_links=_local_links(surveyed),
    )
    surveyed_m = surveyed_places(takes)
    arrays = {SURVEYED: surveyed_m, TRAINED_ON: np.array([digest(take) for take in surveyed], np.int64)}
    arrays[MARKS] = np.array([marks(take) for take in surveyed])
    for number, name in enumerate(atlas.names):
        if plan := plans.get(name):
            opened = with_doors_open(
                plan, atlas.on_own_floor(surveyed_m[atlas.floor_at(surveyed_m) == number])
            )
            arrays |= {plan_prefix(number) + key: array for key, array in opened.as_arrays().items()}
    return Bundle(card, [], arrays=arrays), takes


def train_recordings(
    recordings: list[Recording],
    frame: str,
    simulated: bool,
    method: str,
    job: Job,
    plans: Mapping[str, Plan] | None = None,
    self_labelled: Sequence[Recording] = (),
    weights: dict[str, float] | None = None,
) -> Trained:
    """Takes that a bundle labelled are learnt from, but never judge. `weights` are by kind of sense."""
    site, takes = site_of(recordings, frame, simulated, method, job, plans or {}, self_labelled)
    card, job = site.card, replace(job, floor_names=site.card.floor_names)
    log.info("Fitting %s to %s.", method, counted(len(takes), "take"))
    senses = method_named(method).fit(takes, job)
    takes, added = takes[: len(recordings)], takes[len(recordings) :]
    parts = split(takes, FOLDS)
    trials, baselines = held_out_trials(site, parts, added, job)
    if weights is None:
        weights = validation.weigh_senses(trials, senses) if trials else {}
    trials = [trial.weighted(weights) for trial in trials]
    held_out, from_survey_m = validation.judge(trials, parts, baselines, card) or (None, None)
    if held_out:
        card = validation.calibrated(card, held_out, parts)
        radius95 = card.radius_scale * held_out.scores.radius95 + card.radius_margin_m
        held_out = replace(held_out, scores=replace(held_out.scores, radius95=radius95))
    else:
        card = replace_fields(card, radius_scale=validation.UNMEASURED_RADIUS_SCALE)
    card = validation.allowing_for_labels(card, recordings, held_out)
    if card.has_coordinates and card.radius_margin_m > widest_tracking_m(card, MAX_RADIUS_M):
        log.warning(
            "This bundle will never say `tracking`: its radius needs a margin of %.1f m to hold the truth. "
            "Check the labels. If places look alike, add a sensor that tells them apart.",
            card.radius_margin_m,
        )
    bundle = Bundle(
        card, validation.with_weights(senses, weights), fit_baselines(recordings, job), site.arrays
    )
    return Trained(bundle, takes, parts, trials, held_out, from_survey_m)


def held_out_trials(
    site: Bundle, parts: Split, added: list[Recording], job: Job
) -> tuple[list[Trial], dict[int, list[SenseModel]]]:
    """Fit again without one fold after another, until enough has been held out. With each fold's kNN."""
    card, trainer = site.card, method_named(site.card.method)
    trials: list[Trial] = []
    baselines = {}
    folds = parts.folds[::-1] if parts.covered_share() >= validation.MIN_COVERED_SHARE else []
    for fold in [fold for fold in folds if parts.covered(fold)][: trainer.held_out_fits]:
        log.info("Fitting again without part %d of %d, by %s.", fold + 1, len(parts.folds), parts.by)
        kept = parts.kept(fold)
        try:
            fitted = trainer.fit(kept + added, job)
        except UserError:  # the rest lacks a sensor, or is too short, so this part cannot be judged
            continue
        bundle = replace(site, senses=fitted, arrays=site.arrays | {SURVEYED: surveyed_places(kept + added)})
        baselines[fold] = fit_baselines(list(map(card.atlas.take_back, kept)), job)
        trials += [
            Trial(bundle, card.atlas.take_back(t), validation.settling_s(t), fold)
            for t in parts.covered(fold)
        ]
        if validation.amount([trial.take for trial in trials], card) >= 1:
            break
    return trials, baselines


def _local_links(takes: list[Recording]) -> list[str]:
    heard = [{reading.name for reading in take.of(Csi)} for take in takes if take.of(Csi)]
    names = sorted(set().union(*heard))
    return [name for name in names if np.mean([name in own for own in heard]) < HEARD_EVERYWHERE]
