"""The kinds that are plain tables: `magnetic`, `imu`, `odometry` and `truth`.

A chunk is a JSON object of columns, such as {"t": [0.1], "x": [2.0], "y": [3.5], "heading": [null]}.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from firmware_bridge.axes import body_from_sensor
from firmware_bridge.device import MAX_CHUNK_SPAN_S, Chunk, Device, Settings
from firmware_bridge.logs.time_series import INCOMPLETE, MAX_NUMBER, Columns, Series, select
from firmware_bridge.logs.unit_checks import check_magnetic, check_odometry, check_truth
from firmware_bridge.readings import Inertial, Magnetic, Odometry, Reading, Truth

FIELD, ACCELERATION, ROTATION = ("mx", "my", "mz"), ("ax", "ay", "az"), ("gx", "gy", "gz")
POSE = ("x", "y", "heading")

WEAKEST_DBM = -120.0
# Beyond what any sensor gives. One such value would overflow, or outweigh a whole survey.
RANGES = {
    "t": (-MAX_NUMBER, MAX_NUMBER),
    **dict.fromkeys(FIELD + ACCELERATION + ROTATION, (-1e4, 1e4)),
    **dict.fromkeys(POSE, (-1e8, 1e8)),
    "address": (0, 2**53),
    "dbm": (WEAKEST_DBM, -0.01),  # the kernel gives 0 for a frame whose strength was not measured
}

_JSON_COLUMNS = msgspec.json.Decoder(dict[str, list[float | None]])


def table_chunk(**columns: ArrayLike) -> Chunk:
    """A chunk from columns of equal length, oldest row first, or from the numbers of one row.

    `t` is required. None and NaN stand for an unknown value.
    """
    lists = {name: np.array(values, float, ndmin=1).tolist() for name, values in columns.items()}
    return Chunk(lists["t"][-1], msgspec.json.encode(lists))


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
            values = np.array(list(lists.values()), float)
            rows = dict(zip(lists, _possible(lists, values), strict=True))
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
    if all(axis in rows for axis in ACCELERATION + ROTATION):
        acceleration, rotation = (
            body_from_sensor(_stack(rows, axes), mount) for axes in (ACCELERATION, ROTATION)
        )
        known = np.isfinite(acceleration + rotation).all(axis=1)
        if known.any():
            readings.append(
                Inertial(t=t, name=name, mount=mount, acceleration=acceleration, rotation=rotation)[known]
            )
    return readings


def _odometry(settings: Settings, rows: Columns) -> list[Reading]:
    return [Odometry(t=rows["t"], name=settings.name, pose=_stack(rows, POSE))]


def _truth(settings: Settings, rows: Columns) -> list[Reading]:
    return [Truth(t=rows["t"], name=settings.name, pose=_stack(rows, POSE))]


def _table_device(
    title: str, series: Series, readings: Callable[[Settings, Columns], list[Reading]]
) -> Device:
    def read_log(
        settings: Settings, file: Path, start: float | None, dropped: Counter[str]
    ) -> Iterator[Chunk]:
        for block in series.read(file, start, dropped):
            yield from table_chunks(block)

    return Device(
        title=title,
        settings=Settings,
        decoder=lambda settings: TableDecoder(settings, series.required, readings),
        read_log=read_log,
        recognises=series.recognises,
        when_silent=f"Nothing sends rows of {', '.join(series.required)}, or the file has ended.",
        encoding="json",
    )


MAGNETIC = _table_device(
    "a table of the magnetic field", Series(("t", *FIELD), check_magnetic, ACCELERATION + ROTATION), _magnetic
)
IMU = _table_device(
    "a table of inertial readings", Series(("t", *ACCELERATION, *ROTATION), check_magnetic), _inertial
)
ODOMETRY = _table_device("a table of odometry or true poses", Series(("t", *POSE), check_odometry), _odometry)
TRUTH = _table_device("a table of true positions", Series(("t", "x", "y"), check_truth, ("heading",)), _truth)
