"""The newest message of each device on each topic, for the pages to pick up."""

import threading
import time
from typing import NamedTuple
from urllib.parse import unquote

import msgspec
from paho.mqtt.client import MQTTMessage

from agent.estimator.fix import Fix
from agent.runtime.mqtt.connection import Connection
from agent.runtime.mqtt.messages import Hypotheses, Pose, Status
from agent.runtime.mqtt.topics import ROOT, level

SCHEMAS: dict[str, type[msgspec.Struct]] = {
    "position": Fix,
    "status": Status,
    "hypotheses": Hypotheses,
    "truth": Pose,
}
MAX_BYTES = 1 << 15
MAX_DEVICES = 500


class Notice(NamedTuple):
    number: int
    heard_t: float
    message: msgspec.Struct | None  # None: the retained message was cleared


class Board:
    """A slow page skips messages; it never falls behind."""

    def __init__(self, connection: Connection, site: str | None) -> None:
        self._notices: dict[tuple[str, str, str], Notice] = {}
        self._count = 0
        self._lock = threading.Lock()
        for leaf in SCHEMAS:
            connection.subscribe(f"{ROOT}/{'+' if site is None else level(site)}/+/{leaf}", self._receive)

    def since(self, number: int) -> tuple[int, list[dict[str, object]]]:
        """The newest number, and what has been posted after this one."""
        now = time.monotonic()
        with self._lock:
            return self._count, [
                {"site": site, "device": device, "leaf": leaf, "age_s": now - heard_t, "message": message}
                for (site, device, leaf), (posted, heard_t, message) in self._notices.items()
                if posted > number
            ]

    def _receive(self, received: MQTTMessage) -> None:
        _, site, device, leaf = map(unquote, received.topic.split("/"))
        payload, key = received.payload, (site, device, leaf)
        is_full = len(self._notices) >= MAX_DEVICES * len(SCHEMAS) and key not in self._notices
        if is_full or len(payload) > MAX_BYTES:
            return
        try:
            message = msgspec.json.decode(payload, type=SCHEMAS[leaf]) if payload else None
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return
        with self._lock:
            self._count += 1
            self._notices[key] = Notice(self._count, time.monotonic(), message)
