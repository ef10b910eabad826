"""Measure what further passes add to a survey, and write the rows in docs/accuracy.md. It is simulated.

    python -m scripts.survey_density WORK_FOLDER

It shares its work folder with scripts.accuracy.
"""

from pathlib import Path

import click

from agent.config import Stream
from agent.survey.store import Survey, new_survey
from agent.survey.take import TakeInfo
from firmware_bridge.simulator.hospital.building import Hospital
from firmware_bridge.simulator.hospital.journey import Journey
from firmware_bridge.simulator.hospital.rig import HospitalRig
from firmware_bridge.simulator.hospital.routes import further_routes, later_routes, survey_routes
from firmware_bridge.simulator.site import SURVEY_VISITS, TEST_VISIT
from scripts.accuracy import evaluated, trained, write_row

KINDS = ("rssi", "witmotion", "odometry", "truth")
AREA_M2, SETTLE_S = 1500, 20
TOURS = {"once": 1, "twice": 2, "four times": 4}


def record(hospital: Hospital, visit: int, tours: list[dict[str, Journey]], folder: Path) -> None:
    if folder.exists():
        return
    takes = [(tour, name, path) for tour, routes in enumerate(tours) for name, path in routes.items()]
    with new_survey(folder, frame=hospital.frame) as survey:
        for number, (tour, name, path) in enumerate(takes):
            rig = HospitalRig(hospital, visit, path, KINDS, take=number)
            with survey.write_take(TakeInfo(f"tour{tour + 1}", name, simulated=True)) as writer:
                for stream, chunk in rig.advance(path.duration_s):
                    writer.write(Stream(*stream), chunk)


@click.command(help=__doc__)
@click.argument("work", type=click.Path(file_okay=False, path_type=Path))
def main(work: Path) -> None:
    hospital, test = Hospital(1, AREA_M2, floors=1), work / "density/test"
    record(hospital, TEST_VISIT, [later_routes(hospital, TEST_VISIT)], test)
    for name, count in TOURS.items():
        tours = [survey_routes(hospital), *(further_routes(hospital, tour) for tour in range(1, count))]
        record(hospital, SURVEY_VISITS[0], tours, folder := work / f"density/tours{count}")
        minutes = sum(take.load().duration_s for take in Survey.open(folder).takes()) / 60
        result = evaluated(trained(work, f"density/tours{count}"), test, SETTLE_S)
        write_row(
            f"Each way {name}",
            [
                f"{minutes:.0f}",
                *(f"{result[key]:.3f}" for key in ("mean", "p90")),
                f"{result['radius95_holds']:.0%}",
            ],
        )


if __name__ == "__main__":
    main()
