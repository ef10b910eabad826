"""A robot's own IMU and magnetometer, whose readings come over MQTT and go on as chunks of tables."""

import math
import threading
import time
from collections import Counter, deque
from functools import partial

import msgspec
from paho.mqtt.client import MQTTMessage

from agent.config import Config, Stream
from agent.runtime.feed import Feed, feeds_for
from agent.runtime.mqtt.connection import Connection
from agent.runtime.mqtt.inputs import MAX_WAITING, Refused, corrected_time, parsed
from agent.runtime.mqtt.messages import Field, Imu
from agent.runtime.mqtt.odometry_checks import ClockOffset
from agent.runtime.mqtt.topics import device_topic, level
from firmware_bridge.device import MAX_CHUNK_SPAN_S, Chunk
from firmware_bridge.logs.tables import table_chunk
from firmware_bridge.origin import Origin

SCHEMAS: dict[str, type[Imu | Field]] = {"imu": Imu, "magnetic": Field}  # by kind
# A field in tesla or gauss, or an acceleration in g, stays below these. A magnet or a bump does not.
WEAKEST_FIELD_UT, WEAKEST_ACCELERATION = 1.0, 2.0
ADVICE = "Start the broker and what publishes there, such as the ROS node, and check its units and its clock."


def sensor_topic(config: Config, stream: Stream) -> str:
    name = stream.settings.name
    return device_topic(config.site, config.device, f"{stream.kind}/{level(name)}" if name else stream.kind)


def sensor_feeds(config: Config, streams: list[Stream]) -> list[Feed]:
    """One for each of the configuration's `streams`, be it hardware, a log or a topic."""
    subscribed = [stream for stream in streams if stream.kind in SCHEMAS and not stream.settings.file]
    attached = feeds_for([stream for stream in streams if stream not in subscribed])
    return attached + [Feed(stream, partial(Subscription, config, stream)) for stream in subscribed]


class Subscription:
    """A transport. Its connection is its own, so the sensor also works where no agent runs."""

    can_wait = True

    def __init__(self, config: Config, stream: Stream) -> None:
        self.dropped: Counter[str] = Counter()
        self.origin = Origin(sensor_topic(config, stream), ADVICE, is_cut_off=True)
        self._schema = SCHEMAS[stream.kind]
        self._clock, self._newest_t = ClockOffset(), -math.inf
        self._rows: deque[tuple[float, ...]] = deque()
        self._arrived = threading.Condition()
        self._connection = Connection(config.mqtt, is_needed=False)  # the sensor's health tells of silence
        self._connection.subscribe(sensor_topic(config, stream), self._receive)
        self._connection.start()

    def read(self, timeout_s: float) -> Chunk | None:
        with self._arrived:
            if not self._arrived.wait_for(lambda: self._rows, timeout_s):
                return None
            rows = [self._rows.popleft()]
            while self._rows and self._rows[0][0] - rows[0][0] < MAX_CHUNK_SPAN_S:
                rows.append(self._rows.popleft())
        return table_chunk(**dict(zip(self._schema.__struct_fields__, zip(*rows, strict=True), strict=True)))

    def close(self) -> None:
        self._connection.close()

    def _receive(self, message: MQTTMessage) -> None:
        try:
            row = self._row(message)
        except Refused as reason:
            self.dropped[str(reason)] += 1
            return
        with self._arrived:
            self._rows.append(row)
            if len(self._rows) > MAX_WAITING:
                self._rows.popleft()
                self.dropped["too many"] += 1
            self._arrived.notify()

    def _row(self, message: MQTTMessage) -> tuple[float, ...]:
        sent = parsed(message, self._schema)
        _, *values = msgspec.structs.astuple(sent)
        if math.hypot(*values[:3]) < (WEAKEST_FIELD_UT if self._schema is Field else WEAKEST_ACCELERATION):
            raise Refused("too weak for its unit")
        t = corrected_time(message, sent.t, time.monotonic(), self._clock)
        if t <= self._newest_t:
            raise Refused("out of order")
        self._newest_t = t
        return t, *values
