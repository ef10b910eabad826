"""Everything that a report says, from a test survey or from the held-out part of a training."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from agent.mapping.evaluation import Evaluation
from agent.mapping.evaluation.scoring import Scores
from agent.mapping.report.floors import FloorFindings, by_floor, from_survey_m, in_atlas
from agent.mapping.report.labels import LabelCheck, Tracked, check_labels
from agent.mapping.report.next_places import Suggestion, suggest
from agent.mapping.report.places import BadPlace, worst_places
from agent.mapping.report.sensors import (
    JUDGED_S,
    STANDING_S,
    Contributions,
    Sensor,
    measure_contributions,
    sampled,
    sensors_of,
)
from agent.mapping.training import Trained
from agent.mapping.validation import MIN_COVERED_SHARE, Trial, settling_s
from agent.progress import progress
from agent.survey.plans import load_plans
from agent.survey.store import Survey
from firmware_bridge.errors import UserError
from firmware_bridge.readings import Inertial, Odometry
from models.bundle import SURVEYED, Bundle
from models.senses.sense import SenseModel
from models.site.floors import Atlas
from models.site.plan import Plan
from models.site.surveyed import surveyed_places
from models.training.job import Job
from models.training.methods import DEFAULT_OPTIONS, fit_default

# Of a survey. More fits of a longer one, only to check its labels, would take as long as the training.
LONGEST_REFITTED_S = 1200.0


@dataclass(frozen=True)
class Findings:
    survey: str
    bundle: Bundle
    plans: dict[str, Plan]
    # "visit", "take" or "block" of the bundle's survey; "survey" for other takes; "none" for its own takes
    held_out_by: str
    evaluation: Evaluation | None  # None if the error is unmeasured
    from_survey_m: np.ndarray  # of each instant judged: how far it was from anywhere that the model had seen
    sensors: list[Sensor]
    contributions: Contributions | None
    labels: LabelCheck
    is_tracked: bool = True
    covered: float = 1.0  # the share of what was held out that the rest of the survey covers

    @property
    def scores(self) -> Scores:
        return self.evaluation.scores if self.evaluation else Scores.empty()

    @property
    def repeats_too_little(self) -> bool:
        return self.covered < MIN_COVERED_SHARE

    @cached_property
    def floors(self) -> list[FloorFindings]:
        return by_floor(self.bundle.card.atlas, self.plans, self.bundle.arrays[SURVEYED], self.scores)

    @cached_property
    def worst(self) -> list[BadPlace]:
        return worst_places(self.floors)

    @cached_property
    def suggestions(self) -> list[Suggestion]:
        # A wrong label needs correcting, not more surveying.
        suspects = [suspect.take for suspect in self.labels.suspects]
        sound = [replace(f, scores=f.scores[~np.isin(f.scores.take, suspects)]) for f in self.floors]
        if suspects and self.evaluation and not any(len(floor.scores.take) for floor in sound):
            return []
        return suggest(sound)

    def as_json(self) -> dict[str, Any]:
        spots = [suggestion.spot for suggestion in self.suggestions]
        return {
            "mislabelled": [suspect.take for suspect in self.labels.suspects],
            "survey_next": [[round(x, 3), round(y, 3), *filter(None, [floor])] for x, y, floor in spots],
        }


def of_test(bundle: Bundle, survey: Survey, evaluation: Evaluation, settle_s: float, track: bool) -> Findings:
    if SURVEYED not in bundle.arrays:
        raise UserError(
            "The bundle does not say where it was surveyed, which a report needs. Train it again."
        )
    atlas, sensors, is_own = bundle.card.atlas, sensors_of(bundle), evaluation.trained_on > 0
    judged = set(evaluation.scores.take.tolist())
    takes = [take for take in survey.takes() if str(take) in judged]
    trials = [
        Trial(bundle, takes[number].load(), settle_s).shortened(JUDGED_S, STANDING_S)
        for number in sampled([take.info.point is not None for take in takes])
    ]
    contributions = measure_contributions(trials, sensors, track)
    tracked = _tracked(evaluation.scores, bundle)
    labels = check_labels(
        (atlas.lay_out(take.load()) for take in progress(takes, "checking labels")),
        len(takes),
        atlas,
        _best_baseline(bundle, evaluation),
        [] if is_own else [tracked],  # it has learnt a wrong label too
        with_survey=not is_own and len(atlas) == 1,  # the baseline's table has no floors
    )
    return Findings(
        survey=survey.folder.resolve().name,
        bundle=bundle,
        plans=_stored_plans(survey, atlas) | bundle.plans(),
        held_out_by="none" if is_own else "survey",
        evaluation=evaluation,
        from_survey_m=tracked.from_survey_m,
        sensors=sensors,
        contributions=contributions,
        labels=labels,
        is_tracked=track,
    )


def of_training(trained: Trained, survey: Survey, job: Job) -> Findings:
    bundle, card, evaluation = trained.bundle, trained.bundle.card, trained.held_out
    sensors, contributions, tracked = sensors_of(bundle), None, []
    distances_m = np.empty(0) if trained.from_survey_m is None else trained.from_survey_m
    if evaluation:
        sample = sampled([trial.take.point is not None for trial in trained.trials])
        trials = [trained.trials[n] for n in sample]
        contributions = measure_contributions(trials, sensors, track=True, covers_m=trained.parts.covers_m)
        # The radius was widened to cover these very takes, a wrong one included.
        radius95 = (evaluation.scores.radius95 - card.radius_margin_m) / card.radius_scale
        tracked = [
            Tracked(in_atlas(replace(evaluation.scores, radius95=radius95), card.atlas), distances_m),
            *_untried_routes(trained, _best_sensor(sensors, contributions), job),
        ]
    takes, baseline = trained.recordings, _best_baseline(bundle, evaluation)
    return Findings(
        survey=survey.folder.resolve().name,
        bundle=bundle,
        plans=bundle.plans(),
        held_out_by=trained.parts.by,
        evaluation=evaluation,
        from_survey_m=distances_m,
        sensors=sensors,
        contributions=contributions,
        labels=check_labels(progress(takes, "checking labels"), len(takes), card.atlas, baseline, tracked),
        covered=trained.parts.covered_share(),
    )


def _untried_routes(trained: Trained, sensor: Sensor, job: Job) -> Iterator[Tracked]:
    """Training stops holding out once it has measured enough. The routes that it left are tried here,
    only to check their labels: briefly, by the default method, and with one sensor alone."""
    if sum(take.duration_s for take in trained.recordings) > LONGEST_REFITTED_S:
        return
    parts, site, tried = trained.parts, trained.trials[0].bundle, {str(t.take) for t in trained.trials}
    atlas, places = site.card.atlas, tuple(kind for kind in sensor.reads if kind not in (Odometry, Inertial))
    options = {key: value for key, value in job.options.items() if key in DEFAULT_OPTIONS}
    job = replace(job, options=options, floor_names=site.card.floor_names)
    for fold in progress(parts.folds, "trying the other routes", "part"):
        routes = [take for take in parts.covered(fold) if not take.point and str(take) not in tried]
        kept = [
            replace(take, readings=[r for r in take.readings if isinstance(r, (*places, Odometry, Inertial))])
            for take in parts.kept(fold)
            if any(map(take.of, places))
        ]
        if not (routes and kept):
            continue
        try:
            senses = fit_default(kept, job)
        except UserError:  # the rest is too short to fit, so these routes stay unchecked
            continue
        bundle = replace(site, senses=senses, arrays=site.arrays | {SURVEYED: surveyed_places(kept)})
        trials = (Trial(bundle, atlas.take_back(take), settling_s(take)) for take in routes)
        scores = Scores.join(trial.shortened(JUDGED_S, STANDING_S).scores() for trial in trials)
        yield _tracked(scores, bundle)


def _tracked(scores: Scores, bundle: Bundle) -> Tracked:
    return Tracked(in_atlas(scores, bundle.card.atlas), from_survey_m(scores, bundle))


def _stored_plans(survey: Survey, atlas: Atlas) -> dict[str, Plan]:
    """A test survey's own plans, by the bundle's names of floors."""
    numbered = {atlas.number_of(name): plan for name, plan in load_plans(survey.folder).items()}
    return {atlas.names[number]: plan for number, plan in numbered.items() if number is not None}


def _best_sensor(sensors: list[Sensor], contributions: Contributions | None) -> Sensor:
    usable = [sensor for sensor in sensors if sensor.is_used and sensor.locates]
    if contributions is None:
        return usable[0]
    return min(usable, key=lambda sensor: contributions.sensors[sensor.name].alone_m or 0.0)


def _best_baseline(bundle: Bundle, evaluation: Evaluation | None) -> SenseModel | None:
    """With no error to go by, the first."""
    return next((b for b in bundle.baselines if not evaluation or b.kind == evaluation.knn_sensor), None)
