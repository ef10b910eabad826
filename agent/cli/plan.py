from pathlib import Path

import click

from agent.cli.options import FILE, force_option


@click.command(epilog="Example: wayfix plan lab.survey floor.png --metres-per-pixel 0.02")
@click.argument("survey", type=click.Path(file_okay=False, path_type=Path))
@click.argument("file", type=FILE)
@click.option("--floor", metavar="NAME", help="The floor that it shows, if the site has several.")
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
    floor: str | None,
    metres_per_pixel: float | None,
    origin: tuple[float, float] | None,
    yaw: float | None,
    walls: bool,
    force: bool,
) -> None:
    """Give a survey its floor plan: a picture, or a ROS map.yaml. A survey that does not exist is begun."""
    from agent.survey.plan_files import read_picture, read_ros_map
    from agent.survey.plans import plan_path, save_plan
    from agent.survey.store import Survey
    from firmware_bridge.floors import floor_name

    floor = "" if floor is None else floor_name(floor)
    if file.suffix.lower() in (".yaml", ".yml"):
        if (metres_per_pixel, origin, yaw, walls) != (None, None, None, False):
            raise click.UsageError(
                "A ROS map states its own scale, origin and walls. Leave those options out."
            )
        drawing = read_ros_map(file)
    elif metres_per_pixel is None:
        raise click.UsageError("A picture needs its scale. Add --metres-per-pixel, or name a ROS map.yaml.")
    else:
        drawing = read_picture(file, metres_per_pixel, (*(origin or (0.0, 0.0)), yaw or 0.0), walls)

    Survey.open_or_begin(survey)
    if plan_path(survey, floor).exists() and not force:
        which = f" of floor {floor}" if floor else ""
        raise click.ClickException(f"{survey} has a plan{which}. Pass --force to replace it.")
    floor = save_plan(drawing, survey, floor)
    click.echo(f"The plan of {f'floor {floor} of ' if floor else ''}{survey}: {drawing}.")
