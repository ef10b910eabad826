"""The records of the Linux 802.11n CSI Tool: big-endian length, code, body."""

import numpy as np
from numba import njit
from numba.extending import register_jitable

from firmware_bridge.devices.packets.table import (
    ADDRESS,
    ALL_ZERO,
    BAD_LENGTH,
    BROKEN,
    COLUMNS,
    END,
    FAULT,
    GOOD,
    NO_RSSI,
    START,
    UNKNOWN,
    Format,
    Read,
    add_gap,
    add_row,
    big_endian,
    copy_bytes,
    little_endian,
    read_with,
    widened,
)

CSI_CODE, FRAME_CODE = 0xBB, 0xC1
SUBCARRIERS, ANTENNAS = 30, 3
SUBCARRIER_HZ = {
    20: np.r_[-28:0:2, -1:28:2, 28] * 312.5e3,
    40: np.arange(-58, 59, 4) * 312.5e3,
}

# Offsets from the start of a record.
CODE, BODY = 2, 3
TIMESTAMP, COUNT, RX, TX, RSSI, AGC, ANTENNA_MAP, PAYLOAD_LENGTH, RATE, PAYLOAD = (
    BODY + offset for offset in (0, 4, 8, 9, 10, 14, 15, 16, 18, 20)
)
TRANSMITTER, FRAME_END = BODY + 10, BODY + 16  # in a received frame
RATE_HT, RATE_40_MHZ = 0x100, 0x800
RSSI_OFFSET_DB = 44
MAX_RECORD_BYTES = 8192  # above the longest frame that the card receives


@njit(cache=True)
def index(buffer: np.ndarray) -> tuple[np.ndarray, int]:
    table = np.empty((2 * (len(buffer) // PAYLOAD) + 2, COLUMNS), np.int64)
    n = at = used = widened(0)  # for a bare 0, Numba would compile each helper once more
    address = UNKNOWN
    while at + BODY <= len(buffer):
        end = at + CODE + big_endian(buffer, at, 2)
        code = buffer[at + CODE]
        if code == CSI_CODE and at + PAYLOAD > len(buffer):
            break
        sound = _starts_csi(buffer, at) if code == CSI_CODE else BODY <= end - at <= MAX_RECORD_BYTES
        if not sound or (not _followed_by_record(buffer, end) and _next_packet(buffer, at + 1, end) < end):
            # Garbage, or a record that was cut short and then written over.
            resume = _next_packet(buffer, at + 1, len(buffer))
            if resume == len(buffer):  # a header may be about to start in the last bytes
                resume = max(at + 1, len(buffer) - PAYLOAD)
            foreign_header = code == CSI_CODE and not sound and _followed_by_record(buffer, end)
            n = add_gap(table, n, at, resume, BAD_LENGTH if foreign_header else BROKEN)
            at = used = resume
            address = UNKNOWN
            continue
        if end > len(buffer):
            break
        if code == CSI_CODE:
            bandwidth = 40 if little_endian(buffer, at + RATE, 2) & RATE_40_MHZ else 20
            clock = little_endian(buffer, at + TIMESTAMP, 4)
            n = add_row(table, n, at, end, clock, address, bandwidth, _fault(buffer, at, end))
            address = UNKNOWN
        elif code == FRAME_CODE:
            address = big_endian(buffer, at + TRANSMITTER, 6) if end - at >= FRAME_END else UNKNOWN
            used = at  # a frame waits for its CSI
        if address == UNKNOWN or end - used > 2 * MAX_RECORD_BYTES:
            used = end
        at = end
    return table[:n], used


@njit(cache=True)
def _starts_csi(buffer: np.ndarray, at: int) -> bool:
    """Whether a CSI record's header is here. Its lengths may yet be a little off, as patched drivers' are."""
    if at + PAYLOAD > len(buffer) or buffer[at + CODE] != CSI_CODE:
        return False
    rx, tx = widened(buffer[at + RX]), widened(buffer[at + TX])
    if not (1 <= rx <= ANTENNAS and 1 <= tx <= ANTENNAS):
        return False
    size = 60 * rx * tx + 12
    return (
        size <= little_endian(buffer, at + PAYLOAD_LENGTH, 2) < size + 60
        and PAYLOAD <= CODE + big_endian(buffer, at, 2) < PAYLOAD + size + 256
    )


@register_jitable
def _followed_by_record(buffer: np.ndarray, end: int) -> bool:
    if end + BODY > len(buffer):
        return end == len(buffer)
    return buffer[end + CODE] in (CSI_CODE, FRAME_CODE) and big_endian(buffer, end, 2) <= MAX_RECORD_BYTES


@register_jitable
def _next_packet(buffer: np.ndarray, first: int, limit: int) -> int:
    """The first CSI record before `limit`, or the frame record that leads to one; failing that, `limit`."""
    for at in range(first, min(limit, len(buffer) - PAYLOAD + 1)):
        if buffer[at + CODE] == CSI_CODE and _starts_csi(buffer, at):
            return at
        if buffer[at + CODE] == FRAME_CODE and _starts_csi(buffer, at + CODE + big_endian(buffer, at, 2)):
            return at
    return limit


@register_jitable
def _fault(buffer: np.ndarray, at: int, end: int) -> int:
    rx, tx = widened(buffer[at + RX]), widened(buffer[at + TX])
    size = 60 * rx * tx + 12
    if end - at != PAYLOAD + size or little_endian(buffer, at + PAYLOAD_LENGTH, 2) != size:
        return BAD_LENGTH
    taken = 1 << ANTENNAS
    for chain in range(rx):
        antenna = 1 << _antenna(buffer, at, chain)
        if taken & antenna:
            return BROKEN
        taken |= antenna
    for subcarrier in range(SUBCARRIERS):
        for pair in range(rx * tx):
            if _pair(buffer, 8 * (at + PAYLOAD) + 3 * (subcarrier + 1) + 16 * (subcarrier * rx * tx + pair)):
                return GOOD if little_endian(buffer, at + RSSI, ANTENNAS) else NO_RSSI
    return ALL_ZERO


@register_jitable
def _antenna(buffer: np.ndarray, at: int, chain: int) -> int:
    return widened(buffer[at + ANTENNA_MAP]) >> 2 * chain & 3


@register_jitable
def _pair(buffer: np.ndarray, bit: int) -> int:
    """The 16 bits from `bit` on. A payload's last pair starts mid-byte, so all three bytes lie inside it."""
    at = np.uint64(bit >> 3)  # unsigned indices spare Numba's test for negative ones
    low, middle, high = buffer[at], buffer[at + np.uint64(1)], buffer[at + np.uint64(2)]
    return (widened(low) | widened(middle) << 8 | widened(high) << 16) >> (bit & 7) & 0xFFFF


@njit(cache=True)
def unpack(buffer: np.ndarray, rows: np.ndarray) -> np.ndarray:
    streams = 1
    for i in range(len(rows)):
        streams = max(streams, widened(buffer[rows[i, START] + TX]))
    # Gathering whole pairs first leaves the conversion to loops that vectorise.
    pairs = np.empty(SUBCARRIERS * ANTENNAS * streams, np.uint16)
    h = np.empty((len(rows), len(pairs)), np.complex64)
    for i in range(len(rows)):
        at = rows[i, START]
        rx, tx = widened(buffer[at + RX]), widened(buffer[at + TX])
        for j in range(len(pairs)):
            pairs[j] = 0
        for chain in range(rx):
            for stream in range(tx):
                bit = 8 * (at + PAYLOAD) + 3 + 16 * (chain * tx + stream)
                out = _antenna(buffer, at, chain) * streams + stream
                for _ in range(SUBCARRIERS):
                    pairs[np.uint64(out)] = _pair(buffer, bit)
                    bit += 3 + 16 * rx * tx
                    out += ANTENNAS * streams
        energy = np.int32(0)
        for j in range(len(pairs)):
            real, imaginary = np.int8(pairs[j]), np.int8(pairs[j] >> 8)
            energy = np.int32(energy + real * real + imaginary * imaginary)
        power = 0.0
        for antenna in range(ANTENNAS):
            power += _POWER_OF_RSSI[buffer[at + RSSI + antenna]]
        gain = np.float32(np.sqrt(SUBCARRIERS * power * _GAIN_OF_AGC[buffer[at + AGC]] / energy))
        for j in range(len(pairs)):
            real, imaginary = np.int8(pairs[j]), np.int8(pairs[j] >> 8)
            h[i, j] = complex(gain * np.float32(real), gain * np.float32(imaginary))
    return h.reshape(len(rows), SUBCARRIERS, ANTENNAS, streams)


_POWER_OF_RSSI = np.r_[0.0, 10 ** (np.arange(1, 256) / 10)]  # 0 marks an absent antenna
_GAIN_OF_AGC = 10 ** (-(np.arange(256) + RSSI_OFFSET_DB) / 10)


@njit(cache=True)
def read(data: bytes, newest_t: float) -> Read:
    return read_with(index, unpack, data, newest_t)


def keep(buffer: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The CSI records, each after a frame that is blank but for its transmitter's address."""
    ends = np.cumsum(rows[:, END] - rows[:, START] + FRAME_END * (rows[:, ADDRESS] != UNKNOWN))
    kept = np.zeros(ends.max(initial=0), np.uint8)  # out here, since NumPy's functions are slow to compile
    _keep(buffer, rows, kept)
    return kept, ends


@njit(cache=True)
def _keep(buffer: np.ndarray, rows: np.ndarray, kept: np.ndarray) -> None:
    at = 0
    for n in range(len(rows)):
        if rows[n, ADDRESS] != UNKNOWN:
            kept[at + 1], kept[at + CODE] = FRAME_END - CODE, FRAME_CODE
            for i in range(6):
                kept[at + TRANSMITTER + i] = rows[n, ADDRESS] >> 8 * (5 - i) & 0xFF
            at += FRAME_END
        at = copy_bytes(buffer[rows[n, START] : rows[n, END]], kept, at)


def recognises(head: bytes) -> bool:
    buffer = np.frombuffer(head, np.uint8)
    return bool(_starts_csi(buffer, 0) or (index(buffer)[0][:, FAULT] == GOOD).any())


FORMAT = Format(
    title="an Intel 5300 log",
    index=index,
    unpack=unpack,
    read=read,
    subcarrier_hz=SUBCARRIER_HZ.__getitem__,
    keep=keep,
    how_to_record="Record with bit 0x1 of connector_log set, while 802.11n (HT) frames arrive.",
    advice={
        BAD_LENGTH: "A patched driver that adds bytes to each record wrote it; record with the standard one.",
    },
)
