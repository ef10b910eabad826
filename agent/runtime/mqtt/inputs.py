"""Messages from the robot: checked, dated on our clock, and queued."""

import math
import time
from collections import Counter, deque
from functools import partial

from paho.mqtt.client import MQTTMessage

from agent.config import Config
from agent.runtime.clock import monotonic_from_unix
from agent.runtime.mqtt.connection import Connection
from agent.runtime.mqtt.messages import Hint, Odometry, Pose
from agent.runtime.mqtt.payloads import decoded
from agent.runtime.mqtt.topics import device_topic

SCHEMAS: dict[str, type[Pose]] = {"odometry": Odometry, "pose": Pose, "hint": Hint}
MAX_BYTES = 4096
MAX_AGE_S, MAX_LEAD_S = 5.0, 1.0
MAX_WAITING = 1000
# Between two reports, a body may travel this far, plus what this speed allows.
MAX_STEP_M, MAX_SPEED = 1.0, 20.0


class Inputs:
    def __init__(self, config: Config, connection: Connection, leaves: tuple[str, ...]) -> None:
        self.dropped: Counter[str] = Counter()
        self._waiting: deque[tuple[float, Pose]] = deque(maxlen=MAX_WAITING)
        self._last: dict[type[Pose], tuple[float, Pose]] = {}
        for leaf in leaves:
            connection.subscribe(device_topic(config.site, config.device, leaf), partial(self._receive, leaf))

    def take(self) -> list[tuple[float, Pose]]:
        """Each message that has arrived, with its time on the monotonic clock."""
        return [self._waiting.popleft() for _ in range(len(self._waiting))]

    def _receive(self, leaf: str, message: MQTTMessage) -> None:
        if fault := self._queue(SCHEMAS[leaf], message):
            self.dropped[f"{leaf}: {fault}"] += 1

    def _queue(self, schema: type[Pose], message: MQTTMessage) -> str | None:
        now = time.monotonic()
        if len(message.payload) > MAX_BYTES:
            return "too large"
        if (pose := decoded(message.payload, schema)) is None:
            return "malformed"
        t = now if pose.t is None else monotonic_from_unix(pose.t)
        if now - t > MAX_AGE_S or (message.retain and pose.t is None):
            return "stale"
        if t - now > MAX_LEAD_S:
            return "from the future"
        if schema is not Hint and self._has_jumped(t, pose):
            return "a jump"
        is_full = len(self._waiting) == MAX_WAITING
        self._waiting.append((min(t, now), pose))  # which pushes the oldest out
        return "too many" if is_full else None

    def _has_jumped(self, t: float, pose: Pose) -> bool:
        """Since the last report, dropped or not: so a source that was reset loses one message only."""
        last_t, last = self._last.get(type(pose), (t, pose))
        self._last[type(pose)] = t, pose
        return math.hypot(pose.x - last.x, pose.y - last.y) > MAX_STEP_M + MAX_SPEED * abs(t - last_t)
