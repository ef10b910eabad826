"""Home Assistant's MQTT discovery: a device with a sensor for each field of our `summary`."""

import hashlib
import math
import re
from typing import Any

import msgspec

from agent.config import HomeAssistant
from agent.estimator.fix import Fix
from agent.runtime.agent import Agent
from agent.runtime.mqtt.messages import Summary
from agent.runtime.outputs.zones import Zones
from agent.runtime.part import Part, Tick

# Home Assistant records every change, so it hears of one at most this often,
SHORTEST_PERIOD_S = 1.0
# and it may have restarted, so it hears at least this often. After three missed messages, a value expires.
LONGEST_PERIOD_S = 10.0

METRES = {"unit_of_measurement": "m", "state_class": "measurement", "suggested_display_precision": 2}
SENSORS: dict[str, dict[str, Any]] = {
    "state": {"name": "State", "device_class": "enum", "options": ["searching", "tracking", "lost"]},
    "x": {"name": "X", **METRES},
    "y": {"name": "Y", **METRES},
    "radius95": {"name": "Radius", **METRES},
    "floor": {"name": "Floor", "icon": "mdi:stairs"},
    "zone": {"name": "Zone", "icon": "mdi:floor-plan"},
    "place": {"name": "Place", "icon": "mdi:map-marker"},
    "place_probability": {"name": "Place probability", "state_class": "measurement"},
}


class Discovery(Part):
    """A sensor is announced once it has had a value: a laptop that knows only places gets no coordinates."""

    def __init__(self, agent: Agent, settings: HomeAssistant, zones: Zones | None) -> None:
        self._agent, self._zones = agent, zones
        # Ids allow few characters, so a hash keeps apart the devices whose names differ in others.
        self._id = f"wayfix_{hashlib.sha256(agent.topic('').encode()).hexdigest()[:12]}"
        self._node = f"{settings.prefix}/sensor/{re.sub(r'[^A-Za-z0-9_-]', '_', agent.config.device)}"
        self._fields = {"state", "zone"} if zones else {"state"}
        if agent.engine.bundle.card.has_coordinates:
            self._fields |= {"x", "y", "radius95"}
        self._announced: set[str] = set()
        self._last: Summary | None = None
        self._sent_t = -math.inf

    def connected(self) -> None:
        self._announced.clear()
        self._sent_t = -math.inf

    def tick(self, tick: Tick) -> None:
        if tick.now - self._sent_t < SHORTEST_PERIOD_S:
            return
        summary, connection = self.summary(tick.fix), self._agent.connection
        self._fields |= {field for field in SENSORS if getattr(summary, field) is not None}
        for field in sorted(self._fields - self._announced):
            topic = f"{self._node}/{self._id}_{field}/config"
            connection.publish(topic, msgspec.json.encode(self._sensor(field)), retain=True)
        # A new sensor has yet to subscribe, so the next summary is sent whether it has changed or not.
        is_settled, self._announced = self._announced == self._fields, set(self._fields)
        if summary != self._last or not is_settled or tick.now - self._sent_t >= LONGEST_PERIOD_S:
            connection.publish(self._agent.topic("summary"), msgspec.json.encode(summary))
            self._last, self._sent_t = summary if is_settled else None, tick.now

    def summary(self, fix: Fix) -> Summary:
        if fix.state != "tracking":  # an automation must not act on a guess
            return Summary(fix.state, None, None, None, None, None, None)
        x, y, radius95, probability = (
            None if value is None else round(value, 2)
            for value in (fix.x, fix.y, fix.radius95, fix.place_probability or None)
        )
        zone = self._zones.current[-1] if self._zones and self._zones.current else None
        return Summary(fix.state, x, y, radius95, zone, fix.place or None, probability, fix.floor or None)

    def _sensor(self, field: str) -> dict[str, Any]:
        config = self._agent.config
        return SENSORS[field] | {
            "unique_id": f"{self._id}_{field}",
            "state_topic": self._agent.topic("summary"),
            "value_template": f"{{{{ value_json.{field} }}}}",
            "expire_after": round(3 * LONGEST_PERIOD_S),
            "availability_topic": self._agent.topic("status"),
            "availability_template": "{{ 'online' if value_json.online else 'offline' }}",
            "device": {"identifiers": [self._id], "name": config.device, "model": "wayfix"},
        }
