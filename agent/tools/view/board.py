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

Message = Fix | Status | Hypotheses | Pose
SCHEMAS: dict[str, type[Message]] = {
    "position": Fix,
    "status": Status,
    "hypotheses": Hypotheses,
    "truth": Pose,
}
MAX_BYTES = 1 << 15
MAX_DEVICES = 500


class Notice(NamedTuple):
    number: int
    heard_t: float  # monotonic
    late_s: float  # how old its own time said that it was on arrival
    period_s: float  # since the one before
    message: Message


class Board:
    """A slow page skips messages; it never falls behind."""

    def __init__(self, connection: Connection, site: str | None) -> None:
        # By site and device, then by leaf. A leaf has its newest message, after the last that said something.
        self._devices: dict[tuple[str, str], dict[str, list[Notice]]] = {}
        self._cleared: dict[tuple[str, str], int] = {}  # the devices whose retained status was deleted
        self._count = 0
        self._posted = threading.Condition()
        for leaf in SCHEMAS:
            connection.subscribe(f"{ROOT}/{'+' if site is None else level(site)}/+/{leaf}", self._receive)

    def wait(self, number: int, timeout_s: float) -> None:
        """Until something has been posted after this number."""
        with self._posted:
            self._posted.wait_for(lambda: self._count > number, timeout_s)

    def since(self, number: int, now: float) -> tuple[int, list[dict[str, object]]]:
        """The newest number, and what has been posted after this one. A cleared device has no message."""
        with self._posted:
            cleared: list[dict[str, object]] = [
                {"site": site, "device": device, "message": None}
                for (site, device), posted in self._cleared.items()
                if posted > number
            ]
            return self._count, cleared + [
                {
                    "site": site,
                    "device": device,
                    "leaf": leaf,
                    "heard_s": round(now - notice.heard_t, 3),
                    "late_s": round(notice.late_s, 3),
                    "period_s": round(notice.period_s, 1),
                    "message": notice.message,
                }
                for (site, device), leaves in self._devices.items()
                for leaf, notices in leaves.items()
                for notice in notices
                if notice.number > number
            ]

    def _receive(self, received: MQTTMessage) -> None:
        _, site, device, leaf = map(unquote, received.topic.split("/"))
        payload, key = received.payload, (site, device)
        if leaf == "status" and not payload:
            return self._clear(key)
        if len(payload) > MAX_BYTES or (len(self._devices) >= MAX_DEVICES and key not in self._devices):
            return None
        try:
            message = msgspec.json.decode(payload, type=SCHEMAS[leaf])
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return None
        return self._post(key, leaf, message, received.retain)

    def _post(self, key: tuple[str, str], leaf: str, message: Message, was_stored: bool) -> None:
        now = time.monotonic()
        late_s = 0.0 if message.t is None else max(time.time() - message.t, 0.0)
        if was_stored:  # it has waited at the broker, and the device has been silent since
            now, late_s = now - late_s, 0.0
        with self._posted:
            leaves = self._devices.setdefault(key, {})
            before = leaves.get(leaf, [])
            kept = [old for old in before if _is_blank(message) and not _is_blank(old.message)]
            self._count += 1
            period_s = now - before[-1].heard_t if before else 0.0
            leaves[leaf] = [*kept, Notice(self._count, now, late_s, period_s, message)]
            self._posted.notify_all()

    def _clear(self, key: tuple[str, str]) -> None:
        with self._posted:
            if self._devices.pop(key, None):
                self._count += 1
                self._cleared = dict(list(self._cleared.items())[-MAX_DEVICES:]) | {key: self._count}
                self._posted.notify_all()


def _is_blank(message: Message) -> bool:
    """A fix with no position, or a last will. What came before it is then the last that is known."""
    if isinstance(message, Status):
        return not message.online
    return isinstance(message, Fix) and message.x is None
