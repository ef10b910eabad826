"""Writes what FeitCSI would, for the simulator and tests."""

import struct

import numpy as np

from firmware_bridge.devices.feitcsi import records
from firmware_bridge.devices.feitcsi.records import HEADER_BYTES, RATE_FORMATS, RATE_WIDTHS, TONES
from firmware_bridge.devices.packets.links import DEFAULT_ADDRESS, address_bytes
from firmware_bridge.devices.packets.radio import quantised, rssi_dbm
from firmware_bridge.devices.packets.table import CLOCK_PERIOD_US

FULL_SCALE = 250
SEQUENCE = 76  # offset in the header


def subcarrier_hz(bandwidth_mhz: int = 20, form: str = "VHT") -> np.ndarray:
    return TONES[form][bandwidth_mhz].data_hz


def encode(
    h: np.ndarray, clock_us: int, sequence: int, address: str | None = None, bandwidth_mhz: int = 20
) -> bytes:
    """One packet for the decoder. `h` is (subcarriers, rx, tx) in √mW, with one or two of each."""
    record = bytearray(measurement(h, "VHT", bandwidth_mhz))
    struct.pack_into("6s", record, records.TRANSMITTER, address_bytes(address or DEFAULT_ADDRESS))
    struct.pack_into("<B", record, SEQUENCE, sequence % 256)
    struct.pack_into("<I", record, records.CARD_TIME, clock_us % CLOCK_PERIOD_US)
    return bytes(record)


def measurement(h: np.ndarray, form: str, bandwidth_mhz: int) -> bytes:
    """The record of a frame of any format, with its transmitter, number and time left at zero."""
    tones = TONES[form][bandwidth_mhz]
    _, rx, tx = h.shape
    header = bytearray(HEADER_BYTES)
    pairs = np.zeros((rx, tx, len(tones.used), 2), "<i2")
    for antenna in range(rx):
        pairs[antenna][:, np.isin(tones.used, tones.data)] = quantised(h[:, antenna].T, FULL_SCALE)
        struct.pack_into("<I", header, records.RSSI + 4 * antenna, -rssi_dbm(h[:, antenna]))
    rate = (
        RATE_FORMATS[form] << records.RATE_FORMAT_SHIFT
        | RATE_WIDTHS[bandwidth_mhz] << records.RATE_WIDTH_SHIFT
    )
    struct.pack_into("<I", header, records.SIZE, pairs.nbytes)
    struct.pack_into("<BB", header, records.RX, rx, tx)
    struct.pack_into("<I", header, records.SUBCARRIERS, len(tones.used))
    struct.pack_into("<I", header, records.RATE, rate)
    return bytes(header) + pairs.tobytes()


def log_file(packets: bytes) -> bytes:
    return packets


def datagrams(packets: bytes) -> list[bytes]:
    table, _ = records.index(np.frombuffer(packets, np.uint8))
    return [packets[start:end] for start, end in table[:, :2]]
