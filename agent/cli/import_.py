import json
from pathlib import Path

import click

from agent.cli.options import NEW_PATH, force_option, json_option, settings_option


@click.command("import", epilog="Example: wayfix import manifest.csv -o lab.survey")
@click.argument("source", metavar="MANIFEST|BAG|SURVEY", type=click.Path(exists=True, path_type=Path))
@click.option("-o", "--output", required=True, type=NEW_PATH, help="The survey folder to make.")
@click.option("--add", is_flag=True, help="Add the takes to an existing survey, in its frame.")
@click.option("--visit", help="The visit on which a bag was recorded.")
@settings_option("A bag's setting, such as pose_topic=/tf.")
@click.option(
    "--same-frame", is_flag=True, help="The two surveys measure from one origin, along the same axes."
)
@click.option("--prefix", default="", metavar="TEXT", help="Put this before the names of a survey's takes.")
@force_option
@json_option
def import_(
    source: Path,
    output: Path,
    add: bool,
    visit: str | None,
    options: dict[str, str],
    same_frame: bool,
    prefix: str,
    force: bool,
    as_json: bool,
) -> None:
    """Turn logs listed in a manifest, or a ROS bag, into a survey; or merge two surveys."""
    from agent.survey.header import HEADER
    from agent.survey.importing import import_takes
    from agent.survey.manifest import Manifest, bag_as_take, read_manifest
    from agent.survey.merging import copy_survey, merge
    from agent.survey.store import Survey, extend_survey, new_survey
    from firmware_bridge.devices.rosbag import is_bag

    if add and force:
        raise click.UsageError("--add extends a survey, and --force replaces it. Choose one.")
    if (output / HEADER).exists() and not (add or force):
        raise click.ClickException(
            f"The survey {output} exists. Pass --add to extend it, or --force to replace its takes and plan."
        )
    is_survey = (source / HEADER).exists()
    if source.is_dir() and not (is_survey or is_bag(source)):
        raise click.ClickException(
            f"{source} has no metadata.yaml or {HEADER}. Name a manifest, a survey, or a .mcap or .db3 file."
        )
    if (visit or options) and (is_survey or not is_bag(source)):
        raise click.UsageError("--visit and --option are for a bag. A manifest has columns for them.")
    if (same_frame or prefix) and not is_survey:
        raise click.UsageError("--same-frame and --prefix are for adding a survey. Leave them out.")
    if is_survey and source.resolve() == output.resolve():
        raise click.UsageError(f"{source} cannot be imported into itself. Name another survey.")

    if is_survey and add:
        summary = merge(Survey.open(source), output, same_frame, prefix)
    elif is_survey:
        original = Survey.open(source)
        with new_survey(output, force, original.frame) as survey:
            summary = copy_survey(original, survey, prefix)
    else:
        manifest = (
            Manifest([bag_as_take(source, visit, options)]) if is_bag(source) else read_manifest(source)
        )
        with extend_survey(output) if add else new_survey(output, force, manifest.frame) as survey:
            summary = import_takes(manifest, survey)
    click.echo(json.dumps(summary.as_json()) if as_json else summary)
