"""Everything that a report says, from a test survey or from the held-out part of a training."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from agent.mapping.evaluation import Evaluation, knn_answers, score_take
from agent.mapping.evaluation.scoring import Scores, instants
from agent.mapping.report.labels import LabelCheck, Tracked, check_labels
from agent.mapping.report.next_places import Suggestion, suggest
from agent.mapping.report.sensors import Contributions, Trial, measure_contributions, sampled, shortened
from agent.mapping.training import Trained, settling_s
from agent.progress import progress
from agent.survey.plans import load_plan
from agent.survey.store import Survey
from firmware_bridge.errors import UserError
from firmware_bridge.readings import Inertial, Odometry
from models.bundle import Bundle
from models.senses import start_sense
from models.senses.sense import SenseModel
from models.site.plan import Plan
from models.site.surveyed import SURVEYED, surveyed_places
from models.training.job import Job
from models.training.methods import DEFAULT_OPTIONS, fit_baselines, fit_default


@dataclass(frozen=True)
class Findings:
    survey: str
    bundle: Bundle
    plan: Plan | None
    # "visit", "take" or "block" of the bundle's survey; "survey" for other takes; "none" for its own takes
    held_out_by: str
    evaluation: Evaluation
    from_survey_m: np.ndarray  # of each instant judged: how far it was from anywhere that the model had seen
    contributions: Contributions | None
    labels: LabelCheck
    is_tracked: bool = True

    @cached_property
    def suggestions(self) -> list[Suggestion]:
        scores = self.evaluation.scores
        # A wrong label needs correcting, not more surveying.
        sound = ~np.isin(scores.take, [suspect.take for suspect in self.labels.suspects])
        if not sound.any():
            return []
        return suggest(self.bundle.arrays[SURVEYED], scores.truth[sound], scores.error[sound], self.plan)

    def as_json(self) -> dict[str, Any]:
        return {
            "mislabelled": [suspect.take for suspect in self.labels.suspects],
            "survey_next": [[round(place.x, 3), round(place.y, 3)] for place in self.suggestions],
        }


def of_test(bundle: Bundle, survey: Survey, evaluation: Evaluation, settle_s: float, track: bool) -> Findings:
    if SURVEYED not in bundle.arrays:
        raise UserError(
            "The bundle does not say where it was surveyed, which a report needs. Train it again."
        )
    scores = evaluation.scores
    judged = set(scores.take.tolist())
    takes = [take for take in survey.takes() if str(take) in judged]
    trials = [
        shortened(Trial(bundle, takes[number].load(), settle_s))
        for number in sampled([take.info.point is not None for take in takes])
    ]
    is_own = evaluation.trained_on > 0
    contributions = measure_contributions(trials, track)
    from_survey_m = KDTree(bundle.arrays[SURVEYED]).query(scores.truth)[0]
    tracked = None if is_own else Tracked(scores, from_survey_m)  # it has learnt a wrong label too
    loaded = (take.load() for take in progress(takes, "checking labels"))
    return Findings(
        survey=survey.folder.resolve().name,
        bundle=bundle,
        plan=Plan.from_arrays(bundle.arrays) or load_plan(survey.folder),
        held_out_by="none" if is_own else "survey",
        evaluation=evaluation,
        from_survey_m=from_survey_m,
        contributions=contributions,
        labels=check_labels(loaded, len(takes), _best_baseline(bundle, evaluation), tracked, not is_own),
        is_tracked=track,
    )


def of_training(trained: Trained, survey: Survey, job: Job) -> Findings:
    bundle, scores, parts = trained.bundle, trained.held_out, trained.parts
    knn, from_survey_m, trials = [], [], []
    for model, takes in progress(trained.trials, "trying kNN", "part"):
        seen = [piece for piece in parts.pieces if piece not in takes]
        baselines, surveyed = fit_baselines(seen, job), KDTree(surveyed_places(seen))
        for take in takes:
            knn.append(knn_answers(baselines, take, bundle.card.centre, settling_s(take)))
            from_survey_m.append(surveyed.query(instants(take, settling_s(take))[1])[0])
            trials.append(Trial(model, take, settling_s(take)))
    evaluation = Evaluation.beside_baselines(scores, knn, bundle.card.centre, bundle.card.simulated)
    trials = [shortened(trials[n]) for n in sampled([trial.take.point is not None for trial in trials])]
    contributions = measure_contributions(trials, track=True)
    held_out = Tracked(scores, np.concatenate(from_survey_m))
    all_scores, distances_m = zip(held_out, *_untried_routes(trained, contributions, job), strict=True)
    checked = Scores.join(all_scores)
    # The radius was widened to cover these very takes, a wrong one included.
    margins_m = [bundle.card.radius_margin_m.get(state, 0.0) for state in checked.state]
    tracked = Tracked(replace(checked, radius95=checked.radius95 - margins_m), np.concatenate(distances_m))
    everything = progress(trained.recordings, "checking labels")
    return Findings(
        survey=survey.folder.resolve().name,
        bundle=bundle,
        plan=Plan.from_arrays(bundle.arrays),
        held_out_by=parts.by,
        evaluation=evaluation,
        from_survey_m=held_out.from_survey_m,
        contributions=contributions,
        labels=check_labels(
            everything, len(trained.recordings), _best_baseline(bundle, evaluation), tracked, False
        ),
    )


def _untried_routes(trained: Trained, contributions: Contributions | None, job: Job) -> Iterator[Tracked]:
    """Training stops holding out once it has measured enough. The routes that it left are tried here,
    only to check their labels: briefly, by the default method, and with the best sensor alone."""
    bundle, parts, tried = trained.bundle, trained.parts, set(trained.held_out.take)
    alone_m = {row.sensor: row.alone_m or 0.0 for row in contributions.sensors} if contributions else {}
    best = min(bundle.senses, key=lambda sense: alone_m.get(sense.kind, np.inf))
    places = tuple(kind for kind in start_sense(best).reads if kind not in (Odometry, Inertial))
    job = replace(job, options={key: value for key, value in job.options.items() if key in DEFAULT_OPTIONS})
    for fold in progress(parts.folds, "trying the other routes", "part"):
        routes = [t for t in parts.held_out(fold) if not t.point and f"{t.visit}/{t.name}" not in tried]
        kept = [
            replace(take, readings=[r for r in take.readings if isinstance(r, (*places, Odometry, Inertial))])
            for take in parts.kept(fold)
            if any(map(take.of, places))
        ]
        if routes and kept:
            model, surveyed = replace(bundle, senses=fit_default(kept, job)), KDTree(surveyed_places(kept))
            for take in routes:
                scores = score_take(*shortened(Trial(model, take, settling_s(take))))
                yield Tracked(scores, surveyed.query(scores.truth)[0])


def _best_baseline(bundle: Bundle, evaluation: Evaluation) -> SenseModel | None:
    return next((baseline for baseline in bundle.baselines if baseline.kind == evaluation.knn_sensor), None)
