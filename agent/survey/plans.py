"""A survey's floor plans: `plan.npz` if it names no floor, and one in `plans/` for each floor."""

import hashlib
import io
import zipfile
import zlib
from pathlib import Path

import numpy as np

from agent.files import write_atomically
from agent.survey.header import enter_floor
from firmware_bridge.errors import UserError
from firmware_bridge.floors import floor_key
from models.site.plan import Plan

PLAN_FILE, PLANS = "plan.npz", "plans"


def plan_path(survey_folder: Path, floor: str = "") -> Path:
    """Every spelling of a floor gives one file, and none of its text reaches the file's name."""
    if not floor:
        return survey_folder / PLAN_FILE
    digest = hashlib.blake2b(floor_key(floor).encode(errors="replace"), digest_size=8).hexdigest()
    return survey_folder / PLANS / f"{digest}.npz"


def load_plans(survey_folder: Path) -> dict[str, Plan]:
    """By floor. A plan that was given with no floor is under ""."""
    paths = [*survey_folder.glob(PLAN_FILE), *sorted(survey_folder.glob(f"{PLANS}/[!.]*.npz"))]
    return {floor: plan for floor, plan in map(_read, paths) if plan}


def save_plan(plan: Plan, survey_folder: Path, floor: str = "") -> str:
    """Returns the floor as the survey spells it."""
    arrays = plan.as_arrays()
    if floor:
        floor = enter_floor(survey_folder, floor)
        arrays["floor_name"] = np.array(floor)
    file = io.BytesIO()
    np.savez_compressed(file, allow_pickle=False, **arrays)
    write_atomically(plan_path(survey_folder, floor), file.getvalue())
    return floor


def is_same_plan(one: Plan, other: Plan) -> bool:
    ours, theirs = one.as_arrays(), other.as_arrays()
    return ours.keys() == theirs.keys() and all(np.array_equal(ours[name], theirs[name]) for name in ours)


def _read(path: Path) -> tuple[str, Plan | None]:
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            return str(arrays.get("floor_name", "")), Plan.from_arrays(arrays)
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError):
        raise UserError(f"{path} is damaged. Store the plan again with `wayfix plan --force`.") from None
