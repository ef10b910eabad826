"""What the body reports of its own motion: wheels, the gyroscope and steps, as one move for each fix."""

import math
from copy import deepcopy

from agent.estimator.clock_offset import LEAST_S, ClockOffset
from agent.estimator.constants import GYROSCOPE_SHARE
from agent.estimator.motion import Reckoned
from firmware_bridge.readings import Inertial, Magnetic, Odometry
from models.motion import MotionModel
from models.motion.inertial import InertialTracker
from models.motion.path import Path
from models.site.poses import Pose, step_to

# Wheels that creep less than this from where they last moved are standing; so is a hand that sways less.
MIN_TRAVEL_M, MIN_TURN_RAD, MIN_TURN_ON_FOOT_RAD = 0.002, 0.005, 0.1
GYROSCOPE_MEMORY_S = 30.0  # of its bias, and of its agreement with the wheels
DISPUTE_MEMORY_S = 1.0  # about as long as a turn takes


class DeadReckoning:
    def __init__(self, model: MotionModel) -> None:
        self._model, self._inertial = model, InertialTracker(model.stride_gain, model.is_walked)
        self.wheels, self.steps = Path(model.lever_m), Path()  # the steps' heading is the gyroscope's
        self.clock = ClockOffset()
        self._driven_to: Pose | None = None
        self._walked_to: Pose | None = None
        self._last_now = self._bias_rad_s = 0.0
        self._both = self._apart = 0.0  # faded sums of the turns' product, and of their squared difference
        self._parted_rad = self._turned_rad = 0.0  # lately

    def take_over(self, previous: "DeadReckoning") -> None:
        if previous._model.lever_m == self._model.lever_m:
            vars(self).update(deepcopy(vars(previous)), _model=self._model)
            self._inertial.stride_gain = self._model.stride_gain

    def hear_wheels(self, odometry: Odometry) -> None:
        self.wheels.hear(odometry)

    def hear_inertial(self, inertial: Inertial) -> None:
        if path := self._inertial.hear(inertial):
            self.steps.hear(path)

    def level(self, field: Magnetic) -> Magnetic:
        field = self._inertial.level(field) if self._model.levels_field else field
        self.clock.hear_field(field)
        return field

    def knows_turns(self, now: float) -> bool:
        return self.wheels.is_fresh(now) or self.steps.is_fresh(now)

    def knows_stops(self, now: float) -> bool:
        """Whether no move means that the body stands, unless somebody has lifted it."""
        return self.wheels.is_fresh(now) or self.is_on_foot(now)

    def is_on_foot(self, now: float) -> bool:
        return self._model.is_walked and self.steps.is_fresh(now) and not self.wheels.is_fresh(now)

    def gyroscope_turn(self, start: float, now: float) -> float | None:
        if not self.steps.is_fresh(now):
            return None
        return self.steps.pose_at(now)[2] - self.steps.pose_at(start)[2] - self._bias_rad_s * (now - start)

    def move(self, now: float) -> Reckoned | None:
        """Since the last call, unless the body seems to stand."""
        start, self._last_now = self._last_now, now
        if self.clock.follow(now, self.wheels, self.steps):
            self.wheels, self._driven_to = Path(self._model.lever_m), None
        elapsed_s = min(max(now - start, 1e-3), 10.0)
        driven, walked = self._driven(now - elapsed_s, now), self._walked(elapsed_s, now)
        return driven or walked

    def _driven(self, start: float, now: float) -> Reckoned | None:
        if not self.wheels.is_fresh(now):
            self._driven_to = None
            return None
        pose = self.wheels.pose_at(now)
        step = step_to(self._driven_to or pose, pose)
        is_standing = math.hypot(step[0], step[1]) < MIN_TRAVEL_M and abs(step[2]) < MIN_TURN_RAD
        if not (is_standing and self._driven_to):
            self._driven_to = pose
        dispute_rad2 = 0.0
        if (sensed := self.gyroscope_turn(start, now)) is not None:
            turn, dispute_rad2 = self._fused_turn(0.0 if is_standing else step[2], sensed, now - start)
            step = (step[0], step[1], turn)
        if is_standing:
            return None
        return Reckoned(self._model, step, now - start, self.wheels, dispute_rad2=dispute_rad2)

    def _fused_turn(self, of_wheels: float, of_gyroscope: float, elapsed_s: float) -> tuple[float, float]:
        """Wheels slip and a gyroscope drifts. It earns its share by agreeing, so a dead one gets none.

        While the two part, either may be at fault, so the turn comes with a variance that covers both.
        """
        fresh, difference = min(elapsed_s / GYROSCOPE_MEMORY_S, 1.0), of_gyroscope - of_wheels
        self._both += fresh * (
            of_wheels / elapsed_s * (of_gyroscope / elapsed_s + self._bias_rad_s) - self._both
        )
        self._apart += fresh * ((difference / elapsed_s) ** 2 - self._apart)
        self._bias_rad_s += fresh * min(max(difference / elapsed_s, -0.02), 0.02)  # a larger one is a slip
        agreement = max(self._both, 0.0) / (abs(self._both) + self._apart + 1e-9)
        share, kept = GYROSCOPE_SHARE * agreement, math.exp(-elapsed_s / DISPUTE_MEMORY_S)
        self._parted_rad = kept * self._parted_rad + difference
        self._turned_rad = kept * self._turned_rad + max(abs(of_wheels), abs(of_gyroscope))
        # A small offset between their clocks, which is never corrected, parts them in every turn.
        dispute_rad = max(abs(self._parted_rad) - self._turned_rad * LEAST_S / DISPUTE_MEMORY_S, 0.0)
        return of_wheels + share * difference, (share * dispute_rad) ** 2 * (1 - kept)

    def _walked(self, elapsed_s: float, now: float) -> Reckoned | None:
        if not self.steps.is_fresh(now):
            self._walked_to = None
            return None
        pose = self.steps.pose_at(now)
        step = step_to(self._walked_to or pose, pose)
        is_on_foot = self.is_on_foot(now)
        has_moved = math.hypot(step[0], step[1]) >= MIN_TRAVEL_M
        has_moved = has_moved or (is_on_foot and abs(step[2]) >= MIN_TURN_ON_FOOT_RAD)
        if has_moved or not (is_on_foot and self._walked_to):
            self._walked_to = pose
        return Reckoned(self._model, step, elapsed_s, self.steps, is_on_foot=True) if has_moved else None
