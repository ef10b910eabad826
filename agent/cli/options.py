"""Arguments and options that several commands share."""

from collections.abc import Callable
from pathlib import Path

import click

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
NEW_PATH = click.Path(path_type=Path)

config_option = click.option(
    "--config", "config_file", type=FILE, help="Default: your own wayfix.toml, or /etc/wayfix/wayfix.toml."
)
force_option = click.option("--force", is_flag=True, help="Replace the output if it exists.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
seed_option = click.option(
    "--seed",
    type=click.IntRange(0, 2**31 - 1),
    default=0,
    show_default=True,
    help="Seed of every random choice.",
)
smooth_option = click.option("--smooth", is_flag=True, help="Let each fix also use what came after it.")
no_tracker_option = click.option("--no-tracker", is_flag=True, help="Give each window's own answer.")


def settings_option(help: str) -> Callable[[Callable], Callable]:
    """`--option KEY=VALUE`, which may be repeated. The command gets them as the dictionary `options`."""
    return click.option("--option", "options", multiple=True, metavar="KEY=VALUE", callback=_pairs, help=help)


def _pairs(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    if wrong := [text for text in texts if "=" not in text]:
        raise click.BadParameter(f"{wrong[0]!r} has no value. Write it as {wrong[0]}=VALUE.")
    return dict(text.split("=", 1) for text in texts)


def refuse_smoothing_untracked(smooth: bool, no_tracker: bool) -> None:
    if smooth and no_tracker:
        raise click.UsageError("--smooth revises the tracker's fixes. Leave it or --no-tracker out.")


def reserve_output(path: Path, force: bool) -> None:
    """Keep a file that is yet to be written for this command, until it ends."""
    from agent.files import refuse_existing, sole_writer

    click.get_current_context().with_resource(sole_writer(path))
    refuse_existing(path, force)
