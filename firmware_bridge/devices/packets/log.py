"""Log files to chunks, for any `Format`."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from pathlib import Path

import numpy as np
from numba import njit

from firmware_bridge.device import MAX_CHUNK_SPAN_S, Chunk
from firmware_bridge.devices.packets.decoder import sort_by_link
from firmware_bridge.devices.packets.links import SECOND_TRANSMITTER, Links, LinkSettings
from firmware_bridge.devices.packets.table import (
    BAD_LENGTH,
    BROKEN,
    CLOCK,
    CLOCK_PERIOD_US,
    COLUMNS,
    FAULT,
    FAULTS,
    MAX_GAP_ACROSS_WRAP_US,
    UNKNOWN,
    Format,
    elapsed_us,
    widened,
)
from firmware_bridge.errors import UserError
from firmware_bridge.kinds import device_of, guess_kind

log = logging.getLogger(__name__)

BLOCK_BYTES = 1 << 18
MAX_BYTES_BEFORE_A_RECORD = 1 << 24  # refuses a huge file of another format quickly
MAX_STRAY_SHARE = 0.2  # of a log's records, from other transmitters than its one link's
MAX_JITTER_US = 100_000  # that a sound record's clock may lie outside its neighbours'
CUT_SHORT = "cut short"
NO_BLOCK = (np.empty(0, np.uint8), np.empty((0, COLUMNS), np.int64))


def blocks_of(file: Path) -> Iterator[bytes]:
    try:
        with file.open("rb") as stream:
            while block := stream.read(BLOCK_BYTES):
                yield block
    except OSError as error:
        raise UserError(f"Cannot read {file}: {error.strerror}. Check the path.") from error


def read_log(
    form: Format,
    settings: LinkSettings,
    file: Path,
    start: float | None,
    dropped: Counter[str],
    blocks: Iterable[bytes] | None = None,
) -> Iterator[Chunk]:
    """Chunks of the good records of the chosen links. `blocks` stands in for the file's own bytes."""
    links = Links(settings)
    lost: Counter[str] = Counter()
    clock, now_us, kept, has_restarted = UNKNOWN, 0, 0, False
    indexed = _indexed(form, blocks_of(file) if blocks is None else blocks, dropped)
    for (buffer, table), (_, following) in pairwise(chain(indexed, [NO_BLOCK])):
        _drop_stray_clocks(table, clock, following)
        times_us = np.empty(len(table))
        previous, clock = clock, elapsed_us(table, clock, times_us)
        times_us += now_us
        has_restarted = has_restarted or _warn_of_restart(file, table, previous, times_us)
        now_us = int(times_us[-1])
        if of_links := list(sort_by_link(table, links, lost).values()):
            wanted = np.sort(np.concatenate(of_links))
            kept += len(wanted)
            yield from _chunks(form, buffer, table.take(wanted, axis=0), times_us[wanted], start or 0.0)
    if not kept or lost[FAULTS[BAD_LENGTH]] > kept:
        raise _refusal(form, file, lost)
    if lost[SECOND_TRANSMITTER] > MAX_STRAY_SHARE * (kept + lost[SECOND_TRANSMITTER]):
        raise UserError(
            f"{file} holds several transmitters. Name them with `links` in a configuration; "
            "in a manifest, give the file one row for each, with the transmitter's address as its `name`."
        )
    dropped.update(lost)


def _indexed(
    form: Format, blocks: Iterable[bytes], dropped: Counter[str]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The buffer and the table of each block that holds any row."""
    tail, size, has_record = b"", 0, False
    for block in blocks:
        data = tail + block
        buffer = np.frombuffer(data, np.uint8)
        table, used = form.index(buffer)
        tail, size = data[used:], size + len(block)
        has_record = has_record or (table[:, CLOCK] != UNKNOWN).any()
        if not has_record and size > MAX_BYTES_BEFORE_A_RECORD:
            return
        if len(table):
            table = table.copy()  # lets go of the spare rows
            yield buffer, table
    if tail:
        dropped[CUT_SHORT] += 1


@njit(cache=True)
def _drop_stray_clocks(table: np.ndarray, previous: int, following: np.ndarray) -> None:
    """Mark as broken a row whose clock leaps while its neighbours' agree, as after a digit is lost.

    Taken for a restart and a pause, it would shift the rest of the log against the labels.
    """
    clocks = np.concatenate((table[:, CLOCK], following[:, CLOCK]))
    dated = np.flatnonzero(clocks != UNKNOWN)
    for i in range(len(dated) - 1):
        row = dated[i]
        if row >= len(table):
            break
        step, both_steps = (
            (clocks[row] - previous) % CLOCK_PERIOD_US,
            (clocks[dated[i + 1]] - previous) % CLOCK_PERIOD_US,
        )
        leaps = both_steps + MAX_JITTER_US < step < CLOCK_PERIOD_US - MAX_JITTER_US
        if previous != UNKNOWN and both_steps < MAX_GAP_ACROSS_WRAP_US and leaps:
            table[row, CLOCK], table[row, FAULT] = UNKNOWN, BROKEN
        else:
            previous = clocks[row]


def _warn_of_restart(file: Path, table: np.ndarray, previous: int, times_us: np.ndarray) -> bool:
    """Nothing in a record tells a clock that began again from one that wrapped during a long pause."""
    dated = np.flatnonzero(table[:, CLOCK] != UNKNOWN)
    steps = np.diff(table[dated, CLOCK], prepend=previous)  # from UNKNOWN, a step is forwards
    found = np.flatnonzero((steps < -MAX_JITTER_US) & (steps + CLOCK_PERIOD_US > MAX_GAP_ACROSS_WRAP_US))
    if len(found):
        log.warning(
            "%s: after %.1f s the device restarted, or paused for %.1f minutes. The records that follow "
            "are dated as if no time had passed. If it had, split the log there and give each part a start.",
            file,
            times_us[dated[found[0]]] / 1e6,
            (steps[found[0]] + CLOCK_PERIOD_US) / 60e6,
        )
    return bool(len(found))


def _chunks(
    form: Format, buffer: np.ndarray, rows: np.ndarray, times_us: np.ndarray, start: float
) -> Iterator[Chunk]:
    kept, ends = form.keep(buffer, rows)
    last_rows = _last_rows(rows, times_us)
    first = 0
    for time_us, end in zip(times_us[last_rows].tolist(), ends[last_rows].tolist(), strict=True):
        yield Chunk(start + time_us * 1e-6, kept[first:end].tobytes())
        first = end


@njit(cache=True)
def _last_rows(rows: np.ndarray, times_us: np.ndarray) -> np.ndarray:
    """Where chunks end. A decoder sees only kept rows, so one ends where a dropped row hid a clock step."""
    seen_us = np.empty(len(rows))
    elapsed_us(rows, widened(UNKNOWN), seen_us)
    last = np.ones(len(rows), np.bool_)
    first = 0
    for i in range(1, len(rows)):
        span_us = times_us[i] - times_us[first]
        last[i - 1] = span_us >= MAX_CHUNK_SPAN_S * 1e6 or span_us != seen_us[i] - seen_us[first]
        if last[i - 1]:
            first = i
    return last


def wrong_format(form: Format, file: Path) -> UserError:
    """Why a file that holds not one whole record is refused."""
    if not file.stat().st_size:
        return UserError(f"{file} is empty. {form.how_to_record}")
    kind = guess_kind(file)
    if kind and device_of(kind).title != form.title:
        return UserError(
            f"{file} looks like {device_of(kind).title}, not {form.title}. Set its kind to {kind}."
        )
    if kind:
        return UserError(f"{file} holds no CSI record that is whole. {form.how_to_record}")
    return UserError(f"{file} holds no CSI record, or is not {form.title}. {form.how_to_record}")


def _refusal(form: Format, file: Path, lost: Counter[str]) -> UserError:
    reason = max(lost, key=lost.__getitem__, default=FAULTS[BROKEN])
    if reason == FAULTS[BROKEN]:
        return wrong_format(form, file)
    cure = form.advice.get(FAULTS.index(reason), "Record it again.") if reason in FAULTS else "Check `links`."
    return UserError(f"{file} cannot be used: {lost[reason]} records were dropped ({reason}). {cure}")
