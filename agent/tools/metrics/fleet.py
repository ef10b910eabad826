"""What each device has said on the broker. Nothing in a message can grow the memory without bound."""

import threading
import time
from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Annotated, get_args
from urllib.parse import unquote

import msgspec
from paho.mqtt.client import MQTTMessage

from agent.estimator.fix import State
from agent.runtime.mqtt.connection import Connection
from agent.runtime.mqtt.payloads import decoded
from agent.runtime.mqtt.topics import ROOT

MAX_DEVICES, MAX_BYTES, MAX_NAME = 2000, 1 << 15, 100
DELAY_BUCKETS_S = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5)
STATES = get_args(State)
REFUSALS = ("malformed", "too large", "too many devices")

# These take any word for a state, since a fleet may run newer versions than its exporter.
Label = Annotated[str, msgspec.Meta(max_length=200)]
Count = Annotated[int, msgspec.Meta(ge=0, le=2**53)]
Few = msgspec.Meta(max_length=64)


class Position(msgspec.Struct):
    t: Annotated[float, msgspec.Meta(ge=0, le=1e11)]
    seq: Count
    state: State
    radius95: float | None = None


class Sensor(msgspec.Struct):
    state: Label
    rate_hz: float
    dropped: dict[str, Count] = {}


class Drift(msgspec.Struct):
    level: float
    sense: Label
    advice: Label


class Update(msgspec.Struct):
    bundle: Label
    state: Label


class Status(msgspec.Struct):
    online: bool
    bundle: Label = ""
    frame: Label = ""
    simulated: bool = False
    sensors: Annotated[dict[Label, Sensor], Few] = {}
    senses: Annotated[dict[Label, Label], Few] = {}
    drift: Drift | None = None
    update: Update | None = None
    problems: list[str] = []
    dropped_inputs: dict[str, Count] = {}


@dataclass
class Device:
    heard_t: float  # monotonic; of its newest fix, or else of its first message
    status: Status | None = None
    position: Position | None = None
    fixes: Counter[str] = field(default_factory=Counter)  # by state
    missed: int = 0
    delays: Counter[int] = field(default_factory=Counter)  # by bucket
    delay_sum_s: float = 0.0

    def hear(self, position: Position) -> None:
        if self.position:
            self.missed += max(position.seq - self.position.seq - 1, 0)  # a restart counts from 1 again
        self.position, self.heard_t = position, time.monotonic()
        self.fixes[position.state] += 1
        delay_s = abs(time.time() - position.t)  # a clock that is ahead misleads as much as one behind
        self.delays[bisect_left(DELAY_BUCKETS_S, delay_s)] += 1
        self.delay_sum_s += delay_s


class Fleet:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.refused = Counter(dict.fromkeys(REFUSALS, 0))
        self._devices: dict[tuple[str, str], Device] = {}
        self._lock = threading.Lock()
        for leaf in ("position", "status"):
            connection.subscribe(f"{ROOT}/+/+/{leaf}", self._receive)

    def devices(self) -> dict[tuple[str, str], Device]:
        """A copy, by site and name."""
        with self._lock:
            return {
                key: replace(device, fixes=device.fixes.copy(), delays=device.delays.copy())
                for key, device in self._devices.items()
            }

    def _receive(self, received: MQTTMessage) -> None:
        _, site, name, leaf = map(unquote, received.topic.split("/"))
        with self._lock:
            if leaf == "status" and not received.payload:  # which is how a device is retired
                self._devices.pop((site, name), None)
            elif refusal := self._note((site, name), leaf, received.payload):
                self.refused[refusal] += 1

    def _note(self, key: tuple[str, str], leaf: str, payload: bytes | bytearray) -> str | None:
        if len(payload) > MAX_BYTES or max(map(len, key)) > MAX_NAME:
            return "too large"
        message = decoded(payload, Status) if leaf == "status" else decoded(payload, Position)
        if message is None:
            return "malformed"
        if key not in self._devices:
            if len(self._devices) >= MAX_DEVICES:
                return "too many devices"
            self._devices[key] = Device(time.monotonic())
        device = self._devices[key]
        if isinstance(message, Position):
            device.hear(message)
        else:
            device.status = message
            if not message.online:
                device.position = None
        return None
