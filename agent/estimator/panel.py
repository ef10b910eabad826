"""The senses of a bundle, and how far each is to be believed right now."""

import math
from dataclasses import dataclass
from typing import Literal

from agent.estimator.filter import Clue
from models.senses.sense import ALIEN, UNFAMILIAR, Evidence, Sense

# A sense's support is its evidence's log ratio for the tracked pose, averaged over about this long.
SUPPORT_MEMORY_S = 3.0
DISAGREES_BELOW = -0.7
SET_ASIDE_AFTER_S = 5.0

Standing = Literal["used", "silent", "unfamiliar", "alien", "set aside"]


@dataclass(eq=False)
class Seat:
    index: int
    sense: Sense
    weight: float
    evidence: Evidence | None = None  # the newest
    heard_t: float = -math.inf
    is_current: bool = False  # the evidence describes the present stop
    support: float = 0.0
    support_t: float = -math.inf
    agreed_t: float = -math.inf
    is_set_aside: bool = False

    @property
    def name(self) -> str:
        return "+".join(self.sense.sensors)

    def standing(self, now: float) -> Standing:
        if self.evidence is None or now - self.heard_t > self.sense.stale_after_s:
            return "silent"
        if self.evidence.novelty > ALIEN:
            return "alien"
        if self.is_set_aside:
            return "set aside"
        return "unfamiliar" if self.evidence.novelty > UNFAMILIAR else "used"

    def clue(self) -> Clue | None:
        if self.evidence is None or self.evidence.novelty > ALIEN:
            return None
        return Clue(self.evidence, self.index, 0.0 if self.is_set_aside else self.weight)

    def note_support(self, now: float, support: float) -> None:
        fading = math.exp(-min(now - self.support_t, 1) / SUPPORT_MEMORY_S)
        self.support, self.support_t = fading * self.support + (1 - fading) * support, now


def review(seats: list[Seat], now: float) -> None:
    """Set aside a sense that has long been outvoted, and take back one that agrees again."""
    speaking = [seat for seat in seats if seat.standing(now) not in ("silent", "alien")]
    agreeing = sum(seat.support > 0 and not seat.is_set_aside for seat in speaking)
    is_outvoted = agreeing >= max(sum(seat.support < DISAGREES_BELOW for seat in speaking), 1)
    is_alone = all(seat.is_set_aside for seat in speaking)
    for seat in seats:
        if seat not in speaking or seat.support >= DISAGREES_BELOW or not is_outvoted:
            seat.agreed_t = now
        if seat.is_set_aside:
            seat.is_set_aside = seat.support <= 0 and not is_alone
        else:
            seat.is_set_aside = now - seat.agreed_t > SET_ASIDE_AFTER_S
