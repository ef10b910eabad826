"""Standing or carried: a hidden Markov model, for whenever wheels and steps report no move.

A sense sees its readings change at a rate that the body's speed sets. A standing one sees that seldom,
unless passers-by disturb it. That is how one sensor cannot overrule standing wheels, and two can.
"""

import math
from typing import Any, NamedTuple

from agent.estimator.constants import (
    CALMED_PER_S,
    DISTURBED_PER_S,
    FALSE_CHANGE,
    FOLLOWS_S,
    LIFTED_PER_S,
    MOVING_SHARE,
    PUT_DOWN_PER_S,
    SURE_TO_STAND,
    TRIP_M,
)

MOST_SURE = 0.97  # of a move; it may have ended just now, however often the senses look
DISTURBANCES = DISTURBED_PER_S, CALMED_PER_S


class Look(NamedTuple):
    """One sensor's comparison of its newest readings with the earlier ones."""

    sensor: str
    has_changed: bool
    elapsed_s: float  # since its last look
    telling_m: float


def relaxed(chance: Any, begins_per_s: float, ends_per_s: float, elapsed_s: float) -> Any:
    """The probability of a state that begins and ends at these rates, after some time. It takes arrays."""
    steady = begins_per_s / (begins_per_s + ends_per_s)
    return steady + (chance - steady) * math.exp(-(begins_per_s + ends_per_s) * elapsed_s)


class Modes:
    def __init__(self, usual_speed: float) -> None:
        self._speed = usual_speed
        self.carried = MOVING_SHARE  # the probability
        self.is_carried = self._was_reckoned = False
        self._unsure_s = 0.0
        self._disturbed: dict[str, float] = {}  # each sensor's probability, if the body stands

    def reckoned(self) -> None:
        """Wheels or steps have shown the mode."""
        self.carried, self.is_carried, self._was_reckoned = 0.0, False, True
        self._disturbed.clear()

    def update(self, elapsed_s: float, looks: list[Look], reports_standing: bool) -> float:
        """Returns the probability that the body moved at some time since these sensors' last looks."""
        stops_per_s = self._speed / TRIP_M
        rates = (stops_per_s * MOVING_SHARE / (1 - MOVING_SHARE), stops_per_s)
        if reports_standing:
            rates = (LIFTED_PER_S, PUT_DOWN_PER_S)
        elif self._was_reckoned:  # dead reckoning has fallen silent, which does not stop the body
            self.carried = 1 - SURE_TO_STAND
        self._was_reckoned = False
        carried = relaxed(self.carried, *rates, elapsed_s)
        # A body that has only just been put down is as likely to be among passers-by as any.
        stood, usual = min((1 - self.carried) / (1 - carried), 1.0), relaxed(0.0, *DISTURBANCES, math.inf)
        self._disturbed = {sensor: usual + stood * (d - usual) for sensor, d in self._disturbed.items()}
        for look in looks:
            seen = min(-math.expm1(-self._speed * look.elapsed_s / look.telling_m), 0.9)
            if_moving, if_calm = 1 - seen, 1 - FALSE_CHANGE * seen
            if look.has_changed:  # to overrule wheels or feet, a change must last
                if_moving, if_calm = (
                    1.0,
                    FALSE_CHANGE ** (min(look.elapsed_s, 1.0) if reports_standing else 1),
                )
            disturbed = relaxed(self._disturbed.get(look.sensor, 0.0), *DISTURBANCES, look.elapsed_s)
            disturbed *= reports_standing
            if_standing = disturbed * if_moving + (1 - disturbed) * if_calm
            self._disturbed[look.sensor] = disturbed * if_moving / if_standing
            carried = carried * if_moving / (carried * if_moving + (1 - carried) * if_standing)
        # A rare look says little about the present: the trip that it shows may long be over.
        since_s = max(min((look.elapsed_s for look in looks), default=0.0) - elapsed_s, 0.0)
        self.carried = min(relaxed(carried, *rates, since_s), MOST_SURE)
        self._decide(looks, reports_standing)
        return carried

    def _decide(self, looks: list[Look], reports_standing: bool) -> None:
        """To stand wrongly loses the body, and to move wrongly only some precision. So doubt means moving."""
        if self.carried < SURE_TO_STAND:
            self._unsure_s = 0.0
        elif looks:
            gap_s = min(look.elapsed_s for look in looks)
            self._unsure_s = self._unsure_s + gap_s if gap_s <= FOLLOWS_S and not reports_standing else 0.0
        self.is_carried = self.carried > 0.5 or self._unsure_s > FOLLOWS_S / 2
