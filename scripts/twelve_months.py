"""A simulated year of moved furniture and transmitters, with `refresh`'s routine run every month.

    python -m scripts.twelve_months WORK_FOLDER [ROBOT ...]

It prints each month, and writes the table of docs/operator.md.
The takes go straight to `adapt` and `compare`, and probation runs on a take's clock: there is no broker.
"""

import sys
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

from agent.cli.adapt import adapt
from agent.config import Stream
from agent.estimator.engine import Engine
from agent.estimator.replay import in_chunks, replay
from agent.mapping.evaluation.scoring import score
from agent.survey.store import Survey, new_survey
from agent.survey.take import TakeInfo
from agent.tools import refresh
from firmware_bridge.simulator.paths import Trajectory
from firmware_bridge.simulator.rig import Rig
from firmware_bridge.simulator.routes import roam, routes_of
from firmware_bridge.simulator.site import SURVEY_VISITS, TEST_VISIT, Furniture, Site
from models.bundle import Bundle
from models.bundle_file import load_bundle
from models.recording import Recording
from scripts.accuracy import metres
from scripts.datasets import wayfix
from scripts.pages import DOCS, write_cells
from scripts.update_trials import on_probation

MOVED_FURNITURE = 1 / 6  # each month, and it stays where it is put
MONTHS_A_TRANSMITTER, TRANSMITTER_MOVE_M = 3, 2.0  # one of each kind
TAKE_S, SETTLE_S = 45.0, 10.0
PAGE = DOCS / "operator.md"


class Robot(NamedTuple):
    sensors: str
    area_m2: float
    recent_takes: int  # a month
    test_takes: int  # noisy fixes need more


ROBOTS = {
    "CSI, field, odometry": Robot("intel5300,witmotion,odometry", 30, 3, 2),
    "Wi-Fi scans, odometry": Robot("rssi,odometry", 60, 9, 8),
}


class AgeingSite(Site):
    """`TEST_VISIT` is the first day in service, and each visit after it is a month later."""

    def furniture(self, visit: int) -> list[Furniture]:
        pieces = super().furniture(min(visit, SURVEY_VISITS[-1]))
        for month in range(1, visit - TEST_VISIT + 1):
            rng = self.rng("ageing furniture", month)
            pieces = [
                replace(p, place=rng.random(2)) if rng.random() < MOVED_FURNITURE else p for p in pieces
            ]
        return pieces

    def transmitters(self, installed_m: np.ndarray, visit: int) -> np.ndarray:
        places, size_m = installed_m.copy(), np.array(self.bounds[2:])
        for number in range((visit - TEST_VISIT) // MONTHS_A_TRANSMITTER):
            angles = self.rng("ageing transmitters", len(places), number).uniform(0, 2 * np.pi, 100)
            place = places[number % len(places)]
            ends = place + TRANSMITTER_MOVE_M * np.column_stack([np.cos(angles), np.sin(angles)])
            place[:] = ends[(np.abs(ends / size_m - 0.5) < 0.45).all(axis=1)][0]  # the first that is indoors
        return places


class Year:
    def __init__(self, work: Path, site: Site, robot: Robot) -> None:
        self._work, self._site, self._robot = work, site, robot
        routes = [(visit, *route) for visit in SURVEY_VISITS for route in enumerate(routes_of(site, visit))]
        self.survey = self._driven("survey", routes, "truth")

    def recent(self, month: int) -> Survey:
        """Unlabelled, and on routes that no other take has."""
        count = self._robot.recent_takes
        first = self._robot.test_takes + month * count
        return self._driven(f"recent-{month}", self._roaming(month, range(first, first + count)))

    def test(self, month: int) -> list[Recording]:
        """The same routes in every month."""
        survey = self._driven(f"test-{month}", self._roaming(month, range(self._robot.test_takes)), "truth")
        return [take.load() for take in survey.takes()]

    def _roaming(self, month: int, seeds: range) -> list[tuple[int, int, Trajectory]]:
        return [(TEST_VISIT + month, seed, roam(self._site, on_lanes=False, seed=seed)) for seed in seeds]

    def _driven(self, name: str, routes: list[tuple[int, int, Trajectory]], *more_kinds: str) -> Survey:
        if not (folder := self._work / name).exists():
            with new_survey(folder, frame=self._site.frame) as survey:
                for visit, number, path in routes:
                    rig = Rig(
                        self._site, visit, path, [*self._robot.sensors.split(","), *more_kinds], take=number
                    )
                    info = TakeInfo(f"visit{visit}", f"route{number}", simulated=True)
                    with survey.write_take(info) as writer:
                        for stream, chunk in rig.advance(TAKE_S if visit >= TEST_VISIT else path.duration_s):
                            writer.write(Stream(*stream), chunk)
        return Survey.open(folder)


def adapt_here(bundle: Path, survey: Path, takes: Path, output: Path) -> None:
    """In this process, which has its imports behind it."""
    with redirect_stdout(sys.stderr):
        adapt.main(list(map(str, [bundle, survey, takes, "-o", output, "--force"])), standalone_mode=False)


def mean_error_m(bundle: Bundle, takes: list[Recording]) -> float:
    scores = (score(t, replay(Engine(bundle), in_chunks(t.readings)), bundle.card, SETTLE_S) for t in takes)
    return float(np.concatenate([one.error for one in scores]).mean())


def live_through(work: Path, robot: Robot, seed: int) -> list[str]:
    (work := work / f"year-{robot.sensors}-{robot.area_m2:g}-{seed}").mkdir(parents=True, exist_ok=True)
    year = Year(work, AgeingSite(seed, robot.area_m2), robot)
    if not (running := work / "0.bundle").exists():
        wayfix("train", year.survey.folder, "-o", running, "--no-report")
    first, refresh.run_adapt = load_bundle(running), adapt_here
    errors_m, pushed = [], 0
    print("| Month | Never refreshed | Before | After | `compare` | Probation |\n|---|---|---|---|---|---|")
    for month in range(1, 13):
        takes, old, adapted = year.test(month), load_bundle(running), work / f"{month}.bundle"
        comparison = refresh.adapt_and_compare(running, year.survey.folder, year.recent(month), adapted)
        before_m = after_m = mean_error_m(old, takes)
        outcome = "not pushed"
        if comparison and refresh.is_worth_pushing(comparison):
            outcome = on_probation(old, load_bundle(adapted), takes)
        if outcome.startswith("passed"):
            running, after_m, pushed = adapted, mean_error_m(load_bundle(adapted), takes), pushed + 1
        errors_m.append([before_m if old.id == first.id else mean_error_m(first, takes), before_m, after_m])
        word = comparison.verdict.word if comparison else "declined"
        print(f"| {month} | {' | '.join(map(metres, errors_m[-1]))} | {word} | {outcome} |", flush=True)
    spans = [f"{metres(np.mean(own))}, {metres(max(own))}" for own in zip(*errors_m, strict=True)]
    return [metres(mean_error_m(first, year.test(0))), *spans, f"{pushed} of 12"]


@click.command(help=__doc__)
@click.argument("work", type=click.Path(file_okay=False, path_type=Path))
@click.argument("names", nargs=-1, type=click.Choice(list(ROBOTS)))
@click.option("--seed", default=0, show_default=True)
def main(work: Path, names: tuple[str, ...], seed: int) -> None:
    for name in names or ROBOTS:
        write_cells(PAGE, name, live_through(work, ROBOTS[name], seed))


if __name__ == "__main__":
    main()
