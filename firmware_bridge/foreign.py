"""Formats that wayfix does not read, so that a refusal can name them."""

import struct
from itertools import product
from pathlib import Path

from firmware_bridge.errors import UserError

PICOSCENES_MAGIC = struct.pack("<I", 0x20150315)
# A record's length, then its time, the CSI's length, the channel in MHz, ..., and the payload's length.
ATHEROS_HEADER, ATHEROS_STATUS_BYTES = "H8xHH11xH", 25
AS_NPZ = "Save its CSI as an .npz file of `t` and `csi`, and use the kind 'csi'."


def refuse_foreign(file: Path, head: bytes) -> None:
    if PICOSCENES_MAGIC in (head[4:8], head[2:6]):  # older versions give a frame's length in two bytes
        title, cure = "a PicoScenes log", AS_NPZ
    elif _is_atheros(head):
        title, cure = "a log of the Atheros CSI Tool", AS_NPZ
    elif head.startswith(b"MATLAB "):
        title, cure = "a MATLAB file", AS_NPZ
    elif head.startswith(b"PK") and (b"xl/" in head[:4096] or b"opendocument.spreadsheet" in head[:4096]):
        title, cure = "a spreadsheet's workbook", "Save the table as CSV in UTF-8."
    else:
        return
    raise UserError(f"{file} looks like {title}, which wayfix does not read. {cure}")


def _is_atheros(head: bytes) -> bool:
    """It has the byte order of the machine that wrote it, which some versions name in a first byte."""
    for order, at in product("<>", (0, 1)):
        if len(head) >= at + struct.calcsize(order + ATHEROS_HEADER):
            length, csi, mhz, payload = struct.unpack_from(order + ATHEROS_HEADER, head, at)
            if length - csi - payload - ATHEROS_STATUS_BYTES in (0, 2) and 2300 < mhz < 6200:
                return True
    return False
