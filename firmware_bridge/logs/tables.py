"""The kinds that are plain tables: `magnetic`, `imu`, `pressure`, `odometry`, `truth` and `anchors`.

A chunk is a JSON object of columns, such as {"t": [0.1], "x": [2.0], "y": [3.5], "heading": [null]}.
Only `floor` holds text.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from firmware_bridge.axes import body_from_sensor
from firmware_bridge.device import MAX_CHUNK_SPAN_S, Chunk, Device, Settings
from firmware_bridge.logs.time_series import INCOMPLETE, MAX_NUMBER, Columns, Series, select
from firmware_bridge.logs.unit_checks import check_magnetic, check_poses, check_pressure, check_truth
from firmware_bridge.logs.units import PRESSURE_RANGE_HPA
from firmware_bridge.readings import Anchors, Inertial, Magnetic, Odometry, Pressure, Reading, Truth

FIELD, ACCELERATION, ROTATION = ("mx", "my", "mz"), ("ax", "ay", "az"), ("gx", "gy", "gz")
POSE = ("x", "y", "heading")
FLOOR, SIGMA, DEVICE = "floor", "sigma", "device"

WEAKEST_DBM = -120.0
# Beyond what any sensor gives. One such value would overflow, or outweigh a whole survey.
RANGES = {
    "t": (-MAX_NUMBER, MAX_NUMBER),
    **dict.fromkeys(FIELD + ACCELERATION + ROTATION, (-1e4, 1e4)),
    **dict.fromkeys(POSE, (-1e8, 1e8)),
    SIGMA: (0, 1e8),
    "hpa": PRESSURE_RANGE_HPA,
    "address": (0, 2**53),
    "dbm": (WEAKEST_DBM, -0.01),  # the kernel gives 0 for a frame whose strength was not measured
}

_JSON_COLUMNS = msgspec.json.Decoder(dict[str, list[float | str | None]])


def table_chunk(**columns: ArrayLike) -> Chunk:
    """A chunk from columns of equal length, oldest row first, or from the numbers of one row.

    `t` is required. None and NaN stand for an unknown value.
    """
    lists = {
        name: np.array(values, str if name == FLOOR else float, ndmin=1).tolist()
        for name, values in columns.items()
    }
    return Chunk(lists["t"][-1], msgspec.json.encode(lists))


def respell_floors(chunk: Chunk, spell: Callable[[str], str]) -> Chunk:
    """A table's chunk with each floor that it names passed through `spell`."""
    lists: dict[str, list[Any]] = msgspec.json.decode(chunk.data)
    if FLOOR not in lists:
        return chunk
    floors = [name and spell(name) for name in lists[FLOOR]]
    return Chunk(chunk.t, msgspec.json.encode(lists | {FLOOR: floors}))


def table_chunks(block: Columns) -> Iterator[Chunk]:
    """Sorted rows, cut into chunks."""
    cuts = np.flatnonzero(np.diff(block["t"] // MAX_CHUNK_SPAN_S)) + 1
    for begin, end in pairwise([0, *cuts, len(block["t"])]):
        yield table_chunk(**select(block, slice(begin, end)))


class TableDecoder:
    """Checks a chunk's columns, and has `readings` turn its complete rows into readings."""

    def __init__(
        self,
        settings: Settings,
        required: Sequence[str],
        readings: Callable[[Settings, Columns], list[Reading]],
    ) -> None:
        self.dropped: Counter[str] = Counter()
        self._settings, self._required, self._readings = settings, required, readings

    def decode(self, chunk: Chunk) -> list[Reading]:
        try:
            lists = _JSON_COLUMNS.decode(chunk.data)
            floors = lists.pop(FLOOR, None)
            values = np.array(list(lists.values()), float)
            rows = dict(zip(lists, _possible(lists, values), strict=True))
            if floors is not None:
                rows[FLOOR] = np.array([name or "" for name in floors], str).reshape(rows["t"].shape)
            complete = np.logical_and.reduce([np.isfinite(rows[name]) for name in self._required])
        except (KeyError, ValueError):  # msgspec's errors are ValueErrors too
            self.dropped["malformed table"] += 1
            return []
        dated = rows["t"][np.isfinite(rows["t"])]
        if not complete.all():
            self.dropped[INCOMPLETE] += int((~complete).sum())
            rows = select(rows, complete)
        if not complete.any():
            return []
        if (rows["t"][1:] < rows["t"][:-1]).any():
            rows = select(rows, np.argsort(rows["t"], kind="stable"))
        rows["t"] = rows["t"] + (chunk.t - dated.max())
        return self._readings(self._settings, rows)


def _possible(names: Iterable[str], values: np.ndarray) -> np.ndarray:
    """(columns, rows), with NaN for values out of range."""
    low, high = np.array([RANGES.get(name, RANGES["t"]) for name in names]).T[..., None]
    return np.where((low <= values) & (values <= high), values, np.nan)


def _stack(rows: Columns, names: Sequence[str]) -> np.ndarray:
    return np.column_stack(
        [rows[name] if name in rows else np.full(len(rows["t"]), np.nan) for name in names]
    )


def _magnetic(settings: Settings, rows: Columns) -> list[Reading]:
    t, name, mount = rows["t"], settings.name, settings.mount
    field_ut = body_from_sensor(_stack(rows, FIELD), mount)
    return [Magnetic(t=t, name=name, mount=mount, field_ut=field_ut), *_inertial(settings, rows)]


def _inertial(settings: Settings, rows: Columns) -> list[Reading]:
    t, name, mount = rows["t"], settings.name, settings.mount
    readings: list[Reading] = []
    if all(axis in rows for axis in ACCELERATION):
        acceleration, rotation = (
            body_from_sensor(_stack(rows, axes), mount) for axes in (ACCELERATION, ROTATION)
        )
        has_gyroscope = any(axis in rows for axis in ROTATION)
        known = np.isfinite(acceleration + rotation if has_gyroscope else acceleration).all(axis=1)
        if known.any():
            readings.append(
                Inertial(t=t, name=name, mount=mount, acceleration=acceleration, rotation=rotation)[known]
            )
    return readings


def _odometry(settings: Settings, rows: Columns) -> list[Reading]:
    return [Odometry(t=rows["t"], name=settings.name, pose=_stack(rows, POSE))]


def _pressure(settings: Settings, rows: Columns) -> list[Reading]:
    return [Pressure(t=rows["t"], name=settings.name, hpa=rows["hpa"])]


def _labels(kind: type[Truth], settings: Settings, rows: Columns) -> list[Reading]:
    pose, sigma_m = _stack(rows, POSE), np.nan_to_num(rows[SIGMA]) if SIGMA in rows else None
    return [kind(t=rows["t"], name=settings.name, pose=pose, floor=rows.get(FLOOR), sigma_m=sigma_m)]


def _table_device(
    title: str,
    series: Series,
    readings: Callable[[Settings, Columns], list[Reading]],
    extras: tuple[type[Reading], ...] = (),
) -> Device:
    def read_log(
        settings: Settings, file: Path, start: float | None, dropped: Counter[str]
    ) -> Iterator[Chunk]:
        for block in series.read(file, start, dropped):
            block.pop(DEVICE, None)
            yield from table_chunks(block)

    return Device(
        title=title,
        settings=Settings,
        decoder=lambda settings: TableDecoder(settings, series.required, readings),
        read_log=read_log,
        recognises=series.recognises,
        when_silent=f"Nothing sends rows of {', '.join(series.required)}, or the file has ended.",
        extras=extras,
        encoding="json",
    )


MAGNETIC = _table_device(
    "a table of the magnetic field",
    Series(("t", *FIELD), check_magnetic, (*ACCELERATION, *ROTATION, DEVICE)),
    _magnetic,
    extras=(Inertial,),
)
IMU = _table_device(
    "a table of inertial readings",
    Series(("t", *ACCELERATION, *ROTATION), check_magnetic, (DEVICE,)),
    _inertial,
)
ODOMETRY = _table_device("a table of odometry or true poses", Series(("t", *POSE), check_poses), _odometry)
PRESSURE = _table_device("a table of air pressure", Series(("t", "hpa"), check_pressure), _pressure)
TRUTH = _table_device(
    "a table of true positions",
    Series(("t", "x", "y"), check_truth, ("heading", FLOOR, SIGMA), doubtful=("z",)),
    partial(_labels, Truth),
)
ANCHORS = _table_device(
    "a table of true positions",
    Series(("t", "x", "y"), partial(check_poses, max_step_s=np.inf), ("heading", FLOOR), doubtful=("z",)),
    partial(_labels, Anchors),
)
