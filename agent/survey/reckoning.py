"""A rough path for a take with no poses, to show what it has covered. `map` solves the real one."""

import cmath
import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from agent.survey.anchors import Anchor
from agent.survey.route import Route
from firmware_bridge.kinds import kinds_giving
from firmware_bridge.readings import Inertial, Magnetic, Odometry, Reading
from models.motion import MotionModel
from models.motion.inertial import InertialTracker
from models.site.poses import NO_STEP, Pose, interpolate, pose_after, step_to

MOTION_KINDS = kinds_giving(Odometry, Inertial, Magnetic)  # a magnetometer may bring an IMU's readings along
PERIOD_S = 0.2
MAX_STEP_M, MAX_SPEED_M_S = 1.0, 5.0  # beyond these, odometry was reset
SHORTEST_CHORD_M = 1.0  # anchors that are closer cannot say how the path is turned
STRETCHES = (0.7, 1.4)  # that may close a path on the next anchor; any other is left as a gap to be seen


@dataclass(frozen=True)
class Sketch:
    t: np.ndarray
    places: np.ndarray  # x + iy
    floors: np.ndarray  # of each place; None for no floor

    def thinned(self, most: int) -> Self:
        """The newest place stays."""
        rows = np.arange(len(self.t))[:: -(1 + len(self.t) // most)][::-1]
        return type(self)(self.t[rows], self.places[rows], self.floors[rows])

    def route(self) -> Route:
        points = np.column_stack([self.places.real, self.places.imag]).round(2)
        return Route([*map(tuple, points.tolist())], self.floors.tolist())

    @property
    def covered_m2(self) -> int:
        """The squares of a metre that it passes through, so going over old ground adds nothing."""
        squares = np.floor(self.places.real) + 1j * np.floor(self.places.imag)
        return sum(len(np.unique(squares[self.floors == floor])) for floor in set(self.floors))


class DeadReckoning:
    """Follows the wheels, or else the steps, in a frame of its own that begins at the origin."""

    def __init__(self) -> None:
        self.travelled_m = 0.0
        self._track: list[tuple[float, float, float, float]] = []
        self._reported: Pose = NO_STEP
        self._feet: InertialTracker | None = InertialTracker(MotionModel().stride_gain)  # until wheels report

    def hear(self, reading: Reading) -> None:
        if isinstance(reading, Odometry):
            if self._feet:
                self._feet, self._track, self.travelled_m = None, [], 0.0
            self._follow_all(reading)
        elif isinstance(reading, Inertial) and self._feet:
            steps = self._feet.hear(reading)
            if steps and steps.pose[-1, :2].any():  # it has set off
                self._follow_all(steps)

    def _follow_all(self, path: Odometry) -> None:
        for t, pose in zip(path.t.tolist(), path.pose.tolist(), strict=True):
            self._follow(t, pose)

    def _follow(self, t: float, reported: Pose) -> None:
        pose = NO_STEP
        if self._track:
            last_t, pose = self._track[-1][0], self._track[-1][1:]
            if t - last_t < PERIOD_S:
                return
            step = step_to(self._reported, reported)
            if (metres := math.hypot(*step[:2])) <= MAX_STEP_M + MAX_SPEED_M_S * (t - last_t):
                pose = pose_after(pose, step)
                self.travelled_m += metres
        self._track.append((t, *pose))
        self._reported = reported

    def sketch(self, anchors: list[Anchor], takes_floor: str | None) -> Sketch:
        """Each stretch hangs on the anchor before it, and what precedes the first anchor on that one."""
        track = np.reshape(self._track, (-1, 4))
        t, places = track[:, 0], track[:, 1] + 1j * track[:, 2]
        if not (anchors and len(t)):
            return Sketch(t, places, np.full(len(t), takes_floor, object))
        times = np.array([anchor.t for anchor in anchors])
        floors = np.array([anchor.floor or takes_floor for anchor in anchors], object)
        own = interpolate(t, track[:, 1:], times.clip(t[0], t[-1]), np.ones(len(t) - 1, bool))
        reckoned = own[:, 0] + 1j * own[:, 1]
        told = np.array([complex(anchor.x, anchor.y) for anchor in anchors])

        turns = np.ones(len(anchors), complex)
        for n, anchor in enumerate(anchors):
            chords = np.diff(told[n : n + 2]), np.diff(reckoned[n : n + 2])
            if (
                n + 1 < len(anchors)
                and floors[n] == floors[n + 1]
                and np.abs(chords).min() >= SHORTEST_CHORD_M
            ):
                turn = chords[0][0] / chords[1][0]
                turns[n] = turn if STRETCHES[0] < abs(turn) < STRETCHES[1] else turn / abs(turn)
            elif anchor.heading is not None:
                turns[n] = cmath.rect(1, anchor.heading - own[n, 2])
            elif n:
                turns[n] = turns[n - 1] / abs(turns[n - 1])
        before = (np.searchsorted(times, t, "right") - 1).clip(0)
        return Sketch(t, told[before] + turns[before] * (places - reckoned[before]), floors[before])
