"""Shedding CSI that comes far faster than it did in the survey."""

import math

from agent.runtime.feed import Arrival, Feed
from agent.runtime.layout import csi_links
from firmware_bridge.readings import Csi
from models.bundle import Bundle

TIMES_THE_USUAL_RATE = 3
BURST_S = 1.0
TOO_FAST = "far faster than in the survey"


def most_packets_hz(bundle: Bundle) -> float:
    links = set(csi_links([model.settings for model in bundle.senses]))
    return TIMES_THE_USUAL_RATE * sum(link.rate_hz for link in links) or math.inf


class Throttle:
    """A token bucket for one feed. Other sensors than CSI cannot flood: their own hardware paces them."""

    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self._allowance, self._t = 0.0, -math.inf

    def take(self, now: float, most_hz: float, period_s: float) -> list[Arrival]:
        """The newest of what has arrived. The rest is dropped and counted."""
        arrivals = self._feed.take()
        if most_hz == math.inf or now <= self._t:
            return arrivals
        self._allowance = min(self._allowance + (now - self._t) * most_hz, max(BURST_S, period_s) * most_hz)
        self._t = now
        kept = []
        for arrival in reversed(arrivals):
            share = max(self._allowance, 0) / max(_packets(arrival), 1)
            if share < 1 and _packets(arrival):
                newest = [r[-count:] for r in arrival.readings if (count := int(share * len(r)))]
                whole, arrival = arrival, arrival._replace(readings=newest)
                self._feed.count_dropped(TOO_FAST, _packets(whole) - _packets(arrival))
            self._allowance -= _packets(arrival)
            kept.append(arrival)
        return kept[::-1]


def _packets(arrival: Arrival) -> int:
    return sum(len(reading) for reading in arrival.readings if isinstance(reading, Csi))
