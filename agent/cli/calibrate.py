from pathlib import Path

import click

from agent.cli.options import config_option


@click.command(epilog="Example: wayfix calibrate --config wayfix.toml")
@config_option
@click.option("--name", help="Which sensor, if there are several.")
def calibrate(config_file: Path | None, name: str | None) -> None:
    """Measure the robot's own iron from one turn on the spot, and print the magnetometer's setting."""
    from agent.config import load_config
    from agent.tools.iron_turn import choose_magnetometer, iron_setting, record_turn
    from firmware_bridge.devices.witmotion.iron import fit_iron

    settings = choose_magnetometer(load_config(config_file).streams, name)
    iron = fit_iron(*record_turn(settings))
    click.echo("Put this line in the sensor's [[sensor]] table, in place of any earlier one:", err=True)
    click.echo(iron_setting(iron))
