from pathlib import Path
from typing import TYPE_CHECKING

import click

from agent.cli.options import force_option, reserve_output, seed_option

if TYPE_CHECKING:
    from firmware_bridge.simulator.scenarios import Scenario


@click.command(epilog="Example: wayfix simulate -o site --area 60 --sensors intel5300,odometry")
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for survey, test and the plans.",
)
@click.option(
    "--building",
    type=click.Choice(["office", "hospital"]),
    default="office",
    show_default=True,
    help="One floor of offices, or a hospital with corridors, lifts, docks and people.",
)
@click.option(
    "--area",
    type=float,
    help="A floor's m². The office: 30 to 3000, default 300. The hospital: 300 to 12000, default 8000.",
)
@click.option("--floors", type=int, help="The hospital's, from 1 to 8. Default: 3.")
@click.option(
    "--sensors",
    metavar="KIND,...",
    help="The office's default: intel5300,nr,witmotion,camera,rssi,odometry. The hospital's: "
    "intel5300,witmotion,pressure,odometry; also rssi and camera. Both have esp32, nexmon and feitcsi.",
)
@seed_option
@force_option
def simulate(
    output: Path,
    building: str,
    area: float | None,
    floors: int | None,
    sensors: str | None,
    seed: int,
    force: bool,
) -> None:
    """Write a survey of a simulated site, and a later visit to test on."""
    from firmware_bridge.errors import UserError
    from firmware_bridge.simulator.hospital.building import DEFAULT_AREA_M2 as HOSPITAL_M2
    from firmware_bridge.simulator.hospital.building import DEFAULT_FLOORS, Hospital
    from firmware_bridge.simulator.scenarios import hospital_scenario, office_scenario
    from firmware_bridge.simulator.site import DEFAULT_AREA_M2, Site

    kinds = None if sensors is None else [*sensors.replace(",", " ").split(), "truth"]
    if building == "hospital":
        hospital = Hospital(
            seed, HOSPITAL_M2 if area is None else area, DEFAULT_FLOORS if floors is None else floors
        )
        _write(hospital_scenario(hospital, kinds), output, force)
    elif floors in (None, 1):
        _write(office_scenario(Site(seed, DEFAULT_AREA_M2 if area is None else area), kinds), output, force)
    else:
        raise UserError("The office has one floor. Add --building hospital, or leave out --floors.")


def _write(scenario: "Scenario", output: Path, force: bool) -> None:
    from agent.config import Stream
    from agent.files import write_atomically
    from agent.progress import progress
    from agent.survey.plan_files import read_ros_map
    from agent.survey.plans import save_plan
    from agent.survey.store import new_survey
    from agent.survey.take import TakeInfo
    from firmware_bridge.simulator.site import TEST_VISIT

    for name in scenario.files:
        reserve_output(output / name, force)
    minutes: dict[str, list[float]] = {"survey": [], "test": []}
    with (
        new_survey(output / "survey", force, scenario.frame) as survey,
        new_survey(output / "test", force, scenario.frame) as test,
    ):
        for take in progress(scenario.takes, "Simulating"):
            name, target = ("test", test) if take.visit == TEST_VISIT else ("survey", survey)
            minutes[name].append(take.duration_s / 60)
            info = TakeInfo(f"day{take.visit + 1}", take.name, simulated=True, floor=take.floor)
            with target.write_take(info) as writer:
                for stream, chunk in take.chunks():
                    writer.write(Stream(*stream), chunk)
    for name, content in scenario.files.items():
        write_atomically(output / name, content)
    for floor, file in scenario.plans.items():
        plan = read_ros_map(output / file)
        for name in minutes:
            save_plan(plan, output / name, floor)

    click.echo(
        f"Simulated {scenario.title}: {', '.join(str(output / file) for file in scenario.plans.values())}"
    )
    for name, lengths in minutes.items():
        click.echo(f"{output / name}: {len(lengths)} takes, {sum(lengths):.1f} minutes")
