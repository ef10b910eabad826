"""Measure accuracy through the command line, and write the tables of docs/accuracy.md.

    python -m scripts.accuracy WORK_FOLDER [SET ...]

Surveys and bundles stay in the work folder and are used again; delete the bundles to measure new code.
"""

import json
from pathlib import Path
from typing import Any

import click

from scripts.datasets import DATASETS, Dataset, survey_at, wayfix
from scripts.pages import DOCS, write_cells

PAGE = DOCS / "accuracy.md"


def trained(work: Path, survey: str) -> Path:
    bundle = work / f"{survey}.bundle"
    if not bundle.exists():
        wayfix("train", survey_at(work, survey), "-o", bundle, "--no-report")
    return bundle


def adapted(work: Path, survey: str, unlabelled: str) -> Path:
    bundle = work / f"{unlabelled}.bundle"
    if not bundle.exists():
        wayfix("adapt", trained(work, survey), work / survey, survey_at(work, unlabelled), "-o", bundle)
    return bundle


def evaluated(bundle: Path, test: Path, settle_s: float, *options: str) -> dict[str, Any]:
    return json.loads(wayfix("evaluate", bundle, test, "--settle", settle_s, "--json", *options))


def write_row(name: str, cells: list[str]) -> None:
    write_cells(PAGE, name, cells)


def metres(value: float | None) -> str:
    return "–" if value is None else f"{value:.{3 if value < 1 else 2}f}"


def cells_of(result: dict[str, Any]) -> list[str]:
    return [
        *map(metres, (result["mean"], result["baselines"]["knn"], result["baselines"]["centre"])),
        f"{result['right_floor']:.1%}" if "right_floor" in result else "–",
        f"{result['radius95_holds']:.0%}",
        metres(result["radius95_median"]),
        f"{result['states']['tracking']:.0%}",
        f"{result['confidently_wrong']:.1%}",
    ]


def measure(work: Path, dataset: Dataset) -> None:
    bundle, test = trained(work, dataset.survey), survey_at(work, dataset.test)
    write_row(f"`{dataset.name}`", cells_of(evaluated(bundle, test, dataset.settle_s)))
    if dataset.is_smoothed:
        write_row(
            f"`{dataset.name}`, smoothed", cells_of(evaluated(bundle, test, dataset.settle_s, "--smooth"))
        )
    if dataset.unlabelled:
        result = evaluated(adapted(work, dataset.survey, dataset.unlabelled), test, dataset.settle_s)
        write_row(f"`{dataset.name}`, adapted", cells_of(result))


@click.command(help=__doc__)
@click.argument("work", type=click.Path(file_okay=False, path_type=Path))
@click.argument("names", nargs=-1, type=click.Choice(list(DATASETS)))
def main(work: Path, names: tuple[str, ...]) -> None:
    for name in names or DATASETS:
        measure(work, DATASETS[name])


if __name__ == "__main__":
    main()
