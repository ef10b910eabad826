"""A simulated year of moved furniture and transmitters, with `refresh`'s routine run every month.

    python -m scripts.twelve_months WORK_FOLDER

The takes go straight to `adapt` and `compare`, and probation runs on a take's clock: there is no broker.
"""

import sys
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path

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
from scripts.datasets import wayfix
from scripts.update_trials import on_probation

MOVED_FURNITURE = 1 / 6  # each month, and it stays where it is put
MONTHS_A_TRANSMITTER, TRANSMITTER_MOVE_M = 3, 2.0  # one of each kind
TAKE_S, SETTLE_S = 45.0, 10.0
RECENT_TAKES, TEST_TAKES = 3, 2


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
    def __init__(self, work: Path, site: Site, kinds: list[str]) -> None:
        self._work, self._site, self._kinds = work, site, kinds
        routes = [(visit, *route) for visit in SURVEY_VISITS for route in enumerate(routes_of(site, visit))]
        self.survey = self._driven("survey", routes, "truth")

    def recent(self, month: int) -> Survey:
        """Unlabelled, and on routes that no other take has."""
        first = TEST_TAKES + month * RECENT_TAKES
        return self._driven(f"recent-{month}", self._roaming(month, range(first, first + RECENT_TAKES)))

    def test(self, month: int) -> list[Recording]:
        """The same routes in every month."""
        survey = self._driven(f"test-{month}", self._roaming(month, range(TEST_TAKES)), "truth")
        return [take.load() for take in survey.takes()]

    def _roaming(self, month: int, seeds: range) -> list[tuple[int, int, Trajectory]]:
        return [(TEST_VISIT + month, seed, roam(self._site, on_lanes=False, seed=seed)) for seed in seeds]

    def _driven(self, name: str, routes: list[tuple[int, int, Trajectory]], *more_kinds: str) -> Survey:
        if not (folder := self._work / name).exists():
            with new_survey(folder, frame=self._site.frame) as survey:
                for visit, number, path in routes:
                    rig = Rig(self._site, visit, path, [*self._kinds, *more_kinds], take=number)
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


@click.command(help=__doc__)
@click.argument("work", type=click.Path(file_okay=False, path_type=Path))
@click.option("--sensors", default="rssi,odometry", show_default=True)
@click.option("--area", default=60.0, show_default=True, help="In m².")
@click.option("--seed", default=0, show_default=True)
@click.option("--months", default=12, show_default=True)
def main(work: Path, sensors: str, area: float, seed: int, months: int) -> None:
    (work := work / f"year-{sensors}-{area:g}-{seed}").mkdir(parents=True, exist_ok=True)
    year = Year(work, AgeingSite(seed, area), sensors.split(","))
    if not (running := work / "0.bundle").exists():
        wayfix("train", year.survey.folder, "-o", running, "--no-report")
    first, refresh.run_adapt = load_bundle(running), adapt_here
    print(f"The first day's mean error is {mean_error_m(first, year.test(0)):.3f} m.\n")
    print("| Month | Never refreshed | Before | After | `compare` | Probation |\n|---|---|---|---|---|---|")
    for month in range(1, months + 1):
        takes, old, adapted = year.test(month), load_bundle(running), work / f"{month}.bundle"
        comparison = refresh.adapt_and_compare(running, year.survey.folder, year.recent(month), adapted)
        word = comparison.verdict.word if comparison else "declined"
        outcome = on_probation(old, load_bundle(adapted), takes[0]) if comparison else "-"
        before_m = after_m = mean_error_m(old, takes)
        if word == "better" and not outcome.startswith("rolled back"):
            running, after_m = adapted, mean_error_m(load_bundle(adapted), takes)
        never_m = before_m if old.id == first.id else mean_error_m(first, takes)
        print(
            f"| {month} | {never_m:.3f} | {before_m:.3f} | {after_m:.3f} | {word} | {outcome} |", flush=True
        )


if __name__ == "__main__":
    main()
