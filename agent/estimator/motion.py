"""Moving hypotheses forward: by odometry when there is some, and otherwise by a speed-limited walk."""

import math
from dataclasses import dataclass

import numpy as np

from agent.estimator.cloud import Cloud
from agent.estimator.wheels import Wheels
from models.motion import MotionModel
from models.site.poses import NO_STEP, Pose, all_after, pose_after, step_to

# Wheels slip now and then, by far more than their usual error.
SLIPS_ONE_IN, SLIP_FACTOR = 20, 4.0

# The walk. Each is a standard deviation after one second.
WANDER = 0.15  # of the distance that the usual speed covers in it
TURN_RAD, TURN_WITH_GYROSCOPE_RAD = 0.6, 0.04
SPEED_CHANGE = 0.63  # of the usual speed, in the time that a course lasts
STOPPED_SHARE = 0.15
REVERSING_COSINE = 0.95  # a new course this nearly backwards means reversing; any other, driving forward


@dataclass(frozen=True)
class Drive:
    """A move that odometry measured."""

    step: Pose  # in the body's frame before it
    wheels: Wheels
    now: float

    def apply(self, cloud: Cloud, model: MotionModel, rng: np.random.Generator) -> None:
        travel_m, turn_rad = math.hypot(self.step[0], self.step[1]), abs(self.step[2])
        position_sigma = model.position_noise_m * math.sqrt(travel_m)
        heading_sigma = math.sqrt(
            model.heading_noise_per_m**2 * travel_m + model.heading_noise_per_rad**2 * turn_rad
        )
        noise = rng.standard_normal((len(cloud), 3))
        noise[int(rng.random() * SLIPS_ONE_IN) :: SLIPS_ONE_IN] *= SLIP_FACTOR
        cloud.pose = all_after(cloud.pose, self.step, (position_sigma, position_sigma, heading_sigma), noise)

    def shift(
        self, poses: np.ndarray, velocity: np.ndarray, start: float, end: float, then: Pose = NO_STEP
    ) -> np.ndarray:
        """Poses at `start` as they are at `end`, and after a further step."""
        step = step_to(self.wheels.pose_at(start), self.wheels.pose_at(end))
        return all_after(poses, pose_after(step, then))


@dataclass(frozen=True)
class Walk:
    """Time that passed without odometry."""

    elapsed_s: float
    turn_rad: float | None  # by the gyroscope
    now: float

    def apply(self, cloud: Cloud, model: MotionModel, rng: np.random.Generator) -> None:
        noise = rng.standard_normal((len(cloud), 5)) * math.sqrt(self.elapsed_s)
        facing_before = np.exp(1j * cloud.pose[:, 2]) if model.drives_forward else None
        cloud.pose[:, 2] += (self.turn_rad or 0) + noise[:, 4] * (
            TURN_RAD if self.turn_rad is None else TURN_WITH_GYROSCOPE_RAD
        )
        changing = np.flatnonzero(rng.random(len(cloud)) > math.exp(-self.elapsed_s / model.course_s))
        cloud.velocity[changing] = any_velocity(len(changing), model, rng)
        course = cloud.velocity.view(complex)[:, 0]
        speed_change = SPEED_CHANGE * model.usual_speed / math.sqrt(model.course_s)
        if facing_before is None:
            course *= np.exp(1j * (self.turn_rad or 0))
            cloud.velocity += noise[:, :2] * speed_change
        else:
            speed = np.abs(course)
            speed[(course * facing_before.conj()).real < -REVERSING_COSINE * speed] *= -1
            course[:] = (speed + noise[:, 0] * speed_change) * np.exp(1j * cloud.pose[:, 2])
        course /= np.maximum(np.abs(course) / model.top_speed, 1)
        cloud.pose[:, :2] += cloud.velocity * self.elapsed_s + noise[:, 2:4] * (WANDER * model.usual_speed)

    def shift(
        self, poses: np.ndarray, velocity: np.ndarray, start: float, end: float, then: Pose = NO_STEP
    ) -> np.ndarray:
        shifted = poses.copy()
        for axis in range(2):  # by columns, which NumPy adds far faster
            shifted[:, axis] += velocity[:, axis] * (end - start)
        return all_after(shifted, then)


def any_velocity(count: int, model: MotionModel, rng: np.random.Generator) -> np.ndarray:
    speed = np.minimum(model.usual_speed * np.exp(0.5 * rng.standard_normal(count)), model.top_speed)
    speed[rng.random(count) < STOPPED_SHARE] = 0
    return (speed * np.exp(2j * np.pi * rng.random(count))).view(float).reshape(count, 2)
