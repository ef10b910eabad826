from pathlib import Path

import click

from agent.cli.options import config_option, json_option


@click.command(epilog="Example: wayfix where")
@config_option
@click.option(
    "--timeout",
    type=click.FloatRange(0),
    default=15.0,
    show_default=True,
    help="Seconds to listen to the sensors, when no agent is running.",
)
@json_option
def where(config_file: Path | None, timeout: float, as_json: bool) -> None:
    """Print the place or position once, or "unknown"."""
    import msgspec

    from agent.config import load_config
    from agent.tools.where import ask_agent, ask_sensors, in_words

    config = load_config(config_file)
    fix = ask_agent(config) or ask_sensors(config, timeout)
    click.echo(msgspec.json.encode(fix) if as_json else in_words(fix))
