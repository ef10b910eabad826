"""What each sensor contributes: the same takes replayed with it alone, and without it."""

from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from agent.mapping.report.floors import from_survey_m
from agent.mapping.validation import Trial
from agent.progress import progress
from firmware_bridge.readings import Odometry, Reading
from models.bundle import Bundle
from models.senses import start_sense

# Each sensor costs two more replays, so they run on a sample.
MOVING_TAKES, JUDGED_S = 3, 30.0
STANDING_TAKES, STANDING_S = 30, 10.0
ODOMETRY = "odometry"


class Sensor(NamedTuple):
    name: str
    weights: dict[str, float]  # of each of its senses, by kind
    reads: tuple[type[Reading], ...]
    locates: bool

    @property
    def is_used(self) -> bool:
        return any(self.weights.values())


class Contribution(NamedTuple):
    """Mean errors; None where nothing would be left that can place a body."""

    alone_m: float | None
    without_m: float | None


@dataclass(frozen=True)
class Contributions:
    together_m: float
    sensors: dict[str, Contribution]  # of those in use, and of odometry
    takes: int


def sensors_of(bundle: Bundle) -> list[Sensor]:
    """A published method's one network is one sensor, whatever it reads."""
    found: dict[str, Sensor] = {}
    for model in bundle.senses:
        sense = start_sense(model, bundle.site)
        name = " and ".join(sense.sensors)
        found.setdefault(name, Sensor(name, {}, sense.reads, sense.locates)).weights[model.kind] = (
            model.weight
        )
    return sorted(found.values(), key=lambda sensor: sensor.name)


def sampled(is_standing: list[bool]) -> list[int]:
    """The numbers of takes spread evenly through a survey."""
    numbers = []
    for stands, most in ((True, STANDING_TAKES), (False, MOVING_TAKES)):
        alike = np.flatnonzero(np.equal(is_standing, stands))
        numbers += alike[np.linspace(0, len(alike) - 1, min(most, len(alike))).astype(int)].tolist()
    return numbers


def measure_contributions(
    trials: list[Trial], sensors: list[Sensor], track: bool, covers_m: float = np.inf
) -> Contributions | None:
    """On each trial's start, within `covers_m` of its survey. None with one sensor, or no label there."""
    trials = [trial.shortened(JUDGED_S, STANDING_S) for trial in trials]
    trials = [trial for trial in trials if trial.take.is_labelled]
    names = [sensor.name for sensor in sensors if sensor.is_used]
    locating = {sensor.name for sensor in sensors if sensor.locates}
    aids = frozenset([ODOMETRY] if track and any(trial.take.of(Odometry) for trial in trials) else [])
    everything = aids.union(names)

    @cache
    def errors_m(used: frozenset[str]) -> np.ndarray:
        kinds = {kind for sensor in sensors if sensor.name in used for kind in sensor.weights}
        scored = ((_with_only(trial, kinds, aids <= used).scores(track), trial.bundle) for trial in trials)
        return np.concatenate(
            [scores.error[from_survey_m(scores, bundle) <= covers_m] for scores, bundle in scored]
        )

    def mean_m(used: frozenset[str]) -> float | None:
        return float(errors_m(used).mean()) if used & locating else None

    if not trials or len(everything) < 2 or not len(errors_m(everything)):
        return None
    measured = {
        name: Contribution(mean_m(aids | {name}), mean_m(everything - {name}))
        for name in progress([*names, *aids], "trying sensors", "sensor")
    }
    return Contributions(float(errors_m(everything).mean()), measured, len(trials))


def _with_only(trial: Trial, kinds: set[str], has_odometry: bool) -> Trial:
    bundle = trial.bundle.with_senses([model for model in trial.bundle.senses if model.kind in kinds])
    readings = [r for r in trial.take.readings if has_odometry or not isinstance(r, Odometry)]
    return replace(trial, bundle=bundle, take=replace(trial.take, readings=readings or trial.take.readings))
