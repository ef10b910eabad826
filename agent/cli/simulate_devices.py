from pathlib import Path

import click

from agent.cli.options import config_option


@click.command("simulate-devices", epilog="Example: wayfix simulate-devices --config trial.toml")
@click.option("--no-poses", is_flag=True, help="Publish an anchor every 15 s in place of the robot's poses.")
@config_option
def simulate_devices(no_poses: bool, config_file: Path | None) -> None:
    """Drive a simulated robot that feeds the sensors of `init --simulated`, until stopped."""
    from agent.runtime.signals import stop_on_signals

    stop = stop_on_signals()

    from agent.config import load_config
    from agent.tools.simulated_devices import run_devices

    run_devices(load_config(config_file), stop, has_poses=not no_poses)
