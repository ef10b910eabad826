"""Puts drift in the status."""

from typing import TYPE_CHECKING, Any

from agent.runtime.drift import DriftMeter
from agent.runtime.part import Part, Tick

if TYPE_CHECKING:
    from agent.runtime.agent import Agent

CURES = {
    "adapt": "Readings have drifted from the survey. Run `wayfix adapt` on recent takes.",
    "survey": "Readings are unlike the survey. Survey the site again.",
}


class DriftWatch(Part):
    def __init__(self, agent: "Agent") -> None:
        self._agent = agent
        self._bundle, self._meter = "", DriftMeter()

    def tick(self, tick: Tick) -> None:
        engine = self._agent.engine
        if engine.bundle.id != self._bundle:
            self._bundle, self._meter = engine.bundle.id, DriftMeter()
        self._meter.note(engine.pools, tick.now, engine.period_s, engine.is_standing)

    def status(self) -> dict[str, Any]:
        drift = self._meter.drift
        return {"drift": drift, "problems": [CURES[drift.advice]] if drift and drift.advice in CURES else []}
