from pathlib import Path

import click

from agent.cli.fleet import (
    Selection,
    days_option,
    key_option,
    most_mb_option,
    selection_options,
    show,
    timeout_option,
)
from agent.cli.options import config_option, json_option


@click.command(epilog="Example: wayfix collect -o recent.survey --all --key operator.key")
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The survey to make, or to add to.",
)
@selection_options
@key_option
@days_option
@most_mb_option
@timeout_option(15)
@config_option
@json_option
def collect(
    output: Path,
    selection: Selection,
    key: Path,
    days: float,
    most_mb: float,
    timeout: float,
    config_file: Path | None,
    as_json: bool,
) -> None:
    """Fetch devices' recent takes through the configuration's broker."""
    from agent.config import load_config
    from agent.updates.collect import Collector
    from agent.updates.fleet import Fleet
    from agent.updates.signing import read_private_key

    selection.check(config := load_config(config_file))
    private_key = read_private_key(key)
    with Fleet(config.mqtt, config.site, timeout) as fleet:
        devices = selection.all(config, fleet)
        results = Collector(fleet, private_key, output).collect(devices, most_mb * 1e6, days)
        show(results, "Collecting", ["collected"], as_json)
