"""Readings may come early, late or out of order. None is used before its time."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from firmware_bridge.readings import Inertial, Odometry, Reading

MAX_LATENESS_S = 10.0


class Inbox:
    def __init__(self) -> None:
        self._waiting: dict[tuple, list[Reading]] = defaultdict(list)

    def put(self, reading: Reading) -> None:
        self._waiting[reading.source].append(reading)

    def copy_from(self, other: "Inbox") -> None:
        self._waiting.update({source: list(batches) for source, batches in other._waiting.items()})

    def take(self, now: float, period_s: float, odometry_offset_s: float) -> Iterator[Reading]:
        """One batch for each source that has any due. Attitude comes before the field that it levels."""
        for source in sorted(self._waiting, key=lambda source: source[0] is not Inertial):
            batches, offset_s = self._waiting[source], odometry_offset_s if source[0] is Odometry else 0.0
            if not batches or min([batch.t.item(0) for batch in batches]) + offset_s > now:
                continue
            reading = batches[0].join(batches)
            if len(batches) > 1 and (reading.t[1:] < reading.t[:-1]).any():
                reading = reading[np.argsort(reading.t, kind="stable")]
            t, until = reading.t.tolist(), now - offset_s
            first, due = bisect_right(t, until - MAX_LATENESS_S - period_s), bisect_right(t, until)
            batches[:] = [reading[due:]] if due < len(t) else []
            if first < due:
                reading = reading if due - first == len(t) else reading[first:due]
                yield replace(reading, t=reading.t + offset_s) if offset_s else reading
