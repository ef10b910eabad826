from pathlib import Path

import click

from agent.cli.options import force_option, seed_option


@click.command(epilog="Example: wayfix simulate -o site --area 60 --sensors intel5300,odometry")
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for survey, test and map.yaml.",
)
@click.option(
    "--area", type=float, help="The site's size in m², from 30 to 3000. Default: 300, or 20 × 15 m."
)
@click.option(
    "--sensors",
    metavar="KIND,...",
    help="Default: intel5300,nr,witmotion,camera,rssi,odometry. There are also esp32, nexmon and feitcsi.",
)
@seed_option
@force_option
def simulate(output: Path, area: float | None, sensors: str | None, seed: int, force: bool) -> None:
    """Write a survey of a simulated site, and a later visit to test on."""
    from agent.config import Stream
    from agent.files import refuse_existing, write_atomically
    from agent.progress import progress
    from agent.survey.plan_files import read_ros_map
    from agent.survey.plans import save_plan
    from agent.survey.store import new_survey
    from agent.survey.take import TakeInfo
    from firmware_bridge.simulator.plan import ros_map
    from firmware_bridge.simulator.rig import DEFAULT_KINDS, Rig, checked_kinds
    from firmware_bridge.simulator.routes import routes_of
    from firmware_bridge.simulator.site import DEFAULT_AREA_M2, SURVEY_VISITS, TEST_VISIT, Site

    site = Site(seed, DEFAULT_AREA_M2 if area is None else area)
    kinds = DEFAULT_KINDS if sensors is None else checked_kinds([*sensors.replace(",", " ").split(), "truth"])
    map_files = ros_map(site)
    for name in map_files:
        refuse_existing(output / name, force)
    takes = [
        (visit, take, path)
        for visit in (*SURVEY_VISITS, TEST_VISIT)
        for take, path in enumerate(routes_of(site, visit))
    ]
    with (
        new_survey(output / "survey", force, site.frame) as survey,
        new_survey(output / "test", force, site.frame) as test,
    ):
        for visit, take, path in progress(takes, "Simulating"):
            info = TakeInfo(f"day{visit + 1}", f"route{take + 1}", simulated=True)
            with (test if visit == TEST_VISIT else survey).write_take(info) as writer:
                for stream, chunk in Rig(site, visit, path, kinds, take=take).advance(path.duration_s):
                    writer.write(Stream(*stream), chunk)
    for name, content in map_files.items():
        write_atomically(output / name, content)
    for name in ("survey", "test"):
        save_plan(read_ros_map(output / "map.yaml"), output / name)

    click.echo(f"Simulated a site of {site.bounds[2]:.1f} × {site.bounds[3]:.1f} m: {output / 'map.yaml'}")
    for name, visits in (("survey", SURVEY_VISITS), ("test", (TEST_VISIT,))):
        minutes = [path.duration_s / 60 for visit, _, path in takes if visit in visits]
        click.echo(f"{output / name}: {len(minutes)} takes, {sum(minutes):.1f} minutes")
