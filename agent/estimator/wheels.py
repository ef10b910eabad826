"""Odometry and the gyroscope: what the body reports of its own motion."""

import math
from bisect import bisect_right

from firmware_bridge.readings import Inertial, Odometry
from models.site.poses import Pose, pose_after, step_to

HISTORY_S = 10.0  # a reading may be this late and still count at its own time
SILENT_AFTER_S = 1.0
# Odometry that moves faster than this was reset. A heading that follows the course flips fast at a reversal.
MAX_SPEED, MAX_TURN_RATE = 5.0, 30.0
MIN_INTERVAL_S = 0.05  # messages that queued up arrive together, which says nothing about speed


class Wheels:
    """The path of the body's origin in a continuous frame of its own, across resets and gaps."""

    def __init__(self, lever_m: tuple[float, float]) -> None:
        self._lever = (*lever_m, 0.0)
        self._t: list[float] = []
        self._path: list[Pose] = []
        self._reported: Pose = None

    def hear(self, odometry: Odometry) -> None:
        for t, at_wheels in zip(odometry.t.tolist(), odometry.pose.tolist(), strict=True):
            reported = pose_after(at_wheels, self._lever)
            if not self._t:
                pose = (0.0, 0.0, 0.0)
            elif t <= self._t[-1]:
                continue
            else:
                step, elapsed_s = step_to(self._reported, reported), max(t - self._t[-1], MIN_INTERVAL_S)
                is_reset = (
                    math.hypot(*step[:2]) > MAX_SPEED * elapsed_s or abs(step[2]) > MAX_TURN_RATE * elapsed_s
                )
                pose = self._path[-1] if is_reset else pose_after(self._path[-1], step)
            self._t.append(t)
            self._path.append(pose)
            self._reported = reported
        old = bisect_right(self._t, self._t[-1] - HISTORY_S)
        del self._t[:old], self._path[:old]

    def is_fresh(self, now: float) -> bool:
        return bool(self._t) and now - self._t[-1] <= SILENT_AFTER_S

    def pose_at(self, t: float) -> Pose:
        """Interpolated; past the newest report, extended at the speed of the last few."""
        after = min(bisect_right(self._t, t), len(self._t) - 1)
        before = max(min(after - 1, bisect_right(self._t, self._t[after] - MIN_INTERVAL_S) - 1), 0)
        if t < self._t[after]:
            before = max(after - 1, 0)
        if before == after:
            return self._path[after]
        share = max(t - self._t[before], 0) / (self._t[after] - self._t[before])
        return [a + share * (b - a) for a, b in zip(self._path[before], self._path[after], strict=True)]


class Gyroscope:
    """Sums the turn about the vertical between fixes."""

    def __init__(self) -> None:
        self._last_t = -math.inf
        self._turn = 0.0

    def hear(self, inertial: Inertial) -> None:
        for t, rate in zip(inertial.t.tolist(), inertial.rotation[:, 2].tolist(), strict=True):
            if 0 < t - self._last_t <= SILENT_AFTER_S:
                self._turn += rate * (t - self._last_t)
            self._last_t = max(self._last_t, t)

    def take_turn(self, now: float) -> float | None:
        turn, self._turn = self._turn, 0.0
        return turn if now - self._last_t <= SILENT_AFTER_S else None
