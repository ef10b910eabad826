from datetime import datetime
from pathlib import Path

import click

from agent.cli.options import FILE, NEW_PATH, config_option, force_option, json_option, reserve_output


@click.command(epilog="Example: wayfix why --at 14:32")
@click.option(
    "--at", metavar="TIME", help="Such as 14:32, 'yesterday 2:32pm' or now. Default: list incidents."
)
@config_option
@click.option(
    "--bundle", "bundle_file", type=FILE, help="The bundle that ran then, if it is no longer installed."
)
@click.option(
    "--plot", type=NEW_PATH, metavar="OUT.png", help="The picture. Default: why-DATE-TIME.png, here."
)
@force_option
@json_option
def why(
    at: str | None,
    config_file: Path | None,
    bundle_file: Path | None,
    plot: Path | None,
    force: bool,
    as_json: bool,
) -> None:
    """Replay what the flight recorder kept of a time, and say what went wrong."""
    import msgspec

    from agent.config import load_config
    from agent.files import write_atomically
    from agent.tools.why.finding import find, listing, recordings_of
    from agent.tools.why.times import spans_meant

    config = load_config(config_file)
    if at is None:
        recordings = recordings_of(config)
        summaries = [recording.summary for recording in recordings]
        click.echo(msgspec.json.encode(summaries) if as_json else listing(config, recordings))
        return
    if plot:
        if plot.suffix.lower() != ".png":
            raise click.UsageError(f"The plot is a PNG picture. Name it {plot.stem}.png.")
        reserve_output(plot, force)
    recording, asked = find(config, spans_meant(at, datetime.now()))

    from agent.tools.why.inquiry import inquire
    from agent.tools.why.picture import picture_png
    from agent.tools.why.words import as_facts, in_words

    inquiry = inquire(config, recording, asked, bundle_file)
    click.echo(msgspec.json.encode(as_facts(inquiry)) if as_json else in_words(inquiry))
    path = plot or Path(f"why-{datetime.fromtimestamp(inquiry.t):%Y%m%d-%H%M%S}.png")
    write_atomically(path, picture_png(inquiry))
    click.echo(f"The picture is {path}.", err=as_json)
