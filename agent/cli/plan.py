from pathlib import Path

import click

from agent.cli.options import FILE, force_option


@click.command(epilog="Example: wayfix plan lab.survey floor.png --metres-per-pixel 0.02")
@click.argument("survey", type=click.Path(file_okay=False, path_type=Path))
@click.argument("file", type=FILE)
@click.option("--metres-per-pixel", type=float, help="A picture's scale. A ROS map.yaml states its own.")
@click.option(
    "--origin",
    type=(float, float),
    metavar="X Y",
    help="Where the picture's lower left corner is. Default: 0 0.",
)
@click.option("--yaw", type=float, help="The picture's turn about that corner, in radians anticlockwise.")
@click.option("--walls", is_flag=True, help="The picture's dark pixels are walls, and nothing else is dark.")
@force_option
def plan(
    survey: Path,
    file: Path,
    metres_per_pixel: float | None,
    origin: tuple[float, float] | None,
    yaw: float | None,
    walls: bool,
    force: bool,
) -> None:
    """Give a survey its floor plan: a picture, or a ROS map.yaml. A survey that does not exist is begun."""
    from agent.survey.plan_files import read_picture, read_ros_map
    from agent.survey.plans import PLAN_FILE, save_plan
    from agent.survey.store import Survey

    if file.suffix.lower() in (".yaml", ".yml"):
        if (metres_per_pixel, origin, yaw, walls) != (None, None, None, False):
            raise click.UsageError(
                "A ROS map states its own scale, origin and walls. Leave those options out."
            )
        floor = read_ros_map(file)
    elif metres_per_pixel is None:
        raise click.UsageError("A picture needs its scale. Add --metres-per-pixel, or name a ROS map.yaml.")
    else:
        floor = read_picture(file, metres_per_pixel, (*(origin or (0.0, 0.0)), yaw or 0.0), walls)

    Survey.open_or_begin(survey)
    if (survey / PLAN_FILE).exists() and not force:
        raise click.ClickException(f"{survey} has a plan. Pass --force to replace it.")
    save_plan(floor, survey)
    click.echo(f"The plan of {survey}: {floor}.")
