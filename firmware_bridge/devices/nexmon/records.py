"""Nexmon's CSI packets. They carry no time, so a chunk puts a u16 length and u32 microseconds before each."""

import struct

import numpy as np
from numba import njit

from firmware_bridge.devices.nexmon import floats
from firmware_bridge.devices.packets.table import (
    ADDRESS,
    ALL_ZERO,
    BAD_LENGTH,
    BROKEN,
    CLOCK,
    CLOCK_PERIOD_US,
    COLUMNS,
    END,
    FAULT,
    GOOD,
    LAYOUT,
    NO_RSSI,
    START,
    UNKNOWN,
    UNSUPPORTED,
    Format,
    Read,
    add_row,
    big_endian,
    copy_records,
    little_endian,
    read_with,
    scale_to_power,
    widened,
)
from firmware_bridge.devices.packets.tones import VHT, padded

PREFIX = struct.Struct("<HI")
PACKET = PREFIX.size
# Offsets from the start of the prefix.
RSSI, TRANSMITTER, SEQUENCE, CORE_AND_STREAM, CHANSPEC, CHIP, VALUES = (
    PACKET + offset for offset in (2, 4, 10, 12, 14, 16, 18)
)
MAGIC = 0x1111  # older firmware repeats it in place of the RSSI and the frame control
TRAILER_BYTES = 4  # follow some packets
MAX_PACKET_BYTES = VALUES - PACKET + 4 * 256 + TRAILER_BYTES
MAX_STREAMS = 4
MAX_FRAME_SPAN_US = 50_000  # between the first and the last packet about one frame
POWER_WITHOUT_RSSI_MW = 1e-5  # the gain control hides the true one

# name -> (codes in a packet, cores, bits of a signed mantissa, bits of the exponent: 0 for integers)
CHIPS = {
    "4339": ((0x0001,), 1, 16, 0),
    "43455c0": ((0x0065, 0xA6DC), 1, 16, 0),
    "4358": ((0xDEAD, 0x0003), 2, 9, 5),
    "4366c0": ((0x006A, 0xE834), 4, 12, 6),
}
_CHIP_ROWS = np.array([(code, *rest) for codes, *rest in CHIPS.values() for code in codes])

# A layout is chip row × 3 + an index into these.
BANDWIDTHS_MHZ = (20, 40, 80)
CHANSPEC_WIDTH_SHIFT, CHANSPEC_20_MHZ = 11, 2
_BINS, _TONES = padded([VHT[mhz].data % (64 << width) for width, mhz in enumerate(BANDWIDTHS_MHZ)])
_SUBCARRIER_HZ = [VHT[mhz].data_hz for mhz in BANDWIDTHS_MHZ]


@njit(cache=True)
def index(buffer: np.ndarray) -> tuple[np.ndarray, int]:
    """One row for each frame: the packets of its cores and streams are joined."""
    table = np.empty((len(buffer) // PACKET + 1, COLUMNS), np.int64)
    n = at = slots = 0
    while at + PACKET <= len(buffer):
        end = at + PACKET + little_endian(buffer, at, 2)
        if end > len(buffer):
            break
        clock = little_endian(buffer, at + 2, 4)
        fault, layout = _examine(buffer, at, end)
        if fault != GOOD:
            n = add_row(table, n, at, end, clock, UNKNOWN, 0, fault)
        else:
            address, slot = big_endian(buffer, at + TRANSMITTER, 6), 1 << _slot(buffer, at)
            if (
                n > 0
                and not slots & slot
                and (table[n - 1, FAULT], table[n - 1, ADDRESS], table[n - 1, LAYOUT])
                == (GOOD, address, layout)
                and _sequence(buffer, table[n - 1, START]) == _sequence(buffer, at)
                and (clock - table[n - 1, CLOCK]) % CLOCK_PERIOD_US <= MAX_FRAME_SPAN_US
            ):
                table[n - 1, END], slots = end, slots | slot
            else:
                n, slots = add_row(table, n, at, end, clock, address, layout, GOOD), slot
        at = end
    return table[:n], at


@njit(cache=True)
def _examine(buffer: np.ndarray, at: int, end: int) -> tuple[int, int]:
    """A packet's fault and layout."""
    if end - at < VALUES or little_endian(buffer, at + PACKET, 2) != MAGIC:
        return BROKEN, 0
    chip = 0
    while chip < len(_CHIP_ROWS) and _CHIP_ROWS[chip, 0] != little_endian(buffer, at + CHIP, 2):
        chip += 1
    width = (little_endian(buffer, at + CHANSPEC, 2) >> CHANSPEC_WIDTH_SHIFT & 7) - CHANSPEC_20_MHZ
    if chip == len(_CHIP_ROWS) or not 0 <= width < len(BANDWIDTHS_MHZ):
        return UNSUPPORTED, 0
    if end - at - VALUES - (256 << width) not in (0, TRAILER_BYTES):
        return BAD_LENGTH, 0
    slot = _slot(buffer, at)
    if slot & 7 >= _CHIP_ROWS[chip, 1] or slot >> 3 >= MAX_STREAMS:
        return BROKEN, 0
    if np.int8(buffer[at + RSSI]) >= 0 and little_endian(buffer, at + RSSI, 2) != MAGIC:
        return NO_RSSI, 0
    mantissa, exponent = _CHIP_ROWS[chip, 2], _CHIP_ROWS[chip, 3]
    for tone in range(_TONES[width]):
        word = little_endian(buffer, at + VALUES + 4 * widened(_BINS[width, tone]), 4)
        if floats.size(word, mantissa, exponent) if exponent else word:
            return GOOD, chip * len(BANDWIDTHS_MHZ) + width
    return ALL_ZERO, 0


@njit(cache=True)
def _slot(buffer: np.ndarray, at: int) -> int:
    """Stream × 8 + core. Firmwares differ in which of two bytes holds it."""
    return widened(buffer[at + CORE_AND_STREAM] | buffer[at + CORE_AND_STREAM + 1]) & 0x3F


@njit(cache=True)
def _sequence(buffer: np.ndarray, at: int) -> int:
    return little_endian(buffer, at + SEQUENCE, 2)


@njit(cache=True)
def unpack(buffer: np.ndarray, rows: np.ndarray) -> np.ndarray:
    chip, width = divmod(rows[0, LAYOUT], len(BANDWIDTHS_MHZ))
    cores, mantissa, exponent = _CHIP_ROWS[chip, 1], _CHIP_ROWS[chip, 2], _CHIP_ROWS[chip, 3]
    bins = _BINS[width, : _TONES[width]]
    streams = 1
    for row in rows:
        at = row[START]
        while at < row[END]:
            streams = max(streams, 1 + (_slot(buffer, at) >> 3))
            at += PACKET + little_endian(buffer, at, 2)
    h = np.zeros((len(rows), len(bins), cores, streams), np.complex64)
    flat = h.reshape(len(rows), -1).view(np.float32)
    values = np.empty(64 << width, np.complex64)
    for i in range(len(rows)):
        at = first = rows[i, START]
        while at < rows[i, END]:
            slot = _slot(buffer, at)
            packed = buffer[at + VALUES : at + VALUES + (256 << width)]
            if exponent:
                floats.unpack(packed.view(np.uint32), bins, mantissa, exponent, values)
            else:
                _integers(packed.view(np.int16), values)
            for tone in range(len(bins)):
                h[i, tone, np.uint64(slot & 7), np.uint64(slot >> 3)] = values[bins[tone]]
            at += PACKET + little_endian(buffer, at, 2)
        rssi = np.int8(buffer[first + RSSI])
        scale_to_power(flat[i], len(bins), 10 ** (rssi / 10) if rssi < 0 else POWER_WITHOUT_RSSI_MW)
    return h


@njit(cache=True)
def _integers(pairs: np.ndarray, values: np.ndarray) -> None:
    for i in range(len(values)):
        values[i] = complex(np.float32(pairs[2 * i]), np.float32(pairs[2 * i + 1]))


@njit(cache=True)
def read(data: bytes, newest_t: float) -> Read:
    return read_with(index, unpack, data, newest_t)


def split_last_frame(data: bytes) -> tuple[bytes, bytes]:
    """The frames that are surely whole, and the last one, of which more packets may be on their way."""
    table, _ = index(np.frombuffer(data, np.uint8))
    cut = table[-1, START] if len(table) else 0
    return data[:cut], data[cut:]


FORMAT = Format(
    title="a Nexmon capture",
    index=index,
    unpack=unpack,
    read=read,
    subcarrier_hz=lambda layout: _SUBCARRIER_HZ[layout % len(BANDWIDTHS_MHZ)],
    keep=copy_records,
    how_to_record="Record with `tcpdump -i wlan0 -w FILE dst port 5500` while the extractor runs.",
    advice={
        BAD_LENGTH: "Record whole packets (tcpdump -s 0), with the standard firmware.",
        UNSUPPORTED: f"The supported chips are {', '.join(CHIPS)}, at 20, 40 or 80 MHz.",
    },
)
