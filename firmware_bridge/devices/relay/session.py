"""Which of a relay's reports to believe, and when their records were made. It has no clock or socket."""

import math
import secrets
from collections import Counter

from firmware_bridge.devices.relay.wire import TOKEN_BYTES, Report

SILENCE_S = 2.0  # ends a session
MAX_ROUND_TRIP_S = 1.0  # so a record is never older, and holding datagrams back cannot shift its time far
MAX_DRIFT = 2e-4  # between two quartz clocks

LOST = "lost on the way from the relay"
LATE = "over a second late from the relay"
REPLAYED = "relayed twice, out of order or in an earlier session"
SECOND_RELAY = "from a second relay with the same key"


class Offset:
    """The relay's clock less ours, from the exchange that bounds it best, as in NTP (RFC 5905, 8 and 10)."""

    def __init__(self) -> None:
        self.seconds, self.round_trip_s, self._measured_t = 0.0, math.inf, 0.0

    def measure(self, report: Report, now: float) -> float:
        """Returns this exchange's round trip."""
        outward_s = (report.heard_us - report.answered_us) / 1e6
        back_s = now - report.sent_us / 1e6
        round_trip_s = outward_s + back_s
        if round_trip_s <= self.round_trip_s + 2 * MAX_DRIFT * (now - self._measured_t):
            self.seconds, self._measured_t = (outward_s - back_s) / 2, now
            self.round_trip_s = max(round_trip_s, 0.0)
        # Nothing arrives before it is sent. This catches a clock that jumped, as in a short suspend.
        self.seconds = min(max(self.seconds, -back_s), outward_s)
        return round_trip_s


class Session:
    """A report counts only if it repeats our random token, so none from before the session can be replayed.

    The first run of a relay to do so has the session to itself, and its serials must rise.
    """

    def __init__(self, dropped: Counter[str]) -> None:
        self._dropped = dropped
        self._run: bytes | None = None
        self._records = 0  # as of the last report of `_run`. Both outlast a session, so an outage is counted.
        self._begin()

    def _begin(self) -> None:
        self.token, self.offset = secrets.token_bytes(TOKEN_BYTES), Offset()
        self.is_open, self._serial, self._heard_t = False, -1, math.inf

    def expire(self, now: float) -> None:
        if now - self._heard_t > SILENCE_S:
            self._begin()

    def may_join(self, report: Report) -> bool:
        return not self.is_open or report.run == self._run

    def admit(self, report: Report, now: float) -> float | None:
        """The report's time on our clock, or None if it is not to be used."""
        if reason := self._why_not_fresh(report) or self._take(report, now):
            if report.record:
                self._dropped[reason] += 1
            return None
        return min(report.sent_us / 1e6 - self.offset.seconds, now)

    def _why_not_fresh(self, report: Report) -> str | None:
        if report.session != self.token:
            return REPLAYED
        if not self.may_join(report):
            return SECOND_RELAY
        return REPLAYED if report.serial <= self._serial else None

    def _take(self, report: Report, now: float) -> str | None:
        """A fresh report keeps the session and the counts going, even if it is too late to be used."""
        if report.run == self._run and (missing := report.records - bool(report.record) - self._records) > 0:
            self._dropped[LOST] += missing
        self._run, self._records = report.run, report.records
        self.is_open, self._serial, self._heard_t = True, report.serial, now
        return LATE if self.offset.measure(report, now) > MAX_ROUND_TRIP_S else None
