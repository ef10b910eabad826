"""Telling systemd how the agent is doing. Outside a service, this does nothing."""

import math
import os
import socket
from contextlib import suppress

from agent.runtime.part import Part, Tick

FEEDS_PER_TIMEOUT = 4


def notify(*lines: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        # If systemd cannot be reached, it finds that out for itself.
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sock, suppress(OSError):
            abstract = "\0" + address[1:] if address.startswith("@") else address
            sock.sendto("\n".join(lines).encode(), socket.MSG_DONTWAIT, abstract)


class Heartbeat(Part):
    """Ready at the first fix. Only fixes feed the watchdog, so an engine that hangs is restarted."""

    def __init__(self) -> None:
        self._period_s = int(os.environ.get("WATCHDOG_USEC") or 0) / 1e6 / FEEDS_PER_TIMEOUT or math.inf
        self._due = -math.inf
        self._state = ""

    def tick(self, tick: Tick) -> None:
        state = f"{tick.fix.state}, with bundle {tick.fix.bundle}"
        if state != self._state or tick.now >= self._due:
            notify(*([] if self._state else ["READY=1"]), f"STATUS={state}", "WATCHDOG=1")
            self._state, self._due = state, tick.now + self._period_s
