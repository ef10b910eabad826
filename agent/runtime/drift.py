"""How far recent readings have moved from the survey, and what to do about it."""

import math
from collections.abc import Iterable
from typing import Literal

import msgspec

from agent.estimator.pool import Pool
from models.senses.sense import UNFAMILIAR

MEMORY_S = 1800.0
MIN_HEARD_S = 3.0
# A day at the dock says little about the site, so a stop counts only this long.
LONGEST_STOP_S = 60.0
ADAPT_ABOVE, SURVEY_ABOVE = 0.8, UNFAMILIAR


class Drift(msgspec.Struct, frozen=True):
    level: float  # the worst sense's typical novelty; held-out takes of the survey stay below 1
    sense: str
    advice: Literal["none", "adapt", "survey"]


class DriftMeter:
    """A geometric mean of each sense's novelty over about the last half hour of activity."""

    def __init__(self) -> None:
        self._sums: dict[
            str, tuple[float, float]
        ] = {}  # sense -> seconds heard, and their sum of log novelty
        self._stood_s = 0.0

    def note(self, pools: Iterable[Pool], now: float, period_s: float, is_standing: bool) -> None:
        self._stood_s = self._stood_s + period_s if is_standing else 0.0
        if self._stood_s > LONGEST_STOP_S:
            return
        fading = math.exp(-period_s / MEMORY_S)
        novelties = {p.name: p.sensor_novelty(now) for p in pools if p.sense.locates and not p.is_silent(now)}
        for name, novelty in novelties.items():
            heard_s, total = self._sums.get(name, (0.0, 0.0))
            self._sums[name] = (fading * heard_s + period_s, fading * total + period_s * math.log(novelty))

    @property
    def drift(self) -> Drift | None:
        levels = {name: math.exp(total / s) for name, (s, total) in self._sums.items() if s >= MIN_HEARD_S}
        if not levels:
            return None
        sense = max(levels, key=levels.__getitem__)
        level = round(levels[sense], 2)
        return Drift(
            level, sense, "survey" if level > SURVEY_ABOVE else "adapt" if level > ADAPT_ABOVE else "none"
        )
