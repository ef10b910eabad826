"""When fixes are due, for the loop that makes them and the feeds that supply it."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Beat:
    first_t: float  # on the monotonic clock
    period_s: float

    def after(self, t: float) -> float:
        return self.first_t + (math.floor((t - self.first_t) / self.period_s) + 1) * self.period_s

    def divided(self, longest_s: float) -> "Beat":
        """With steps in between, if need be, so that none is longer than this."""
        return Beat(self.first_t, self.period_s / math.ceil(self.period_s / longest_s))
