"""Logs: the bytes of the serial line, as they came."""

import logging
import math
from collections import Counter
from collections.abc import Iterator
from itertools import groupby, islice
from pathlib import Path
from statistics import median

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
    motion_counts,
    record_bytes,
    time_of_day_ms,
)
from firmware_bridge.devices.witmotion.settings import DEFAULT_RATE_HZ, WitMotionSettings
from firmware_bridge.errors import UserError

log = logging.getLogger(__name__)

BLOCK_BYTES = 1 << 16
LIKELY_UT = (20, 120)
FIELDS_TO_JUDGE_SCALE = 1000


def read_log(
    settings: WitMotionSettings, file: Path, start: float | None, dropped: Counter[str]
) -> Iterator[Chunk]:
    scale_frame = _scale_frame(settings, file)
    dated = _date(group_records(_frames(file, dropped)), settings, file)
    for _, group in groupby(dated, lambda item: item[0] // MAX_CHUNK_SPAN_S):
        times, records = zip(*group, strict=True)
        yield Chunk((start or 0.0) + times[-1], scale_frame + record_bytes(records))


def _scale_frame(settings: WitMotionSettings, file: Path) -> bytes:
    """The frame that names the magnetometer's type, from anywhere in the log. Empty if there is none."""
    fields = filter(None, map(field_counts, group_records(_frames(file, Counter()))))
    strengths = [math.hypot(*counts) for counts in islice(fields, FIELDS_TO_JUDGE_SCALE)]
    if not strengths:
        problem = (
            f"{file} holds no magnetic field. Switch the field on in the sensor's output, "
            "or record with `wayfix survey`, which also polls the Bluetooth models for it."
        )
        if not any(map(motion_counts, group_records(_frames(file, Counter())))):
            raise UserError(problem)
        log.warning("%s", problem)
    if not strengths or settings.ut_per_count:
        return b""

    strength_ut = {type_: median(strengths) * scale for type_, scale in UT_PER_COUNT.items()}
    likely = {type_ for type_, ut in strength_ut.items() if LIKELY_UT[0] < ut < LIKELY_UT[1]}
    answers = {type_: f for f in _frames(file, Counter()) if (type_ := magnetometer_in(f)) is not None}
    for type_, frame in answers.items():
        # Only the BLE family says which register an answer is for, and the maker's programs read many.
        if frame[1] == Frame.BLE_REGISTERS or (len(answers) == 1 and type_ in likely):
            return frame
    if others := likely & answers.keys() - {USUAL_MAGNETOMETER}:
        log.warning("%s may be from a magnetometer of type %d. If so, set ut_per_count.", file, min(others))
    elif USUAL_MAGNETOMETER not in likely:
        usual_ut = strength_ut[USUAL_MAGNETOMETER]
        log.warning("%s gives an unlikely %.0f µT at the usual scale. Set ut_per_count.", file, usual_ut)
    return b""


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
        if time_of_day_ms(record) is not None:
            clocked, clocked_t = record, t
        yield t, record
    if not clock_ran and settings.rate_hz is None:
        log.warning(
            "%s has no clock, so it is taken to be %d Hz. If not, set rate_hz.", file, DEFAULT_RATE_HZ
        )
