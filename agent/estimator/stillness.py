"""Telling whether the body stands: from odometry if there is some, and otherwise from the readings."""

import math

from agent.estimator.motion import Drive, Walk
from agent.estimator.wheels import Gyroscope, Wheels
from models.motion import MotionModel
from models.site.poses import Pose, step_to

# Odometry that creeps less than this from where it last moved is standing.
MIN_TRAVEL_M, MIN_TURN_RAD = 0.002, 0.005
TURNING_RAD_PER_S = 0.1
STILL_AFTER_S = 1.0
LONGEST_WALK_S = 60.0
# A dull sense may see no change over this distance, so its last word holds so long, unless another objects.
UNNOTICED_M, CONTESTED_HOLD_S = 3.0, 2.0
# Wheels that stand are disbelieved once this many senses have kept seeing change for this long.
WITNESSES, WITNESSED_S = 2, 1.0


class Stillness:
    def __init__(self, motion: MotionModel) -> None:
        self.wheels, self.gyroscope = Wheels(motion.lever_m), Gyroscope()
        self._unnoticed_s = UNNOTICED_M / motion.usual_speed
        self._driven_to: Pose | None = None
        self._last_now = self._placed_t = self._changed_t = -math.inf
        self._changing: dict[int, float] = {}  # sense -> until when its last word, "changed", holds
        self._witnessed: dict[int, tuple[float, float]] = {}  # sense -> its first and last word of change
        self.is_carried = False  # the body moves, though its wheels report that it stands

    def drive(self, now: float) -> Drive | None:
        """The move that odometry has measured since the last one, if any. Ask this first."""
        if not self.wheels.is_fresh(now):
            self._driven_to = None
            return None
        pose = self.wheels.pose_at(now)
        if self._driven_to is None:
            self._driven_to = pose
        step = step_to(self._driven_to, pose)
        if math.hypot(step[0], step[1]) < MIN_TRAVEL_M and abs(step[2]) < MIN_TURN_RAD:
            return None
        self.gyroscope.take_turn(now)
        self._driven_to, self._last_now, self._changed_t, self._placed_t = pose, now, now, now
        self._witnessed, self.is_carried = {}, False
        return Drive(step, self.wheels, now)

    def walk(self, now: float, votes: dict[int, tuple[bool, float]]) -> Walk | None:
        """The move that the readings suggest, if there is no odometry to say that the body stands.

        `votes` gives, for each sense with news, whether its readings changed and for how long that holds.
        """
        turn_rad, tick_s, self._last_now = self.gyroscope.take_turn(now), now - self._last_now, now
        for sense, (changed, holds_s) in votes.items():
            self._changing[sense] = now + max(holds_s, self._unnoticed_s) if changed else -math.inf
        if any(changed for changed, _ in votes.values()) or abs(turn_rad or 0) > TURNING_RAD_PER_S * tick_s:
            self._changed_t = now
        elif votes and now - self._changed_t > CONTESTED_HOLD_S:
            self._changing.clear()
        has_wheels = self.wheels.is_fresh(now)
        was_carried, self.is_carried = self.is_carried, has_wheels and self._has_witnesses(now, votes)
        if has_wheels and not self.is_carried:
            self._placed_t = now
            return None
        if self.is_carried and not was_carried:
            self._placed_t = now - WITNESSED_S
        # Without a word from any sense, the body may have gone anywhere.
        if now - self._changed_t > STILL_AFTER_S and all(until < now for until in self._changing.values()):
            if votes or self._placed_t == -math.inf:
                self._placed_t = now
            return None
        elapsed_s, self._placed_t = min(now - self._placed_t, LONGEST_WALK_S), now
        return Walk(elapsed_s, turn_rad, now)

    def _has_witnesses(self, now: float, votes: dict[int, tuple[bool, float]]) -> bool:
        """One sense may be watching passers-by. Any sense's objection stops a suspicion, but no verdict."""
        recent = {sense: span for sense, span in self._witnessed.items() if now - span[1] <= CONTESTED_HOLD_S}
        for sense, (changed, _) in votes.items():
            if changed:
                recent[sense] = (recent.get(sense, (now,))[0], now)
        self._witnessed = recent if self.is_carried or all(changed for changed, _ in votes.values()) else {}
        return sum(last - first >= WITNESSED_S for first, last in self._witnessed.values()) >= WITNESSES
