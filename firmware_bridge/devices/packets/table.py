"""The table of records that a format's `index` makes of a buffer, and the clock that runs through it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit
from numba.extending import register_jitable

# The columns, all int64. Compiled kernels keep these values, so clear __pycache__ after changing one.
START, END = 0, 1  # the record's bytes
CLOCK = 2  # the device's microseconds, modulo 2³², or UNKNOWN
ADDRESS = 3  # the transmitter's, or UNKNOWN
LAYOUT = 4  # the format's own number for a set of subcarriers and antennas
FAULT = 5  # an index into FAULTS
NOTE = 6  # anything that `index` found out and `unpack` would rather not work out again
COLUMNS = 7
UNKNOWN = -1

GOOD, BROKEN, ALL_ZERO, NO_RSSI, BAD_LENGTH, UNSUPPORTED = range(6)
FAULTS = (
    "",
    "broken record",
    "all-zero CSI",
    "no signal strength",
    "length does not fit the format",
    "unsupported chip or packet format",
)

CLOCK_PERIOD_US = 1 << 32
MAX_GAP_ACROSS_WRAP_US = 60_000_000  # a longer one is taken for a restart of the clock
STEP_BACK_US = 1000  # the time taken to have passed when the clock steps back

# In a kernel, arithmetic on bytes stays unsigned, even through `int`, unless they are widened first.
widened: Callable[[Any], int] = np.int64  # type: ignore[assignment]


# What `read_with` returns: the bytes used and each row's time. If the rows are all good and alike, then their
# address, layout and `Csi.h`; if not, their table.
Read = tuple[int, np.ndarray, int, int, np.ndarray | None, np.ndarray | None]


@dataclass(frozen=True, kw_only=True)
class Format:
    """How one device lays out its records. Buffers are uint8 arrays."""

    title: str
    # buffer -> its table, and how many bytes that covers; the rest is the start of a record yet to come.
    index: Callable[[np.ndarray], tuple[np.ndarray, int]]
    # (buffer, good rows of one layout) -> their `Csi.h`
    unpack: Callable[[np.ndarray, np.ndarray], np.ndarray]
    subcarrier_hz: Callable[[int], np.ndarray]  # of a layout
    # (buffer, good rows) -> the bytes that a take keeps of them, and where each row ends
    keep: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
    how_to_record: str  # for a log with no CSI in it
    advice: dict[int, str]  # for a log whose records have this fault
    # `read_with` this format's functions, as one kernel: each call into Numba costs more than a packet.
    read: Callable[[bytes, float], Read] | None = None


@njit(inline="always")
def read_with(index: Callable, unpack: Callable, data: bytes, newest_t: float) -> Read:
    """Find and date the records, and unpack them unless they have to be sorted first."""
    buffer = np.frombuffer(data, np.uint8)
    table, used = index(buffer)
    t = np.empty(len(table))
    if _date(table, newest_t, t):
        return used, t, table[0, ADDRESS], table[0, LAYOUT], unpack(buffer, table), None
    return used, t, UNKNOWN, UNKNOWN, None, table


@njit(cache=True)
def _date(table: np.ndarray, newest_t: float, t: np.ndarray) -> bool:
    """Fill in `t`. Returns whether there are rows, all good and alike."""
    if len(table) == 0:
        return False
    elapsed_us(table, widened(UNKNOWN), t)
    all_alike, newest_us = table[0, FAULT] == GOOD, t[-1]
    for row in range(len(table)):
        t[row] = newest_t - (newest_us - t[row]) * 1e-6
        all_alike &= alike(table, 0, row)
    return all_alike


@register_jitable
def alike(table: np.ndarray, one: int, other: int) -> bool:
    return (
        table[one, ADDRESS] == table[other, ADDRESS]
        and table[one, LAYOUT] == table[other, LAYOUT]
        and table[one, FAULT] == table[other, FAULT]
    )


@register_jitable
def add_row(
    table: np.ndarray, n: int, start: int, end: int, clock: int, address: int, layout: int, fault: int
) -> int:
    """Write row `n` and return the new count. Each `index` sizes its table for its shortest record."""
    if n >= len(table):
        raise IndexError("the table of records is full")
    table[n, START], table[n, END], table[n, CLOCK] = start, end, clock
    table[n, ADDRESS], table[n, LAYOUT], table[n, FAULT] = address, layout, fault
    return n + 1


@register_jitable
def add_gap(table: np.ndarray, n: int, start: int, end: int, fault: int) -> int:
    """Note bytes that are no record. Gaps with no record between them count as one."""
    if n > 0 and table[n - 1, CLOCK] == UNKNOWN:
        table[n - 1, END] = end
        return n
    return add_row(table, n, start, end, UNKNOWN, UNKNOWN, 0, fault)


@njit(cache=True)
def elapsed_us(table: np.ndarray, previous: int, elapsed: np.ndarray) -> int:
    """Fill in each row's time since the clock read `previous` (or row 0). Returns the last reading."""
    total = 0
    for row in range(len(table)):
        clock = table[row, CLOCK]
        if clock != UNKNOWN:
            if previous != UNKNOWN:
                step = clock - previous
                if step < 0:
                    step += CLOCK_PERIOD_US
                    if step > MAX_GAP_ACROSS_WRAP_US:
                        step = STEP_BACK_US
                elif step > CLOCK_PERIOD_US - MAX_GAP_ACROSS_WRAP_US:  # a step back across the wrap
                    step = STEP_BACK_US
                total += step
            previous = clock
        elapsed[row] = total
    return previous


@njit(cache=True)
def copy_records(buffer: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The records' bytes end to end, and where each ends."""
    ends = np.cumsum(rows[:, END] - rows[:, START])
    kept = np.empty(ends[-1], np.uint8)
    at = 0
    for row in rows:
        at = copy_bytes(buffer[row[START] : row[END]], kept, at)
    return kept, ends


@register_jitable
def copy_bytes(source: np.ndarray, target: np.ndarray, at: int) -> int:
    """Copy to `target[at:]` and return the end. This loop vectorises; Numba's slice assignment does not."""
    window = target[at : at + len(source)]
    for i in range(len(window)):
        window[i] = source[i]
    return at + len(window)


@register_jitable
def little_endian(buffer: np.ndarray, at: int, size: int) -> int:
    value = 0
    for i in range(size):
        value |= widened(buffer[at + i]) << (8 * i)
    return value


@register_jitable
def big_endian(buffer: np.ndarray, at: int, size: int) -> int:
    value = 0
    for i in range(size):
        value = value << 8 | widened(buffer[at + i])
    return value


@njit(cache=True)
def scale_to_power(values: np.ndarray, subcarriers: int, power_mw: float) -> None:
    """Scale one packet's flat float32 pairs so that |h|², averaged over subcarriers, sums to `power_mw`."""
    gain = np.float32(np.sqrt(subcarriers * power_mw / _energy(values)))
    for i in range(len(values)):
        values[i] *= gain


@njit(cache=True, fastmath={"reassoc"})
def _energy(values: np.ndarray) -> float:
    energy = np.float32(0)
    for i in range(len(values)):
        energy += values[i] * values[i]
    return float(energy)
