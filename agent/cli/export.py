from pathlib import Path

import click

from agent.cli.options import FOLDER, NEW_PATH


@click.command(epilog="Example: wayfix export lab.survey -o lab-tables")
@click.argument("survey", type=FOLDER)
@click.option("-o", "--output", required=True, type=NEW_PATH, help="The folder to make.")
def export(survey: Path, output: Path) -> None:
    """Write a survey as a manifest, tables, pictures and ROS maps, which `import` reads back."""
    from agent.survey.exporting import MANIFEST, export_survey
    from agent.survey.labels import counted
    from agent.survey.store import Survey

    takes, plans = export_survey(Survey.open(survey), output)
    click.echo(f"{output / MANIFEST} lists {counted(takes, 'take')} and {counted(plans, 'plan')}.")
