"""The figures of docs/why.md: whether `why` names each cause, and what the recorder costs."""

import logging
import math
import shutil
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import count
from multiprocessing import get_context
from pathlib import Path
from resource import RUSAGE_CHILDREN, getrusage
from typing import Any

import click
import numpy as np

from agent.config import load_config
from agent.incidents.chronicle import Chronicle
from agent.incidents.recorder import FlightRecorder
from agent.runtime.lean import give_large_blocks_back
from agent.survey.store import Survey
from agent.survey.take import Take
from agent.tools.why.finding import recordings_of
from agent.tools.why.inquiry import Inquiry, inquire
from firmware_bridge.kinds import LABEL_KINDS
from firmware_bridge.simulator.site import Site
from scripts.datasets import wayfix
from tests.support.command import WAYFIX
from tests.support.outing import PERIOD_S, START, Errand, Outing

AREA_M2, ERRAND_S = 200.0, 60.0
FAULT_S = (20.0, 30.0)  # a fault begins between these
IN_ROOM_S = 15.0  # at least, for an errand into the unsurveyed room
Ticks = list[list[Any]]
PATH = click.Path(path_type=Path, resolve_path=True)


@click.group(help=__doc__)
@click.option("--replay", is_flag=True, help="Also count the runs whose replays are exact.")
def main(replay: bool) -> None:
    logging.disable(logging.WARNING)


def trained(work: Path, site: Site, sensors: str) -> tuple[Path, Path]:
    """A bundle of the whole site, and one that lacks the last room."""
    whole, partial = work / "whole.bundle", work / "partial.bundle"
    if not partial.exists():
        wayfix(
            "simulate", "-o", work, "--seed", site.seed, "--area", AREA_M2, "--sensors", sensors, "--force"
        )
        wayfix("train", work / "survey", "-o", whole, "--no-report", "--force")
        for take in Survey.open(work / "survey").takes():
            if in_last_room(site, take.load().positions).mean() > 0.5:
                take.path.unlink()
        wayfix("train", work / "survey", "-o", partial, "--no-report")
    return whole, partial


def in_last_room(site: Site, positions: np.ndarray) -> np.ndarray:
    box = site.rooms[-1].box
    return (np.abs(positions[:, :2] - box.centre) < box.size / 2).all(axis=1)


def into_last_room(errand: Errand) -> Errand:
    """The next route that enters it once there is a track, and stays."""
    t = np.arange(0, errand.seconds - 15, PERIOD_S)
    for seed in count(1000 * errand.seed):
        inside = in_last_room(errand.site, replace(errand, seed=seed).path.pose(t))
        if not inside[t < 20].any() and inside.sum() * PERIOD_S > IN_ROOM_S:
            break
    return replace(errand, seed=seed)


def trials(errand: Errand) -> Iterator[tuple[str, str | None, Any]]:
    """Each one's name, its right cause, and what makes its readings. The seed draws each fault's size."""
    rng = np.random.default_rng([errand.site.seed, errand.seed])
    errand, direction = replace(errand, fault_s=rng.uniform(*FAULT_S)), rng.normal(size=3)
    magnet = direction / np.linalg.norm(direction) * rng.uniform(20, 80), rng.uniform(5, 15)
    slip, late_s, carry_s = (rng.uniform(0, 0.5), rng.uniform(4, 8)), rng.uniform(1, 4), rng.uniform(4, 8)
    yield "uneventful", None, errand.uneventful
    yield "stopped", "stopped sensor", lambda: errand.stopped(errand.kinds[errand.seed % len(errand.kinds)])
    if "witmotion" in errand.kinds:
        yield "magnet", "magnet", lambda: errand.magnet(*magnet)
    yield "slipping", "slipping wheels", lambda: errand.slipping(*slip)
    yield "late", "late clock", lambda: errand.late_clock(late_s)
    yield "carried", "carry", (lambda: errand.carried(carry_s)) if errand.seed % 2 else errand.kidnapped
    yield "unsurveyed", "unsurveyed place", lambda: into_last_room(errand).uneventful()


def inquiries(folder: Path, ticks: Ticks, bundle: Path, until_s: float = 0.0) -> list[Inquiry]:
    """Of each incident that the recorder wrote by itself. If none reaches `until_s`, it is asked for one."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    outing = Outing(folder, ticks, bundle_file=bundle).drive((len(ticks) - 1) * PERIOD_S)
    outing.recorder.close()
    config = load_config(outing.config_file)
    if not any(recording.span.end > START.timestamp() + until_s for recording in recordings_of(config)):
        outing.ask().finish()
    return [inquire(config, recording, recording.span) for recording in recordings_of(config)]


def report(name: str, found: list[Inquiry], right: str | None) -> Counter[str]:
    causes = [cause for inquiry in found for cause in inquiry.causes]
    kinds: set[str] = {cause.kind for cause in causes}
    tally = Counter(
        runs=1,
        named=int(right in kinds),
        with_false_cause=int(bool(kinds - {right})),
        recorded_unasked=int("Someone asked" not in found[-1].flight.summary.triggers[0][1]),
    )
    if click.get_current_context().find_root().params["replay"]:
        tally["exact"] = int(all(i.replay.identical == i.replay.fixes > 0 for i in found))
    click.echo(f"{name}: {sorted(kinds)} {dict(+tally)}", err=True)
    return tally


@main.command()
@click.argument("work", type=PATH)
@click.option("--site", "site_seed", default=1, help="The simulated office's seed.")
@click.option("--first", default=10, help="The first route's seed.")
@click.option("--routes", default=4)
@click.option("--sensors", default="intel5300,witmotion,odometry")
def faults(work: Path, site_seed: int, first: int, routes: int, sensors: str) -> None:
    """Drive each route once without a fault, and once with each."""
    site, work = Site(site_seed, AREA_M2), work / f"site{site_seed}"
    (whole, partial), tallies = trained(work, site, sensors), dict[str, Counter[str]]()
    for seed in range(first, first + routes):
        for name, right, sent in trials(Errand(ERRAND_S, tuple(sensors.split(",")), seed, site)):
            bundle = partial if name == "unsurveyed" else whole
            found = inquiries(work / f"{name}{seed}", sent(), bundle, FAULT_S[1] + 5)
            tallies.setdefault(name, Counter()).update(report(f"{name}{seed}", found, right))
    for name, tally in tallies.items():
        click.echo(f"{name}: {dict(tally)}")


def ticks_of(take: Take) -> Ticks:
    sent = [(stream, chunk) for stream, chunk in take.chunks() if stream.kind not in LABEL_KINDS]
    first_t = min(chunk.t for _, chunk in sent)
    ticks: Ticks = [[] for _ in range(math.ceil((max(c.t for _, c in sent) - first_t) / PERIOD_S) + 1)]
    for stream, chunk in sent:
        ticks[int((chunk.t - first_t) / PERIOD_S)].append((stream, chunk._replace(t=chunk.t - first_t)))
    return ticks


@main.command()
@click.argument("work", type=PATH)
@click.argument("bundle", type=PATH)
@click.argument("survey", type=PATH)
@click.option("--takes", default=6, help="How many, from the first.")
def uneventful(work: Path, bundle: Path, survey: Path, takes: int) -> None:
    """Play a survey's takes as they are, so that any cause is a false one."""
    tally: Counter[str] = Counter()
    for take in Survey.open(survey).takes()[:takes]:
        tally.update(report(str(take), inquiries(work / take.path.stem, ticks_of(take), bundle), None))
    click.echo(dict(tally))


def paced(bundle: Path, take: Path, is_on: bool) -> tuple[float, float, float]:
    """The share of a core that recording took, its longest tick in seconds, and the process's peak in MB."""
    give_large_blocks_back()
    logging.disable(logging.WARNING)
    ticks, spent_s = ticks_of(Take.open(take)), list[tuple[str, float]]()

    def timed(call: Any) -> Any:
        def timing(*arguments: Any) -> None:
            began = time.thread_time()
            call(*arguments)
            spent_s.append((call.__name__, time.thread_time() - began))

        return timing

    with tempfile.TemporaryDirectory() as folder:
        outing = Outing(Path(folder), ticks, "[recorder]\ndisk_mb = 0" * (not is_on), bundle_file=bundle)
        outing.agent.warm_up()
        for part in outing.agent.parts:
            if isinstance(part, Chronicle | FlightRecorder):
                part.tick = timed(part.tick)  # type: ignore[method-assign]
        if is_on:
            outing.recorder._save = timed(outing.recorder._save)
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        for n in range(1, len(ticks) + 1):
            if is_on and n == len(ticks):
                outing.ask()
            outing.drive(n * PERIOD_S)
            time.sleep(PERIOD_S * is_on)  # a tick that has waited finds the caches cold
        peak_kb = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    longest_s = max(seconds for name, seconds in spent_s if name == "tick")
    return sum(seconds for _, seconds in spent_s) / (len(ticks) * PERIOD_S), longest_s, peak_kb * 1024 / 1e6


@main.command()
@click.argument("bundle", type=PATH)
@click.argument("take", type=PATH)
def cost(bundle: Path, take: Path) -> None:
    """Play a take with the recorder and without, each in a new process. An incident is written at its end."""
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        runs = pool.map(paced, [bundle] * 3, [take] * 3, [False, True, False])  # the first compiles kernels
        _, (share, longest_s, on_mb), (_, _, off_mb) = runs
    click.echo(f"{share:.2%} of a core; longest tick {longest_s * 1e3:.1f} ms; {on_mb - off_mb:.1f} MB more")


@main.command()
@click.option("--megabytes", "sizes", multiple=True, default=[0, 200, 2000])
def store(sizes: tuple[int, ...]) -> None:
    """Time the command on stores that are filled with copies of one incident of two minutes."""
    with tempfile.TemporaryDirectory() as folder:
        outing = Outing(Path(folder), Errand(150, fault_s=110).carried()).finish()
        files = list(outing.incidents.glob("takes/*"))
        originals = [path for path in files if path.stem == max(files).stem]
        size = sum(path.stat().st_size for path in originals)
        command = [*WAYFIX, "why", "--config", outing.config_file, "--at", f"{START.timestamp() + 110:.0f}"]
        for megabytes in sizes:
            for n in range(copies := round(megabytes * 1e6 / size)):
                for path in originals:
                    if not (copy := path.with_stem(f"{n}-copy")).exists():
                        copy.hardlink_to(path)
            before = sum(getrusage(RUSAGE_CHILDREN)[:2])
            subprocess.run(command, check=True, capture_output=True, cwd=folder)
            cpu_s = sum(getrusage(RUSAGE_CHILDREN)[:2]) - before
            click.echo(f"{copies + 1} incidents of {size / 1e6:.1f} MB: {cpu_s:.1f} s of CPU")


if __name__ == "__main__":
    main()
