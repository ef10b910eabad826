"""The offset of odometry's clock, from the turns that the wheels and another sensor both see.

The gyroscope and the magnetometer each give a direction that is fixed in the building, as the body sees it.
Turned by the wheels' heading, it stays still, but only if the two are read at the same moment.
"""

import math
from collections import deque

import numpy as np

from firmware_bridge.readings import Magnetic
from models.motion.path import HISTORY_S, Path

MOST_S, STEP_S = 6.0, 0.1  # the offsets tried, either way
SPAN_S = 1.0  # changes are compared over this time, and that often
# An offset must explain this much turning, in rad², and this share of what is unexplained without it.
MIN_EXPLAINED, MIN_SHARE = 0.5, 0.5
LEAST_S = 0.25  # a smaller one is left to the filter
# The field's direction also turns as the body passes steel, so it must show more.
MIN_EXPLAINED_BY_FIELD, LEAST_BY_FIELD_S, FIELD_WATCHED_S = 3.0, 0.65, 20.0


class ClockOffset:
    def __init__(self) -> None:
        self.seconds = 0.0  # by which odometry's stamps are behind; add it to them
        self._field: deque[tuple[float, float]] = deque(maxlen=2000)  # times, and the direction of the field
        self._due = self._newest_t = -math.inf

    @property
    def problem(self) -> str | None:
        if abs(self.seconds) < LEAST_S:
            return None
        return (
            f"Odometry's clock is {abs(self.seconds):.1f} s {'behind' if self.seconds > 0 else 'ahead of'} "
            "the other sensors', so its times are being corrected. Synchronise the clocks."
        )

    def hear_field(self, field: Magnetic) -> None:
        x, y, _ = field.field_ut[-1].tolist()
        self._field.append((field.t.item(-1), math.atan2(y, x)))

    def follow(self, now: float, wheels: Path, steps: Path) -> bool:
        """Returns whether `seconds` has changed, which leaves the wheels' path on another clock."""
        if now < self._due or not wheels.t or wheels.t[-1] == self._newest_t:
            return False
        self._due, self._newest_t, least = now + SPAN_S, wheels.t[-1], MIN_EXPLAINED
        if steps.is_fresh(now):
            t, heading = np.array(steps.t), np.array([pose[2] for pose in steps.poses])
        elif self._field and now - self._field[-1][0] < SPAN_S and self._has_lasted(wheels):
            t, direction = np.array(self._field).T
            heading, least = -np.unwrap(direction), MIN_EXPLAINED_BY_FIELD
        else:
            return False
        further_s = _best_offset(
            np.array(wheels.t), np.array([pose[2] for pose in wheels.poses]), t, heading, least
        )
        if abs(further_s) < (LEAST_S if steps.is_fresh(now) or self.seconds else LEAST_BY_FIELD_S):
            return False
        self.seconds += further_s
        return True

    def _has_lasted(self, wheels: Path) -> bool:
        return min(wheels.t[-1] - wheels.t[0], self._field[-1][0] - self._field[0][0]) >= FIELD_WATCHED_S


def _best_offset(
    wheels_t: np.ndarray, wheels: np.ndarray, t: np.ndarray, heading: np.ndarray, least: float
) -> float:
    """0, unless another is clearly better."""
    times = np.arange(max(wheels_t[0], t[0], t[-1] - HISTORY_S), min(wheels_t[-1], t[-1]), STEP_S)
    span, most = round(SPAN_S / STEP_S), min(round(MOST_S / STEP_S), len(times) * 2 // 5)
    if most < span:
        return 0.0
    driven, sensed = (
        (values := np.interp(times, *series))[span:] - values[:-span]
        for series in ((wheels_t, wheels), (t, heading))
    )
    # What each lag explains of the turning, as a covariance over the times that the two then share.
    middle = len(driven) - 1
    shared = len(driven) - np.abs(np.arange(-most, most + 1))
    both, of_wheels, of_sensor = (
        np.correlate(a, b, "full")[middle - most : middle + most + 1] / shared
        for a, b in ((sensed, driven), (np.ones_like(driven), driven**2), (sensed**2, np.ones_like(driven)))
    )
    unexplained = of_wheels + of_sensor - 2 * both
    share = unexplained / (of_wheels + of_sensor + 1e-9)
    best = int(share.argmin())
    explained = 2 * both[best] * shared[best] / span
    is_better = (
        0 < best < 2 * most and explained >= least and share[best] < MIN_SHARE * min(share[most], MIN_SHARE)
    )
    return (best - most) * STEP_S if is_better else 0.0
