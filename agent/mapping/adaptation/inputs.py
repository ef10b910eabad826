"""Reading and checking what `adapt` is given."""

from pathlib import Path

import numpy as np

from agent.mapping.training import load_labelled
from agent.progress import progress
from agent.survey.store import Survey
from firmware_bridge.errors import UserError
from models.bundle import Bundle
from models.recording import Recording


def load_inputs(
    bundle: Bundle, survey_folder: Path, unlabelled_folder: Path
) -> tuple[list[Recording], list[Recording]]:
    survey = Survey.open(survey_folder)
    labelled, _ = load_labelled(survey)
    centre = np.concatenate([take.positions for take in labelled]).mean(axis=0)
    # The same logs imported twice get two frames, yet are the same survey.
    if survey.frame != bundle.card.frame and not np.allclose(centre, bundle.card.centre):
        raise UserError(
            f"{survey_folder} is in the frame {survey.frame}, and the bundle in {bundle.card.frame}. "
            "Give the survey that the bundle was trained on."
        )
    loaded = (take.load() for take in progress(Survey.open(unlabelled_folder).takes(), "reading"))
    unlabelled = [Recording(take.visit, take.name, take.readings) for take in loaded if take.readings]
    if not unlabelled:
        raise UserError(f"{unlabelled_folder} has no take to adapt to.")
    return labelled, unlabelled
