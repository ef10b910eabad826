"""Writes what Nexmon's firmware would, for the simulator and tests."""

import struct
from collections.abc import Iterator

import numpy as np

from firmware_bridge.devices.nexmon.pcap import PORT, UDP
from firmware_bridge.devices.nexmon.records import (
    BANDWIDTHS_MHZ,
    CHANSPEC_20_MHZ,
    CHANSPEC_WIDTH_SHIFT,
    CHIPS,
    MAGIC,
    PREFIX,
)
from firmware_bridge.devices.packets.links import DEFAULT_ADDRESS, address_bytes
from firmware_bridge.devices.packets.radio import quantised, rssi_dbm
from firmware_bridge.devices.packets.table import CLOCK_PERIOD_US
from firmware_bridge.devices.packets.tones import VHT

FULL_SCALE = 2000
DATA_FRAME = 0x08
CHANNEL_36 = 0xC024
PCAP_HEADER = struct.pack("<IHHIIII", 0xA1B2C3D4, 2, 4, 0, 0, 1 << 18, 1)
ETHERNET_HEADER = b"\xff" * 6 + b"NEXMON" + b"\x08\x00"


def subcarrier_hz(bandwidth_mhz: int = 20) -> np.ndarray:
    return VHT[bandwidth_mhz].data_hz


def encode(
    h: np.ndarray,
    clock_us: int,
    sequence: int,
    address: str | None = None,
    bandwidth_mhz: int = 20,
    chip: str | None = None,
) -> bytes:
    """One frame for the decoder. `h` is (subcarriers, cores, streams) in √mW; it picks the default chip."""
    codes, _, mantissa, exponent = CHIPS[chip or ("43455c0" if h.shape[1] == 1 else "4366c0")]
    width = BANDWIDTHS_MHZ.index(bandwidth_mhz)
    counts = np.zeros((64 << width, *h.shape[1:], 2), np.int64)
    counts[VHT[bandwidth_mhz].data] = quantised(h, FULL_SCALE)
    words = _floats(counts, mantissa, exponent) if exponent else counts.astype("<i2")
    chanspec = CHANNEL_36 | CHANSPEC_20_MHZ + width << CHANSPEC_WIDTH_SHIFT
    source = struct.pack("<HbB", MAGIC, rssi_dbm(h), DATA_FRAME) + address_bytes(address or DEFAULT_ADDRESS)
    packets = [
        source
        + struct.pack("<4H", sequence % 4096 << 4, stream << 3 | core, chanspec, codes[0])
        + words[:, core, stream].tobytes()
        for core, stream in np.ndindex(h.shape[1:])
    ]
    return b"".join(PREFIX.pack(len(packet), clock_us % CLOCK_PERIOD_US) + packet for packet in packets)


def datagrams(packets: bytes) -> list[bytes]:
    return [datagram for _, datagram in _timed(packets)]


def log_file(packets: bytes) -> bytes:
    """The pcap file that tcpdump would write."""
    records = [PCAP_HEADER]
    for clock_us, datagram in _timed(packets):
        udp = struct.pack("!4H", PORT, PORT, 8 + len(datagram), 0) + datagram
        ip = struct.pack("!BxHHxxBBxx4B4B", 0x45, 20 + len(udp), 1, 1, UDP, *[10] * 4, *[255] * 4)
        frame = ETHERNET_HEADER + ip + udp
        records.append(struct.pack("<4I", *divmod(clock_us, 1_000_000), len(frame), len(frame)) + frame)
    return b"".join(records)


def _timed(packets: bytes) -> Iterator[tuple[int, bytes]]:
    at = 0
    while at < len(packets):
        length, clock_us = PREFIX.unpack_from(packets, at)
        at += PREFIX.size + length
        yield clock_us, packets[at - length : at]


def _floats(counts: np.ndarray, mantissa: int, exponent: int) -> np.ndarray:
    shift = np.frexp(np.abs(counts).max(axis=-1, keepdims=True))[1] - (mantissa - 1)
    fields = (np.abs(counts) * 2.0**-shift).astype(np.int64) | (counts < 0).astype(np.int64) << mantissa - 1
    words = (fields[..., 0] << mantissa | fields[..., 1]) << exponent | shift[..., 0] % (1 << exponent)
    return words.astype("<u4")
