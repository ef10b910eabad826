"""Noticing that the machine has slept. The monotonic clock stops meanwhile, and the boot clock runs."""

import time

SHORTEST_S = 0.5  # the two clocks are not read at one instant


def _slept_since_boot_s() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME) - time.monotonic()


class SuspendWatch:
    def __init__(self) -> None:
        self._known_s = _slept_since_boot_s()

    def slept_s(self) -> float:
        """For how long the machine has been suspended since the last call; usually 0."""
        slept_s = _slept_since_boot_s() - self._known_s
        if slept_s < SHORTEST_S:
            return 0.0
        self._known_s += slept_s
        return slept_s
