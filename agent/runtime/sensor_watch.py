"""Whether the sensors give what the bundle expects."""

from typing import TYPE_CHECKING, Any

from agent.estimator.replay import SENSOR_OF, missing_sensors
from agent.runtime.part import Part, Tick

if TYPE_CHECKING:
    from agent.runtime.agent import Agent

ABSENT_AFTER_S = 5.0


class SensorWatch(Part):
    """Names the sensors, links and cameras that do not arrive. The engine names those that do not fit."""

    def __init__(self, agent: "Agent") -> None:
        self._agent = agent
        self._heard_t: dict[tuple[str, str], float] = {}  # by sensor and name
        self._first_t: float | None = None
        self._now = 0.0

    def tick(self, tick: Tick) -> None:
        self._now = tick.now
        if self._first_t is None:
            self._first_t = tick.now
        for reading in tick.readings:
            if sensor := SENSOR_OF.get(type(reading)):
                self._heard_t[sensor, reading.name] = tick.now

    def status(self) -> dict[str, Any]:
        engine = self._agent.engine
        patience_s = {sensor: pool.patience_s for pool in engine.pools for sensor in pool.sense.sensors}
        fed: dict[str, set[str]] = {}
        for (sensor, name), t in self._heard_t.items():
            if self._now - t < max(ABSENT_AFTER_S, patience_s.get(sensor, 0)):
                fed.setdefault(sensor, set()).add(name)
        problems = engine.problems
        if self._first_t is not None and self._now - self._first_t > ABSENT_AFTER_S:
            problems += missing_sensors(engine.bundle, fed)
        return {"problems": problems}
