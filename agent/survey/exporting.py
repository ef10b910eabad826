"""A survey as a manifest and plain files, which `import` reads back."""

import logging
import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from agent.files import sole_writer, staging_area
from agent.progress import progress
from agent.survey.manifest import FRAME, MOUNT_COLUMNS, NAMES, PLAN_KIND
from agent.survey.plan_files import write_ros_map
from agent.survey.plans import load_plans
from agent.survey.reading_files import KIND_OF, parts_of, write_csv, write_reading
from agent.survey.store import Survey, slug, take_file_name, take_number
from agent.survey.take import Take
from firmware_bridge.errors import UserError
from firmware_bridge.logs.formulas import guarded, guarded_floor
from firmware_bridge.readings import AT_ORIGIN, Images, Reading

log = logging.getLogger(__name__)

MANIFEST = "manifest.csv"
# `kind` leads, because a row that began with a visit such as "# 2" would be a comment.
COLUMNS = (
    *("kind", "file", "visit", "take", "name", "start", "x", "y", "place", "floor"),
    *(*MOUNT_COLUMNS, "simulated", FRAME),
)

Cells = dict[str, str | float | None]


def export_survey(survey: Survey, folder: Path) -> tuple[int, int]:
    """The folder appears whole or not at all. Returns how many takes and plans it has."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} exists and is not empty. Choose another name, or remove it.")
    takes, plans = survey.takes(), load_plans(survey.folder)
    if not takes:
        raise UserError(f"{survey.folder} has no take to export. Record one with `wayfix survey`.")
    if repeated := [name for name, count in Counter(map(str, takes)).items() if count > 1]:
        raise UserError(
            f"Two takes are both {repeated[0]}. Rename one with `wayfix survey {survey.folder} relabel`."
        )
    with sole_writer(folder.resolve()), staging_area(folder.resolve()) as staging:
        (draft := staging / "export").mkdir()
        rows = [row for take in progress(takes, "exporting") for row in _write_take(take, draft)]
        exported = len({(row["visit"], row["take"]) for row in rows})
        for number, (floor, plan) in enumerate(plans.items(), 1):
            file = Path("plans", slug(f"{number} {floor}"), "map.yaml")
            write_ros_map(plan, draft / file)
            rows.append({"kind": PLAN_KIND, "file": str(file), "floor": floor})
        write_csv(draft / MANIFEST, COLUMNS, (_in_columns(row | {FRAME: survey.frame}) for row in rows))
        draft.replace(folder.resolve())
    return exported, len(plans)


def _write_take(take: Take, root: Path) -> Iterator[Cells]:
    info, readings = take.info, take.joined_readings()
    if not readings:
        log.warning("Take %d holds no usable reading, and is left out.", take_number(take.path))
        return
    (folder := root / Path(take_file_name(take_number(take.path), info)).stem).mkdir()
    x, y = info.point or (None, None)
    labels: Cells = {"visit": info.visit, "take": info.name, "x": x, "y": y, "place": info.place}
    labels |= {"floor": info.floor, "simulated": 1 if info.simulated else None}
    stems, streams = Counter[str](), Counter[tuple[str, str]]()
    for part in (part for reading in readings for part in parts_of(reading)):
        kind = KIND_OF[type(part)]
        stem = slug(f"{kind} {part.name}").lower()
        stems[stem] += 1
        streams[kind, part.name] += 1
        file = write_reading(part, folder / (stem if stems[stem] == 1 else f"{stem}_{stems[stem]}"))
        # A manifest tells the files of one stream apart by when they start.
        start = float(part.t[0]) if streams[kind, part.name] > 1 else None
        cells: Cells = {"kind": kind, "file": str(file.relative_to(root)), "name": part.name, "start": start}
        yield labels | cells | _mount(part)


def _mount(reading: Reading) -> Cells:
    mount = reading.mount
    if mount == AT_ORIGIN and not isinstance(reading, Images):  # a camera's name would imply a yaw
        return {}
    return {"mount_x": mount.x, "mount_y": mount.y, "yaw": math.fmod(mount.yaw, math.tau)}


def _in_columns(row: Cells) -> list[object]:
    texts = {column: guarded(str(row.get(column) or "")) for column in (*NAMES, FRAME)}
    cells = row | texts | {"floor": guarded_floor(str(row.get("floor") or ""))}
    return [cells.get(column) for column in COLUMNS]
