import json
import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from agent.cli.options import config_option, json_option

if TYPE_CHECKING:
    from agent.config import Spot
    from agent.survey.recording.console import Console

Point = tuple[float, float]

at_option = click.option("--at", "point", type=(float, float), metavar="X Y", help="The point, in metres.")
place_option = click.option("--place", help="The place's name, such as kitchen. It needs no coordinates.")
dock_option = click.option(
    "--dock", metavar="NAME", help="A [[dock]] of the configuration, in place of --at."
)
heading_option = click.option("--heading", type=float, help="The body's heading there, in radians.")


def roaming_options(command: Callable[..., None]) -> Callable[..., None]:
    at = click.option("--at", "point", type=(float, float), metavar="X Y", help="Anchor the start here.")
    seconds = click.option("--seconds", type=float, help="Default: until Ctrl-C.")
    return seconds(at(heading_option(dock_option(command))))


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


def _spot(
    point: Point | None, heading: float | None, dock: str | None, floor: str | None, config_file: Path | None
) -> "Spot | None":
    from agent.config import Spot, convert, load_config

    if point and dock is not None:
        raise click.UsageError("--at and --dock both say where it is. Choose one.")
    if heading is not None and (not point or abs(heading) > math.tau):
        raise click.UsageError("--heading goes with --at, and is in radians.")
    if dock is not None:
        known = load_config(config_file).dock_named(dock)
        point, heading, floor = (known.x, known.y), known.heading, known.floor or floor
    if not point:
        return None
    return convert({"x": point[0], "y": point[1], "heading": heading, "floor": floor}, Spot, "the anchor")


def _pop_start(options: dict[str, Any]) -> "Spot | None":
    where = {key: options.pop(key) for key in ("point", "heading", "dock")}
    return _spot(**where, floor=options["floor"], config_file=options["config_file"])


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
@click.option("--free", is_flag=True, help="Walk anywhere, with odometry or an IMU in place of waypoints.")
@roaming_options
@recording_options
def walk(folder: Path, via: tuple[Point, ...], free: bool, seconds: float | None, **options: Any) -> None:
    """Record along waypoints, pressing Enter at each; or freely, for `wayfix map`."""
    from agent.survey.recording.console import ask_for_route
    from agent.survey.recording.modes import Roaming, Walking

    roaming = Roaming(seconds, _pop_start(options))
    free = bool(free or roaming.seconds or roaming.start)
    if via and free:
        raise click.UsageError("--free, --seconds, --at and --dock are for a walk without --via.")
    with _console(folder, **options) as console:
        if waypoints := [] if free else list(via) or ask_for_route():
            console.walk(Walking(waypoints))
        else:
            console.roam(roaming)


@survey.command(epilog="Example: wayfix survey lab.survey drive --seconds 300")
@click.option("--unlabelled", is_flag=True, help="Record no poses or anchors, for `wayfix adapt`.")
@roaming_options
@recording_options
def drive(folder: Path, unlabelled: bool, seconds: float | None, **options: Any) -> None:
    """Record a drive, labelled by the robot's `pose` messages; or without them, for `wayfix map`."""
    from agent.survey.recording.modes import Driven, Mode

    driven = Driven(seconds, _pop_start(options))
    if unlabelled and driven.start:
        raise click.UsageError("--unlabelled records no anchor. Leave it out, or --at and --dock.")
    with _console(folder, **options) as console:
        if unlabelled:
            console.record(Mode(seconds))
        else:
            console.drive(driven)


@survey.command("list", epilog="Example: wayfix survey lab.survey list")
@click.option("--removed", is_flag=True, help="List the takes that `restore` can bring back.")
@json_option
@click.pass_obj
def list_takes(folder: Path, removed: bool, as_json: bool) -> None:
    """List the takes."""
    import msgspec

    from agent.progress import progress
    from agent.survey.listing import entry_of, table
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


@survey.command(epilog="Example: wayfix survey lab.survey anchor 7 --time 12.5 --at 3.5 2")
@click.argument("number", metavar="TAKE", type=int)
@click.option("--time", "moment", required=True, metavar="S|start|end", help="When, on the take's clock.")
@at_option
@heading_option
@dock_option
@click.option("--floor", metavar="NAME", help="Default: the take's.")
@config_option
@click.pass_obj
def anchor(folder: Path, number: int, moment: str, **where: Any) -> None:
    """Say where a moving take was at one moment."""
    from agent.survey.anchor_editing import add_anchor
    from agent.survey.store import Survey

    try:
        t = {"start": -math.inf, "end": math.inf}.get(moment) or float(moment)
    except ValueError:
        raise click.UsageError(f"--time {moment} is no time. Give seconds, start or end.") from None
    if not (spot := _spot(**where)):
        raise click.UsageError("Say where it was: --at X Y, or --dock NAME.")
    click.echo(add_anchor(Survey.open(folder), number, t, spot))


@survey.command(epilog="Example: wayfix survey lab.survey anchors")
@click.pass_obj
def anchors(folder: Path) -> None:
    """List the anchors. `list --json` has them too."""
    from agent.progress import progress
    from agent.survey.listing import anchor_table, entry_of
    from agent.survey.store import Survey

    files = Survey.open(folder).take_files()
    click.echo(anchor_table([entry_of(file) for file in progress(files, "reading")]))


@survey.command(epilog="Example: wayfix survey lab.survey unanchor 7 2")
@click.argument("number", metavar="TAKE", type=int)
@click.argument("which", metavar="ANCHOR...", type=int, nargs=-1, required=True)
@click.pass_obj
def unanchor(folder: Path, number: int, which: tuple[int, ...]) -> None:
    """Remove anchors of a take, by their numbers in `anchors`."""
    from agent.survey.anchor_editing import remove_anchors
    from agent.survey.store import Survey

    click.echo(remove_anchors(Survey.open(folder), number, list(which)))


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
    from agent.survey import editing, labels
    from agent.survey.store import Survey

    editing.remove(Survey.open(folder), list(numbers))
    listed = " ".join(map(str, numbers))
    click.echo(f"Removed {labels.counted(len(numbers), 'take')}. `restore {listed}` undoes that.")


@survey.command(epilog="Example: wayfix survey lab.survey restore")
@click.argument("numbers", metavar="[TAKE]...", type=int, nargs=-1)
@click.pass_obj
def restore(folder: Path, numbers: tuple[int, ...]) -> None:
    """Bring removed takes back. Default: the one removed last."""
    from agent.survey import editing
    from agent.survey.store import Survey

    restored = editing.restore(Survey.open(folder), list(numbers))
    click.echo(f"Restored take {', '.join(map(str, restored))}.")
