from pathlib import Path

import click

from agent.cli import fleet as options
from agent.cli.options import FOLDER, config_option


@click.command(epilog="Example: wayfix refresh lab.survey bundles --all --key operator.key")
@click.argument("survey", type=FOLDER)
@click.argument("folder", type=FOLDER)
@options.selection_options
@options.key_option
@options.days_option
@options.most_mb_option
@options.first_option
@click.option(
    "--no-push", is_flag=True, help="Stop after the comparison, and keep the bundle if it would be pushed."
)
@options.timeout_option(600)
@config_option
def refresh(
    survey: Path,
    folder: Path,
    selection: options.Selection,
    key: Path,
    days: float,
    most_mb: float,
    first: int,
    no_push: bool,
    timeout: float,
    config_file: Path | None,
) -> None:
    """Collect recent takes, adapt, compare, and push the new bundle in stages if it does as well or better.

    FOLDER holds the bundle that the fleet runs, and gets the new one. SURVEY is what it was trained on.
    """
    import datetime

    import msgspec

    from agent.config import load_config
    from agent.files import staging_area, write_atomically
    from agent.survey.store import Survey, exclusively
    from agent.tools.refresh import adapt_and_compare, bundle_file, is_worth_pushing
    from agent.updates import signing
    from agent.updates.collect import Collector
    from agent.updates.fleet import Fleet
    from agent.updates.protocol import signature_file
    from agent.updates.push import roll_out
    from firmware_bridge.errors import UserError
    from models.bundle_file import bundle_id

    selection.check(config := load_config(config_file))
    private_key, _ = signing.read_private_key(key), Survey.open(survey)
    with (
        exclusively(folder, f"Another refresh is at work in {folder}. Wait until it ends."),
        staging_area(folder / "work") as work,
        Fleet(config.mqtt, config.site, timeout) as fleet,
    ):
        devices = selection.all(config, fleet)
        if not (running := fleet.count(devices, lambda status: status.bundle)):
            raise UserError("None of these devices is online. Start them, and try again.")
        old = bundle_file(folder, running.most_common(1)[0][0])
        collector = Collector(fleet, private_key, work / "recent")
        for result in collector.collect(devices, most_mb * 1e6, days):
            click.echo(result)
        if comparison := adapt_and_compare(old, survey, collector.survey, work / "new.bundle"):
            click.echo(comparison)
        if comparison and comparison.verdict.word == "worse":
            raise UserError(f"The adapted bundle is worse, so the fleet keeps {old}. Survey the site again.")
        if not comparison or not is_worth_pushing(comparison):
            return click.echo(f"The fleet keeps {old}.")

        data = (work / "new.bundle").read_bytes()
        offer = signing.sign(data, config.site, signing.new_serial(), private_key)
        write_atomically(new := folder / f"{datetime.date.today()}-{bundle_id(data)}.bundle", data)
        write_atomically(signature_file(new), msgspec.json.encode(offer) + b"\n")
        click.echo(f"Wrote and signed {new}.")
        if not no_push:
            results = roll_out(fleet, offer, data, selection.stages(config, fleet), first)
            options.show(results, "The push", options.PUSHED)
    return None
