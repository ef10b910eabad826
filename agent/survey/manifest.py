"""The manifest: a table that lists log files and says which belong to one take."""

import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
from msgspec import inspect

from agent.config import convert
from agent.runtime.logs import LogFile, open_log, settings_type
from agent.survey.plan_files import read_ros_map
from firmware_bridge.devices import rosbag
from firmware_bridge.errors import UserError
from firmware_bridge.floors import FloorNames
from firmware_bridge.kinds import KINDS, LABEL_KINDS, device_of, guess_kind, head_of
from firmware_bridge.logs.csv_table import Row, has_columns, read_rows
from firmware_bridge.logs.formulas import unguarded
from firmware_bridge.logs.units import MAX_WRAPPED_RAD
from models.site.plan import Plan

DEFAULT_VISIT = "1"
REQUIRED, OPTIONAL = ("kind", "file"), ("visit", "take", "name", "start", "x", "y", "place", "floor")
NAMES = {"visit", "take", "name", "place"}
MOUNT_COLUMNS = {"mount_x": "x", "mount_y": "y", "yaw": "yaw"}
PLAN_KIND = "plan"
FRAME = "site_frame"  # `export` writes it, so it also marks the rows that need no second-guessing


@dataclass
class ListedTake:
    """A take that is yet to be imported: its labels, and the files that it is made of."""

    visit: str
    name: str
    point: tuple[float, float] | None = None
    place: str | None = None
    files: list[LogFile] = field(default_factory=list)
    floor: str | None = None
    simulated: bool = False
    is_on_one_clock: bool = False  # for certain, however its files' times overlap


@dataclass
class Manifest:
    takes: list[ListedTake]
    floor_plans: dict[str, Plan] = field(default_factory=dict)
    frame: str | None = None


def read_manifest(path: Path) -> Manifest:
    rows = _rows(path)
    frames = {row.text(FRAME) for row in rows} - {""}
    if len(frames) > 1:
        raise UserError(
            f"{path} names {len(frames)} frames in {FRAME}, and a survey has one. "
            "Import each by itself, or clear the column if they are the same."
        )
    of_plans = [row for row in rows if row.text("kind").lower() == PLAN_KIND]
    takes = _takes([row for row in rows if row not in of_plans], path)
    return Manifest(takes, _floor_plans(of_plans, path.parent), min(frames, default=None))


def _rows(manifest: Path) -> list[Row]:
    kinds = _kinds_in(manifest)
    settings = {column for kind in kinds for column in _setting_columns(kind)}
    rows = list(read_rows(manifest, REQUIRED, (*OPTIONAL, *MOUNT_COLUMNS, "simulated", FRAME, *settings)))
    for row in rows:
        row.cells[:] = map(unguarded, row.cells)
    _spell_alike([row for row in rows if not row.text(FRAME)])
    return rows


@contextmanager
def _blaming(row: Row) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise error if row.where in str(error) else UserError(f"{row.where}: {error}") from None


def _floor_plans(rows: list[Row], folder: Path) -> dict[str, Plan]:
    plans: dict[str, Plan] = {}
    floors = FloorNames()
    for row in rows:
        with _blaming(row):
            floor = row.text("floor") and floors.spell(row.text("floor"))
            if floor in plans:
                raise UserError("This is a second plan of one floor. Give each plan its own `floor`.")
            plans[floor] = read_ros_map(_kind_and_path(row, folder)[1])
    return plans


def _takes(rows: list[Row], manifest: Path) -> list[ListedTake]:
    takes: dict[tuple[str, str], ListedTake] = {}
    taken_names = {row.text("take") for row in rows}
    floors = FloorNames()
    for row in rows:
        with _blaming(row):
            kind, path = _kind_and_path(row, manifest.parent)
            visit, name = row.text("visit") or DEFAULT_VISIT, row.text("take")
            if not name:
                name = _unused(path.stem, taken_names)
                taken_names.add(name)
            take = takes.setdefault((visit, name), ListedTake(visit, name))
            take.simulated |= row.text("simulated").lower() in ("1", "true", "yes")
            take.is_on_one_clock = bool(row.text(FRAME)) and (take.is_on_one_clock or not take.files)
            _label(row, take)
            _set_floor(row, take, floors)
            for file in open_log(kind, _settings(row, kind), path, row.number("start"), row.where):
                _add(file, take)
    if not takes:
        raise UserError(f"{manifest} lists no file.")
    return list(takes.values())


def bag_as_take(path: Path, visit: str | None, options: dict[str, str]) -> ListedTake:
    """A bag as one take, with no manifest."""
    files = open_log(rosbag.KIND, convert(options, rosbag.BagSettings, "--option"), path, None, str(path))
    return ListedTake(
        visit or DEFAULT_VISIT, path.resolve().name if path.is_dir() else path.stem, files=files
    )


def _kinds_in(manifest: Path) -> set[str]:
    try:
        return {row.text("kind").lower() for row in read_rows(manifest, REQUIRED)} & {*KINDS, rosbag.KIND}
    except UserError:
        if has_columns(head_of(manifest), REQUIRED) or not (kind := guess_kind(manifest)):
            raise
        raise UserError(
            f"{manifest} looks like {device_of(kind).title}, not a manifest. "
            f"Import a CSV file with the header `kind,file` and the row `{kind},{manifest.name}`."
        ) from None


def _spell_alike(rows: list[Row]) -> None:
    """`Lap` and `lap` are one take. Each name is kept as it was first written."""
    spellings: dict[tuple[str, str], str] = {}
    for row in rows:
        for column in NAMES & row.table.columns.keys():
            key = column, unicodedata.normalize("NFKC", row.text(column)).casefold()
            row.cells[row.table.columns[column].position] = spellings.setdefault(key, row.text(column))


def _unused(name: str, taken: set[str]) -> str:
    numbered = (name if n == 1 else f"{name}-{n}" for n in range(1, len(taken) + 2))
    return next(candidate for candidate in numbered if candidate not in taken)


def _kind_and_path(row: Row, folder: Path) -> tuple[str, Path]:
    kind = row.text("kind").lower()
    if not kind or not row.text("file"):
        lack = "file" if kind else "kind"
        raise UserError(f"This row has no {lack}. Fill it in, or remove the row if it is a total or a note.")
    if kind != PLAN_KIND:
        settings_type(kind)  # a wrong kind is the first thing to say
    path = folder / Path(row.text("file").replace("\\", "/")).expanduser()
    if not path.exists():
        raise UserError(f"There is no file {path}. A file is named absolutely, or relative to the manifest.")
    return kind, path


def _setting_columns(kind: str) -> dict[str, bool]:
    """The settings of a kind that fit in one cell, and whether each is a number."""
    schema = inspect.type_info(rosbag.BagSettings if kind == rosbag.KIND else device_of(kind).settings)
    assert isinstance(schema, inspect.StructType)
    columns = {}
    for setting in schema.fields:
        choices = getattr(setting.type, "types", [setting.type])
        if setting.name != "file" and not isinstance(choices[0], inspect.StructType | inspect.DictType):
            columns[setting.name] = isinstance(choices[0], inspect.FloatType | inspect.IntType)
    return columns


def _settings(row: Row, kind: str) -> Any:
    cells = {
        column: row.number(column) if is_number else row.text(column)
        for column, is_number in _setting_columns(kind).items()
    }
    keys = {column: value for column, value in cells.items() if value not in (None, "")}
    if kind == rosbag.KIND and row.number("x") is not None:
        keys.setdefault("pose_topic", rosbag.NONE)
    settings = convert(keys, settings_type(kind), f"the settings of {kind}")
    mount = {key: value for column, key in MOUNT_COLUMNS.items() if (value := row.number(column)) is not None}
    if not mount:
        return settings
    if kind == rosbag.KIND:
        raise UserError("A bag's sensors are placed by its /tf_static. Leave yaw, mount_x and mount_y empty.")
    if abs(mount.get("yaw", 0)) > MAX_WRAPPED_RAD:
        raise UserError(f"yaw = {row.text('yaw')} looks like degrees. Name the column 'yaw [deg]'.")
    return msgspec.structs.replace(settings, mount=msgspec.structs.replace(settings.mount, **mount))


def _label(row: Row, take: ListedTake) -> None:
    x, y = row.number("x"), row.number("y")
    if (x is None) != (y is None):
        raise UserError("A point needs both x and y.")
    if x is not None and y is not None:
        if take.point not in (None, (x, y)):
            raise UserError(
                f"The take {take.name!r} is already at {take.point}. Give each point its own take."
            )
        take.point = (x, y)
    if place := row.text("place"):
        if take.place not in (None, place):
            raise UserError(
                f"The take {take.name!r} is already in {take.place!r}. Give each place its own take."
            )
        take.place = place


def _set_floor(row: Row, take: ListedTake, floors: FloorNames) -> None:
    if not row.text("floor"):
        return
    floor = floors.spell(row.text("floor"))
    if take.floor not in (None, floor):
        raise UserError(
            f"The take {take.name!r} is already on floor {take.floor!r}. Give each floor its own take, "
            "or a take that changes floors a `floor` column in its truth table."
        )
    take.floor = floor


def _add(file: LogFile, take: ListedTake) -> None:
    for other in take.files:
        if str(other.stream) != str(file.stream):
            continue
        if other.start == file.start:
            raise UserError(
                f"The take {take.name!r} already has {file.stream}, from {other.label}. "
                "Give each link or camera its own name."
            )
        if other.stream != file.stream:  # a take keeps one set of settings for each stream
            raise UserError(f"{file.stream} has other settings at {other.where}. Make them the same.")
    take.files.append(file)
    if take.point and any(other.stream.kind in LABEL_KINDS for other in take.files):
        raise UserError(
            f"The take {take.name!r} has both x,y and a truth file. Keep x,y only if it stands still."
        )
