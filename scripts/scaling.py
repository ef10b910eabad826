"""Time the commands on inputs of growing size, and write their rows in docs/performance.md.

    python -m scripts.scaling WORK_FOLDER [CHECK ...]

It shares its work folder with scripts.accuracy.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

from agent.estimator.engine import RATE_HZ, Engine
from agent.estimator.replay import replay
from agent.runtime.rehearsal import rehearse
from agent.survey.store import Survey
from firmware_bridge.devices.intel5300.encode import split_records
from firmware_bridge.devices.packets.links import address_bytes
from firmware_bridge.simulator.plan import ros_map
from firmware_bridge.simulator.rig import Rig
from firmware_bridge.simulator.routes import roam
from firmware_bridge.simulator.site import TEST_VISIT, Site
from firmware_bridge.simulator.wifi import TRANSMITTERS
from models.bundle_file import load_bundle
from scripts.accuracy import trained
from scripts.datasets import survey_at, wayfix
from scripts.pages import PERFORMANCE, write_cells

AREAS_M2, LENGTHS_S = (30, 300, 3000), (120, 1200)
SENSORS = "intel5300,witmotion,odometry"
# A child's peak memory starts at its parent's, so a small process stands in between.
MEASURED = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


Row = tuple[str, list[str]]  # its name in the page, and its figures


class Cost(NamedTuple):
    cpu_s: float
    peak_mb: float

    def __str__(self) -> str:
        return f"{self.cpu_s:.1f} s, {self.peak_mb:.0f} MB"


def cost_of(*arguments: object) -> Cost:
    command = [sys.executable, "-c", MEASURED, sys.executable, "-m", "agent", *map(str, arguments)]
    cpu_s, peak_kib = map(float, subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.split())
    return Cost(cpu_s, peak_kib * 1024 / 1e6)


def simulated_site(work: Path, area: int) -> Path:
    if not (folder := work / f"area{area}").exists():
        wayfix("simulate", "-o", folder, "--area", area, "--sensors", SENSORS)
    return folder


def real_time(work: Path) -> Iterator[Row]:
    def times_real_time(survey: Path, cost: Cost) -> list[str]:
        spans = (take.load().span for take in Survey.open(survey).takes())
        return [str(cost), f"{sum(end - start for start, end in spans) / cost.cpu_s:.0f}"]

    survey, test = survey_at(work, "mall/F1-survey"), survey_at(work, "mall/F1-test")
    with tempfile.TemporaryDirectory() as scratch:
        bundle = Path(scratch, "F1.bundle")
        yield (
            "`train` on `mall/F1`, with its report",
            times_real_time(survey, cost_of("train", survey, "-o", bundle)),
        )
        yield "`locate` on `mall/F1-test`", times_real_time(test, cost_of("locate", bundle, test))


def area(work: Path) -> Iterator[Row]:
    for area_m2 in AREAS_M2:
        site = simulated_site(work, area_m2)
        training = cost_of("train", site / "survey", "-o", site / "survey.bundle", "--no-report", "--force")
        ms, is_tracking = np.hstack(fix_costs(site / "survey.bundle", site / "test"))
        means_ms = (ms[is_tracking == state].mean() for state in (True, False))
        yield f"{area_m2:,} m²", [str(training), *(f"{mean_ms:.1f} ms" for mean_ms in means_ms)]


def search(work: Path) -> Iterator[Row]:
    takes = fix_costs(trained(work, "hospital/survey"), work / "hospital/test")
    searches = [ms[: int(np.append(is_tracking, 1).argmax()) + 1] for ms, is_tracking in takes]
    second_ms = max(np.convolve(ms, np.ones(round(RATE_HZ))).max() for ms in searches)
    ms = np.concatenate(searches)
    yield "Searches", [f"{len(searches)}", f"{ms.mean():.1f} ms", f"{ms.max():.0f} ms", f"{second_ms:.0f} ms"]


def fix_costs(bundle_file: Path, survey: Path) -> list[np.ndarray]:
    """For each take, from an unknown start: its fixes' CPU times in ms, and whether each was tracking."""
    bundle, takes = load_bundle(bundle_file), []
    rehearse(bundle)  # as the agent does, so that no fix waits for a kernel to load
    for take in Survey.open(survey).takes():
        fixes = replay(Engine(bundle), list(take.readings()))
        started = time.process_time()
        ends, states = np.array([(time.process_time(), fix.state == "tracking") for fix in fixes]).T
        takes.append(np.array([1000 * np.diff(ends, prepend=started), states]))
    return takes


def length(work: Path) -> Iterator[Row]:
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
        yield f"{length_s:,} s", [str(importing), str(cost_of("locate", bundle, survey))]


def surveys(work: Path) -> Iterator[Row]:
    small, large = (survey_costs(simulated_site(work, area_m2), 10 * area_m2) for area_m2 in AREAS_M2[:2])
    for name in small:
        yield f"`{name}`", [str(small[name]), str(large[name])]


def survey_costs(site: Path, plan_m2: int) -> dict[str, Cost]:
    with tempfile.TemporaryDirectory() as scratch:
        survey, tables, copy, unlabelled = site / "survey", *(Path(scratch, name) for name in "abc")
        costs = {"inspect": cost_of("inspect", survey), "export": cost_of("export", survey, "-o", tables)}
        shutil.copytree(survey, copy)
        costs["import --add"] = cost_of("import", survey, "-o", copy, "--add", "--prefix", "again-")

        rows = (manifest := tables / "manifest.csv").read_text().splitlines(keepends=True)
        manifest.write_text("".join(row for row in rows if not row.startswith(('"truth"', '"plan"'))))
        wayfix("import", manifest, "-o", unlabelled)
        costs["map"] = cost_of("map", unlabelled, "-o", Path(scratch, "mapped"))

        for name, content in ros_map(Site(0, plan_m2)).items():
            Path(scratch, name).write_bytes(content)
        return costs | {"plan": cost_of("plan", copy, Path(scratch, "map.yaml"), "--force")}


CHECKS = {check.__name__: check for check in (real_time, area, search, length, surveys)}


@click.command(help=__doc__)
@click.argument("work", type=click.Path(file_okay=False, path_type=Path))
@click.argument("names", nargs=-1, type=click.Choice(list(CHECKS)))
def main(work: Path, names: tuple[str, ...]) -> None:
    for name in names or CHECKS:
        for row in CHECKS[name](work):
            write_cells(PERFORMANCE, *row)


if __name__ == "__main__":
    main()
