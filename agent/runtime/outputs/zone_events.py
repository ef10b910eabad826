"""Publishes the entering and leaving of zones."""

from typing import Any

import msgspec

from agent.runtime.agent import Agent
from agent.runtime.outputs.zones import Zones
from agent.runtime.part import Part, Tick


class ZoneEvents(Part):
    def __init__(self, agent: Agent, zones: Zones) -> None:
        self._agent, self._zones = agent, zones

    def tick(self, tick: Tick) -> None:
        for event in self._zones.update(tick.now, tick.fix):
            # Unlike a position, an event is worth having late: no later message makes up for it.
            self._agent.connection.publish(self._agent.topic("zone"), msgspec.json.encode(event), qos=1)

    def status(self) -> dict[str, Any]:
        floor_names = self._agent.engine.bundle.card.floor_names
        return {"zones": self._zones.current, "problems": self._zones.problems(floor_names)}
