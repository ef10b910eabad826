"""Publishes the places that the tracker holds possible, for the view."""

import math
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from agent.runtime.mqtt.messages import Hypotheses, Hypothesis
from agent.runtime.part import Part, Tick

if TYPE_CHECKING:
    from agent.runtime.agent import Agent

PERIOD_S = 0.5


class HypothesesPublisher(Part):
    def __init__(self, agent: "Agent") -> None:
        self._agent = agent
        self._due = -math.inf

    def tick(self, tick: Tick) -> None:
        estimate = self._agent.engine.estimate
        if tick.now < self._due or tick.fix.x is None or estimate is None:
            return
        self._due = tick.now + PERIOD_S
        atlas, rows = self._agent.engine.bundle.site.atlas, np.array(estimate.hypotheses)
        places = [
            Hypothesis(round(x, 3), round(y, 3), round(chance, 3), atlas.names[floor] or None)
            for (x, y), chance, floor in zip(
                atlas.on_own_floor(rows).tolist(), rows[:, 2].tolist(), atlas.floor_at(rows), strict=True
            )
        ]
        message = msgspec.json.encode(Hypotheses(tick.fix.t, places))
        self._agent.connection.publish(self._agent.topic("hypotheses"), message)
