"""Where the robot is at each moment."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

SPEED_M_S = 0.55
MAX_TURN_RAD_S = 1.0
STEP_M, STEP_S = 0.02, 0.02
CORNER_M = 0.25  # how widely corners are rounded
RAMP_S = 0.2  # how gently the speed changes
DRIVING_ERROR_M = 0.03
METRES_PER_STOP = 30.0
STOP_S = (1.0, 4.0)
REST_S = 1.0  # at each end of a drive


@dataclass(frozen=True, eq=False)
class Trajectory:
    """Poses (x, y, unwrapped heading) from time 0. After its end the robot stands, unless the path loops."""

    t: np.ndarray  # (n,)
    body: np.ndarray  # (3, n) in the site's frame
    wheels: np.ndarray  # (3, n) the same motion without its jumps, which wheels and gyroscope do not feel
    loops: bool = False

    @property
    def duration_s(self) -> float:
        return float(self.t[-1])

    def pose(self, t: ArrayLike) -> np.ndarray:
        """(n, 3) true poses, with the heading in ±π."""
        return self._at(self.body, t)

    def motion(self, start: np.ndarray, end: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The metres driven forward and the radians turned in each of these short intervals."""
        before, after = self._at(self.wheels, start), self._at(self.wheels, end)
        dx, dy, turn = (after - before).T
        turn = wrapped(turn)
        heading = before[:, 2] + turn / 2
        return dx * np.cos(heading) + dy * np.sin(heading), turn

    def carried_to(self, other: "Trajectory") -> "Trajectory":
        """This path, then a jump to the start of the other, unnoticed by odometry, then the other."""
        turn = self.wheels[2, -1] - other.wheels[2, 0]
        x, y, heading = other.wheels - other.wheels[:, :1]
        onward = (x + 1j * y) * np.exp(1j * turn)
        return Trajectory(
            np.concatenate([self.t, self.duration_s + 1e-9 + other.t]),
            np.hstack([self.body, other.body]),
            np.hstack([self.wheels, self.wheels[:, -1:] + [onward.real, onward.imag, heading]]),
        )

    def then(self, other: "Trajectory") -> "Trajectory":
        """This path, a turn on the spot, then the other, which starts where this ends. Neither may jump."""
        turn = wrapped(other.body[2, 0] - self.body[2, -1])
        turn_s = RAMP_S + np.pi / 2 * abs(turn) / MAX_TURN_RAD_S
        share = np.linspace(0, 1, int(turn_s / STEP_S))[1:-1]
        turning = self.body[:, -1:] + np.outer([0, 0, turn], eased(share))
        onward = other.body + np.array([[0], [0], [self.body[2, -1] + turn - other.body[2, 0]]])
        t = np.concatenate([self.t, self.duration_s + turn_s * share, self.duration_s + turn_s + other.t])
        poses = np.hstack([self.body, turning, onward])
        return Trajectory(t, poses, poses)

    def until(self, end_s: float) -> "Trajectory":
        """The first part of this path."""
        rows = np.searchsorted(self.t, end_s)
        t = np.append(self.t[:rows], end_s)
        body, wheels = (
            np.array([np.interp(t, self.t, row) for row in of]) for of in (self.body, self.wheels)
        )
        return Trajectory(t, body, wheels)

    def looped(self) -> "Trajectory":
        """A path that ends where it began: turn to the first heading and drive it again, for ever."""
        turn = wrapped(self.body[2, 0] - self.body[2, -1])
        poses = np.column_stack([self.body, [*self.body[:2, 0], self.body[2, -1] + turn]])
        t = np.append(self.t, self.duration_s + np.pi / MAX_TURN_RAD_S)
        return replace(self, t=t, body=poses, wheels=poses, loops=True)

    def _at(self, poses: np.ndarray, t: ArrayLike) -> np.ndarray:
        when = np.atleast_1d(np.asarray(t, float))
        x, y, heading = (np.interp(when % self.t[-1] if self.loops else when, self.t, row) for row in poses)
        return np.column_stack([x, y, wrapped(heading)])


def wrapped(angle: np.ndarray) -> np.ndarray:
    return (angle + np.pi) % (2 * np.pi) - np.pi


def eased(share: np.ndarray) -> np.ndarray:
    """From 0 to 1 as `share` goes, starting and ending at rest."""
    return (1 - np.cos(np.pi * np.clip(share, 0, 1))) / 2


def stand(x: float, y: float, heading: float, duration_s: float) -> Trajectory:
    poses = np.array([[x, x], [y, y], [heading, heading]], float)
    return Trajectory(np.array([0.0, duration_s]), poses, poses)


def drive(waypoints: ArrayLike, rng: np.random.Generator, speed_m_s: float = SPEED_M_S) -> Trajectory:
    """Follow (n, 2) waypoints imperfectly, rounding and slowing for the corners, and stopping at times."""
    corners = np.asarray(waypoints, float).T
    reached_m = np.append(0, np.cumsum(np.hypot(*np.diff(corners))))
    length_m = reached_m[-1]
    along_m = np.linspace(0, length_m, int(length_m / STEP_M) + 2)
    knots_m = np.linspace(0, length_m, int(length_m) + 2)
    errors = np.pad(rng.normal(0, DRIVING_ERROR_M, (2, len(knots_m) - 2)), ((0, 0), (1, 1)))
    x, y = (
        _smoothed(np.interp(along_m, reached_m, row) + np.interp(along_m, knots_m, error), CORNER_M / STEP_M)
        for row, error in zip(corners, errors, strict=True)
    )
    heading = np.unwrap(np.arctan2(np.gradient(y), np.gradient(x)))

    step_s = np.hypot(np.hypot(np.diff(x), np.diff(y)) / speed_m_s, np.diff(heading) / MAX_TURN_RAD_S)
    stops = rng.random(len(step_s)) < STEP_M / METRES_PER_STOP
    wait_s = np.concatenate([[REST_S], (stops * rng.uniform(*STOP_S, len(stops)))[1:], [REST_S]])
    # Each point has a time of arrival and a time of leaving.
    reached_s = np.cumsum(np.column_stack([np.append(0, step_s), wait_s]))
    t = np.arange(0, reached_s[-1], STEP_S)
    poses = np.array(
        [_smoothed(np.interp(t, reached_s, row.repeat(2)), RAMP_S / STEP_S) for row in (x, y, heading)]
    )
    return Trajectory(t, poses, poses)


def _smoothed(values: np.ndarray, sigma: float) -> np.ndarray:
    """A Gaussian blur that leaves both ends where they are."""
    reach = int(4 * sigma)
    weights = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    return np.convolve(np.pad(values, reach, "reflect", reflect_type="odd"), weights / weights.sum(), "valid")
