"""Messages from the robot: checked, dated on our clock, and queued."""

import math
import time
from collections import Counter, deque
from functools import partial
from typing import TypeVar

from paho.mqtt.client import MQTTMessage

from agent.config import Config
from agent.runtime.clock import monotonic_from_unix
from agent.runtime.mqtt.connection import Connection
from agent.runtime.mqtt.messages import Anchor, AnchorPose, Hint, Input, Odometry, Pose
from agent.runtime.mqtt.odometry_checks import ClockOffset, HeadingUnit
from agent.runtime.mqtt.payloads import decoded
from agent.runtime.mqtt.ros_json import translated
from agent.runtime.mqtt.topics import device_topic

T = TypeVar("T")

SCHEMAS: dict[str, type[Input | Anchor]] = {
    "odometry": Odometry,
    "pose": Pose,
    "hint": Hint,
    "anchor": Anchor,
}
MAX_BYTES = 4096
MAX_AGE_S, MAX_LEAD_S = 5.0, 1.0
MAX_OFFSET_S = 6.5  # of a stream's clock, either way; within it, the offset is measured
MAX_WAITING = 1000
# Between two reports, a body may travel this far, plus what this speed allows.
MAX_STEP_M, MAX_SPEED = 1.0, 20.0


class Refused(Exception):
    """A message is dropped. The text is the reason under which it is counted."""


def parsed(message: MQTTMessage, schema: type[T]) -> T:
    """From our own JSON, or from ROS's."""
    if len(message.payload) > MAX_BYTES:
        raise Refused("too large")
    if (sent := decoded(message.payload, schema) or translated(message.payload, schema)) is None:
        raise Refused("malformed")
    return sent


def corrected_time(message: MQTTMessage, stamp: float | None, now: float, clock: ClockOffset) -> float:
    """On our clock, for one of a steady stream of messages, whose own clock can therefore be measured."""
    t = _dated(message, stamp, now, MAX_OFFSET_S, MAX_OFFSET_S)
    if not message.retain:  # which may have waited any time
        clock.measure(t, now)
    return now if stamp is None else clock.corrected(t, now)


def _dated(
    message: MQTTMessage, stamp: float | None, now: float, max_age_s: float, max_lead_s: float
) -> float:
    t = now if stamp is None else monotonic_from_unix(stamp)
    if now - t > max_age_s or (message.retain and stamp is None):
        raise Refused("stale")
    if t - now > max_lead_s:
        raise Refused("from the future")
    return t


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
        try:
            self._queue(SCHEMAS[leaf], message)
        except Refused as reason:
            self.dropped[f"{leaf}: {reason}"] += 1

    def _queue(self, schema: type[Input | Anchor], message: MQTTMessage) -> None:
        now = time.monotonic()
        sent: Input | Anchor = parsed(message, schema)
        if (pose := self._placed(sent) if isinstance(sent, Anchor) else sent) is None:
            raise Refused("unknown dock")
        if isinstance(pose, Odometry):
            t = corrected_time(message, pose.t, now, self._clock)
            self._heading_unit.hear(t, pose)
        else:
            t = min(_dated(message, pose.t, now, MAX_AGE_S, MAX_LEAD_S), now)
        if schema in (Odometry, Pose) and self._has_jumped(t, pose):
            raise Refused("a jump")
        is_full = len(self._waiting) == MAX_WAITING
        self._waiting.append((t, pose))  # which pushes the oldest out
        if is_full:
            raise Refused("too many")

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
