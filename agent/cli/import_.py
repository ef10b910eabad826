import json
from pathlib import Path

import click

from agent.cli.options import NEW_PATH, force_option, json_option


@click.command("import", epilog="Example: wayfix import manifest.csv -o lab.survey")
@click.argument("source", metavar="MANIFEST|BAG", type=click.Path(exists=True, path_type=Path))
@click.option("-o", "--output", required=True, type=NEW_PATH, help="The survey folder to make.")
@click.option("--add", is_flag=True, help="Add the takes to an existing survey, in its frame.")
@click.option("--visit", help="The visit on which a bag was recorded.")
@click.option(
    "--option", "options", multiple=True, metavar="KEY=VALUE", help="A bag's setting, such as pose_topic=/tf."
)
@force_option
@json_option
def import_(
    source: Path,
    output: Path,
    add: bool,
    visit: str | None,
    options: tuple[str, ...],
    force: bool,
    as_json: bool,
) -> None:
    """Turn logs listed in a manifest, or one ROS 2 bag, into a survey."""
    from agent.survey.header import HEADER
    from agent.survey.importing import import_takes
    from agent.survey.manifest import plan_bag, read_manifest
    from agent.survey.store import extend_survey, new_survey
    from firmware_bridge.devices.rosbag import is_bag

    if add and force:
        raise click.UsageError("--add extends a survey, and --force replaces it. Choose one.")
    if (output / HEADER).exists() and not (add or force):
        raise click.ClickException(
            f"The survey {output} exists. Pass --add to extend it, or --force to replace its takes and plan."
        )
    if source.is_dir() and not is_bag(source):
        raise click.ClickException(
            f"{source} has no metadata.yaml. Name a manifest, or a .mcap or .db3 file."
        )
    if is_bag(source):
        plans = [plan_bag(source, visit, dict(option.partition("=")[::2] for option in options))]
    elif visit or options:
        raise click.UsageError("--visit and --option are for a bag. A manifest has columns for them.")
    else:
        plans = read_manifest(source)
    with extend_survey(output) if add else new_survey(output, replace=force) as survey:
        summary = import_takes(plans, survey)
    click.echo(json.dumps(summary.as_json()) if as_json else summary)
