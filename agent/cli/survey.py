import json
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from agent.cli.options import config_option, json_option

if TYPE_CHECKING:
    from agent.survey.recording.console import Console

Point = tuple[float, float]

at_option = click.option("--at", "point", type=(float, float), metavar="X Y", help="The point, in metres.")
place_option = click.option("--place", help="The place's name, such as kitchen. It needs no coordinates.")


def recording_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        config_option,
        click.option("--visit", help="The occasion that the take belongs to. Default: today's date."),
        click.option("--name", help="The take's name. Default: its mode and number."),
        click.option("--floor", metavar="NAME", help="The floor that it is on, if the site has several."),
        click.option(
            "--wait",
            "wait_s",
            type=click.FloatRange(0),
            default=30.0,
            show_default=True,
            help="Seconds to wait for the sensors to deliver.",
        ),
    ):
        command = option(command)
    return click.pass_obj(command)


def _console(folder: Path, config_file: Path | None, **options: Any) -> "AbstractContextManager[Console]":
    from agent.config import load_config
    from agent.survey.recording.console import open_console

    return open_console(folder, load_config(config_file), **options)


class Actions(click.Group):
    """The survey's name comes before the action, which people forget."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        asks_for_help = not args or not set(ctx.help_option_names).isdisjoint(args)
        if args and args[0] in self.commands and self.commands.keys().isdisjoint(args[1:2]):
            if not asks_for_help:
                raise click.UsageError(f"Name the survey first, as in `wayfix survey lab.survey {args[0]}`.")
            args = ["SURVEY", *args]
        elif not asks_for_help and self.commands.keys().isdisjoint(args):
            raise click.UsageError(f"After the survey's name, say what to do: {', '.join(self.commands)}.")
        return super().parse_args(ctx, args)


@click.group(cls=Actions, epilog="Example: wayfix survey lab.survey stand --at 3.5 2")
@click.argument("folder", metavar="SURVEY", type=click.Path(file_okay=False, path_type=Path))
@click.pass_context
def survey(context: click.Context, folder: Path) -> None:
    """Record takes from the sensors, and look after them. A survey that does not exist is begun."""
    context.obj = folder


@survey.command(epilog="Example: wayfix survey home.survey stand --place kitchen")
@at_option
@place_option
@click.option("--seconds", type=float, default=5.0, show_default=True, help="A slow sensor gets longer.")
@recording_options
def stand(folder: Path, point: Point | None, place: str | None, seconds: float, **options: Any) -> None:
    """Record at a point or a place. With neither, ask for one after another."""
    from agent.survey.recording.modes import Standing

    if point is None and place is None:
        if options["name"] is not None:
            raise click.UsageError("--name names one take. Add --at or --place.")
        with _console(folder, **options) as console:
            console.stand_where_told(seconds)
    else:
        mode = Standing(point, place, seconds)
        with _console(folder, **options) as console:
            console.record(mode)


@survey.command(epilog="Example: wayfix survey lab.survey walk --via 0 0 --via 6 0 --via 6 4")
@click.option(
    "--via", type=(float, float), multiple=True, metavar="X Y", help="Each waypoint, in order. Default: ask."
)
@recording_options
def walk(folder: Path, via: tuple[Point, ...], **options: Any) -> None:
    """Record along waypoints, pressing Enter at each."""
    from agent.survey.recording.console import ask_for_route
    from agent.survey.recording.modes import Walking

    with _console(folder, **options) as console:
        console.walk(Walking(list(via) or ask_for_route()))


@survey.command(epilog="Example: wayfix survey lab.survey drive --seconds 300")
@click.option("--seconds", type=float, help="Default: until Ctrl-C.")
@click.option("--unlabelled", is_flag=True, help="Record without poses, for `wayfix adapt`.")
@recording_options
def drive(folder: Path, seconds: float | None, unlabelled: bool, **options: Any) -> None:
    """Record a drive, labelled by the robot's `pose` messages."""
    from agent.survey.recording.modes import Driven, Mode

    mode = Mode(seconds) if unlabelled else Driven(seconds)
    with _console(folder, **options) as console:
        console.record(mode)


@survey.command("list", epilog="Example: wayfix survey lab.survey list")
@click.option("--removed", is_flag=True, help="List the takes that `restore` can bring back.")
@json_option
@click.pass_obj
def list_takes(folder: Path, removed: bool, as_json: bool) -> None:
    """List the takes."""
    import msgspec

    from agent.progress import progress
    from agent.survey.editing import entry_of, table
    from agent.survey.store import KEPT, REMOVED, Survey

    files = Survey.open(folder).take_files(REMOVED if removed else KEPT)
    entries = [entry_of(file) for file in progress(files, "reading")]
    click.echo(json.dumps(msgspec.to_builtins(entries)) if as_json else table(entries))


@survey.command(epilog="Example: wayfix survey lab.survey relabel 7 --at 3.5 2")
@click.argument("number", metavar="TAKE", type=int)
@at_option
@place_option
@click.option("--floor", metavar="NAME", help="Move the take to this floor.")
@click.option("--visit", help="Move the take to this visit.")
@click.option("--name", help="Rename the take.")
@click.pass_obj
def relabel(folder: Path, number: int, **changes: Any) -> None:
    """Change a take's point, place, floor, visit or name."""
    from agent.survey import editing
    from agent.survey.store import Survey

    if all(change is None for change in changes.values()):
        raise click.UsageError("Say what to change: --at, --place, --floor, --visit or --name.")
    click.echo(editing.relabel(Survey.open(folder), number, **changes))


# A floor may be called -1, which is no option.
@survey.command(
    "set-floor",
    epilog="Example: wayfix survey lab.survey set-floor F1",
    context_settings={"ignore_unknown_options": True},
)
@click.argument("floor", metavar="NAME")
@click.pass_obj
def set_floor(folder: Path, floor: str) -> None:
    """Put every labelled take that has no floor on this one."""
    from agent.survey import editing
    from agent.survey.store import Survey

    if floor.startswith("--"):
        raise click.UsageError("Give the floor's name alone, as in `set-floor F1`.")
    click.echo(editing.set_floor(Survey.open(folder), floor))


@survey.command(epilog="Example: wayfix survey lab.survey remove 7 8")
@click.argument("numbers", metavar="TAKE...", type=int, nargs=-1, required=True)
@click.pass_obj
def remove(folder: Path, numbers: tuple[int, ...]) -> None:
    """Remove takes. `restore` undoes it."""
    from agent.survey import editing
    from agent.survey.store import Survey

    editing.remove(Survey.open(folder), list(numbers))
    listed = " ".join(map(str, numbers))
    click.echo(f"Removed {editing.counted(len(numbers), 'take')}. `restore {listed}` undoes that.")


@survey.command(epilog="Example: wayfix survey lab.survey restore")
@click.argument("numbers", metavar="[TAKE]...", type=int, nargs=-1)
@click.pass_obj
def restore(folder: Path, numbers: tuple[int, ...]) -> None:
    """Bring removed takes back. Default: the one removed last."""
    from agent.survey import editing
    from agent.survey.store import Survey

    restored = editing.restore(Survey.open(folder), list(numbers))
    click.echo(f"Restored take {', '.join(map(str, restored))}.")
