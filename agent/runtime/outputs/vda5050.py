"""VDA 5050's `visualization` topic, in versions 2.x and 3.0."""

from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec
from paho.mqtt.client import MQTTMessage

from agent.config import Vda5050
from agent.estimator.fix import Fix
from agent.runtime.agent import Agent
from agent.runtime.mqtt.payloads import decoded
from agent.runtime.mqtt.topics import level
from agent.runtime.outputs.floor_maps import map_name
from agent.runtime.part import Part, Tick

# major version -> the topics' prefix, the position's key, the key that says whether to trust it,
# and the decimals of a timestamp's seconds
DIALECTS = {
    "2": ("uagv/v2", "agvPosition", "positionInitialized", 2),
    "3": ("vda5050/v3", "mobileRobotPosition", "localized", 3),
}
HEADER_IDS = 1 << 32


class StateHeader(msgspec.Struct, rename="camel"):
    header_id: Annotated[int, msgspec.Meta(ge=0, lt=HEADER_IDS)]


class Visualization(Part):
    """`state` and `connection` stay the vehicle controller's to publish."""

    def __init__(self, agent: Agent, settings: Vda5050) -> None:
        self._connection, self._settings = agent.connection, settings
        self._serial_number = settings.serial_number or agent.config.device
        self._map_id = settings.map_id or agent.config.site
        prefix, self._position_key, self._trust_key, self._decimals = DIALECTS[settings.version[0]]
        vehicle = f"{settings.prefix or prefix}/{level(settings.manufacturer)}/{level(self._serial_number)}"
        self._topic = f"{vehicle}/visualization"
        self._version = settings.version + ".0" * (2 - settings.version.count("."))
        self._header_id = 0
        self._last_position: dict[str, Any] = {}
        self._reference: dict[str, int] = {}
        if settings.version.startswith("3"):
            self._reference["referenceStateHeaderId"] = 0
            agent.connection.subscribe(f"{vehicle}/state", self._on_state)

    def tick(self, tick: Tick) -> None:
        self._connection.publish(self._topic, msgspec.json.encode(self.message(tick.fix)))

    def message(self, fix: Fix) -> dict[str, Any]:
        moment = datetime.fromtimestamp(fix.t, UTC)
        fraction = f"{moment:%f}"[: self._decimals]
        message = {
            "headerId": self._header_id,
            "timestamp": f"{moment:%Y-%m-%dT%H:%M:%S}.{fraction}Z",
            "version": self._version,
            "manufacturer": self._settings.manufacturer,
            "serialNumber": self._serial_number,
            **self._reference,
        }
        self._header_id = (self._header_id + 1) % HEADER_IDS
        if fix.x is not None:
            map_id = map_name(fix, self._map_id, self._settings.map_ids)
            self._last_position = {"x": fix.x, "y": fix.y, "theta": fix.heading or 0.0, "mapId": map_id}
        if self._last_position:  # the flag cannot be sent without coordinates, and it vouches for theta too
            is_trusted = fix.state == "tracking" and fix.x is not None and fix.heading is not None
            deviation = {} if fix.radius95 is None else {"deviationRange": fix.radius95}
            message[self._position_key] = self._last_position | {self._trust_key: is_trusted} | deviation
        return message

    def _on_state(self, message: MQTTMessage) -> None:
        if header := decoded(message.payload, StateHeader):
            self._reference["referenceStateHeaderId"] = header.header_id
