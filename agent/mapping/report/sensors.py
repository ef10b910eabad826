"""What each sensor contributes: the same takes replayed with it alone, and without it."""

from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from agent.mapping.evaluation import score_take
from agent.mapping.evaluation.scoring import Scores
from agent.progress import progress
from firmware_bridge.readings import Odometry
from models.bundle import Bundle
from models.recording import Recording

# Each sensor costs two more replays, so they run on a sample.
MOVING_TAKES, JUDGED_S = 3, 30.0
STANDING_TAKES, STANDING_S = 30, 10.0
ODOMETRY = "odometry"


class Trial(NamedTuple):
    bundle: Bundle
    take: Recording
    settle_s: float


class Contribution(NamedTuple):
    """Mean errors. Odometry is nothing alone, and nothing is left without the only sense."""

    sensor: str
    alone_m: float | None
    without_m: float | None


@dataclass(frozen=True)
class Contributions:
    together_m: float
    sensors: list[Contribution]
    takes: int


def sampled(is_standing: list[bool]) -> list[int]:
    """The numbers of takes spread evenly through a survey."""
    numbers = []
    for stands, most in ((True, STANDING_TAKES), (False, MOVING_TAKES)):
        alike = np.flatnonzero(np.equal(is_standing, stands))
        numbers += alike[np.linspace(0, len(alike) - 1, min(most, len(alike))).astype(int)].tolist()
    return numbers


def shortened(trial: Trial) -> Trial:
    start, length_s = trial.take.span[0], STANDING_S if trial.take.point else trial.settle_s + JUDGED_S
    return trial._replace(take=trial.take.between(start, start + length_s))


def measure_contributions(trials: list[Trial], track: bool) -> Contributions | None:
    """None if there is only one sensor, or the sample holds no label."""
    trials = [trial for trial in trials if trial.take.is_labelled]
    senses = frozenset(sense.kind for trial in trials for sense in trial.bundle.senses)
    has_odometry = track and any(trial.take.of(Odometry) for trial in trials)
    everything = senses | {ODOMETRY}

    @cache
    def errors_m(used: frozenset[str]) -> np.ndarray:
        return Scores.join(_score_with(trial, used, track) for trial in trials).error

    def mean_m(used: frozenset[str]) -> float | None:
        return float(errors_m(used).mean()) if used & senses else None

    if len(senses) + has_odometry < 2 or not len(errors_m(everything)):
        return None
    sensors = [
        Contribution(name, mean_m(frozenset({name, ODOMETRY})), mean_m(everything - {name}))
        for name in progress([*sorted(senses), *[ODOMETRY] * has_odometry], "trying sensors", "sensor")
    ]
    return Contributions(float(errors_m(everything).mean()), sensors, len(trials))


def _score_with(trial: Trial, used: frozenset[str], track: bool) -> Scores:
    bundle = replace(trial.bundle, senses=[sense for sense in trial.bundle.senses if sense.kind in used])
    readings = [r for r in trial.take.readings if ODOMETRY in used or not isinstance(r, Odometry)]
    return score_take(
        bundle, replace(trial.take, readings=readings or trial.take.readings), trial.settle_s, track
    )
