"""Training and scoring one trial. Bundles and results stay in the work folder, and are never made twice."""

import time
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np

from agent.estimator.engine import RATE_HZ
from agent.files import write_atomically
from agent.mapping.adaptation import adapt_bundle
from agent.mapping.evaluation import Evaluation, knn_answers, score_take
from agent.mapping.evaluation.scoring import Scores, score
from agent.mapping.training import load_labelled, site_of, train_survey
from agent.survey.store import Survey
from models.bundle import Bundle
from models.bundle_file import load_bundle, pack
from models.recording import Recording
from models.training.job import Job
from models.training.methods import fit_baselines, method_named
from scripts.comparison.trials import BASELINES, DEFAULT, Trial
from scripts.datasets import DATASETS, survey_at

WARM_UP_S = 3.0


class Errors(msgspec.Struct, frozen=True):
    mean: float
    median: float
    p90: float

    @classmethod
    def of(cls, errors: np.ndarray) -> "Errors":
        return cls(float(errors.mean()), *np.quantile(errors, [0.5, 0.9]).tolist())


class Result(msgspec.Struct, frozen=True):
    errors: dict[
        str, Errors
    ]  # "alone", "tracked" and "float"; for the baselines, "centre" and "kNN (sensor)"
    megabytes: float = 0.0
    fix_ms: float = 0.0


def result_path(work: Path, trial: Trial) -> Path:
    return work / "results" / f"{trial.name}.json"


def load_result(work: Path, trial: Trial) -> Result | None:
    path = result_path(work, trial)
    return msgspec.json.decode(path.read_bytes(), type=Result) if path.exists() else None


class Bench:
    """One data set, read once for all its trials."""

    def __init__(self, work: Path, name: str) -> None:
        self._work, self._dataset = work, DATASETS[name]
        self._survey = Survey.open(survey_at(work, self._dataset.survey))
        self._test, _ = load_labelled(Survey.open(survey_at(work, self._dataset.test)))
        takes, plans = load_labelled(self._survey)
        self._site, self._takes = site_of(
            takes, self._survey.frame, name == "simulated", DEFAULT, Job(), plans
        )
        self._card = self._site.card
        self._cache: dict = {}  # above all, the pictures' features

    def run(self, trial: Trial) -> Result:
        result = self._baselines() if trial.method == BASELINES else self._measure(trial)
        result_path(self._work, trial).parent.mkdir(exist_ok=True)
        write_atomically(result_path(self._work, trial), msgspec.json.encode(result))
        return result

    def _baselines(self) -> Result:
        tables, centre = fit_baselines(self._takes, Job(cache=self._cache)), self._card.centre
        truth = Scores.join(score(take, [], self._card, self._dataset.settle_s) for take in self._test)
        answers = [knn_answers(tables, take, centre, self._dataset.settle_s) for take in self._test]
        found = Evaluation.beside_baselines(truth, answers, centre, self._card.simulated)
        names = {"centre": "centre", "knn": f"kNN ({found.knn_sensor})"}
        return Result({names[key]: Errors.of(errors) for key, errors in found.baselines.items()})

    def _measure(self, trial: Trial) -> Result:
        bundle, first = self._bundle(trial), self._test[0]
        errors = {"alone": self._errors(bundle, track=False)}
        if trial.measures_int8:
            errors["float"] = self._errors(self._bundle(trial, int8=False), track=False)
        score_take(bundle, first.between(first.span[0], first.span[0] + WARM_UP_S), 0)
        started = time.process_time()
        errors["tracked"] = self._errors(bundle, track=True)
        fixes = sum(1 + RATE_HZ * take.duration_s for take in self._test)
        fix_ms = float(1e3 * (time.process_time() - started) / fixes)
        return Result(errors, len(pack(replace(bundle, baselines=[]))) / 1e6, fix_ms)

    def _errors(self, bundle: Bundle, track: bool) -> Errors:
        scores = (score_take(bundle, take, self._dataset.settle_s, track) for take in self._test)
        return Errors.of(Scores.join(scores).error)

    def _bundle(self, trial: Trial, int8: bool = True) -> Bundle:
        path = self._work / "bundles" / f"{trial.name}{'' if int8 else '_float'}.bundle"
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            write_atomically(path, pack(self._train(trial, int8)))
        return load_bundle(path)

    def _train(self, trial: Trial, int8: bool) -> Bundle:
        job = Job(trial.seed, dict(option.split("=") for option in trial.options.split()), int8=int8)
        if trial.method == DEFAULT and trial.adapted:
            before = self._bundle(replace(trial, adapted=False))
            return adapt_bundle(before, self._takes, self._unlabelled, job).bundle or before
        if trial.method == DEFAULT:
            return train_survey(self._survey, DEFAULT, job).bundle
        # `wayfix train` would fit once more, to set the radius. That moves no position, so it is left out.
        job = replace(job, cache=self._cache, unlabelled=self._unlabelled if trial.adapted else [])
        card = msgspec.structs.replace(self._card, method=trial.method, seed=job.seed, options=job.options)
        return replace(self._site, card=card, senses=method_named(trial.method).fit(self._takes, job))

    @cached_property
    def _unlabelled(self) -> list[Recording]:
        assert self._dataset.unlabelled
        return [take.load() for take in Survey.open(survey_at(self._work, self._dataset.unlabelled)).takes()]
