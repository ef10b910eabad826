import shlex
import socket
from pathlib import Path
from typing import Any

import click

from agent.cli.options import NEW_PATH, force_option, reserve_output


@click.command(epilog="Example: wayfix init --site lab --device robot1")
@click.option("-o", "--output", type=NEW_PATH, help="Default: ~/.config/wayfix/wayfix.toml.")
@click.option("--site", default="site", show_default=True, help="The building's name.")
@click.option("--device", help="This robot's or laptop's name. Default: the machine's.")
@click.option("--sensor", "kinds", multiple=True, metavar="KIND", help="Only these kinds, found or not.")
@click.option("--simulated", is_flag=True, help="No hardware: the sensors of `wayfix simulate-devices`.")
@force_option
def init(
    output: Path | None,
    site: str,
    device: str | None,
    kinds: tuple[str, ...],
    simulated: bool,
    force: bool,
) -> None:
    """Find the attached sensors, and write a commented configuration."""
    from agent.config import Config, convert, user_config
    from agent.files import write_atomically
    from agent.survey.labels import checked_name
    from agent.tools import setup

    if simulated and kinds:
        raise click.UsageError("The simulated robot has its own sensors. Leave --sensor out.")
    path = output or user_config()
    reserve_output(path, force)
    keys: dict[str, Any] = {
        "site": checked_name(site, "site"),
        "device": checked_name(socket.gethostname() if device is None else device, "device"),
    }
    if simulated:
        from agent.tools.simulated_devices import set_up

        keys |= set_up(path.absolute().parent)
    else:
        click.echo("Looking for sensors.", err=True)
        found = (
            setup.sensors_of_kinds([kind.lower() for kind in kinds]) if kinds else setup.discover_sensors()
        )
        keys |= {"sensor": setup.with_names(found)}
    config = convert(keys, Config, "the configuration")
    sensors = ", ".join(map(str, config.streams))
    write_atomically(path, setup.config_text(config).encode())

    click.echo(f"Wrote {path}, with {'simulated ' * simulated}{sensors or 'no sensor'}.")
    option = f" --config {shlex.quote(str(path))}" if output else ""
    if not sensors:
        click.echo(
            "Plug one in, or name its kind with --sensor. To try wayfix without any, pass --simulated.",
            err=True,
        )
    else:
        click.echo(f"Next: wayfix {'simulate-devices' if simulated else 'doctor'}{option}", err=True)
