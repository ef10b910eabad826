"""Logs: the bytes of the serial line, as they came."""

import logging
import math
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from firmware_bridge.device import MAX_CHUNK_SPAN_S, Chunk
from firmware_bridge.devices.witmotion.protocol import (
    USUAL_MAGNETOMETER,
    UT_PER_COUNT,
    Frame,
    Framer,
    family_of,
    magnetometer_in,
)
from firmware_bridge.devices.witmotion.records import (
    Record,
    clock_step_s,
    field_counts,
    group_records,
    record_bytes,
)
from firmware_bridge.devices.witmotion.settings import DEFAULT_RATE_HZ, WitMotionSettings
from firmware_bridge.errors import UserError

log = logging.getLogger(__name__)

BLOCK_BYTES = 1 << 16
LIKELY_UT = (20, 120)


def read_log(
    settings: WitMotionSettings, file: Path, start: float | None, dropped: Counter[str]
) -> Iterator[Chunk]:
    # Only the BLE family says which register an answer is for.
    scale_frame = b""
    first_field = None

    def frames() -> Iterator[bytes]:
        nonlocal scale_frame
        for frame in _frames(file, dropped):
            if frame[1] == Frame.BLE_REGISTERS and magnetometer_in(frame):
                scale_frame = frame
            yield frame

    dated = _date(group_records(frames()), settings, file)
    for _, group in groupby(dated, lambda item: item[0] // MAX_CHUNK_SPAN_S):
        times, records = zip(*group, strict=True)
        first_field = first_field or next(filter(None, map(field_counts, records)), None)
        yield Chunk((start or 0.0) + times[-1], scale_frame + record_bytes(records))
    if first_field is None:
        raise UserError(
            f"{file} holds no magnetic field. Switch the field on in the sensor's output, "
            "or record with `wayfix survey`, which also polls the Bluetooth models for it."
        )
    strength_ut = math.hypot(*first_field) * UT_PER_COUNT[USUAL_MAGNETOMETER]
    if not (settings.ut_per_count or scale_frame or LIKELY_UT[0] < strength_ut < LIKELY_UT[1]):
        log.warning("%s gives an unlikely %.0f µT at the usual scale. Set ut_per_count.", file, strength_ut)


def _frames(file: Path, dropped: Counter[str]) -> Iterator[bytes]:
    with file.open("rb") as stream:
        block = stream.read(BLOCK_BYTES)
        family = family_of(block)
        if family is None:
            raise UserError(
                f"{file} holds no WitMotion frames. A log is the serial line's own bytes, "
                "captured at the sensor's baud rate."
            )
        framer = Framer(family, dropped)
        while block:
            yield from framer.feed(block)
            block = stream.read(BLOCK_BYTES)
        yield from framer.feed(b"", last=True)


def _date(
    records: Iterator[Record], settings: WitMotionSettings, file: Path
) -> Iterator[tuple[float, Record]]:
    """Seconds since the first record. Where the clock is missing or jumps, the period bridges the gap."""
    t = clocked_t = 0.0
    clocked: Record = {}  # the last record with a clock
    clock_ran = False
    for count, record in enumerate(records):
        step_s = clock_step_s(clocked, record)
        if step_s and clocked_t + step_s > t:
            t, clock_ran = clocked_t + step_s, True
        elif count:
            t += settings.period_s
        if Frame.CLOCK in record:
            clocked, clocked_t = record, t
        yield t, record
    if not clock_ran and settings.rate_hz is None:
        log.warning(
            "%s has no clock, so it is taken to be %d Hz. If not, set rate_hz.", file, DEFAULT_RATE_HZ
        )
