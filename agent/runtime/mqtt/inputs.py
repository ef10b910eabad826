"""Messages from the robot: checked, dated on our clock, and queued."""

import math
import time
from collections import Counter, deque
from functools import partial

from paho.mqtt.client import MQTTMessage

from agent.config import Config
from agent.runtime.clock import monotonic_from_unix
from agent.runtime.mqtt.connection import Connection
from agent.runtime.mqtt.messages import Anchor, AnchorPose, Hint, Input, Odometry, Pose
from agent.runtime.mqtt.odometry_checks import ClockOffset, HeadingUnit
from agent.runtime.mqtt.payloads import decoded
from agent.runtime.mqtt.topics import device_topic

SCHEMAS: dict[str, type[Input | Anchor]] = {
    "odometry": Odometry,
    "pose": Pose,
    "hint": Hint,
    "anchor": Anchor,
}
MAX_BYTES = 4096
MAX_AGE_S, MAX_LEAD_S = 5.0, 1.0
MAX_ODOMETRY_OFFSET_S = 6.5  # either way; within it, the offset of its clock is measured
MAX_WAITING = 1000
# Between two reports, a body may travel this far, plus what this speed allows.
MAX_STEP_M, MAX_SPEED = 1.0, 20.0


class Inputs:
    def __init__(self, config: Config, connection: Connection, leaves: tuple[str, ...]) -> None:
        self.dropped: Counter[str] = Counter()
        self._waiting: deque[tuple[float, Input]] = deque(maxlen=MAX_WAITING)
        self._last: dict[type[Input], tuple[float, Input]] = {}
        self._docks = {dock.name: dock for dock in config.dock}
        self._clock, self._heading_unit = ClockOffset(), HeadingUnit()
        for leaf in leaves:
            connection.subscribe(device_topic(config.site, config.device, leaf), partial(self._receive, leaf))

    @property
    def clock_offset_s(self) -> float:
        """By how much odometry's stamps are behind our clock. `take` has corrected a large offset already."""
        return self._clock.seconds

    @property
    def problems(self) -> list[str]:
        """With odometry, as sentences for the status."""
        return [problem for problem in (self._clock.problem, self._heading_unit.problem) if problem]

    def take(self) -> list[tuple[float, Input]]:
        """Each message that has arrived, with its time on the monotonic clock."""
        return [self._waiting.popleft() for _ in range(len(self._waiting))]

    def _receive(self, leaf: str, message: MQTTMessage) -> None:
        if fault := self._queue(SCHEMAS[leaf], message):
            self.dropped[f"{leaf}: {fault}"] += 1

    def _queue(self, schema: type[Input | Anchor], message: MQTTMessage) -> str | None:
        now = time.monotonic()
        if len(message.payload) > MAX_BYTES:
            return "too large"
        sent: Input | Anchor | None = decoded(message.payload, schema)
        if sent is None:
            return "malformed"
        if (pose := self._placed(sent) if isinstance(sent, Anchor) else sent) is None:
            return "unknown dock"
        t = now if pose.t is None else monotonic_from_unix(pose.t)
        max_age_s, max_lead_s = (
            (MAX_ODOMETRY_OFFSET_S,) * 2 if schema is Odometry else (MAX_AGE_S, MAX_LEAD_S)
        )
        if now - t > max_age_s or (message.retain and pose.t is None):
            return "stale"
        if t - now > max_lead_s:
            return "from the future"
        if isinstance(pose, Odometry):
            if not message.retain:  # which may have waited any time
                self._clock.measure(t, now)
            t = now if pose.t is None else self._clock.corrected(t, now)
            self._heading_unit.hear(t, pose)
        else:
            t = min(t, now)
        if schema in (Odometry, Pose) and self._has_jumped(t, pose):
            return "a jump"
        is_full = len(self._waiting) == MAX_WAITING
        self._waiting.append((t, pose))  # which pushes the oldest out
        return "too many" if is_full else None

    def _placed(self, anchor: Anchor) -> AnchorPose | None:
        spot = anchor if anchor.dock is None else self._docks.get(anchor.dock)
        if spot is None or spot.x is None or spot.y is None:
            return None
        heading = spot.heading if anchor.heading is None else anchor.heading
        return AnchorPose(t=anchor.t, x=spot.x, y=spot.y, heading=heading, floor=spot.floor or anchor.floor)

    def _has_jumped(self, t: float, pose: Input) -> bool:
        """Since the last report, dropped or not: so a source that was reset loses one message only."""
        last_t, last = self._last.get(type(pose), (t, pose))
        self._last[type(pose)] = t, pose
        if isinstance(pose, Pose) and isinstance(last, Pose) and pose.floor != last.floor:
            return False  # floors need not line up
        return math.hypot(pose.x - last.x, pose.y - last.y) > MAX_STEP_M + MAX_SPEED * abs(t - last_t)
