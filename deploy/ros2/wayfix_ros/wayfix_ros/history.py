"""The last seconds of odometry, each pose with its time on the agent's clock and on ROS's."""

import math
from bisect import bisect_right
from typing import NamedTuple

from wayfix_ros.geometry import Pose

KEPT_S = 10.0
# As the agent reads odometry, so that both extend it alike and see the same resets.
SILENT_AFTER_S, MIN_INTERVAL_S = 1.0, 0.05
MAX_SPEED, MAX_TURN_RATE = 5.0, 30.0


class Sample(NamedTuple):
    t: float  # Unix seconds
    ros_t: float  # the same, unless time is simulated
    pose: Pose  # of the body in `odom`


class History:
    def __init__(self) -> None:
        self._samples: list[Sample] = []

    @property
    def newest(self) -> Sample | None:
        return self._samples[-1] if self._samples else None

    @property
    def pace(self) -> float:
        """ROS's seconds for each real one, over about the last."""
        if len(self._samples) < 2:
            return 1.0
        last = self._samples[-1]
        first = self._samples[max(self._count_until(last.t - 1) - 1, 0)]
        return (last.ros_t - first.ros_t) / (last.t - first.t)

    def add(self, sample: Sample) -> None:
        if (last := self.newest) and sample.ros_t == last.ros_t:
            return
        if last and (was_reset(last, sample) or not _follows(last, sample)):
            self._samples.clear()
        self._samples.append(sample)
        del self._samples[: self._count_until(sample.t - KEPT_S)]

    def at(self, t: float) -> Sample | None:
        """Interpolated; past the newest sample, extended at the speed of the last few."""
        samples = self._samples
        if not samples or not samples[0].t <= t <= samples[-1].t + SILENT_AFTER_S:
            return None
        if (count := self._count_until(t)) < len(samples):
            a, b = samples[count - 1 : count + 1]
        else:
            a, b = samples[max(self._count_until(samples[-1].t - MIN_INTERVAL_S) - 1, 0)], samples[-1]
        share = 0.0 if a is b else (t - a.t) / (b.t - a.t)
        (x, y, yaw), turn = a.pose, math.remainder(b.pose.yaw - a.pose.yaw, math.tau)
        pose = Pose(x + share * (b.pose.x - x), y + share * (b.pose.y - y), yaw + share * turn)
        return Sample(t, a.ros_t + share * (b.ros_t - a.ros_t), pose)

    def _count_until(self, t: float) -> int:
        return bisect_right(self._samples, t, key=lambda sample: sample.t)


def was_reset(last: Sample, new: Sample) -> bool:
    elapsed_s, step = max(new.ros_t - last.ros_t, MIN_INTERVAL_S), last.pose.inverse().then(new.pose)
    return math.hypot(step.x, step.y) > MAX_SPEED * elapsed_s or abs(step.yaw) > MAX_TURN_RATE * elapsed_s


def _follows(last: Sample, new: Sample) -> bool:
    """Unless odometry was silent, or a clock was set back."""
    return last.t < new.t <= last.t + SILENT_AFTER_S and last.ros_t < new.ros_t
