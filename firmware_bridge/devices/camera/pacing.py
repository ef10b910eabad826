import math


class Pacer:
    """Picks frames at a mean rate, out of a faster stream."""

    def __init__(self, rate_hz: float) -> None:
        self._period_s = 1 / rate_hz
        self._due = -math.inf

    def takes(self, t: float) -> bool:
        if t < self._due - 1e-6:  # a video's times are rounded
            return False
        # Keep the beat, unless a pause has broken it.
        self._due = (self._due if t < self._due + self._period_s else t) + self._period_s
        return True
