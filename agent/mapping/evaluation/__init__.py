"""A bundle's error on a labelled survey, beside the baselines."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from agent.estimator.engine import RATE_HZ, Engine
from agent.estimator.replay import LayoutCheck, in_chunks, replay
from agent.estimator.smoother import smoothed
from agent.mapping.evaluation.scoring import Scores, instants, newest, score
from agent.progress import progress
from agent.survey.building import respelt
from agent.survey.store import Survey
from firmware_bridge.errors import UserError
from firmware_bridge.floors import FloorNames
from models.bundle import TRAINED_ON, Bundle
from models.recording import Recording
from models.senses.knn import locate_knn
from models.senses.sense import SenseModel
from models.site.surveyed import digest


@dataclass(frozen=True)
class Evaluation:
    scores: Scores
    baselines: dict[str, np.ndarray]  # "centre" and "knn" -> the error at the same instants
    knn_sensor: str
    simulated: bool
    trained_on: int = 0  # how many of the takes are the bundle's own
    has_floors: bool = False  # both the bundle and the takes name them

    @classmethod
    def beside_baselines(
        cls, scores: Scores, knn: list[dict[str, np.ndarray]], centre: tuple[float, float], simulated: bool
    ) -> Self:
        """`knn` holds each take's `knn_answers`. The best sensor's are kept."""
        errors = {
            kind: np.linalg.norm(np.concatenate([take[kind] for take in knn]) - scores.truth, axis=1)
            for kind in knn[0]
            if all(kind in take for take in knn)
        }
        baselines = {"centre": np.linalg.norm(scores.truth - centre, axis=1)}
        best = min(errors, key=lambda kind: errors[kind].mean(), default="no sensor")
        return cls(scores, baselines | {"knn": errors.get(best, baselines["centre"])}, best, simulated)

    def as_json(self) -> dict[str, Any]:
        baselines = {name: float(errors.mean()) for name, errors in self.baselines.items()}
        extra = {"knn_sensor": self.knn_sensor} | ({"simulated": True} if self.simulated else {})
        floors = {"right_floor": self.scores.right_floor} if self.has_floors else {}
        return self.scores.summary() | floors | {"baselines": baselines} | extra

    def __str__(self) -> str:
        summary = self.scores.summary()
        rows = {"this bundle": self.scores.error, f"kNN ({self.knn_sensor})": self.baselines["knn"]}
        rows["centre"] = self.baselines["centre"]
        lines = [
            f"{'simulated error, m' if self.simulated else 'error, m':<20}{'mean':>8}{'median':>8}{'90%':>8}"
        ]
        lines += [
            f"{n:<20}{e.mean():8.3f}{np.median(e):8.3f}{np.quantile(e, 0.9):8.3f}" for n, e in rows.items()
        ]
        states = ", ".join(f"{state} {share:.0%}" for state, share in summary["states"].items())
        lines.append(
            f"{summary['instants']} instants: {states}; confidently wrong {summary['confidently_wrong']:.1%}"
        )
        if summary["radius95_median"] is not None:
            lines.append(
                f"radius95: median {summary['radius95_median']:.3f} m, holds {summary['radius95_holds']:.0%}"
            )
        if self.has_floors:
            lines.append(f"right floor: {self.scores.right_floor:.1%}")
        if self.trained_on:
            lines.append(f"The bundle was trained on {self.trained_on} of these takes, which flatters it.")
        return "\n".join(lines)


def score_take(
    bundle: Bundle, take: Recording, settle_s: float, track: bool = True, rate_hz: float = RATE_HZ
) -> Scores:
    engine = Engine(bundle, rate_hz, track)
    engine.reporter.tells_position = True  # made-up points too: they are how training scores places
    fixes = replay(engine, in_chunks(take.readings))
    return score(take, fixes, bundle.card, settle_s)


def knn_answers(
    baselines: list[SenseModel], take: Recording, centre: tuple[float, float], settle_s: float
) -> dict[str, np.ndarray]:
    """Each sensor's position at the instants judged."""
    at = instants(take, settle_s)[0]
    return {baseline.kind: newest(*locate_knn(baseline, take, at), at, centre) for baseline in baselines}


def evaluate_bundle(
    bundle: Bundle, survey: Survey, settle_s: float, track: bool = True, smooth: bool = False
) -> Evaluation:
    centre, check, takes = bundle.card.centre, LayoutCheck(), survey.takes()
    names, parts, knn, trained_on = FloorNames(bundle.card.floor_names), [], [], 0
    for take in progress(takes, "evaluating"):
        recording = respelt(take.load(), names)
        if not recording.is_labelled or not recording.readings:
            continue
        fixes = check.replay(
            Engine(bundle, track=track), take.readings(), str(take), smoothed if smooth else None
        )
        parts.append(score(recording, fixes, bundle.card, settle_s))
        knn.append(knn_answers(bundle.baselines, recording, centre, settle_s))
        trained_on += digest(recording) in bundle.arrays.get(TRAINED_ON, ())
    if not parts:
        raise UserError(f"{survey.folder} has no labelled take to score. `wayfix locate` needs no labels.")
    scores = Scores.join(parts)
    if not len(scores.error):
        raise UserError(
            f"Every take of {survey.folder} ends within the {settle_s:g} s of settling. Lower --settle."
        )
    simulated = any(take.info.simulated for take in takes)
    evaluation = Evaluation.beside_baselines(scores, knn, centre, simulated)
    has_floors = bool(bundle.card.floors and (scores.floor != "").any())
    return replace(evaluation, trained_on=trained_on, has_floors=has_floors)
