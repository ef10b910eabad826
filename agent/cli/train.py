from pathlib import Path

import click

from agent.cli.options import FOLDER, NEW_PATH, force_option, reserve_output, seed_option, settings_option


@click.command(epilog="Example: wayfix train lab.survey -o lab.bundle")
@click.argument("survey", type=FOLDER)
@click.option("-o", "--output", required=True, type=NEW_PATH, help="The bundle to write.")
@click.option(
    "--method",
    type=click.Choice(["wayfix", "dfloc", "djmdan", "awfloc", "multicnn"], case_sensitive=False),
    default="wayfix",
    show_default=True,
)
@settings_option("A method's own setting.")
@click.option("--report", type=NEW_PATH, metavar="FILE.html", help="Default: the bundle's name and .html.")
@click.option("--no-report", is_flag=True, help="Skip the report, and the time that it takes.")
@seed_option
@force_option
def train(
    survey: Path,
    output: Path,
    method: str,
    options: dict[str, str],
    report: Path | None,
    no_report: bool,
    seed: int,
    force: bool,
) -> None:
    """Train a bundle on a survey, and measure it on held-out takes."""
    from agent.files import write_atomically
    from agent.mapping.report.findings import of_training
    from agent.mapping.report.page import check_writable, write_report
    from agent.mapping.training import train_survey
    from agent.progress import progress
    from agent.survey.store import Survey
    from models.bundle_file import bundle_id, pack
    from models.training.job import Job

    reserve_output(output, force)
    report = report or output.with_name(f"{output.name}.html")
    if not no_report:
        check_writable(report)
    job = Job(seed, options, progress=progress)
    trained = train_survey(Survey.open(survey), method, job)
    data = pack(trained.bundle)
    write_atomically(output, data)
    click.echo(f"Wrote {output}: bundle {bundle_id(data)}, {len(data) / 1e6:.1f} MB.")
    click.echo(trained.bundle.card.describe_held_out())
    if not no_report and trained.bundle.card.has_coordinates:
        trained.bundle.id = bundle_id(data)
        write_report(report, of_training(trained, Survey.open(survey), job))
