"""The floor plan that a survey keeps."""

import io
import zipfile
import zlib
from pathlib import Path

import numpy as np

from agent.files import write_atomically
from firmware_bridge.errors import UserError
from models.site.plan import Plan

PLAN_FILE = "plan.npz"


def load_plan(survey_folder: Path) -> Plan | None:
    path = survey_folder / PLAN_FILE
    if not path.exists():
        return None
    try:
        with np.load(path) as arrays:
            return Plan.from_arrays(arrays)
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError):
        raise UserError(f"{path} is damaged. Store the plan again with `wayfix plan --force`.") from None


def save_plan(plan: Plan, survey_folder: Path) -> None:
    file = io.BytesIO()
    np.savez_compressed(file, allow_pickle=False, **plan.as_arrays())
    write_atomically(survey_folder / PLAN_FILE, file.getvalue())
