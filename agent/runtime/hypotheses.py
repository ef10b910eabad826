"""Publishes the places that the tracker holds possible, for the view."""

import math
from typing import TYPE_CHECKING

import msgspec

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
        estimate = self._agent.engine.filter.estimate
        if tick.now < self._due or tick.fix.x is None or estimate is None:
            return
        self._due = tick.now + PERIOD_S
        places = [Hypothesis(*(round(value, 3) for value in place)) for place in estimate.hypotheses]
        message = msgspec.json.encode(Hypotheses(tick.fix.t, places))
        self._agent.connection.publish(self._agent.topic("hypotheses"), message)
