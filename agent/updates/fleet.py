"""The operator's connection to a site's devices."""

import math
import queue
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Literal, Self, TypeVar
from urllib.parse import unquote

import msgspec
from paho.mqtt.client import MQTTMessage

from agent.config import Mqtt
from agent.runtime.mqtt.connection import Connection
from agent.runtime.mqtt.messages import Update
from agent.runtime.mqtt.payloads import decoded
from agent.runtime.mqtt.topics import ROOT, device_topic, level
from agent.updates import protocol
from agent.updates.protocol import MAX_JSON_BYTES, Report
from firmware_bridge.errors import UserError

T = TypeVar("T")

CONNECT_S = 10.0
DISCOVERY_S = 1.5  # statuses are retained, and a running device repeats its own every second
FIRST_ANSWER_S = 15.0
REPEAT_S = 1.0  # a question is repeated after this much silence
POLL_S = 0.05
SILENCE = "Is it running, and may this account write to its topics?"
UNHEEDED = f"{SILENCE} A device with wayfix 0.1.0 needs an upgrade for this."

Outcome = Literal[
    "good", "probation", "rolled back", "unchanged", "collected", "refused", "no answer", "not sent"
]


class Result(msgspec.Struct, frozen=True):
    device: str
    result: Outcome
    reason: str | None = None

    def __str__(self) -> str:
        line = f"{self.device}: {self.result}{f' - {self.reason}' if self.reason else ''}"
        # Devices must not drive the operator's terminal.
        return "".join(char if char.isprintable() else "?" for char in line)


class Presence(msgspec.Struct):
    """Of a status."""

    online: bool
    bundle: str | None = None
    update: Update | None = None


class Fleet:
    """A context manager, connected inside. A device may go `timeout_s` without getting further."""

    def __init__(self, broker: Mqtt, site: str, timeout_s: float) -> None:
        self._broker, self.site, self.timeout_s = broker, site, timeout_s
        self._statuses: dict[str, Presence] = {}
        self._answers: queue.SimpleQueue[tuple[str, Report | bytes]] = queue.SimpleQueue()
        self._connected_t = math.inf
        self._connection = Connection(broker)
        handlers = {"status": self._on_status, protocol.REPORT: self._on_report, protocol.TAKE: self._on_take}
        for leaf, handler in handlers.items():
            self._connection.subscribe(f"{ROOT}/{level(site)}/+/{leaf}", handler)

    def __enter__(self) -> Self:
        self._connection.start()
        deadline = time.monotonic() + min(CONNECT_S, self.timeout_s)
        while not self._connection.connections:
            if time.monotonic() > deadline:
                self._connection.close()
                raise UserError(
                    f"Cannot connect to the broker at {self._broker.host}:{self._broker.port}. "
                    "Check [mqtt] in the configuration."
                )
            time.sleep(POLL_S)
        self._connected_t = time.monotonic()
        return self

    def __exit__(self, *exception: object) -> None:
        self._connection.close()

    def statuses(self) -> dict[str, Presence]:
        time.sleep(max(self._connected_t + DISCOVERY_S - time.monotonic(), 0))
        return self._statuses.copy()

    def discover(self) -> list[str]:
        """The site's devices that the broker knows, those that are online first."""
        if not (statuses := self.statuses()):
            raise UserError(f"The broker knows no device of the site {self.site!r}. Is one running?")
        return sorted(statuses, key=lambda device: (not statuses[device].online, device))

    def count(self, devices: Iterable[str], field: Callable[[Presence], str | None]) -> Counter[str]:
        """How many of the devices give each value in their status."""
        statuses = self.statuses()
        return Counter(filter(None, (field(statuses[device]) for device in devices if device in statuses)))

    def send(self, device: str, leaf: str, payload: bytes) -> None:
        self._connection.publish(device_topic(self.site, device, leaf), payload)

    def next_answer(self) -> tuple[str, Report | bytes] | None:
        """A device and its report, or its sealed bytes. It waits only a moment."""
        with suppress(queue.Empty):
            return self._answers.get(timeout=POLL_S)
        return None

    def ask(
        self,
        devices: Iterable[str],
        leaf: str,
        question: msgspec.Struct,
        read: Callable[[Report | bytes], T | None],
    ) -> Iterator[tuple[str, T | None]]:
        """Each device's first answer that `read` makes sense of, or None if it gives none in time."""
        waiting, payload = dict.fromkeys(devices), msgspec.json.encode(question)
        sent_t, deadline = -math.inf, time.monotonic() + min(self.timeout_s, FIRST_ANSWER_S)
        while waiting and (now := time.monotonic()) < deadline:
            if now - sent_t > REPEAT_S:
                sent_t = now
                for device in waiting:
                    self.send(device, leaf, payload)
            if (heard := self.next_answer()) and heard[0] in waiting and (answer := read(heard[1])):
                del waiting[heard[0]]
                yield heard[0], answer
        yield from waiting.items()

    def _on_status(self, message: MQTTMessage) -> None:
        if presence := decoded(message.payload, Presence):
            self._statuses[_sender(message)] = presence

    def _on_report(self, message: MQTTMessage) -> None:
        if not message.retain and (report := decoded(message.payload[:MAX_JSON_BYTES], Report)):
            self._answers.put((_sender(message), report))

    def _on_take(self, message: MQTTMessage) -> None:
        if len(message.payload) <= protocol.MAX_SEALED_BYTES:
            self._answers.put((_sender(message), bytes(message.payload)))


def _sender(message: MQTTMessage) -> str:
    return unquote(message.topic.split("/")[2])
