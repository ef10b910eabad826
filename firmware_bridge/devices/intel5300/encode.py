"""Writes what an Intel 5300 would, for the simulator and tests."""

import struct

import numpy as np

from firmware_bridge.devices.intel5300.netlink import DEFAULT_GROUP
from firmware_bridge.devices.intel5300.records import (
    ANTENNAS,
    CODE,
    CSI_CODE,
    FRAME_CODE,
    RATE_40_MHZ,
    RATE_HT,
    RSSI_OFFSET_DB,
    SUBCARRIER_HZ,
    SUBCARRIERS,
)
from firmware_bridge.devices.packets.links import address_bytes
from firmware_bridge.devices.packets.radio import quantised

FULL_SCALE = 100  # the largest count that the gain control aims for
TARGET_RSSI = 40
UNKNOWN_NOISE = -127
NLMSG_DONE = 3


def subcarrier_hz(bandwidth_mhz: int = 20) -> np.ndarray:
    return SUBCARRIER_HZ[bandwidth_mhz]


def encode(
    h: np.ndarray, clock_us: int, sequence: int, address: str | None = None, bandwidth_mhz: int = 20
) -> bytes:
    """One packet for the decoder. `h` is (subcarriers, rx, tx) in √mW; an address adds a frame record."""
    frame = frame_record(address) if address else b""
    return frame + csi_record(h, clock_us, sequence, bandwidth_mhz)


def csi_record(
    h: np.ndarray, clock_us: int, sequence: int, bandwidth_mhz: int = 20, antenna_sel: int | None = None
) -> bytes:
    """A 0xBB record. Antennas that are all zero are absent; by default the strongest comes first."""
    power_mw = np.zeros(ANTENNAS)
    power_mw[: h.shape[1]] = (np.abs(h) ** 2).mean(axis=0).sum(axis=1)
    present = power_mw > 0
    if antenna_sel is None:
        antenna_sel = sum(int(a) << 2 * chain for chain, a in enumerate(np.argsort(-power_mw, kind="stable")))
    order = [antenna_sel >> 2 * chain & 3 for chain in range(ANTENNAS)]
    chains = [antenna for antenna in order if present[antenna]] or order[:1]
    antenna_sel = sum(a << 2 * chain for chain, a in enumerate(dict.fromkeys(chains + order)))

    level_db = 10 * np.log10(np.maximum(power_mw, 1e-30)) + RSSI_OFFSET_DB
    agc = int(np.clip(round(TARGET_RSSI - level_db.max()), 0, 63))
    rssi = np.clip(np.round(level_db + agc), 1, 255).astype(int) * present

    counts = quantised(h[:, chains], FULL_SCALE).astype(np.int8, order="C").reshape(SUBCARRIERS, -1)
    bits = np.zeros((SUBCARRIERS, 3 + 8 * counts.shape[1]), np.uint8)
    bits[:, 3:] = np.unpackbits(counts.view(np.uint8), axis=1, bitorder="little")
    payload = np.packbits(bits, bitorder="little").tobytes()

    streams = h.shape[2]
    rate = RATE_HT | {20: 0, 40: RATE_40_MHZ}[bandwidth_mhz] | 8 * (streams - 1)
    header = struct.pack("<IHHBB3B", clock_us % 2**32, sequence % 2**16, 0, len(chains), streams, *rssi)
    header += struct.pack("<bBBHH", UNKNOWN_NOISE, agc, antenna_sel, len(payload), rate)
    return record(CSI_CODE, header + payload)


def frame_record(address: str, payload: bytes = b"") -> bytes:
    """A 0xC1 record: a broadcast data frame from `address`."""
    everyone = b"\xff" * 6
    return record(
        FRAME_CODE, b"\x08\0\0\0" + everyone + address_bytes(address) + everyone + b"\0\0" + payload
    )


def record(code: int, body: bytes) -> bytes:
    return struct.pack(">HB", 1 + len(body), code) + body


def split_records(log: bytes) -> list[bytes]:
    """The whole records of a sound log."""
    records, at = [], 0
    while (end := at + CODE + int.from_bytes(log[at : at + CODE])) <= len(log):
        records.append(log[at:end])
        at = end
    return records


def netlink_datagram(one_record: bytes, group: int = DEFAULT_GROUP) -> bytes:
    """The driver's message for one record of a log."""
    data = one_record[CODE:]
    message = struct.pack("=IIIIHH", group, 1, 0, 0, len(data), 0) + data
    return struct.pack("=IHHII", 16 + len(message), NLMSG_DONE, 0, 0, 0) + message + bytes(-len(message) % 4)


def log_file(packets: bytes) -> bytes:
    return packets


def datagrams(log: bytes) -> list[bytes]:
    """What the driver would send for these records."""
    return [netlink_datagram(one) for one in split_records(log)]
