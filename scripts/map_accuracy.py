"""Measure `wayfix map` through the command line, and write the table of docs/map.md.

    python -m scripts.map_accuracy WORK_FOLDER [SET ...]

Imported and simulated surveys stay in the work folder and are used again.
"""

import csv
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

from agent.mapping.validation import RADIUS95_PER_SIGMA
from agent.survey.store import Survey
from firmware_bridge.simulator.hospital.building import Hospital
from models.recording import Recording
from scripts.accuracy import evaluated, metres
from scripts.benchmarks.timing import DATA
from scripts.datasets import survey_at, wayfix
from scripts.pages import DOCS, write_cells
from scripts.scaling import cost_of
from scripts.unlabelled_hospital import KINDS, write_surveys, write_test


class Anchored(NamedTuple):
    test: str
    settle_s: float
    plan: str | None = None


HOSPITAL = "simulated-hospital/anchored"
WITH_CSI = ("intel5300", *KINDS)
SETS = {
    "aalto/anchored": Anchored("aalto/test", 30),
    "museum/anchored": Anchored("museum/test", 5),
    "mall/F1-anchored": Anchored("mall/F1-test", 5, "mall/F1/map.yaml"),
    HOSPITAL: Anchored("simulated-hospital/test", 5),
}
PAGE = DOCS / "map.md"


def true_paths(work: Path, name: str) -> dict[str, np.ndarray]:
    """Rows of t, x, y by take. A recording's lie beside its readings."""
    if name == HOSPITAL:
        truths = {str(take): take.load().truth for take in Survey.open(work / name / "../truth").takes()}
        return {
            take: np.column_stack([truth.t, truth.pose[:, :2]]) for take, truth in truths.items() if truth
        }
    manifest = DATA / f"{name}.csv"
    with manifest.open() as file:
        folders = {f"{row['visit']}/{row['take']}": Path(row["file"]).parent for row in csv.DictReader(file)}
    return {
        take: np.loadtxt(manifest.parent / folder / "truth.csv", delimiter=",", skiprows=1, usecols=(0, 1, 2))
        for take, folder in folders.items()
    }


def path_errors(takes: list[Recording], truths: dict[str, np.ndarray]) -> np.ndarray:
    """Rows of the error and the stated standard deviation, at each true row that has a label."""
    rows = []
    for take in takes:
        if take.truth and take.truth.sigma_m is not None:
            t, true = truths[str(take)][:, 0], truths[str(take)][:, 1:]
            error = np.linalg.norm(take.pose_at(t)[:, :2] - true, axis=1)
            rows.append(np.column_stack([error, np.interp(t, take.truth.t, take.truth.sigma_m)]))
    joined = np.concatenate(rows)
    return joined[np.isfinite(joined[:, 0])]


def anchored_survey(work: Path, name: str) -> Path:
    own = SETS[name]
    if name == HOSPITAL and not (work / name).exists():
        write_surveys(Hospital(), (work / name).parent, WITH_CSI)
        write_test(Hospital(), work / own.test, WITH_CSI)
    survey = survey_at(work, name)
    if own.plan:
        wayfix("plan", survey, DATA / own.plan, "--force")
    return survey


def title(name: str) -> str:
    return "**Simulated** hospital" if name == HOSPITAL else f"`{name}`"


def measure_paths(work: Path, name: str) -> list[str]:
    cost = cost_of("map", anchored_survey(work, name), "-o", mapped := work / f"{name}-mapped", "--force")
    takes = [take.load() for take in Survey.open(mapped).takes()]
    error, sigma = path_errors(takes, true_paths(work, name)).T
    return [
        f"{sum(take.is_labelled for take in takes)} of {len(takes)}",
        metres(error.mean()),
        f"{np.mean(error <= RADIUS95_PER_SIGMA * sigma):.0%}",
        f"{sum(take.duration_s for take in takes) / cost.cpu_s:.0f}×",
        f"{cost.peak_mb / 1000:.1f} GB",
    ]


def measure_fixes(work: Path, name: str) -> list[str]:
    own, bundle = SETS[name], work / f"{name}.bundle"
    wayfix("train", work / f"{name}-mapped", "-o", bundle, "--no-report", "--force")
    result = evaluated(bundle, survey_at(work, own.test), own.settle_s)
    return [metres(result["mean"]), f"{result['radius95_holds']:.0%}", f"{result['confidently_wrong']:.1%}"]


@click.command(help=__doc__)
@click.argument("work", type=click.Path(file_okay=False, path_type=Path))
@click.argument("names", nargs=-1, type=click.Choice(list(SETS)))
@click.option("--paths-only", is_flag=True, help="Train no bundles, and only print.")
def main(work: Path, names: tuple[str, ...], paths_only: bool) -> None:
    for name in names or SETS:
        cells = measure_paths(work, name)
        if paths_only:
            click.echo(" | ".join([name, *cells]))
        else:
            write_cells(PAGE, title(name), cells + measure_fixes(work, name))


if __name__ == "__main__":
    main()
