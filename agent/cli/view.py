from pathlib import Path

import click

from agent.cli.options import config_option


@click.command(epilog="Example: wayfix view --survey lab.survey")
@config_option
@click.option(
    "--survey",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    help="Show this survey's plan and takes, and record into it.",
)
@click.option(
    "--host", default="127.0.0.1", show_default=True, help="0.0.0.0 lets a phone on the network in."
)
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8750, show_default=True, help="0 takes a free one."
)
@click.option("--no-browser", is_flag=True, help="Only print the address.")
def view(config_file: Path | None, folder: Path | None, host: str, port: int, no_browser: bool) -> None:
    """Serve a live page of the site's devices, from which a survey can be driven."""
    from agent.runtime.signals import stop_on_signals

    stop = stop_on_signals()

    from agent.tools.view.launch import open_browser, serve_configured

    with serve_configured(config_file, folder, host, port) as url:
        click.echo(url)
        if not no_browser:
            open_browser(url)
        stop.wait()
