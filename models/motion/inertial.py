"""What an accelerometer and a gyroscope say: which way is up, how the body turns, and the steps it takes.

Up comes from a complementary filter (Mahony, Hamel and Pflimlin 2008, without its integral term).
A step's length follows Weinberg (2002): it grows with the fourth root of the acceleration's swing.
"""

import math
from dataclasses import replace

import numba
import numpy as np

from firmware_bridge.axes import body_from_sensor
from firmware_bridge.readings import Inertial, Magnetic, Mount, Odometry
from models.motion.path import SILENT_AFTER_S
from models.recording import Recording

GRAVITY_MEMORY_S = 4.0  # long against a step or a start, and short against the gyroscope's drift
GRAVITY_READINGS = 150  # and at least so many, for their noise
SLOWEST_S = 0.15  # between readings; a slower gyroscope misses most of a body's rocking
STEP_BAND_HZ = 3.0
MIN_SWING = 1.0  # m/s², from a step's trough to its peak
SHORTEST_STEP_S, LONGEST_STEP_S = 0.3, 1.0
REPORT_S = 0.04  # a path needs no finer rows

T, AGE, UP, YAW, X, Y, LOW, LOWER, MEAN, TROUGH, PEAK, STEP_T, SPEED, UNTIL, STEPS = 0, 1, 2, *range(5, 17)
JOLTS = STEPS + 1  # so many steps in a row are not yet a walk


class InertialTracker:
    def __init__(self, stride_gain: float, expects_steps: bool = True) -> None:
        self.stride_gain, self._state = stride_gain, np.zeros(JOLTS + 1)
        self._state[[T, STEP_T]] = -math.inf
        self._state[JOLTS] = 1 if expects_steps else 5
        self._t, self._up = np.empty(0), np.empty((0, 3))

    def hear(self, inertial: Inertial) -> Odometry | None:
        """The path that steps and turns give, unless there is no gyroscope."""
        rows = _follow(inertial.t, inertial.acceleration, inertial.rotation, self.stride_gain, self._state)
        self._t, self._up = np.append(self._t[-1:], inertial.t), np.concatenate([self._up[-1:], rows[:, :3]])
        if math.isnan(inertial.rotation[0, 0]):
            return None
        stride = max(int(REPORT_S * len(rows) / (inertial.t.item(-1) - inertial.t.item(0) + REPORT_S)), 1)
        kept = slice((len(rows) - 1) % stride, None, stride)
        return Odometry(t=inertial.t[kept], pose=rows[kept, 3:])

    def level(self, field: Magnetic) -> Magnetic:
        """The field as an upright sensor with the same x direction would read it."""
        if not len(self._t):
            return field
        up = self._up.take(self._t[:-1].searchsorted(field.t), 0)
        # Readings come turned by the mount's yaw about the sensor's own z, which need not be up.
        back = Mount(yaw=-field.mount.yaw)
        level = _level(body_from_sensor(field.field_ut, back), body_from_sensor(up, back))
        return replace(field, field_ut=body_from_sensor(level, field.mount))


def levelled_field(take: Recording) -> Magnetic:
    """A whole take's, as the engine would level it."""
    tracker = InertialTracker(0.0)
    for inertial in take.of(Inertial)[:1]:
        tracker.hear(inertial)
    return tracker.level(take.of(Magnetic)[0])


@numba.njit(cache=True, error_model="numpy")
def _follow(
    t: np.ndarray, acceleration: np.ndarray, rotation: np.ndarray, stride_gain: float, s: np.ndarray
) -> np.ndarray:
    """Rows of up, which has the size of gravity, and of x, y and heading. It updates the state `s`."""
    rows = np.empty((len(t), 6))
    for n in range(len(t)):
        ax, ay, az = acceleration[n]
        wx, wy, wz = rotation[n]
        if not math.isfinite(wx + wy + wz):
            wx = wy = wz = 0.0
        size, dt = math.sqrt(ax * ax + ay * ay + az * az), max(t[n] - s[T], 0.0)
        if dt > SILENT_AFTER_S:
            s[AGE], s[LOW], s[LOWER], s[MEAN], dt = 0.0, size, size, size, 0.0
        s[T], s[AGE] = max(t[n], s[T]), s[AGE] + dt
        pull = (
            dt / min(s[AGE] + dt, max(GRAVITY_MEMORY_S, GRAVITY_READINGS * dt)) if s[AGE] else 1.0
        )  # at first, a plain mean
        x, y, z = s[UP], s[UP + 1], s[UP + 2]
        if dt < SLOWEST_S:
            x, y, z = x + dt * (y * wz - z * wy), y + dt * (z * wx - x * wz), z + dt * (x * wy - y * wx)
        x, y, z = x + pull * (ax - x), y + pull * (ay - y), z + pull * (az - z)
        gravity = math.sqrt(x * x + y * y + z * z)
        s[UP], s[UP + 1], s[UP + 2] = x, y, z
        s[YAW] += dt * ((wx * x + wy * y + wz * z) / gravity if gravity else wz)
        s[MEAN] += pull * (size - s[MEAN])
        _count_steps(size, dt, stride_gain, s)
        if s[T] <= s[UNTIL]:
            s[X] += s[SPEED] * dt * math.cos(s[YAW])
            s[Y] += s[SPEED] * dt * math.sin(s[YAW])
        rows[n] = x, y, z, s[X], s[Y], s[YAW]
    return rows


@numba.njit(cache=True, error_model="numpy")
def _count_steps(size: float, dt: float, stride_gain: float, s: np.ndarray) -> None:
    """A step ends as the smoothed acceleration falls through its mean. It sets the pace until the next."""
    pull, was_high = 1 - math.exp(-2 * math.pi * STEP_BAND_HZ * dt), s[LOWER] > s[MEAN]
    s[LOW] += pull * (size - s[LOW])
    s[LOWER] += pull * (s[LOW] - s[LOWER])
    s[TROUGH], s[PEAK] = min(s[TROUGH], s[LOWER] - s[MEAN]), max(s[PEAK], s[LOWER] - s[MEAN])
    if was_high and s[LOWER] <= s[MEAN]:
        swing, period = s[PEAK] - s[TROUGH], s[T] - s[STEP_T]
        if swing < MIN_SWING or s[PEAK] < swing / 5:  # or the rebound of one jolt
            s[TROUGH] = s[PEAK] = 0.0
        elif period >= SHORTEST_STEP_S:
            s[STEPS] = s[STEPS] + 1 if period <= LONGEST_STEP_S else 1
            s[SPEED] = stride_gain * swing**0.25 / period if s[STEPS] > s[JOLTS] else 0.0
            s[STEP_T], s[UNTIL], s[TROUGH], s[PEAK] = s[T], s[T] + min(1.5 * period, LONGEST_STEP_S), 0.0, 0.0


@numba.njit(cache=True, error_model="numpy")
def _level(field: np.ndarray, up: np.ndarray) -> np.ndarray:
    level = field.copy()
    for n in range(len(field)):
        (x, y, z), (ux, uy, uz) = field[n], up[n]
        gravity = math.sqrt(ux * ux + uy * uy + uz * uz)
        if gravity > 0:
            ux, uy, uz = ux / gravity, uy / gravity, uz / gravity
            # Forward is where x points, or where −z does if x points up or down.
            lx, ly, lz = (0.0, uz, -uy) if abs(ux) < 0.97 else (-uy * ux, ux * ux, 0.0)
            size = math.sqrt(lx * lx + ly * ly + lz * lz)
            forward = x * (ly * uz - lz * uy) + y * (lz * ux - lx * uz) + z * (lx * uy - ly * ux)
            level[n] = forward / size, (x * lx + y * ly + z * lz) / size, x * ux + y * uy + z * uz
    return level
