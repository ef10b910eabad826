import sys
from pathlib import Path

import click

from agent.cli.options import FILE, FOLDER, no_tracker_option, refuse_smoothing_untracked, smooth_option


@click.command(epilog="Example: wayfix locate lab.bundle tuesday.survey > fixes.jsonl")
@click.argument("bundle", type=FILE)
@click.argument("survey", type=FOLDER)
@click.option(
    "--format",
    "format_",
    type=click.Choice(["jsonl", "csv", "tum"], case_sensitive=False),
    default="jsonl",
    show_default=True,
    help="tum is the trajectory format that evo reads, and holds one take.",
)
@click.option("--take", "name", metavar="[VISIT/]NAME", help="Only this take.")
@smooth_option
@no_tracker_option
def locate(
    bundle: Path, survey: Path, format_: str, name: str | None, smooth: bool, no_tracker: bool
) -> None:
    """Print the fixes of every take, one a line."""
    from agent.estimator.engine import Engine
    from agent.estimator.replay import LayoutCheck
    from agent.estimator.smoother import smoothed
    from agent.progress import progress
    from agent.survey.store import Survey
    from agent.tools.fix_files import fix_lines
    from models.bundle_file import load_bundle

    refuse_smoothing_untracked(smooth, no_tracker)
    everything = Survey.open(survey).takes()
    takes = [take for take in everything if name in (None, str(take), take.info.name)]
    if not takes:
        example = f" Name one such as {everything[0]}." if everything else ""
        raise click.ClickException(f"{survey} has no take{f' {name!r}' if name else ''}.{example}")
    if format_ == "tum" and len(takes) > 1:
        raise click.ClickException(
            f"A TUM file holds one take, and these are {len(takes)}. Choose one, as in --take {takes[0]}"
        )
    model, check = load_bundle(bundle), LayoutCheck()
    fixes = (
        (fix, take.info)
        for take in progress(takes, "locating")
        for fix in check.replay(
            Engine(model, track=not no_tracker), take.readings(), str(take), smoothed if smooth else None
        )
    )
    for line in fix_lines(format_, fixes, has_floors=bool(model.card.floor_names)):
        sys.stdout.buffer.write(line.encode())
