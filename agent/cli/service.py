from pathlib import Path

import click

from agent.cli.options import FOLDER, config_option

user_option = click.option("--user", "for_user", is_flag=True, help="A service of your own, as on a laptop.")


@click.group(epilog="Example: sudo wayfix service install")
def service() -> None:
    """Run the agent under systemd."""


@service.command(epilog="Example: wayfix service unit --config wayfix.toml")
@config_option
@user_option
def unit(config_file: Path | None, for_user: bool) -> None:
    """Print the unit. With no configuration, it allows every kind of sensor."""
    from agent.config import default_config, load_config
    from agent.runtime.systemd.unit import system_unit, user_unit

    config_file = config_file or default_config()
    config = load_config(config_file) if config_file else None
    click.echo((user_unit if for_user else system_unit)(config_file, config), nl=False)


@service.command(epilog="Example: sudo wayfix service install --config /etc/wayfix/wayfix.toml")
@config_option
@user_option
@click.option(
    "--root", type=FOLDER, help="Install into this folder, such as a disk image, and start nothing."
)
@click.option("--force", is_flag=True, help="Replace a unit that differs.")
def install(config_file: Path | None, for_user: bool, root: Path | None, force: bool) -> None:
    """Write the unit, create its user, and start it now and at every boot."""
    from agent.config import find_config, load_config
    from agent.runtime.systemd.install import install

    path = find_config(config_file)
    written = install(path, load_config(path), for_user, root and root.absolute(), force)
    follow = "" if root else f" Follow it with `journalctl {'--user ' * for_user}-fu wayfix`."
    click.echo(f"Installed {written}.{follow}")
