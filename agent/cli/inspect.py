import json
from pathlib import Path

import click

from agent.cli.options import NEW_PATH, force_option, json_option, reserve_output, settings_option


@click.command(epilog="Example: wayfix inspect log.dat --plot log.png")
@click.argument("file", type=click.Path(exists=True, path_type=Path))
@click.option("--kind", help="A log's kind, as in a manifest. Default: what it looks like.")
@settings_option("A setting of that kind.")
@click.option("--plot", type=NEW_PATH, metavar="OUT.png", help="Plot a log or take, raw beside conditioned.")
@force_option
@json_option
def inspect(
    file: Path, kind: str | None, options: dict[str, str], plot: Path | None, force: bool, as_json: bool
) -> None:
    """Say what a log, ROS bag, take, survey or bundle holds."""
    from agent.files import write_atomically
    from agent.tools.inspection.identify import inspect_path

    if plot:
        if plot.suffix.lower() != ".png":
            raise click.UsageError(f"The plot is a PNG picture. Name it {plot.stem}.png.")
        reserve_output(plot, force)
    found = inspect_path(file, kind and kind.lower(), options)
    click.echo(json.dumps(found.facts) if as_json else found.text)
    if plot:
        from agent.tools.inspection.plot import plot_png

        if not found.sources:
            raise click.ClickException(
                f"{file} has no readings to plot. Name a log, or one of a survey's takes."
            )
        write_atomically(plot, plot_png(found.sources))
