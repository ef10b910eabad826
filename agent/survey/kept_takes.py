"""A survey that the running agent fills: its takes are private, named by their time, and capped in size."""

import datetime
from pathlib import Path

import numpy as np

from agent.config import Stream
from agent.runtime.part import Tick
from agent.runtime.state import keep_private, make_private_folder
from agent.survey.header import HEADER
from agent.survey.store import KEPT, Survey
from agent.survey.take import TakeInfo, TakeWriter
from firmware_bridge.device import Chunk, Settings
from firmware_bridge.logs.tables import ACCELERATION, FIELD, POSE, ROTATION, table_chunk
from firmware_bridge.readings import Inertial, Magnetic, Mount, Odometry, Reading

LEAD_S = 10.0  # a reading may be dated this long before it arrives
BROKER = "mqtt"  # names the streams of what the robot publishes
BROKER_ODOMETRY = Stream("odometry", Settings(name=BROKER))
TABLES: dict[type[Reading], tuple[str, tuple[tuple[str, ...], ...]]] = {
    Odometry: ("odometry", (POSE,)),
    Magnetic: ("magnetic", (FIELD,)),
    Inertial: ("imu", (ACCELERATION, ROTATION)),
}


def begin_take(folder: Path, unix_zero: float, simulated: bool) -> TakeWriter:
    """Its visit and name are the local date and time at which its clock reads 0."""
    make_private_folder(folder)
    survey = Survey.open(folder) if (folder / HEADER).exists() else Survey.create(folder)
    zero = datetime.datetime.fromtimestamp(unix_zero)
    info = TakeInfo(f"{zero:%Y-%m-%d}", f"{zero:%H:%M:%S.%f}"[:-3], simulated=simulated, first_t=-LEAD_S)
    take = TakeWriter(survey.new_take_path(info), info)
    keep_private(folder.resolve())
    return take


def drop_oldest(folder: Path, keep_bytes: int) -> None:
    """A take goes together with any other file of its name."""
    files = {path: path.stat() for path in folder.glob(f"{KEPT}/*")}
    takes: dict[str, list[Path]] = {}
    for path in sorted(files, key=lambda path: files[path].st_mtime, reverse=True):
        takes.setdefault(path.stem, []).append(path)
    for paths in takes.values():
        keep_bytes -= sum(files[path].st_size for path in paths)
        for path in paths if keep_bytes < 0 else ():
            path.unlink()


def readings_from_broker(tick: Tick) -> list[Reading]:
    """Those that no device's bytes stand behind."""
    decoded = {id(reading) for arrival in tick.arrivals for reading in arrival.readings}
    return [reading for reading in tick.readings if id(reading) not in decoded]


def as_table(reading: Reading) -> tuple[Stream, Chunk]:
    kind, names = TABLES[type(reading)]
    columns = {
        name: column
        for field, axes in zip(reading.ROWS, names, strict=True)
        for name, column in zip(axes, getattr(reading, field).T, strict=True)
        if not np.isnan(column).all()  # as without a gyroscope
    }
    mount = Mount(reading.mount.x, reading.mount.y)  # its vectors are along the body's axes already
    return Stream(kind, Settings(name=BROKER, mount=mount)), table_chunk(t=reading.t, **columns)
