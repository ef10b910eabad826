"""Readings may come early, late or out of order. None is used before its time."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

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
            until = now - offset_s
            if not (begun := [batch for batch in batches if batch.t.item(0) <= until]):
                continue
            reading = begun[0].join(begun)
            t = reading.t.tolist()
            if len(begun) > 1 and t != sorted(t):
                reading, t = reading.in_time_order(), sorted(t)
            first, due = bisect_right(t, until - MAX_LATENESS_S - period_s), bisect_right(t, until)
            rest = [reading[due:]] if due < len(t) else []
            batches[:] = rest + [batch for batch in batches if batch.t.item(0) > until]
            if not batches:
                del self._waiting[source]
            if first < due:
                reading = reading if due - first == len(t) else reading[first:due]
                yield replace(reading, t=reading.t + offset_s) if offset_s else reading
