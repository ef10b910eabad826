"""The transform from `map` to `odom`, from the agent's fixes and the robot's odometry. It knows no ROS."""

import json
import math
from collections import deque
from typing import Any, NamedTuple

from wayfix_ros.geometry import Pose
from wayfix_ros.history import SILENT_AFTER_S, History, Sample, was_reset

# Beyond this the agent shifts odometry's stamps, and its fixes are then on another clock than ours.
MAX_CLOCK_OFFSET_S = 0.3
DELAYS_KEPT = 30
FIXES_OWED = 3  # the agent is silent once this many, and 2 s, have failed to come
LEAST_PATIENCE_S = 2.0
TEXTS = ("state", "floor", "frame", "bundle")
NUMBERS = ("t", "x", "y", "heading", "heading_variance", "radius95")


class Fix(NamedTuple):
    """The fields of the agent's `position` message that the node uses."""

    t: float
    state: str
    x: float | None = None
    y: float | None = None
    heading: float | None = None
    heading_variance: float | None = None
    covariance: list[float] | None = None  # xx, xy, yx, yy
    radius95: float | None = None
    floor: str = ""
    frame: str = ""
    bundle: str = ""

    @classmethod
    def parse(cls, payload: bytes) -> "Fix | None":
        try:
            sent = json.loads(payload)
            fields: dict[str, Any] = {key: str(sent.get(key) or "") for key in TEXTS}
            fields |= {key: _finite(sent[key]) for key in NUMBERS if sent.get(key) is not None}
            if fields.keys() >= {"x", "y"}:
                (xx, xy), (yx, yy) = sent["covariance"]
                fields["covariance"] = [_finite(value) for value in (xx, xy, yx, yy)]
            return cls(**fields)
        except (ArithmeticError, AttributeError, KeyError, RecursionError, TypeError, ValueError):
            return None


def _finite(value: float) -> float:
    if not math.isfinite(value):
        raise ValueError(value)
    return float(value)


class Correction:
    """Its times are Unix seconds."""

    def __init__(self) -> None:
        self.odometry = History()
        self.odom_in_map: Pose | None = None
        self.fix: Fix | None = None  # the newest, used or not
        self.corrected_t: float | None = None
        self._objection: str | None = None  # to the newest fix
        self._heard_t, self._period_s = -math.inf, 0.0
        self._delays_s: deque[float] = deque(maxlen=DELAYS_KEPT)
        self._map: tuple[str, str] | None = None  # the frame and the floor that `_yaw` holds for
        self._yaw = 0.0  # of `odom` in `map`, which serves while a fix has no heading

    def hear_odometry(self, sample: Sample) -> None:
        """A reset moves the `odom` frame, and leaves the body where it was in `map`."""
        if (last := self.odometry.newest) and self.odom_in_map and was_reset(last, sample):
            moved = last.pose.then(sample.pose.inverse())
            self.odom_in_map, self._yaw = self.odom_in_map.then(moved), self._yaw + moved.yaw
        self.odometry.add(sample)

    def hint(self, body_in_map: Pose) -> None:
        """A planner cannot start without a transform, so the first comes from the operator's word."""
        if sample := self.odometry.newest:
            guess = body_in_map.then(sample.pose.inverse())
            self._yaw, self._map = guess.yaw, None
            self.odom_in_map = self.odom_in_map or guess

    def hear_fix(self, fix: Fix, now: float) -> Sample | None:
        """Returns the body in `map` at the fix's own time, if the transform has followed the fix."""
        self._period_s = fix.t - self.fix.t if self.fix else 0.0
        self.fix, self._heard_t = fix, now
        self._delays_s.append(now - fix.t)
        sample = self.odometry.at(fix.t)
        self._objection = self._object_to(fix, sample)
        if self._objection:
            return None
        assert sample and fix.x is not None and fix.y is not None
        heading = sample.pose.yaw + self._yaw if fix.heading is None else fix.heading
        body = Pose(fix.x, fix.y, heading)
        self.odom_in_map, self.corrected_t = body.then(sample.pose.inverse()), now
        self._yaw, self._map = self.odom_in_map.yaw, (fix.frame, fix.floor)
        return sample._replace(pose=body)

    def why_held(self, now: float) -> str | None:
        """None while the transform follows the fixes."""
        newest = self.odometry.newest
        if now - self._heard_t > max(LEAST_PATIENCE_S, FIXES_OWED * min(self._period_s, 10)):
            return "No fixes come. Start the agent, and check that site and device are the same as its own."
        if newest is None or abs(now - newest.t) > SILENT_AFTER_S:
            return "No odometry comes, or its stamps are off. Check its topic, its clock and use_sim_time."
        return self._objection

    def _object_to(self, fix: Fix, sample: Sample | None) -> str | None:
        if fix.state != "tracking":
            return f"The agent is {fix.state}."
        if fix.covariance is None:
            return "The bundle's places have no coordinates."
        if abs(min(self._delays_s)) > MAX_CLOCK_OFFSET_S:
            return "The fixes are late, or the agent's clock is not this machine's. Synchronise the clocks."
        if sample is None:
            return "There is no odometry for the time of the fix."
        if fix.heading is None and (
            self.odom_in_map is None or self._map not in (None, (fix.frame, fix.floor))
        ):
            return "The heading is unknown. Give an initial pose, or drive half a metre."
        return None
