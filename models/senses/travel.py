"""Travel since a sense last spoke. A map's errors persist over distance, so only travel makes news."""

import math

from firmware_bridge.readings import Odometry

TRAVEL_PER_RAD_M = 0.1  # a turn on the spot shows a sensor something new, too
ODOMETRY_SILENT_S = 1.0


class Travel:
    """By odometry, or failing that at the survey's usual speed. At first, everything is news."""

    def __init__(self, usual_speed: float) -> None:
        self._usual_speed = usual_speed
        self._pose: list[float] | None = None
        self._odometry_t = self._counted_t = -math.inf
        self.metres = math.inf

    def share_of(self, independent_m: float) -> float:
        """How much of a reading is news, if the map's errors are alike over this distance."""
        return min(self.metres / independent_m, 1.0)

    def hear(self, odometry: Odometry) -> None:
        pose = odometry.pose[-1].tolist()
        if self._pose is not None:
            turn_rad = abs(math.remainder(pose[2] - self._pose[2], math.tau))
            self.metres += math.dist(pose[:2], self._pose[:2]) + TRAVEL_PER_RAD_M * turn_rad
        self._pose, self._odometry_t = pose, odometry.t.item(-1)

    def has_odometry(self, t: float) -> bool:
        return t - self._odometry_t <= ODOMETRY_SILENT_S

    def pass_time(self, t: float, standing: bool) -> None:
        if not standing and not self.has_odometry(t):
            self.metres += self._usual_speed * max(t - self._counted_t, 0)
        self._counted_t = t
