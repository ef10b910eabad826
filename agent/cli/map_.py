from pathlib import Path

import click

from agent.cli.options import FOLDER, NEW_PATH, force_option


@click.command("map", epilog="Example: wayfix map ward.survey -o ward-mapped.survey")
@click.argument("survey", type=FOLDER)
@click.option("-o", "--output", required=True, type=NEW_PATH, help="The survey to write.")
@click.option("--report", type=NEW_PATH, metavar="FILE.html", help="Default: the output's name and .html.")
@click.option("--no-report", is_flag=True, help="Skip the report.")
@force_option
def map_(survey: Path, output: Path, report: Path | None, no_report: bool, force: bool) -> None:
    """Solve the paths of a survey that has a few anchors or none, for `train`."""
    from agent.mapping.report.page import check_writable
    from agent.mapping.slam.mapping import map_survey
    from agent.mapping.slam.report import summary, write_report
    from agent.mapping.slam.writing import write_mapped
    from agent.survey.store import Survey, exclusively, new_survey
    from firmware_bridge.errors import UserError

    source, written = Survey.open(survey), output.resolve()
    if written.is_relative_to(survey.resolve()) or survey.resolve().is_relative_to(written):
        raise UserError(f"`map` never changes its input. Give -o a folder outside {survey}.")
    report = report or written.with_name(f"{written.name}.html")
    if not no_report:
        check_writable(report)
    with (
        exclusively(survey, f"Another wayfix is recording into {survey}. Wait until it ends."),
        new_survey(output, force, source.frame) as target,
    ):
        mapped = map_survey(source)
        write_mapped(source, mapped, target)
    click.echo("\n".join(summary(mapped, output)))
    if not no_report:
        write_report(report, mapped, source)
