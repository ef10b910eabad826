import json
from pathlib import Path

import click

from agent.cli.options import (
    FILE,
    NEW_PATH,
    json_option,
    no_tracker_option,
    refuse_smoothing_untracked,
    smooth_option,
)


@click.command(epilog="Example: wayfix evaluate lab.bundle tuesday.survey --report tuesday.html")
@click.argument("bundle", type=FILE)
@click.argument("survey", type=click.Path(path_type=Path))
@click.option(
    "--settle",
    type=click.FloatRange(0),
    default=5.0,
    show_default=True,
    help="Seconds at the start of a moving take that are not judged.",
)
@click.option("--report", type=NEW_PATH, metavar="FILE.html", help="Also write a report, as one HTML file.")
@smooth_option
@no_tracker_option
@json_option
def evaluate(
    bundle: Path,
    survey: Path,
    settle: float,
    report: Path | None,
    smooth: bool,
    no_tracker: bool,
    as_json: bool,
) -> None:
    """Score a bundle on labelled takes, beside the centre and kNN."""
    from agent.mapping.evaluation import evaluate_bundle
    from agent.mapping.evaluation.places import evaluate_places
    from agent.survey.store import Survey
    from models.bundle_file import load_bundle

    refuse_smoothing_untracked(smooth, no_tracker)
    if smooth and report:
        raise click.UsageError("The report shows the fixes as they would be live. Leave --smooth out.")
    if report:
        from agent.mapping.report.findings import of_test
        from agent.mapping.report.page import check_writable, write_report

        check_writable(report)
    model, takes = load_bundle(bundle), Survey.open(survey)
    if not model.card.has_coordinates:
        if report:
            raise click.UsageError("The report maps errors, and this bundle knows only named places.")
        places = evaluate_places(model, takes, track=not no_tracker)
        click.echo(json.dumps(places.as_json()) if as_json else places)
        return
    evaluation = evaluate_bundle(model, takes, settle, track=not no_tracker, smooth=smooth)
    result = evaluation.as_json()
    if report:
        findings = of_test(model, takes, evaluation, settle, track=not no_tracker)
        write_report(report, findings)
        result |= findings.as_json()
    click.echo(json.dumps(result) if as_json else evaluation)
