"""The kinds of input by name. A kind's module is imported only when it is used."""

import difflib
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from firmware_bridge.device import Device
from firmware_bridge.errors import UserError
from firmware_bridge.foreign import refuse_foreign
from firmware_bridge.readings import (
    Anchors,
    Csi,
    Images,
    Inertial,
    Magnetic,
    Odometry,
    Pressure,
    Reading,
    Rssi,
    Truth,
)


class Kind(NamedTuple):
    gives: type[Reading]  # beside its device's `extras`
    device: str  # "module:attribute" under firmware_bridge


KINDS = {
    "intel5300": Kind(Csi, "devices.intel5300:DEVICE"),
    "esp32": Kind(Csi, "devices.esp32:DEVICE"),
    "nexmon": Kind(Csi, "devices.nexmon:DEVICE"),
    "feitcsi": Kind(Csi, "devices.feitcsi:DEVICE"),
    "csi": Kind(Csi, "devices.csi_frames:DEVICE"),
    "sigmf": Kind(Csi, "devices.nr:SIGMF"),
    "nr": Kind(Csi, "devices.nr:RADIO"),
    "witmotion": Kind(Magnetic, "devices.witmotion:DEVICE"),
    "camera": Kind(Images, "devices.camera:DEVICE"),
    "images": Kind(Images, "devices.camera:IMAGE_LIST"),
    "wifi": Kind(Rssi, "devices.wifi:DEVICE"),
    "rssi": Kind(Rssi, "devices.wifi:RSSI_TABLE"),
    "beacons": Kind(Rssi, "devices.beacons:DEVICE"),
    "magnetic": Kind(Magnetic, "logs.tables:MAGNETIC"),
    "imu": Kind(Inertial, "logs.tables:IMU"),
    "pressure": Kind(Pressure, "logs.tables:PRESSURE"),
    "odometry": Kind(Odometry, "logs.tables:ODOMETRY"),
    "truth": Kind(Truth, "logs.tables:TRUTH"),
    "anchors": Kind(Anchors, "logs.tables:ANCHORS"),
}


def kinds_giving(*types: type[Reading]) -> tuple[str, ...]:
    return tuple(name for name, kind in KINDS.items() if kind.gives in types)


LABEL_KINDS = kinds_giving(Truth, Anchors)


def device_of(kind: str) -> Device:
    if kind not in KINDS:
        nearest = difflib.get_close_matches(kind, KINDS, n=1)
        cure = f"Did you mean {nearest[0]!r}?" if nearest else f"The kinds are {', '.join(KINDS)}."
        raise UserError(f"Unknown kind {kind!r}. {cure}")
    module, attribute = KINDS[kind].device.split(":")
    return getattr(import_module(f"firmware_bridge.{module}"), attribute)


def head_of(file: Path) -> bytes:
    with file.open("rb") as stream:
        return stream.read(1 << 16)


def guess_kind(file: Path) -> str | None:
    """The kind of log that a file seems to be. A format that is known, and not read, is refused by name."""
    head = head_of(file)
    refuse_foreign(file, head)
    return next((kind for kind in KINDS if device_of(kind).recognises(head)), None)
