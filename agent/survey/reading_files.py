"""Readings as files that `import` reads: tables, pictures and `.npz`.

A device's own log cannot hold the times at which its records arrived, nor a manifest its calibration.
So what is written is the decoded reading, which has both.
"""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from firmware_bridge.axes import body_from_sensor
from firmware_bridge.devices.csi_frames.npz import MAX_UNPACKED_BYTES
from firmware_bridge.devices.wifi.table import address_text
from firmware_bridge.errors import UserError
from firmware_bridge.kinds import device_of
from firmware_bridge.logs.formulas import guarded_floor
from firmware_bridge.logs.tables import ACCELERATION, FIELD, FLOOR, POSE, ROTATION, SIGMA
from firmware_bridge.logs.time_series import Columns
from firmware_bridge.logs.units import UNITS
from firmware_bridge.readings import (
    Anchors,
    Csi,
    Images,
    Inertial,
    Magnetic,
    Mount,
    Odometry,
    Pressure,
    Reading,
    Rssi,
    Truth,
)

KIND_OF: dict[type[Reading], str] = {
    Csi: "csi",
    Magnetic: "magnetic",
    Inertial: "imu",
    Images: "images",
    Rssi: "rssi",
    Pressure: "pressure",
    Odometry: "odometry",
    Truth: "truth",
    Anchors: "anchors",
}


def parts_of(reading: Reading) -> Iterator[Reading]:
    """One for each file. An `.npz` is read whole, so it has a limit."""
    rows = MAX_UNPACKED_BYTES // 2 // reading.h[0].nbytes if isinstance(reading, Csi) else len(reading)
    return (reading[first : first + rows] for first in range(0, len(reading), rows))


def write_reading(reading: Reading, stem: Path) -> Path:
    """Returns the file, which is `stem` with a suffix."""
    if isinstance(reading, Csi):
        path = stem.with_suffix(".npz")
        np.savez(path, t=reading.t, csi=reading.h, subcarrier_hz=reading.subcarrier_hz)
        return path
    columns = _write_pictures(reading, stem) if isinstance(reading, Images) else _columns(reading)
    columns = {"t": _distinct_times(reading.t, columns.get("address"))} | columns
    path = stem.with_suffix(".csv")
    _write_table(path, list(columns), columns)
    if not _is_believed(KIND_OF[type(reading)], path):
        header = [f"{name} [{next(iter(UNITS[name]))}]" if name in UNITS else name for name in columns]
        _write_table(path, header, columns)
    return path


def _columns(reading: Reading) -> Columns:
    def along_sensor(names: Sequence[str], vectors: np.ndarray) -> Columns:
        return dict(zip(names, body_from_sensor(vectors, Mount(yaw=-reading.mount.yaw)).T, strict=True))

    match reading:
        case Magnetic():
            return along_sensor(FIELD, reading.field_ut)
        case Inertial():
            return along_sensor(ACCELERATION, reading.acceleration) | along_sensor(ROTATION, reading.rotation)
        case Rssi():
            addresses, which = np.unique(reading.address, return_inverse=True)
            return {"address": np.array([*map(address_text, addresses.tolist())])[which], "dbm": reading.dbm}
        case Pressure():
            return {"hpa": reading.hpa}
        case Odometry() | Truth():
            columns = dict(zip(POSE, reading.pose.T, strict=True))
            if np.isnan(columns["heading"]).all():
                del columns["heading"]
            if isinstance(reading, Truth) and reading.floor is not None:
                columns[FLOOR] = np.array([*map(guarded_floor, reading.floor.tolist())])
            if isinstance(reading, Truth) and reading.sigma_m is not None:
                columns[SIGMA] = reading.sigma_m
            return columns
    raise TypeError(f"No table holds {type(reading).__name__}.")


def _write_pictures(images: Images, folder: Path) -> Columns:
    folder.mkdir()
    files = [f"{folder.name}/{number:06}.png" for number in range(len(images))]
    for file, rgb in zip(files, images.rgb, strict=True):
        Image.fromarray(rgb).save(folder.parent / file, compress_level=1)
    return {"file": np.array(files)}


def _distinct_times(t: np.ndarray, addresses: np.ndarray | None) -> np.ndarray:
    """`import` keeps one row for each time and address, so a repeat moves to the next float."""
    keys = np.zeros(len(t)) if addresses is None else addresses
    order, t = np.lexsort([t, keys]), t.copy()
    while (repeats := (np.diff(t[order]) <= 0) & (keys[order][1:] == keys[order][:-1])).any():
        t[order[1:][repeats]] = np.nextafter(t[order[:-1][repeats]], np.inf)
    return t


def _write_table(path: Path, header: list[str], columns: Columns) -> None:
    cells = [np.ma.masked_invalid(values) if name in UNITS else values for name, values in columns.items()]
    write_csv(path, header, zip(*(column.tolist() for column in cells), strict=True))


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerow(header)
        # Text is always quoted, or a spreadsheet that splits at semicolons would start a cell inside a name.
        csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(rows)


def _is_believed(kind: str, path: Path) -> bool:
    """Values that are odd for our units, such as a field beside a magnet, need the units spelt out."""
    device = device_of(kind)
    assert device.read_log
    try:
        next(device.read_log(device.settings(), path, None, Counter()))
    except UserError:
        return False
    return True
