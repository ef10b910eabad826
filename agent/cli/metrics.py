from pathlib import Path

import click

from agent.cli.options import config_option


@click.command(epilog="Example: wayfix metrics --config subscriber.toml")
@config_option
@click.option(
    "--host", default="127.0.0.1", show_default=True, help="0.0.0.0 lets anyone on the network read them."
)
@click.option(
    "--port", type=click.IntRange(0, 65535), default=9750, show_default=True, help="0 takes a free one."
)
def metrics(config_file: Path | None, host: str, port: int) -> None:
    """Serve the metrics of every device on the broker, for Prometheus."""
    from agent.runtime.signals import stop_on_signals

    stop = stop_on_signals()

    from agent.config import Mqtt, default_config, load_config
    from agent.tools.metrics.exporter import serve_metrics

    path = config_file or default_config()
    with serve_metrics(load_config(path).mqtt if path else Mqtt(), host, port) as url:
        click.echo(url)
        stop.wait()
