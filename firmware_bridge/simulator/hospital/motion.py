"""What the robot feels of ramps and lifts, and the truth with its floors."""

import numpy as np
from scipy.spatial.transform import Rotation

from firmware_bridge.device import Chunk, Settings
from firmware_bridge.logs.tables import table_chunk
from firmware_bridge.simulator.hospital.building import STOREY_M
from firmware_bridge.simulator.hospital.journey import Errand
from firmware_bridge.simulator.hospital.steel import SteelField
from firmware_bridge.simulator.magnetism import seen_from
from firmware_bridge.simulator.motion import DIFFERENCE_S, POSES_HZ, IronError, WitMotion
from firmware_bridge.simulator.sensor import Sensor

MOUNT_TILT_RAD = (np.radians(2), np.radians(4))
WHEELBASE_M = 0.5
ROCKING_RAD_PER_M_S, ROCKING_HZ, ROCKING_MODES = 0.002, (2.0, 7.0), 3

PRESSURE_HZ = 5.0
USUAL_HPA, HPA_PER_M = 1005.0, 0.118
WEATHER_HPA, WEATHER_HPA_PER_S = 6.0, 2e-4  # from day to day, and within a take
DRAUGHT_HPA, DRAUGHT_S = 0.015, (15.0, 120.0)  # doors and ventilation
PRESSURE_NOISE_HPA = 0.005


def height_m(errand: Errand, t: np.ndarray) -> np.ndarray:
    return errand.path.storey(t) * STOREY_M + errand.site.ground_m(errand.path.pose(t)[:, 0])


class TiltedWitMotion(WitMotion):
    """Mounted askew, on a body that rocks as it drives and leans on ramps."""

    def __init__(self, errand: Errand, iron: IronError) -> None:
        super().__init__(errand, iron, SteelField(errand).in_body_frame)
        self._errand = errand
        rng = errand.hardware("mount")
        axis = rng.uniform(-np.pi, np.pi)
        self._mount = Rotation.from_rotvec(
            rng.uniform(*MOUNT_TILT_RAD) * np.array([np.cos(axis), np.sin(axis), 0])
        ).as_matrix()
        self._rocking_hz = rng.uniform(*ROCKING_HZ, (2, ROCKING_MODES))

    def _felt(self, t: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        speed, field_ut, acceleration, rotation = super()._felt(t)
        around = np.concatenate([t - DIFFERENCE_S, t, t + DIFFERENCE_S])
        acceleration[:, 2] += (
            np.diff(height_m(self._errand, around).reshape(3, -1), 2, axis=0)[0] / DIFFERENCE_S**2
        )

        before, slope, after = self._slope(around).reshape(3, -1, 3)
        cycle_rad = 2 * np.pi * t[:, None, None] * self._rocking_hz
        swing_rad = ROCKING_RAD_PER_M_S * speed[:, None]
        slope[:, :2] += swing_rad * np.sin(cycle_rad).sum(axis=2)
        rotation += (after - before) / (2 * DIFFERENCE_S)
        rotation[:, :2] += swing_rad * (2 * np.pi * self._rocking_hz * np.cos(cycle_rad)).sum(axis=2)

        level_from_sensor = Rotation.from_rotvec(slope).as_matrix() @ self._mount
        field_ut, acceleration, rotation = np.einsum(
            "nij,kni->knj", level_from_sensor, [field_ut, acceleration, rotation]
        )
        return speed, field_ut, acceleration, rotation

    def _slope(self, t: np.ndarray) -> np.ndarray:
        """(n, 3) how the ground turns the body, as rotation vectors along its level axes."""
        x, _, heading = self.path.pose(t).T
        west_m, east_m = (self._errand.site.ground_m(x + way * WHEELBASE_M / 2) for way in (-1, 1))
        return seen_from(heading, np.outer(np.arctan((west_m - east_m) / WHEELBASE_M), [0, 1, 0]))


class Barometer(Sensor):
    def __init__(self, errand: Errand) -> None:
        super().__init__(errand, "pressure", Settings(), PRESSURE_HZ)
        self._errand = errand
        self._ground_hpa = errand.site.rng("weather", errand.visit).normal(USUAL_HPA, WEATHER_HPA)
        offset, trend = self.normal.standard_normal(2)
        self._ground_hpa += offset * WEATHER_HPA / 10
        self._hpa_per_s = trend * WEATHER_HPA_PER_S
        self._draught_s, self._draught_cycles = self.uniform.uniform(*DRAUGHT_S, 3), self.uniform.random(3)

    def sample(self, ticks: np.ndarray) -> list[Chunk]:
        t = ticks / self.rate_hz
        hpa = self._ground_hpa + self._hpa_per_s * t - HPA_PER_M * height_m(self._errand, t)
        hpa += DRAUGHT_HPA * np.sin(2 * np.pi * (t[:, None] / self._draught_s + self._draught_cycles)).sum(
            axis=1
        )
        return [table_chunk(t=t, hpa=hpa + self.normal.normal(0, PRESSURE_NOISE_HPA, len(t)))]


class TrueFloorAndPose(Sensor):
    """In each floor's own frame. Between floors there is no truth."""

    def __init__(self, errand: Errand) -> None:
        super().__init__(errand, "truth", Settings(), POSES_HZ)
        self._errand = errand

    def sample(self, ticks: np.ndarray) -> list[Chunk]:
        t = ticks / self.rate_hz
        t = t[~self._errand.path.riding(t)]
        if not len(t):
            return []
        floor = self._errand.floor_at(t)
        x, y, heading = floor.in_own_frame(self.path.pose(t)).T
        return [table_chunk(t=t, x=x, y=y, heading=heading, floor=[floor.name] * len(t))]
