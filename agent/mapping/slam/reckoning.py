"""A take's path by its wheels or its steps, rid of the errors that are too large for the pose graph."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from agent.mapping.slam.gaits import FOOT, WHEELS, Gait
from firmware_bridge.readings import Inertial, Magnetic, Odometry
from models.motion import MotionModel
from models.motion.inertial import InertialTracker, levelled_field
from models.motion.path import Path
from models.recording import Recording

PERIOD_S = 0.5  # at which two sensors are compared
MIN_WALK_M = 2.0  # fewer steps than this are jolts
MAX_LAG_S, MIN_TURNING_RAD = 0.5, 3.0
# An uncalibrated gyroscope may drift this fast. Under a total of MIN_DRIFT_RAD, steel could mimic that.
MAX_DRIFT_RAD_PER_S, MIN_DRIFT_RAD, DRIFT_SPAN_S = 0.06, 1.5, 600.0


class Reckoning(NamedTuple):
    gait: Gait
    path: Odometry | None
    turns: Odometry | None  # its heading is the gyroscope's
    drift_rad_per_s: float  # that was taken out of those


def dead_reckoning(take: Recording) -> Reckoning:
    inertial = take.of(Inertial)
    steps = InertialTracker(MotionModel().stride_gain).hear(inertial[0]) if inertial else None
    drift = _drift_rad_per_s(steps, levelled_field(take)) if steps and take.of(Magnetic) else 0.0
    steps = steps and _without_drift(steps, drift)
    if not take.of(Odometry):
        return Reckoning(
            FOOT, steps if steps and travel_m(steps.pose)[-1] >= MIN_WALK_M else None, steps, drift
        )
    bridged = Path(history_s=math.inf)
    bridged.hear(take.of(Odometry)[0])
    wheels = Odometry(t=np.array(bridged.t), pose=np.array(bridged.poses))
    return Reckoning(
        WHEELS, replace(wheels, t=wheels.t - _lag_s(wheels, steps)) if steps else wheels, steps, drift
    )


def travel_m(poses: np.ndarray) -> np.ndarray:
    return np.append(0, np.cumsum(np.linalg.norm(np.diff(poses[:, :2], axis=0), axis=1)))


def _drift_rad_per_s(steps: Odometry, field: Magnetic) -> float:
    """The rate at which north seems to turn."""
    elapsed_s = np.arange(0, min(np.ptp(steps.t), DRIFT_SPAN_S) + PERIOD_S, PERIOD_S)
    t = steps.t[0] + elapsed_s
    bearing = np.angle(np.interp(t, field.t, field.field_ut[:, :2] @ (1, 1j)))
    north = np.exp(1j * (bearing + np.interp(t, steps.t, steps.pose[:, 2])))
    rates = np.linspace(-MAX_DRIFT_RAD_PER_S, MAX_DRIFT_RAD_PER_S, 241)
    rate = rates[np.abs(np.exp(-1j * np.outer(rates, elapsed_s)) @ north).argmax()]
    return float(rate) if abs(rate) * elapsed_s[-1] >= MIN_DRIFT_RAD else 0.0


def _without_drift(steps: Odometry, rate: float) -> Odometry:
    drift = rate * (steps.t - steps.t[0])
    points = np.cumsum(np.diff(steps.pose[:, :2] @ (1, 1j), prepend=0) * np.exp(-1j * drift))
    return replace(steps, pose=np.column_stack([points.real, points.imag, steps.pose[:, 2] - drift]))


def _lag_s(wheels: Odometry, turns: Odometry) -> float:
    """How late odometry reports the turns that the gyroscope feels."""
    t = np.arange(wheels.t[0], wheels.t[-1], PERIOD_S)
    felt = np.diff(np.interp(t, turns.t, turns.pose[:, 2])) if len(t) else t
    if np.abs(felt).sum() < MIN_TURNING_RAD:
        return 0.0
    lags_s = np.linspace(-MAX_LAG_S, MAX_LAG_S, 101)
    return min(
        lags_s, key=lambda lag: np.var(np.diff(np.interp(t + lag, wheels.t, wheels.pose[:, 2])) - felt)
    )
