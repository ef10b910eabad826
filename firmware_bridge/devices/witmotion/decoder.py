"""Frames to readings."""

import math
from collections import Counter
from collections.abc import Callable
from itertools import accumulate, pairwise

import numpy as np

from firmware_bridge.axes import body_from_sensor
from firmware_bridge.device import Chunk
from firmware_bridge.devices.witmotion import protocol
from firmware_bridge.devices.witmotion.records import (
    Record,
    clock_step_s,
    field_counts,
    group_records,
    motion_counts,
    pressure_pa,
)
from firmware_bridge.devices.witmotion.settings import WitMotionSettings
from firmware_bridge.logs.units import PRESSURE_RANGE_HPA
from firmware_bridge.readings import Inertial, Magnetic, Pressure, Reading

SATURATED_COUNTS = 32767
SATURATED = "zero or saturated field"


class WitMotionDecoder:
    """A chunk holds whole frames. From a live sensor, the first names the magnetometer's type."""

    def __init__(self, settings: WitMotionSettings) -> None:
        self.dropped: Counter[str] = Counter()
        self._settings = settings
        self._newest_t = -math.inf

    def decode(self, chunk: Chunk) -> list[Reading]:
        _, frames = protocol.split_frames(chunk.data, self.dropped)
        records = list(group_records(frames))
        if not records:
            if chunk.data and not frames:
                self.dropped[protocol.BROKEN_FRAME] += 1
            return []
        times = self._date(records, chunk.t)
        name, mount = self._settings.name, self._settings.mount
        readings: list[Reading] = []

        t, counts = _gather(times, records, self._valid_field)
        if len(t):
            field_ut = self._settings.iron.correct(counts * self._ut_per_count(frames[0]))
            readings.append(Magnetic(t=t, name=name, mount=mount, field_ut=body_from_sensor(field_ut, mount)))

        t, counts = _gather(times, records, motion_counts)
        if len(t):
            acceleration = body_from_sensor(counts[:, :3] * protocol.M_S2_PER_COUNT, mount)
            rotation = body_from_sensor(counts[:, 3:] * protocol.RAD_S_PER_COUNT, mount)
            readings.append(
                Inertial(t=t, name=name, mount=mount, acceleration=acceleration, rotation=rotation)
            )

        t, pascals = _gather(times, records, self._valid_pressure)
        if len(t):
            readings.append(Pressure(t=t, name=name, hpa=pascals[:, 0] / 100))
        return readings

    def _date(self, records: list[Record], newest_t: float) -> np.ndarray:
        steps = [clock_step_s(*pair) or self._settings.period_s for pair in pairwise(records)]
        elapsed = np.array([*accumulate(steps, initial=0.0)])
        times = newest_t - (elapsed[-1] - elapsed)
        if times[0] <= self._newest_t < newest_t:  # the chunk before this one arrived late
            times = np.linspace(self._newest_t, newest_t, len(records) + 1)[1:]
        self._newest_t = newest_t
        return times

    def _valid_field(self, record: Record) -> tuple[int, ...] | None:
        counts = field_counts(record)
        if counts and not 0 < max(map(abs, counts)) < SATURATED_COUNTS:
            self.dropped[SATURATED] += 1
            return None
        return counts

    def _valid_pressure(self, record: Record) -> tuple[int, ...] | None:
        pascals = pressure_pa(record)
        if pascals and not PRESSURE_RANGE_HPA[0] <= pascals[0] / 100 <= PRESSURE_RANGE_HPA[1]:
            self.dropped["impossible pressure"] += 1
            return None
        return pascals

    def _ut_per_count(self, first_frame: bytes) -> float:
        stated = protocol.UT_PER_COUNT.get(protocol.magnetometer_in(first_frame) or 0)
        return self._settings.ut_per_count or stated or protocol.UT_PER_COUNT[protocol.USUAL_MAGNETOMETER]


def _gather(
    times: np.ndarray, records: list[Record], counts_in: Callable[[Record], tuple[int, ...] | None]
) -> tuple[np.ndarray, np.ndarray]:
    found = {row: counts for row, record in enumerate(records) if (counts := counts_in(record))}
    return times.take(list(found)), np.array(list(found.values()), float)
