"""Time the commands on inputs of growing size, for docs/performance.md.

    python -m scripts.scaling WORK_FOLDER [CHECK ...]

It shares its work folder with scripts.accuracy.
"""

import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import mean
from typing import NamedTuple

import click

from agent.estimator.engine import Engine
from agent.estimator.replay import replay
from agent.survey.store import Survey
from firmware_bridge.devices.intel5300.encode import split_records
from firmware_bridge.devices.packets.links import address_bytes
from firmware_bridge.simulator.rig import Rig
from firmware_bridge.simulator.routes import roam
from firmware_bridge.simulator.site import TEST_VISIT, Site
from firmware_bridge.simulator.wifi import TRANSMITTERS
from models.bundle_file import load_bundle
from scripts.accuracy import trained
from scripts.datasets import survey_at, wayfix

AREAS_M2, LENGTHS_S = (30, 300, 3000), (120, 1200)
SENSORS = "intel5300,witmotion,odometry"
# A child's peak memory starts at its parent's, so a small process stands in between.
MEASURED = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float

    def __str__(self) -> str:
        return f"{self.cpu_s:.1f} s of CPU, {self.peak_mb:.0f} MB"


def cost_of(*arguments: object) -> Cost:
    started = time.monotonic()
    command = [sys.executable, "-c", MEASURED, sys.executable, "-m", "agent", *map(str, arguments)]
    cpu_s, peak_kib = map(float, subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.split())
    return Cost(time.monotonic() - started, cpu_s, peak_kib * 1024 / 1e6)


def simulated_site(work: Path, area: int) -> Path:
    if not (folder := work / f"area{area}").exists():
        wayfix("simulate", "-o", folder, "--area", area, "--sensors", SENSORS)
    return folder


def real_time(work: Path) -> Iterator[str]:
    bundle, survey = trained(work, "wsr/nlos-survey"), survey_at(work, "wsr/nlos-survey")
    recorded_s = sum(end - start for start, end in (take.load().span for take in Survey.open(survey).takes()))
    wall_s = min(cost_of("locate", bundle, survey).wall_s for _ in range(3))
    yield f"locate: {recorded_s:.0f} s in {wall_s:.1f} s, {recorded_s / wall_s:.0f} times real time"


def area(work: Path) -> Iterator[str]:
    for area_m2 in AREAS_M2:
        site = simulated_site(work, area_m2)
        training = cost_of("train", site / "survey", "-o", site / "survey.bundle", "--no-report", "--force")
        bundle, tracking_ms, searching_ms = load_bundle(site / "survey.bundle"), [0.0], [0.0]
        for take in Survey.open(site / "test").takes():
            readings = list(take.readings())
            last = time.process_time()
            for fix in replay(Engine(bundle), readings):
                now = time.process_time()
                (tracking_ms if fix.state == "tracking" else searching_ms).append(1000 * (now - last))
                last = now
        fixes = f"{mean(tracking_ms):.2f} ms while tracking and {mean(searching_ms):.1f} ms before"
        yield f"{area_m2} m²: train {training}; a fix {fixes}"


def length(work: Path) -> Iterator[str]:
    site = Site(0, AREAS_M2[0])
    simulated_site(work, AREAS_M2[0])
    bundle = trained(work, f"area{AREAS_M2[0]}/survey")
    for length_s in LENGTHS_S:
        manifest, survey = work / f"long{length_s}.csv", work / f"long{length_s}"
        rig, rows = Rig(site, TEST_VISIT, roam(site), ["intel5300"]), ["take,kind,name,file"]
        records = split_records(b"".join(chunk.data for _, chunk in rig.advance(length_s)))
        for number, address in enumerate(TRANSMITTERS, 1):
            pairs = zip(records[::2], records[1::2], strict=True)
            own = (csi for frame, csi in pairs if address_bytes(address) in frame)
            (work / f"long{number}.dat").write_bytes(b"".join(own))
            rows.append(f"long,intel5300,tx{number},long{number}.dat")
        manifest.write_text("\n".join(rows))
        importing = cost_of("import", manifest, "-o", survey, "--force")
        yield f"A take of {length_s} s: import {importing}; locate {cost_of('locate', bundle, survey)}"


CHECKS = {check.__name__: check for check in (real_time, area, length)}


@click.command(help=__doc__)
@click.argument("work", type=click.Path(file_okay=False, path_type=Path))
@click.argument("names", nargs=-1, type=click.Choice(list(CHECKS)))
def main(work: Path, names: tuple[str, ...]) -> None:
    for name in names or CHECKS:
        for line in CHECKS[name](work):
            click.echo(line)


if __name__ == "__main__":
    main()
