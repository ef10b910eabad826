"""Training a bundle: fit on everything, and calibrate by running the engine on held-out takes."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from msgspec.structs import replace as replace_fields
from scipy.spatial import KDTree

from agent.estimator.places import REACH_M, places_of, with_made_up_points
from agent.mapping.evaluation import score_take
from agent.mapping.evaluation.scoring import SETTLE_S, Scores
from agent.progress import progress
from agent.survey.editing import counted
from agent.survey.plans import load_plan
from agent.survey.store import Survey
from firmware_bridge.errors import UserError
from models.bundle import Bundle, Card, HeldOut
from models.recording import Recording
from models.senses.evidence import Bounds
from models.site.plan import Plan
from models.site.surveyed import site_arrays
from models.training.job import Job
from models.training.methods import fit_baselines, method_named
from models.training.motion import fit_motion, with_headings
from models.training.splits import Split, split

log = logging.getLogger(__name__)

FOLDS = 4
# Folds are tried until this much has been held out: a long survey needs only one.
ENOUGH_MOVING_S, ENOUGH_STANDING_TAKES = 240.0, 160
WEIGHTS = (0.5, 0.25)  # tried for each sense, besides 1
WEIGHT_MUST_CUT_ERROR_TO = 0.9
WEIGHING_S = 120.0
MIN_INSTANTS = 5
REVISITED_WITHIN_M, MIN_REVISITED_SHARE = 1.0, 0.3


@dataclass(frozen=True)
class Trained:
    bundle: Bundle
    held_out: Scores
    recordings: list[Recording]
    parts: Split
    trials: list[tuple[Bundle, list[Recording]]]  # bundles, and takes that they never saw


def load_labelled(survey: Survey) -> list[Recording]:
    loaded = with_made_up_points([take.load() for take in progress(survey.takes(), "reading")])
    recordings = [take for take in loaded if take.is_labelled and take.readings]
    if not recordings:
        raise UserError(f"{survey.folder} has no labelled take. Give takes x,y, a place or a truth file.")
    if np.ptp(np.concatenate([take.positions for take in recordings]), axis=0).max() == 0:
        raise UserError(f"Every take of {survey.folder} is at one point. Survey two places or more.")
    return recordings


def train_survey(survey: Survey, method: str, job: Job) -> Trained:
    simulated = any(take.info.simulated for take in survey.takes())
    return train_recordings(
        load_labelled(survey), survey.frame, simulated, method, job, load_plan(survey.folder)
    )


def survey_card(recordings: list[Recording], frame: str, simulated: bool, method: str, job: Job) -> Card:
    motion, positions = fit_motion(recordings), np.concatenate([take.positions for take in recordings])
    return Card(
        method=method,
        seed=job.seed,
        options={key: Path(value).name if key == "backbone" else value for key, value in job.options.items()},
        frame=frame,
        simulated=simulated,
        bounds=Bounds.around(positions),
        centre=tuple(positions.mean(axis=0).tolist()),
        motion=motion,
        places=places_of(recordings),
        has_coordinates=recordings[0].has_coordinates,
    )


def train_recordings(
    recordings: list[Recording], frame: str, simulated: bool, method: str, job: Job, plan: Plan | None = None
) -> Trained:
    card = survey_card(recordings, frame, simulated, method, job)
    recordings = [with_headings(take, card.motion) for take in recordings]
    site = site_arrays(recordings, plan)
    trainer, parts = method_named(method), split(recordings, FOLDS)
    log.info("Fitting %s to %s.", method, counted(len(recordings), "take"))
    senses = trainer.fit(recordings, job)

    trials: list[tuple[Bundle, list[Recording]]] = []
    for fold in parts.folds[::-1][: trainer.held_out_fits]:
        log.info("Fitting again without part %d of %d, by %s.", fold + 1, len(parts.folds), parts.by)
        trials.append((Bundle(card, trainer.fit(parts.kept(fold), job), arrays=site), parts.held_out(fold)))
        if _is_enough([take for _, takes in trials for take in takes]):
            break
    weights = _weigh_senses(*trials[0])
    trials = [(_weighted(bundle, weights), takes) for bundle, takes in trials]
    by_fold = [_score(bundle, takes, "checking") for bundle, takes in trials]
    scores = Scores.join(by_fold)
    telling = np.ones(len(scores.error), bool)
    if parts.by == "block":
        # Where a take passes only once, its held-out block is a place that the fold never saw at all.
        kept = (np.concatenate([take.positions for take in parts.kept(fold)]) for fold in parts.folds[::-1])
        gaps = [
            KDTree(positions).query(fold.truth)[0] for fold, positions in zip(by_fold, kept, strict=False)
        ]
        telling = np.concatenate(gaps) <= REVISITED_WITHIN_M
    if telling.mean() >= MIN_REVISITED_SHARE:
        card = _with_held_out(card, scores, telling, parts.by)
    margins = [card.radius_margin_m.get(state, 0.0) for state in scores.state]
    scores = replace(scores, radius95=scores.radius95 + margins)
    bundle = _weighted(Bundle(card, senses, fit_baselines(recordings, job), site), weights)
    return Trained(bundle, scores, recordings, parts, trials)


def _duration_s(take: Recording) -> float:
    return take.span[1] - take.span[0]


def _is_enough(takes: list[Recording]) -> bool:
    moving_s = sum(_duration_s(take) for take in takes if not take.point)
    return (
        moving_s / ENOUGH_MOVING_S + sum(take.point is not None for take in takes) / ENOUGH_STANDING_TAKES
        >= 1
    )


def settling_s(take: Recording) -> float:
    """A long take may have a long search before it, which is not what the radius is calibrated on."""
    return min(max(SETTLE_S, _duration_s(take) / 6), 6 * SETTLE_S, _duration_s(take) / 3)


def _score(bundle: Bundle, takes: list[Recording], doing: str) -> Scores:
    return Scores.join(score_take(bundle, take, settling_s(take)) for take in progress(takes, doing))


def _weighted(bundle: Bundle, weights: dict[str, float]) -> Bundle:
    return replace(
        bundle, senses=[replace(model, weight=weights.get(model.kind, 1.0)) for model in bundle.senses]
    )


def _weigh_senses(bundle: Bundle, takes: list[Recording]) -> dict[str, float]:
    """Lower each sense's weight for as long as that clearly helps on held-out takes."""
    weights = {model.kind: 1.0 for model in bundle.senses}
    if len(weights) < 2:
        return weights
    enough = 1 + int(np.searchsorted(np.cumsum([_duration_s(take) for take in takes]), WEIGHING_S))
    takes = [take.between(take.span[0], take.span[0] + WEIGHING_S) for take in takes[:enough]]
    least = _score(bundle, takes, "weighing senses").error.mean()
    for kind in weights:
        for weight in WEIGHTS:
            error = _score(
                _weighted(bundle, weights | {kind: weight}), takes, f"weighing {kind}"
            ).error.mean()
            if not error < WEIGHT_MUST_CUT_ERROR_TO * least:
                break
            least, weights[kind] = error, weight
    return weights


def _with_held_out(card: Card, scores: Scores, telling: np.ndarray, by: str) -> Card:
    error = scores.error[telling]
    held_out = HeldOut(
        by=by,
        mean_m=float(error.mean()),
        p90_m=float(np.quantile(error, 0.9)),
        centre_m=float(np.linalg.norm(scores.truth[telling] - card.centre, axis=1).mean()),
        right_place=None if card.has_coordinates else float(np.mean(error <= REACH_M)),
    )
    return replace_fields(card, radius_margin_m=_radius_margins(scores, telling), held_out=held_out)


def _radius_margins(scores: Scores, telling: np.ndarray) -> dict[str, float]:
    """What each state's radius lacked to hold 95% of the time. A search never claims more than a track."""
    margins, margin = {}, 0.0
    for state in ("tracking", "searching"):
        shortfall = (scores.error - scores.radius95)[telling & (scores.state == state)]
        if len(shortfall) >= MIN_INSTANTS:
            margin = max(margin, float(np.quantile(shortfall, 0.95)))
        margins[state] = margin
    return margins
