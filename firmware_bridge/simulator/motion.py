"""The sensors that feel the robot's motion: the WitMotion unit and the wheels. Also the truth."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from firmware_bridge.device import Chunk, Settings
from firmware_bridge.devices.witmotion.encode import encode_records
from firmware_bridge.devices.witmotion.settings import DEFAULT_RATE_HZ, WitMotionSettings
from firmware_bridge.logs.tables import table_chunk
from firmware_bridge.simulator.paths import wrapped
from firmware_bridge.simulator.sensor import Outing, Sensor

GRAVITY_M_S2 = 9.81
FIELD_NOISE_UT = 0.2
GYRO_NOISE_RAD_S, GYRO_BIAS_RAD_S, GYRO_SCALE_ERROR = 0.002, 0.002, 0.005
ACCELERATION_NOISE_M_S2, VIBRATION_PER_S = 0.01, 0.3  # vibration grows with speed
DIFFERENCE_S = 0.04

POSES_HZ = 20.0
WHEEL_SCALE_ERROR, TURN_SCALE_ERROR, VEER_RAD_PER_M = 0.015, 0.01, 0.004
DAILY_SHARE = 0.3  # of those three errors, as loads and tyres change
WALK_M, WALK_RAD = 0.005, 0.004  # random errors, after one metre or radian
SLIPS_PER_M, SLIP_M, SLIP_RAD = 0.05, 0.04, 0.02


@dataclass(frozen=True)
class IronError:
    """measured = soft @ field + hard_ut. The default is what a calibration leaves."""

    hard_ut: tuple[float, float, float] = (0.4, -0.3, 0.8)
    soft: tuple[tuple[float, ...], ...] = ((1.005, 0.004, 0.0), (0.004, 0.995, 0.0), (0.0, 0.0, 1.01))


class WitMotion(Sensor):
    def __init__(self, outing: Outing, iron: IronError, field_ut: Callable[[np.ndarray], np.ndarray]) -> None:
        """`field_ut` gives the (n, 3) field at n times, along the axes of the level body."""
        super().__init__(outing, "witmotion", WitMotionSettings(), DEFAULT_RATE_HZ)
        self._field_ut = field_ut
        self._iron = iron
        self._gyro_bias = self.normal.normal(0, GYRO_BIAS_RAD_S, 3)
        self._gyro_scale = outing.hardware("gyroscope").normal(1, GYRO_SCALE_ERROR)

    def sample(self, ticks: np.ndarray) -> list[Chunk]:
        t = ticks / self.rate_hz
        noise = self.normal.standard_normal((len(t), 3, 3))
        speed, field_ut, acceleration, turn_rates = self._felt(t)
        field_ut = field_ut @ np.transpose(self._iron.soft)
        field_ut += self._iron.hard_ut + FIELD_NOISE_UT * noise[:, 0]
        acceleration += (ACCELERATION_NOISE_M_S2 + VIBRATION_PER_S * np.abs(speed))[:, None] * noise[:, 1]
        rotation = self._gyro_bias + GYRO_NOISE_RAD_S * noise[:, 2] + self._gyro_scale * turn_rates
        return [Chunk(float(t[-1]), encode_records(t, field_ut, acceleration, rotation))]

    def _felt(self, t: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The (n,) speed, and the (n, 3) field, acceleration and rotation that a perfect sensor gives."""
        before = np.array(self.path.motion(t - DIFFERENCE_S, t)) / DIFFERENCE_S
        after = np.array(self.path.motion(t, t + DIFFERENCE_S)) / DIFFERENCE_S
        speed, turn_rate = (before + after) / 2
        forward = (after[0] - before[0]) / DIFFERENCE_S
        acceleration = np.column_stack([forward, speed * turn_rate, np.full(len(t), GRAVITY_M_S2)])
        return speed, self._field_ut(t), acceleration, np.outer(turn_rate, [0, 0, 1])


class Wheels(Sensor):
    def __init__(self, outing: Outing) -> None:
        super().__init__(outing, "odometry", Settings(), POSES_HZ)
        spreads = np.array([WHEEL_SCALE_ERROR, TURN_SCALE_ERROR, VEER_RAD_PER_M])
        self._errors = outing.hardware("wheels").normal(0, spreads) + DAILY_SHARE * self.normal.normal(
            0, spreads
        )
        x, y, self._heading = self.uniform.uniform(-np.pi, np.pi, 3)
        self._position = complex(x, y)

    def sample(self, ticks: np.ndarray) -> list[Chunk]:
        t = ticks / self.rate_hz
        forward, turn = self.path.motion((ticks - 1) / self.rate_hz, t)
        noise = self.normal.standard_normal((len(t), 4)).T
        slips = self.uniform.random(len(t)) < SLIPS_PER_M * np.abs(forward)
        scale_error, turn_error, veer = self._errors
        turned = turn * (1 + turn_error) + veer * forward + slips * SLIP_RAD * noise[0]
        turned += WALK_RAD * np.sqrt(np.abs(forward) + np.abs(turn)) * noise[1]
        driven = forward * (1 + scale_error) + slips * SLIP_M * np.abs(noise[2])
        driven += WALK_M * np.sqrt(np.abs(forward)) * noise[3]

        heading = self._heading + np.cumsum(turned)
        position = self._position + np.cumsum(driven * np.exp(1j * (heading - turned / 2)))
        self._heading, self._position = heading[-1], position[-1]
        return [table_chunk(t=t, x=position.real, y=position.imag, heading=wrapped(heading))]


class TruePose(Sensor):
    def __init__(self, outing: Outing) -> None:
        super().__init__(outing, "truth", Settings(), POSES_HZ)

    def sample(self, ticks: np.ndarray) -> list[Chunk]:
        t = ticks / self.rate_hz
        x, y, heading = self.path.pose(t).T
        return [table_chunk(t=t, x=x, y=y, heading=heading)]
