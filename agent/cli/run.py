from pathlib import Path

import click

from agent.cli.options import config_option


@click.command(epilog="Example: wayfix run --config wayfix.toml")
@config_option
def run(config_file: Path | None) -> None:
    """Read the sensors and publish fixes over MQTT, until stopped. SIGHUP reloads the configuration."""
    from agent.runtime.signals import Signals

    signals = Signals()  # before the slow imports, so that a signal during them is not fatal

    from agent.runtime.lean import give_large_blocks_back

    give_large_blocks_back()  # before anything large is allocated

    from agent.config import find_config
    from agent.daemon import serve
    from agent.runtime.systemd.journal import log_as_a_service

    log_as_a_service()
    serve(find_config(config_file), signals)
