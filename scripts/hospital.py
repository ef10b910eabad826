"""Measure the simulated hospital through the command line, and write its rows in docs/accuracy.md.

    python -m scripts.hospital WORK_FOLDER

It shares its work folder with scripts.accuracy.
"""

import json
import math
from pathlib import Path
from typing import Any

import click
import numpy as np

from agent.survey.store import Survey
from scripts.accuracy import evaluated, trained, write_row
from scripts.datasets import DATASETS, survey_at, wayfix

OUT_OF_LIFT_M = 1.0


def wait_s(fixes: list[dict[str, Any]], since_t: float, **wanted: str) -> float:
    times = (fix["t"] for fix in fixes if fix["t"] >= since_t and wanted.items() <= fix.items())
    return next(times, math.inf) - since_t


def waits(work: Path) -> None:
    bundle, test = trained(work, "hospital/survey"), survey_at(work, "hospital/test")
    to_track, to_floor = [], []
    for take in Survey.open(test).takes():
        fixes = [
            json.loads(line) for line in wayfix("locate", bundle, test, "--take", take.info.name).splitlines()
        ]
        truth = take.load().truth
        assert truth is not None and truth.floor is not None
        floors = truth.floor
        to_track.append(wait_s(fixes, truth.t[0], state="tracking", floor=floors[0]))
        for arrival in np.flatnonzero(floors[1:] != floors[:-1]) + 1:
            is_out = np.hypot(*(truth.pose[arrival:, :2] - truth.pose[arrival, :2]).T) > OUT_OF_LIFT_M
            to_floor.append(wait_s(fixes, truth.t[arrival + is_out.argmax()], floor=floors[arrival]))
    for case, found in {
        "`tracking` from an unknown floor": to_track,
        "the right floor after a lift": to_floor,
    }.items():
        write_row(f"**Simulated**: `hospital`, {case}", [", ".join(f"{s:.1f}" for s in sorted(found)) + " s"])


@click.command(help=__doc__)
@click.argument("work", type=click.Path(file_okay=False, path_type=Path))
def main(work: Path) -> None:
    waits(work)
    for site, sensors in {"hospital-csi": "CSI", "hospital-cameras": "four cameras"}.items():
        bundle, test = trained(work, f"{site}/survey"), survey_at(work, f"{site}/test")
        result = evaluated(bundle, test, DATASETS["hospital"].settle_s)
        write_row(
            f"**Simulated**: `hospital`, {sensors} and odometry alone",
            [
                f"{result['mean']:.3f} m, holds {result['radius95_holds']:.0%}, "
                f"{result['confidently_wrong']:.1%} confidently wrong"
            ],
        )


if __name__ == "__main__":
    main()
