"""What the commands that speak to a fleet share."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from agent.cli.options import FILE
from firmware_bridge.errors import UserError

if TYPE_CHECKING:
    from agent.config import Config
    from agent.updates.fleet import Fleet, Result

PUSHED = ("good", "probation")


@dataclass(frozen=True)
class Selection:
    devices: tuple[str, ...]
    groups: tuple[str, ...]
    everyone: bool

    def __bool__(self) -> bool:
        return bool(self.devices or self.groups or self.everyone)

    def check(self, config: "Config") -> None:
        if not self:
            raise UserError("Say which devices: --device NAME or --group NAME, once or more, or --all.")
        if unknown := [name for name in self.groups if name not in config.updates.groups]:
            known = ", ".join(map(repr, config.updates.groups))
            cure = f"It has {known}." if known else "List its devices under [updates.groups]."
            raise UserError(f"The configuration has no group {unknown[0]!r}. {cure}")

    def stages(self, config: "Config", fleet: "Fleet") -> list[list[str]]:
        """The devices named, then each group, then all others. A device is in its first stage only."""
        named = [self.devices, *(config.updates.groups[name] for name in self.groups)]
        stage_of: dict[str, int] = {}
        for number, devices in enumerate([*named, fleet.discover() if self.everyone else ()]):
            for device in devices:
                stage_of.setdefault(device, number)
        return [[d for d in stage_of if stage_of[d] == number] for number in sorted(set(stage_of.values()))]

    def all(self, config: "Config", fleet: "Fleet") -> list[str]:
        return [device for stage in self.stages(config, fleet) for device in stage]


def selection_options(command: Callable[..., None]) -> Callable[..., None]:
    @click.option("--device", "devices", multiple=True, help="A device of the site. May be repeated.")
    @click.option("--group", "groups", multiple=True, help="One of [updates.groups]. May be repeated.")
    @click.option("--all", "everyone", is_flag=True, help="Every device of the site that the broker knows.")
    @wraps(command)
    def selecting(devices: tuple[str, ...], groups: tuple[str, ...], everyone: bool, **others: Any) -> None:
        command(selection=Selection(devices, groups, everyone), **others)

    return selecting


def timeout_option(default_s: float) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option(
        "--timeout",
        type=click.FloatRange(1, 86400),
        default=default_s,
        show_default=True,
        help="Seconds to wait for a device that gets no further, or for its verdict.",
    )


frame_moved_option = click.option(
    "--frame-moved", is_flag=True, help="The new bundle's coordinates or floors differ on purpose."
)
key_option = click.option("--key", required=True, type=FILE, help="The private key.")
first_option = click.option(
    "--first",
    type=click.IntRange(0),
    default=2,
    show_default=True,
    help="This many devices must pass their probation before the others get it.",
)
days_option = click.option(
    "--days", type=click.FloatRange(0), default=30, show_default=True, help="Leave out takes older than this."
)
most_mb_option = click.option(
    "--most-mb",
    type=click.FloatRange(0),
    default=200,
    show_default=True,
    help="Of all devices' takes together, newest first.",
)


def show(results: Iterable["Result"], what: str, successes: Collection[str], as_json: bool = False) -> None:
    """Each result as it comes. Any that is not a success makes the command fail at the end."""
    import msgspec

    shown = []
    for result in results:
        shown.append(result)
        click.echo(result, err=as_json)
    if as_json:
        click.echo(msgspec.json.format(msgspec.json.encode(shown)))
    if failures := sum(result.result not in successes for result in shown):
        raise UserError(f"{what} failed for {failures} of {len(shown)} devices.")
