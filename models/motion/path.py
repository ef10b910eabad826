"""A path that dead reckoning reports: its last seconds, in a continuous frame of its own."""

import math
from bisect import bisect_right

from firmware_bridge.readings import Odometry
from models.site.poses import NO_STEP, Pose, pose_after, step_to

HISTORY_S = 30.0
SILENT_AFTER_S = 1.0
# Odometry that moves faster than this was reset. A heading that follows the course flips fast at a reversal.
MAX_SPEED, MAX_TURN_RATE = 5.0, 30.0
MIN_INTERVAL_S = 0.05  # messages that queued up arrive together, which says nothing about speed


class Path:
    """It follows the body's origin, and bridges resets. Its heading is not wrapped."""

    def __init__(self, lever_m: tuple[float, float] = (0.0, 0.0), history_s: float = HISTORY_S) -> None:
        self._lever, self._history_s = (*lever_m, 0.0), history_s
        self.t: list[float] = []
        self.poses: list[Pose] = []
        self._reported: Pose = None

    def hear(self, odometry: Odometry) -> list[float]:
        """Returns the times of any resets."""
        resets = []
        for t, at_wheels in zip(odometry.t.tolist(), odometry.pose.tolist(), strict=True):
            reported = pose_after(at_wheels, self._lever)
            if not self.t:
                pose = NO_STEP
            elif t <= self.t[-1]:
                continue
            else:
                step, elapsed_s = step_to(self._reported, reported), max(t - self.t[-1], MIN_INTERVAL_S)
                if math.hypot(*step[:2]) > MAX_SPEED * elapsed_s or abs(step[2]) > MAX_TURN_RATE * elapsed_s:
                    step = NO_STEP
                    resets.append(t)
                pose = pose_after(self.poses[-1], step)
            self.t.append(t)
            self.poses.append(pose)
            self._reported = reported
        old = bisect_right(self.t, self.t[-1] - self._history_s)
        del self.t[:old], self.poses[:old]
        return resets

    def is_fresh(self, now: float) -> bool:
        return bool(self.t) and now - self.t[-1] <= SILENT_AFTER_S

    def pose_at(self, t: float) -> Pose:
        """Interpolated; past the newest report, extended at the speed of the last few."""
        after = min(bisect_right(self.t, t), len(self.t) - 1)
        before = max(min(after - 1, bisect_right(self.t, self.t[after] - MIN_INTERVAL_S) - 1), 0)
        if t < self.t[after]:
            before = max(after - 1, 0)
        if before == after:
            return self.poses[after]
        share = max(t - self.t[before], 0) / (self.t[after] - self.t[before])
        return [a + share * (b - a) for a, b in zip(self.poses[before], self.poses[after], strict=True)]

    def step(self, start: float, end: float) -> Pose:
        return step_to(self.pose_at(start), self.pose_at(end))
