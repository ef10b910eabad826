"""The kinds of input by name. A kind's module is imported only when it is used."""

import difflib
from importlib import import_module
from pathlib import Path

from firmware_bridge.device import Device
from firmware_bridge.errors import UserError
from firmware_bridge.foreign import refuse_foreign

# kind -> "module:attribute" under firmware_bridge
KINDS = {
    "intel5300": "devices.intel5300:DEVICE",
    "esp32": "devices.esp32:DEVICE",
    "nexmon": "devices.nexmon:DEVICE",
    "feitcsi": "devices.feitcsi:DEVICE",
    "csi": "devices.csi_frames:DEVICE",
    "sigmf": "devices.nr:SIGMF",
    "nr": "devices.nr:RADIO",
    "witmotion": "devices.witmotion:DEVICE",
    "camera": "devices.camera:DEVICE",
    "images": "devices.camera:IMAGE_LIST",
    "wifi": "devices.wifi:DEVICE",
    "rssi": "devices.wifi:RSSI_TABLE",
    "beacons": "devices.beacons:DEVICE",
    "magnetic": "logs.tables:MAGNETIC",
    "imu": "logs.tables:IMU",
    "pressure": "logs.tables:PRESSURE",
    "odometry": "logs.tables:ODOMETRY",
    "truth": "logs.tables:TRUTH",
    "anchors": "logs.tables:ANCHORS",
}
LABEL_KINDS = ("truth", "anchors")


def device_of(kind: str) -> Device:
    if kind not in KINDS:
        nearest = difflib.get_close_matches(kind, KINDS, n=1)
        cure = f"Did you mean {nearest[0]!r}?" if nearest else f"The kinds are {', '.join(KINDS)}."
        raise UserError(f"Unknown kind {kind!r}. {cure}")
    module, attribute = KINDS[kind].split(":")
    return getattr(import_module(f"firmware_bridge.{module}"), attribute)


def head_of(file: Path) -> bytes:
    with file.open("rb") as stream:
        return stream.read(1 << 16)


def guess_kind(file: Path) -> str | None:
    """The kind of log that a file seems to be. A format that is known, and not read, is refused by name."""
    head = head_of(file)
    refuse_foreign(file, head)
    return next((kind for kind in KINDS if device_of(kind).recognises(head)), None)
