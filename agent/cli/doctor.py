import logging
from pathlib import Path

import click

from agent.cli.options import config_option

COLOURS = {"ok": "green", "note": "yellow", "FAIL": "red"}


@click.command(epilog="Example: wayfix doctor --config wayfix.toml")
@config_option
def doctor(config_file: Path | None) -> None:
    """Try the broker, the bundle and each sensor, and print the cure for each failure."""
    from agent.config import find_config, load_config
    from agent.tools.doctor import examine

    logging.getLogger("agent.runtime.mqtt").setLevel(logging.ERROR)  # the findings say it
    path = find_config(config_file)
    config = load_config(path)
    click.echo(f"Checking {path}. The sensors take a few seconds.", err=True)
    failures = 0
    for verdict, subject, text in examine(config):
        click.echo(f"{click.style(f'{verdict:<4}', COLOURS[verdict])}  {subject}: {text}")
        failures += verdict == "FAIL"
    if failures:
        raise click.ClickException(f"{failures} of the checks failed.")
