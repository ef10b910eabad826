"""Publishes the entering and leaving of zones. Unlike a position, an event is worth having late."""

import math
from collections import deque
from typing import Any

import msgspec

from agent.runtime.agent import Agent
from agent.runtime.mqtt.messages import ZoneEvent
from agent.runtime.outputs.zones import Zones
from agent.runtime.part import Part, Tick

MAX_WAITING = 10_000
# A broker that has restarted gets its subscribers back first, and then no more than it queues for each.
SUBSCRIBERS_RETURN_S, MOST_PER_TICK = 3.0, 20


class Backlog:
    """Events in order. Beyond its size, each zone keeps only its last, so the whole still adds up."""

    def __init__(self, size: int = MAX_WAITING) -> None:
        self._size = size
        self._last: dict[str, ZoneEvent] = {}  # by zone; older than all of `_events`
        self._events: deque[ZoneEvent] = deque()

    def __len__(self) -> int:
        return len(self._last) + len(self._events)

    def add(self, event: ZoneEvent) -> None:
        self._events.append(event)
        if len(self._events) > self._size:
            old = self._events.popleft()
            # No pair may cancel: after a restart, subscribers can be in a zone before its first `enter`.
            self._last.pop(old.zone, None)
            self._last[old.zone] = old

    def oldest(self) -> ZoneEvent:
        return next(iter(self._last.values() or self._events))

    def drop_oldest(self) -> None:
        if self._last:
            del self._last[self.oldest().zone]
        else:
            self._events.popleft()


class ZoneEvents(Part):
    def __init__(self, agent: Agent, zones: Zones) -> None:
        self._agent, self._zones = agent, zones
        self._backlog = Backlog()
        self._connections, self._send_from_t = 1, -math.inf

    def take_over(self, old: Part) -> None:
        """An outage may well be mended by a reload, and what it held up is still owed."""
        assert isinstance(old, ZoneEvents)
        self._backlog = old._backlog

    def tick(self, tick: Tick) -> None:
        for event in self._zones.update(tick.now, tick.fix):
            self._backlog.add(event)
        if self._connections < self._agent.connection.connections:
            self._connections = self._agent.connection.connections
            self._send_from_t = tick.now + SUBSCRIBERS_RETURN_S
        if tick.now >= self._send_from_t:
            self._send(MOST_PER_TICK)

    def status(self) -> dict[str, Any]:
        floor_names = self._agent.engine.bundle.card.floor_names
        return {"zones": self._zones.current, "problems": self._zones.problems(floor_names)}

    def close(self) -> None:
        self._send(len(self._backlog))

    def _send(self, most: int) -> None:
        connection, topic = self._agent.connection, self._agent.topic("zone")
        for _ in range(min(most, len(self._backlog))):
            if not connection.hand_over(topic, msgspec.json.encode(self._backlog.oldest())):
                return
            self._backlog.drop_oldest()
