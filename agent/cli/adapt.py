from pathlib import Path

import click

from agent.cli.options import FILE, FOLDER, NEW_PATH, force_option, reserve_output, seed_option


@click.command(epilog="Example: wayfix adapt lab.bundle lab.survey recent.survey -o lab2.bundle")
@click.argument("bundle", type=FILE)
@click.argument("survey", type=FOLDER)
@click.argument("unlabelled_survey", type=FOLDER)
@click.option("-o", "--output", required=True, type=NEW_PATH, help="The new bundle.")
@seed_option
@force_option
def adapt(bundle: Path, survey: Path, unlabelled_survey: Path, output: Path, seed: int, force: bool) -> None:
    """Follow a site that has changed, from unlabelled takes.

    SURVEY is the one that BUNDLE was trained on. If the takes cannot help, the output is the old model.
    """
    from agent.files import write_atomically
    from agent.mapping.adaptation import adapt_bundle
    from agent.mapping.adaptation.inputs import load_inputs
    from agent.progress import progress
    from firmware_bridge.errors import UserError
    from models.bundle_file import bundle_id, load_bundle, pack
    from models.training.job import Job

    if output.exists() and output.samefile(bundle):
        raise UserError("`adapt` never changes its input. Give the new bundle another name.")
    reserve_output(output, force)
    old = load_bundle(bundle)
    job = Job(seed, old.card.options, progress=progress)
    outcome = adapt_bundle(old, *load_inputs(old, survey, unlabelled_survey), job)
    if outcome.bundle is None:
        write_atomically(output, bundle.read_bytes())
        click.echo(f"Declined to adapt: {outcome.reason}.\nWrote the old model to {output}.")
    else:
        write_atomically(output, data := pack(outcome.bundle))
        click.echo(f"Wrote {output}: bundle {bundle_id(data)}, {outcome.reason}.")
        click.echo(outcome.bundle.card.describe_held_out())
