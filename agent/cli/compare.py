import json
from pathlib import Path

import click

from agent.cli.fleet import frame_moved_option
from agent.cli.options import FILE, FOLDER, json_option


@click.command(epilog="Example: wayfix compare lab.bundle lab2.bundle recent.survey")
@click.argument("old_bundle", type=FILE)
@click.argument("new_bundle", type=FILE)
@click.argument("survey", type=FOLDER)
@frame_moved_option
@json_option
def compare(old_bundle: Path, new_bundle: Path, survey: Path, frame_moved: bool, as_json: bool) -> None:
    """Say whether a new bundle is better or worse than an old one. The takes need no labels."""
    from agent.mapping.comparison import compare_bundles
    from agent.survey.store import Survey
    from models.bundle_file import load_bundle

    old, new = load_bundle(old_bundle), load_bundle(new_bundle)
    comparison = compare_bundles(old, new, Survey.open(survey), frame_moved)
    click.echo(json.dumps(comparison.as_json()) if as_json else comparison)
