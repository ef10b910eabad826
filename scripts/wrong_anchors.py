"""Move one anchor in ten by 5 m, map again, and write the table of docs/map.md.

python -m scripts.wrong_anchors WORK_FOLDER [SET ...]
"""

from dataclasses import replace
from pathlib import Path

import click
import numpy as np

from agent.mapping.slam.graph import as_rows
from agent.mapping.slam.legs import Leg, legs_of, with_floors
from agent.mapping.slam.mapping import map_legs
from agent.survey.building import plans_for
from agent.survey.store import Survey
from models.recording import Recording
from scripts.accuracy import metres
from scripts.map_accuracy import PAGE, SETS, anchored_survey, path_errors, title, true_paths
from scripts.pages import write_cells

WRONG_SHARE, WRONG_M = 0.1, 5.0
FIRST_SEED = 100  # the settings were chosen on lower ones


def with_wrong_anchors(legs: list[Leg], seed: int) -> tuple[list[Leg], np.ndarray]:
    """And which of all the anchors those are."""
    rng, counts = np.random.default_rng(seed), [len(leg.anchors) for leg in legs]
    is_wrong = rng.permutation(sum(counts)) < round(WRONG_SHARE * sum(counts))
    moves = as_rows(WRONG_M * is_wrong * np.exp(2j * np.pi * rng.random(len(is_wrong))))
    poses = np.concatenate([leg.anchors.pose for leg in legs]) + np.pad(moves, ((0, 0), (0, 1)))
    parts = zip(legs, np.split(poses, np.cumsum(counts)[:-1]), strict=True)
    return [replace(leg, anchors=replace(leg.anchors, pose=pose)) for leg, pose in parts], is_wrong


def measure(work: Path, name: str, draws: int) -> list[str]:
    survey, truths = Survey.open(anchored_survey(work, name)), true_paths(work, name)
    takes = survey.takes()
    legs = with_floors([leg for number, take in enumerate(takes) for leg in legs_of(take.load(), number)])
    plans = plans_for(survey.floor_names(), survey)

    def solved(given: list[Leg]) -> tuple[float, np.ndarray]:
        mapped = map_legs(given, list(map(str, takes)), plans, set())
        paths = [
            Recording(takes[n].info.visit, takes[n].info.name, [], truth=p) for n, p in mapped.paths.items()
        ]
        return path_errors(paths, truths)[:, 0].mean(), ~mapped.solver.graph.is_believed

    errors_m, named, wrong = [], [], []
    for seed in range(FIRST_SEED, FIRST_SEED + draws):
        changed, is_wrong = with_wrong_anchors(legs, seed)
        error_m, is_named = solved(changed)
        errors_m.append(error_m)
        named += is_named[is_wrong].tolist()
        wrong += is_named[~is_wrong].tolist()
    return [
        f"{sum(named)} of {len(named)}",
        f"{sum(wrong)} of {len(wrong)}",
        *map(metres, (solved(legs)[0], float(np.mean(errors_m)), max(errors_m))),
    ]


@click.command(help=__doc__)
@click.argument("work", type=click.Path(file_okay=False, path_type=Path))
@click.argument("names", nargs=-1, type=click.Choice(list(SETS)))
@click.option("--draws", default=5, show_default=True)
def main(work: Path, names: tuple[str, ...], draws: int) -> None:
    for name in names or ["museum/anchored"]:
        write_cells(PAGE, title(name), [str(draws), *measure(work, name, draws)], below="### Wrong anchors")


if __name__ == "__main__":
    main()
