"""The `CSI_DATA` lines of esp-csi and of ESP32-CSI-Tool, among whatever else the board prints."""

import numpy as np
from numba import njit

from firmware_bridge.devices.esp32 import text
from firmware_bridge.devices.esp32.layouts import (
    BINS,
    DATA_TONES,
    EVEN_TONES_IN_BYTES,
    FIELDS,
    FIRST_BINS,
    LEGACY_BINS,
    MAX_VALUES,
    NO_PLACEMENT,
    SUBCARRIER_HZ,
    TONE_COUNTS,
    console_placement,
    join_bytes,
    newer_placement,
    older_placement,
)
from firmware_bridge.devices.esp32.text import CLOSE, COMMA, NOT_A_NUMBER
from firmware_bridge.devices.packets.table import (
    ALL_ZERO,
    BROKEN,
    CLOCK_PERIOD_US,
    COLUMNS,
    END,
    GOOD,
    LAYOUT,
    NO_RSSI,
    NOTE,
    START,
    UNKNOWN,
    UNSUPPORTED,
    Format,
    add_gap,
    add_row,
    copy_records,
    scale_to_power,
)

MARKER = b"CSI_DATA,"
_MARKER = np.frombuffer(MARKER, np.uint8)
MAX_LINE_BYTES = 8192
LETTER_N = ord("n")

# The dialects, by the number of columns before the list, and the columns that matter.
ESP_CSI, ESP_CSI_C6, CSI_TOOL, OLDER_CONSOLE, CONSOLE = 24, 14, 25, 27, 29
CONSOLE_LEAD = 3  # the radar console puts so many more columns before the address
MAC, RSSI, SIG_MODE, BANDWIDTH, SECONDARY_CHANNEL, TIMESTAMP, C6_TIMESTAMP = 2, 3, 5, 7, 17, 18, 9
INCOMPLETE = -1  # in place of a fault: the rest of the line is yet to come


@njit(cache=True)
def index(buffer: np.ndarray) -> tuple[np.ndarray, int]:
    table = np.empty((len(buffer) // len(_MARKER) + 2, COLUMNS), np.int64)
    columns, values = np.empty(CONSOLE, np.int64), np.empty(MAX_VALUES, np.int32)
    n = at = 0
    while at < len(buffer):
        matched = _marker_bytes(buffer, at)
        if at + matched == len(buffer):
            break
        # One dialect's heading names a column CSI_DATA, after `len`.
        if matched < len(_MARKER) or (at > 1 and buffer[at - 2] == LETTER_N and buffer[at - 1] == COMMA):
            if buffer[at] == CLOSE and text.ends_list(buffer, at):  # of a line that lost its start
                n = add_gap(table, n, at, at + 1, BROKEN)
            at += 1
            continue
        fault, end, note, clock = _parse(buffer, at, columns, values)
        if fault == INCOMPLETE:
            break
        if fault == BROKEN:
            n = add_row(table, n, at, end, UNKNOWN, UNKNOWN, 0, BROKEN)
            at += len(_MARKER)  # the next record may start anywhere in this one
        else:
            n = add_row(table, n, at, end, clock, columns[MAC], FIELDS[(note & 0xFF) // 2, 0], fault)
            table[n - 1, NOTE] = note
            at = end
    return table[:n], at


@njit(cache=True)
def _marker_bytes(buffer: np.ndarray, at: int) -> int:
    matched = 0
    while matched < len(_MARKER) and at + matched < len(buffer) and buffer[at + matched] == _MARKER[matched]:
        matched += 1
    return matched


@njit(cache=True)
def _parse(
    buffer: np.ndarray, start: int, columns: np.ndarray, values: np.ndarray
) -> tuple[int, int, int, int]:
    """Returns a line's fault, end, note and clock, and fills `columns`. `values` is scratch space."""
    line = buffer[start : start + MAX_LINE_BYTES]
    dialect, first = text.read_columns(line, columns, MAC)
    last = text.end_of_list(line, first) if dialect else first
    if last >= len(line):
        return INCOMPLETE if len(line) < MAX_LINE_BYTES else BROKEN, start + last, 0, 0
    end, listed = start + last + 1, line[first - 1 : last + 1]
    is_console = dialect in (OLDER_CONSOLE, CONSOLE)
    if not (is_console or dialect in (ESP_CSI, ESP_CSI_C6, CSI_TOOL)) or line[last] != CLOSE:
        return BROKEN, end, 0, 0
    width = dialect - CONSOLE_LEAD * is_console
    if is_console:
        text.read_columns(line, columns, MAC + CONSOLE_LEAD)
        for column in range(MAC, width):
            columns[column] = columns[column + CONSOLE_LEAD]
    for column in range(MAC, width):
        if columns[column] == NOT_A_NUMBER and (dialect, column) != (CSI_TOOL, CSI_TOOL - 2):  # its seconds
            return BROKEN, end, 0, 0

    count = text.count_integers(listed)
    if dialect == CSI_TOOL:  # it may print the legacy field alone
        whole, first_word_invalid = count in (columns[width - 1], 2 * LEGACY_BINS), True
    else:
        whole, first_word_invalid = count == columns[width - 2], columns[width - 1] != 0
    if not whole or not 0 < count <= MAX_VALUES:
        return BROKEN, end, 0, 0

    if dialect == ESP_CSI_C6:
        text.read_integers(listed, values[:count])
        clock, placement = columns[C6_TIMESTAMP], newer_placement(values[:count])
    elif is_console:
        text.read_integers(listed, values[:count])
        clock, placement = columns[TIMESTAMP], console_placement(values[:count])
    else:
        ht_40 = columns[SIG_MODE] == 1 and columns[BANDWIDTH] == 1
        clock, placement = columns[TIMESTAMP], older_placement(count, ht_40, columns[SECONDARY_CHANNEL] != 0)
    clock %= CLOCK_PERIOD_US
    if placement == NO_PLACEMENT or (first_word_invalid and FIRST_BINS[placement] < 2):
        return UNSUPPORTED, end, 0, clock
    if not -128 <= columns[RSSI] < 0:
        return NO_RSSI, end, 0, clock

    # The first few subcarriers nearly always show that a packet is not all zero.
    for wanted in (2 * FIRST_BINS[placement] + 8, count):
        _read_values(listed, values[:wanted], dialect)
        for position in BINS[placement, : TONE_COUNTS[placement]]:
            if 2 * position < wanted and (values[2 * position] or values[2 * position + 1]):
                return GOOD, end, placement | -columns[RSSI] << 8 | dialect << 16 | first << 24, clock
    return ALL_ZERO, end, 0, clock


@njit(cache=True)
def _read_values(listed: np.ndarray, values: np.ndarray, dialect: int) -> None:
    text.read_integers(listed, values)
    if dialect == CSI_TOOL:  # some versions print the bytes unsigned
        for i in range(len(values)):
            values[i] = np.int8(values[i])


@njit(cache=True)
def unpack(buffer: np.ndarray, rows: np.ndarray) -> np.ndarray:
    values = np.empty(MAX_VALUES, np.int32)
    tones = DATA_TONES[rows[0, LAYOUT]]
    h = np.empty((len(rows), tones, 1, 1), np.complex64)
    flat = h.reshape(len(rows), -1).view(np.float32)
    for i in range(len(rows)):
        note = rows[i, NOTE]
        placement, rssi, dialect, first = note & 0xFF, -(note >> 8 & 0xFF), note >> 16 & 0xFF, note >> 24
        _, before, size = FIELDS[placement // 2]
        _read_values(buffer[rows[i, START] + first : rows[i, END]], values[: 2 * (before + size)], dialect)
        if placement == EVEN_TONES_IN_BYTES:
            join_bytes(values)
        for tone in range(tones):
            imaginary = 2 * BINS[placement, tone]  # it comes first
            flat[i, 2 * tone], flat[i, 2 * tone + 1] = values[imaginary + 1], values[imaginary]
        scale_to_power(flat[i], tones, 10 ** (rssi / 10))
    return h


FORMAT = Format(
    title="an ESP32 log",
    index=index,
    unpack=unpack,
    subcarrier_hz=SUBCARRIER_HZ.__getitem__,
    keep=copy_records,
    how_to_record="Save the CSI_DATA lines of esp-csi or ESP32-CSI-Tool unchanged, with raw decimal values.",
    advice={
        UNSUPPORTED: (
            "Keep the firmware's default CSI configuration. On a C5 with a router, set CSI_FORCE_LLTF to 1."
        ),
    },
)
