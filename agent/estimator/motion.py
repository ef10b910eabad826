"""The motion models: how particles move when the body drives, walks or is carried."""

import math
from dataclasses import dataclass, replace

import numba
import numpy as np

from agent.estimator.belief import COURSE, DRIFT, HEADING, SCALE, VELOCITY, VX, VY, X, Y
from agent.estimator.constants import (
    BIAS_MEMORY_M,
    SLIP_FACTOR,
    SLIPS_ONE_IN,
    STEP_BIASES,
    STEP_NOISES,
    TURN_RAD,
    TURN_WITH_GYROSCOPE_RAD,
    WHEEL_BIASES,
)
from models.motion import MotionModel
from models.motion.path import Path
from models.site.poses import NO_STEP, Pose, all_after, cos_sin, pose_after, step_to, stepped

# A carried body is simulated in steps of this length, so that it spreads alike at any rate of fixes.
SUBSTEP_S, MOST_SUBSTEPS = 0.1, 100


@dataclass(frozen=True)
class Reckoned:
    """A move that wheels or steps measured (Thrun, Burgard and Fox, Probabilistic Robotics, 5.4)."""

    model: MotionModel
    step: Pose  # in the body's frame before it
    elapsed_s: float
    path: Path
    is_on_foot: bool = False
    dispute_rad2: float = 0.0  # the variance that a quarrel between wheels and gyroscope adds to the turn

    @property
    def travel_m(self) -> float:
        return math.hypot(self.step[0], self.step[1])

    @property
    def turn_rad(self) -> float:
        return self.step[2]

    def apply(self, particles: np.ndarray, rng: np.random.Generator) -> None:
        model, travel_m = self.model, self.travel_m
        of_wheels = model.position_noise_m, model.heading_noise_per_m, model.heading_noise_per_rad
        position, per_m, per_rad = STEP_NOISES if self.is_on_foot else of_wheels
        sigmas = (
            position * math.sqrt(travel_m),
            math.sqrt(per_m**2 * travel_m + per_rad**2 * abs(self.step[2]) + self.dispute_rad2),
        )
        noise = rng.standard_normal((len(particles), 6), np.float32)
        noise[int(rng.random() * SLIPS_ONE_IN) :: SLIPS_ONE_IN, :3] *= SLIP_FACTOR
        biases = STEP_BIASES if self.is_on_foot else WHEEL_BIASES
        _reckon(particles, tuple(map(float, self.step)), sigmas, biases, noise, self.elapsed_s)

    def after(self, earlier: "Reckoned | None") -> "Reckoned":
        """The two as one move."""
        if earlier is None:
            return self
        step, elapsed_s = pose_after(earlier.step, self.step), earlier.elapsed_s + self.elapsed_s
        dispute_rad2 = earlier.dispute_rad2 + self.dispute_rad2
        return Reckoned(self.model, step, elapsed_s, self.path, self.is_on_foot, dispute_rad2)

    def undone(self) -> "Reckoned":
        return replace(self, step=step_to(self.step, NO_STEP))

    def shift(self, particles: np.ndarray, start: float, end: float, then: Pose) -> np.ndarray:
        """The poses at `end` of particles as they are at `start`, after a further step."""
        return all_after(particles, pose_after(self.path.step(start, end), then))


@dataclass(frozen=True)
class Carried:
    """Time that passed on the move without dead reckoning. The body keeps a course for a while."""

    model: MotionModel
    elapsed_s: float
    gyroscope_rad: float | None

    @property
    def travel_m(self) -> float:
        return self.model.usual_speed * self.elapsed_s

    @property
    def turn_rad(self) -> float:
        return 0.0  # its travel stands for all that it sees

    def apply(self, particles: np.ndarray, rng: np.random.Generator) -> None:
        model, count = self.model, min(max(round(self.elapsed_s / SUBSTEP_S), 1), MOST_SUBSTEPS)
        step_s, turn_rad = self.elapsed_s / count, (self.gyroscope_rad or 0.0) / count
        turn_sigma = TURN_RAD if self.gyroscope_rad is None else TURN_WITH_GYROSCOPE_RAD
        # Within a course, the speed changes by about as much as it differs between courses.
        sigmas = 0.6 * model.usual_speed / math.sqrt(model.course_s), turn_sigma
        for _ in range(count):
            changing = np.flatnonzero(rng.random(len(particles)) > math.exp(-step_s / model.course_s))
            particles[changing, VELOCITY] = any_velocity(len(changing), model, rng)
            noise = rng.standard_normal((len(particles), 3), np.float32)
            _coast(particles, step_s, turn_rad, sigmas, model.top_speed, model.drives_forward, noise)

    def undone(self) -> "Carried":
        return replace(self, gyroscope_rad=self.gyroscope_rad and -self.gyroscope_rad)

    def shift(self, particles: np.ndarray, start: float, end: float, then: Pose) -> np.ndarray:
        poses = all_after(particles, then)
        for axis in range(2):  # by columns, which NumPy adds far faster
            poses[:, axis] += particles[:, VX + axis] * (end - start)
        return poses


Move = Reckoned | Carried


def any_velocity(count: int, model: MotionModel, rng: np.random.Generator) -> np.ndarray:
    """Log-normal about the usual speed, in any direction; one course in seven is a halt."""
    speed = np.minimum(model.usual_speed * np.exp(0.5 * rng.standard_normal(count)), model.top_speed)
    speed[rng.random(count) < 1 / 7] = 0
    return (speed * np.exp(2j * np.pi * rng.random(count))).view(float).reshape(count, 2)


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def _reckon(
    particles: np.ndarray,
    step: tuple[float, ...],
    sigmas: tuple[float, float],
    biases: tuple[float, float, float],
    noise: np.ndarray,
    elapsed_s: float,
) -> None:
    travel_m = math.hypot(step[0], step[1])
    kept = math.exp(-travel_m / BIAS_MEMORY_M)  # each bias is a Gauss–Markov process along the path
    renewed = math.sqrt(1 - kept * kept)
    for i in range(len(particles)):
        p, n = particles[i], noise[i]
        scale, course = 1 + biases[0] * p[SCALE], p[HEADING] + biases[1] * p[COURSE]
        turn = step[2] + biases[2] * p[DRIFT] * travel_m + sigmas[1] * n[2]
        own = scale * step[0] + sigmas[0] * n[0], scale * step[1] + sigmas[0] * n[1], turn
        cos, sin = cos_sin(course)
        x, y, p[HEADING] = stepped((p[X], p[Y], p[HEADING]), cos, sin, own)
        p[X], p[Y], p[VX], p[VY] = x, y, (x - p[X]) / elapsed_s, (y - p[Y]) / elapsed_s
        for bias in range(3):
            p[SCALE + bias] = kept * p[SCALE + bias] + renewed * n[3 + bias]


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def _coast(
    particles: np.ndarray,
    step_s: float,
    turn_rad: float,
    sigmas: tuple[float, float],
    top_speed: float,
    drives_forward: bool,
    noise: np.ndarray,
) -> None:
    root, cos, sin = math.sqrt(step_s), math.cos(turn_rad), math.sin(turn_rad)
    of_speed, of_heading = sigmas[0] * root, sigmas[1] * root
    for i in range(len(particles)):
        p, n = particles[i], noise[i]
        before, p[HEADING] = p[HEADING], p[HEADING] + turn_rad + of_heading * n[2]
        if drives_forward:  # a course that points nearly backwards means reversing
            speed = math.hypot(p[VX], p[VY])
            is_reversing = p[VX] * math.cos(before) + p[VY] * math.sin(before) < -0.95 * speed
            speed = (-speed if is_reversing else speed) + of_speed * n[0]
            vx, vy = speed * math.cos(p[HEADING]), speed * math.sin(p[HEADING])
        else:
            vx, vy = cos * p[VX] - sin * p[VY] + of_speed * n[0], sin * p[VX] + cos * p[VY] + of_speed * n[1]
        excess = max(math.sqrt(vx * vx + vy * vy) / top_speed, 1.0)
        p[VX], p[VY] = vx / excess, vy / excess
        p[X] += p[VX] * step_s
        p[Y] += p[VY] * step_s
