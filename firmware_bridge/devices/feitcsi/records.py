"""FeitCSI's records: the firmware's header, then i16 pairs by antenna, stream and subcarrier."""

import numpy as np
from numba import njit

from firmware_bridge.devices.packets.table import (
    ALL_ZERO,
    BROKEN,
    COLUMNS,
    FAULT,
    GOOD,
    LAYOUT,
    NO_RSSI,
    START,
    UNSUPPORTED,
    Format,
    add_gap,
    add_row,
    big_endian,
    copy_records,
    little_endian,
    widened,
)
from firmware_bridge.devices.packets.tones import HE, LEGACY, VHT, Tones, padded

# Offsets in the header.
SIZE, HOST_TIME, RX, TX, SUBCARRIERS, RSSI, TRANSMITTER, CARD_TIME, RATE = 0, 12, 46, 47, 52, 60, 68, 88, 92
HEADER_BYTES = 272
ANTENNAS = 2
MAX_SUBCARRIERS = 4096
MAX_RSSI = 127  # the header holds minus dBm
RATE_FORMAT_SHIFT, RATE_WIDTH_SHIFT = 8, 11
RATE_FORMATS = {"NOHT": 1, "HT": 2, "VHT": 3, "HE": 4}
RATE_WIDTHS = {20: 0, 40: 1, 80: 2, 160: 3}
TONES = {"NOHT": {20: LEGACY}, "HT": {20: VHT[20], 40: VHT[40]}, "VHT": VHT, "HE": HE}


def _positions(tones: Tones, filler: int) -> np.ndarray:
    return np.searchsorted(tones.used, tones.data) + filler * (tones.data > 0)


# (format, MHz, filler). At 160 MHz the firmware pads the lower half, which only newer FeitCSI undoes.
_VARIANTS = [(name, mhz, 0) for name in TONES for mhz in TONES[name]] + [("VHT", 160, 14), ("HE", 160, 28)]
_POSITIONS, _TONES = padded([_positions(TONES[name][mhz], filler) for name, mhz, filler in _VARIANTS])
_SUBCARRIER_HZ = [TONES[name][mhz].data_hz for name, mhz, _ in _VARIANTS]
# What the header says of each: its format, width and number of subcarriers.
_SIGNATURES = np.array(
    [
        (RATE_FORMATS[name], RATE_WIDTHS[mhz], len(TONES[name][mhz].used) + filler)
        for name, mhz, filler in _VARIANTS
    ]
)


@njit(cache=True)
def index(buffer: np.ndarray) -> tuple[np.ndarray, int]:
    table = np.empty((2 * (len(buffer) // HEADER_BYTES) + 1, COLUMNS), np.int64)
    n = at = 0
    while at + HEADER_BYTES <= len(buffer):
        if not _starts_record(buffer, at):
            resume = _next_record(buffer, at + 1, len(buffer) - HEADER_BYTES + 1)
            n, at = add_gap(table, n, at, resume, BROKEN), resume
            continue
        end = at + HEADER_BYTES + little_endian(buffer, at + SIZE, 4)
        if end > len(buffer):
            break
        if end < len(buffer) and not _starts_record(buffer, end):
            resume = _next_record(buffer, at + 1, end)
            if resume < end:  # cut short, then written over
                n, at = add_gap(table, n, at, resume, BROKEN), resume
                continue
        # Older FeitCSI leaves the host's time zero, and the card's is the more exact anyway.
        clock = little_endian(buffer, at + CARD_TIME, 4) or little_endian(buffer, at + HOST_TIME, 4)
        layout = _layout(buffer, at)
        fault = UNSUPPORTED if layout < 0 else _fault(buffer, at, layout)
        n = add_row(table, n, at, end, clock, big_endian(buffer, at + TRANSMITTER, 6), layout, fault)
        at = end
    return table[:n], at


@njit(cache=True)
def _starts_record(buffer: np.ndarray, at: int) -> bool:
    if at + SUBCARRIERS + 4 > len(buffer):
        return False
    rx, tx = widened(buffer[at + RX]), widened(buffer[at + TX])
    if not (1 <= rx <= ANTENNAS and 1 <= tx <= ANTENNAS):
        return False
    subcarriers = little_endian(buffer, at + SUBCARRIERS, 4)
    return (
        0 < subcarriers <= MAX_SUBCARRIERS
        and little_endian(buffer, at + SIZE, 4) == 4 * rx * tx * subcarriers
    )


@njit(cache=True)
def _next_record(buffer: np.ndarray, first: int, limit: int) -> int:
    for at in range(first, limit):
        if _starts_record(buffer, at):
            return at
    return limit


@njit(cache=True)
def _layout(buffer: np.ndarray, at: int) -> int:
    rate = little_endian(buffer, at + RATE, 4)
    said = (
        rate >> RATE_FORMAT_SHIFT & 7,
        rate >> RATE_WIDTH_SHIFT & 7,
        little_endian(buffer, at + SUBCARRIERS, 4),
    )
    for layout in range(len(_SIGNATURES)):
        if said == (_SIGNATURES[layout, 0], _SIGNATURES[layout, 1], _SIGNATURES[layout, 2]):
            return layout
    return -1


@njit(cache=True)
def _fault(buffer: np.ndarray, at: int, layout: int) -> int:
    fault = ALL_ZERO
    for antenna in range(buffer[at + RX]):
        if _any_value(_pairs(buffer, at)[antenna], _POSITIONS[layout, : _TONES[layout]]):
            if not 0 < _rssi(buffer, at, antenna) <= MAX_RSSI:
                return NO_RSSI
            fault = GOOD
    return fault


@njit(cache=True)
def _any_value(pairs: np.ndarray, positions: np.ndarray) -> bool:
    for stream in range(len(pairs)):
        for position in positions:
            if pairs[stream, position, 0] or pairs[stream, position, 1]:
                return True
    return False


@njit(cache=True)
def _pairs(buffer: np.ndarray, at: int) -> np.ndarray:
    """(antennas, streams, subcarriers, 2)"""
    first = at + HEADER_BYTES
    values = buffer[first : first + little_endian(buffer, at + SIZE, 4)].view(np.int16)
    return values.reshape(widened(buffer[at + RX]), widened(buffer[at + TX]), -1, 2)


@njit(cache=True)
def _rssi(buffer: np.ndarray, at: int, antenna: int) -> int:
    return abs(widened(np.int32(little_endian(buffer, at + RSSI + 4 * antenna, 4))))


@njit(cache=True)
def unpack(buffer: np.ndarray, rows: np.ndarray) -> np.ndarray:
    positions = _POSITIONS[rows[0, LAYOUT], : _TONES[rows[0, LAYOUT]]]
    streams = 1
    for row in rows:
        streams = max(streams, widened(buffer[row[START] + TX]))
    h = np.zeros((len(rows), len(positions), ANTENNAS, streams), np.complex64)
    for i in range(len(rows)):
        pairs = _pairs(buffer, rows[i, START])
        for antenna in range(len(pairs)):  # each has its own gain control, and its own RSSI
            energy = 0
            for stream in range(pairs.shape[1]):
                for position in positions:
                    real, imaginary = pairs[antenna, stream, position, 0], pairs[antenna, stream, position, 1]
                    energy += widened(real) * real + widened(imaginary) * imaginary
            power_mw = 10 ** (-_rssi(buffer, rows[i, START], antenna) / 10)
            gain = np.sqrt(len(positions) * power_mw / max(energy, 1))
            for stream in range(pairs.shape[1]):
                for tone, position in enumerate(positions):
                    real, imaginary = pairs[antenna, stream, position, 0], pairs[antenna, stream, position, 1]
                    h[i, tone, antenna, stream] = complex(gain * real, gain * imaginary)
    return h


def recognises(head: bytes) -> bool:
    buffer = np.frombuffer(head, np.uint8)
    return bool(_starts_record(buffer, 0) or (index(buffer)[0][:, FAULT] == GOOD).any())


FORMAT = Format(
    title="a FeitCSI log",
    index=index,
    unpack=unpack,
    subcarrier_hz=_SUBCARRIER_HZ.__getitem__,
    keep=copy_records,
    how_to_record="Record with `feitcsi --mode measure --output-file FILE`, on a channel with traffic.",
    advice={UNSUPPORTED: "The supported formats are legacy OFDM, HT, VHT and HE, at 20 to 160 MHz."},
)
