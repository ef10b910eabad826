"""The operator's side of a push."""

import logging
import math
import queue
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Literal, Self
from urllib.parse import unquote

import msgspec
from paho.mqtt.client import MQTTMessage
from tqdm import tqdm

from agent.config import Mqtt
from agent.runtime.mqtt.connection import Connection
from agent.runtime.mqtt.payloads import decoded
from agent.runtime.mqtt.topics import ROOT, device_topic, level
from agent.updates import protocol
from agent.updates.protocol import CHUNK_BYTES, CHUNK_HEADER, MAX_JSON_BYTES, Offer, Report
from firmware_bridge.errors import UserError

log = logging.getLogger(__name__)

CONNECT_S = 10.0
DISCOVERY_S = 1.5  # statuses are retained, and a running device repeats its own every second
FIRST_ANSWER_S = 15.0
REPEAT_S = 1.0  # the offer is repeated after this much silence
GONE_AFTER_S = 10.0
POLL_S = 0.05

Outcome = Literal["good", "probation", "rolled back", "refused", "no answer", "not sent"]


class Result(msgspec.Struct, frozen=True):
    device: str
    result: Outcome
    reason: str | None = None

    @property
    def is_failure(self) -> bool:
        return self.result not in ("good", "probation")

    def __str__(self) -> str:
        line = f"{self.device}: {self.result}{f' - {self.reason}' if self.reason else ''}"
        # Devices must not drive the operator's terminal.
        return "".join(char if char.isprintable() else "?" for char in line)


class Presence(msgspec.Struct):
    online: bool


class Transfer:
    """One device's push. `send` takes a topic's leaf and a payload."""

    def __init__(self, device: str, offer: Offer, data: bytes, send: Callable[[str, bytes], None]) -> None:
        self.device, self._offer, self._data, self._send = device, offer, data, send
        self.received = 0
        self._report: Report | None = None
        self._in_flight: int | None = None  # the offset of the last chunk sent
        self._sent_t, self._heard_t, self._advanced_t = -math.inf, -math.inf, time.monotonic()

    def hear(self, report: Report) -> None:
        self._heard_t = now = time.monotonic()
        if report != self._report or report.state == "checking":  # the device limits that itself
            self._advanced_t = now
        if self._report is None and report.received:
            log.info("%r has %d%% already.", self.device, 100 * report.received // len(self._data))
        self._report = report
        self.received = report.received if report.state == "receiving" else len(self._data)
        # On a slow link a chunk and the repeated offer get the same answer. Only one may be acted on.
        if report.state == "receiving" and (start := report.received) != self._in_flight:
            header = CHUNK_HEADER.pack(self._offer.serial, start)
            self._send(protocol.CHUNK, header + self._data[start : start + CHUNK_BYTES])
            self._in_flight, self._sent_t = start, now

    def poll(self, timeout_s: float) -> Result | None:
        now, report = time.monotonic(), self._report
        if report and (report.state == "good" or report.state == "rolled back" or report.state == "refused"):
            return Result(self.device, report.state, report.reason)
        if report is None and now - self._advanced_t > min(timeout_s, FIRST_ANSWER_S):
            return Result(
                self.device, "no answer", "Is it running, and may this account write to its topics?"
            )
        if report and now - self._advanced_t > timeout_s:
            if report.state == "probation" and now - self._heard_t < GONE_AFTER_S:
                return Result(
                    self.device, "probation", "It has the bundle, but has not tracked long enough to judge."
                )
            return Result(
                self.device, "no answer", f"It was last in the state {report.state}. Push again to resume."
            )
        if now - self._sent_t > REPEAT_S:
            self._send(protocol.OFFER, msgspec.json.encode(self._offer))
            self._in_flight, self._sent_t = None, now
        return None


class Pusher:
    """A context manager, connected inside. A device may go `timeout_s` without getting further."""

    def __init__(self, broker: Mqtt, offer: Offer, data: bytes, timeout_s: float) -> None:
        self._broker, self._offer, self._data, self._timeout_s = broker, offer, data, timeout_s
        self._online: dict[str, bool] = {}
        self._reports: queue.SimpleQueue[tuple[str, Report]] = queue.SimpleQueue()
        self._connection = Connection(broker)
        self._connection.subscribe(f"{ROOT}/{level(offer.site)}/+/status", self._on_status)
        self._connection.subscribe(f"{ROOT}/{level(offer.site)}/+/{protocol.REPORT}", self._on_report)

    def __enter__(self) -> Self:
        self._connection.start()
        deadline = time.monotonic() + min(CONNECT_S, self._timeout_s)
        while not self._connection.connections:
            if time.monotonic() > deadline:
                self._connection.close()
                raise UserError(
                    f"Cannot connect to the broker at {self._broker.host}:{self._broker.port}. "
                    "Check [mqtt] in the configuration."
                )
            time.sleep(POLL_S)
        return self

    def __exit__(self, *exception: object) -> None:
        self._connection.close()

    def discover(self) -> list[str]:
        """The site's devices that the broker knows, those that are online first."""
        time.sleep(DISCOVERY_S)
        if not (online := self._online.copy()):
            raise UserError(f"The broker knows no device of the site {self._offer.site!r}. Is one running?")
        return sorted(online, key=lambda device: (not online[device], device))

    def roll_out(self, devices: list[str], first: int) -> Iterator[Result]:
        """The others get the bundle only once the `first` have all passed their probation."""
        pioneers, others = devices[:first], devices[first:]
        doubtful = []
        for result in self._push(pioneers):
            doubtful += [result.device] if result.result != "good" else []
            yield result
        if doubtful:
            reason = f"The push stopped, because it did not prove good on {', '.join(doubtful)}."
            yield from (Result(device, "not sent", reason) for device in others)
        else:
            yield from self._push(others)

    def _push(self, devices: list[str]) -> Iterator[Result]:
        if not devices:
            return
        log.info(
            "Pushing to %s.", ", ".join(map(repr, devices)) if len(devices) < 6 else f"{len(devices)} devices"
        )
        transfers = [
            Transfer(device, self._offer, self._data, partial(self._send, device)) for device in devices
        ]
        unfinished = {transfer.device: transfer for transfer in transfers}
        bar = tqdm(
            desc="Sending",
            total=len(self._data) * len(devices),
            unit="B",
            unit_scale=True,
            leave=False,
            disable=None,
        )
        with bar:
            while unfinished:
                with suppress(queue.Empty):
                    device, report = self._reports.get(timeout=POLL_S)
                    if device in unfinished:
                        unfinished[device].hear(report)
                bar.update(sum(transfer.received for transfer in transfers) - bar.n)
                for transfer in list(unfinished.values()):
                    if result := transfer.poll(self._timeout_s):
                        del unfinished[transfer.device]
                        bar.clear()
                        yield result

    def _send(self, device: str, leaf: str, payload: bytes) -> None:
        self._connection.publish(device_topic(self._offer.site, device, leaf), payload)

    def _on_status(self, message: MQTTMessage) -> None:
        if presence := decoded(message.payload, Presence):
            self._online[_sender(message)] = presence.online

    def _on_report(self, message: MQTTMessage) -> None:
        report = None if message.retain else decoded(message.payload[:MAX_JSON_BYTES], Report)
        if report and (report.serial, report.checksum) == (self._offer.serial, self._offer.checksum):
            self._reports.put((_sender(message), report))


def _sender(message: MQTTMessage) -> str:
    return unquote(message.topic.split("/")[2])
