"""A path through the building, lift rides included, and the driver who makes one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from firmware_bridge.simulator.hospital.building import STOREY_M, Cell, Floor, Hospital, Lift
from firmware_bridge.simulator.paths import STEP_S, Trajectory, drive, eased, stand
from firmware_bridge.simulator.sensor import Outing

SPEED_M_S = 0.8
LIFT_M_S = 0.7  # on average over a ride
LIFT_WAIT_S, LIFT_DOORS_S = (2.0, 6.0), 2.0
PARKING_ERROR_M = 0.1  # in a lift
DOCKED_S = 3.0
WANDER_M = 0.06  # the robot's own navigation is this far off, for metres at a time
SWERVE_RAD = 0.7  # how fast a deliberate offset changes side, from cell to cell


@dataclass(frozen=True, eq=False, kw_only=True)
class Journey(Trajectory):
    storeys: np.ndarray  # (n,) with fractions during a ride
    lift: Lift | None = None  # the one that is ridden

    def storey(self, t: np.ndarray) -> np.ndarray:
        return np.interp(t, self.t, self.storeys)

    def riding(self, t: np.ndarray) -> np.ndarray:
        return self.storey(t) % 1 != 0

    def on_clock(self, late_s: float, rate: float) -> "Journey":
        """As dated by a clock that reads `late_s + rate * t`."""
        return replace(self, t=late_s + rate * self.t)


@dataclass(frozen=True)
class Errand(Outing[Hospital]):
    """An outing in the hospital."""

    path: Journey

    def floor_at(self, t: np.ndarray) -> Floor:
        """The floor nearest the robot, in the middle of a short run of times."""
        return self.site.floors[round(float(self.path.storey(t[len(t) // 2])))]


class Driver:
    """Builds a journey leg by leg. It keeps up to `aside_m` off the middle of the corridors."""

    def __init__(self, floor: Floor, start: Cell, aside_m: float, rng: np.random.Generator) -> None:
        self.floor = floor
        self._aside_m, self._rng = aside_m, rng
        self._swerve_rad = rng.uniform(-np.pi, np.pi)
        self._position = self._aim_at(start)
        self._path: Trajectory | None = None
        self._first_storey = floor.storey
        self._lift: Lift | None = None
        self._ride_s = (0.0, 1.0)

    @property
    def path(self) -> Trajectory:
        """What it has driven so far."""
        assert self._path is not None, "a journey starts with `follow`"
        return self._path

    def follow(self, cells: Sequence[Cell]) -> None:
        """From the first cell, where it is, to the last. It turns back on the spot, and calls at docks."""
        waypoints = []
        for before, cell, after in zip(cells, cells[1:], [*cells[2:], None], strict=False):
            dock = self.floor.docks.get(cell)
            waypoints.append(dock.pose[:2] if dock else self._aim_at(cell))
            if after in (before, None):
                self._drive(waypoints)
                waypoints = []
            if dock:
                self.wait(DOCKED_S, heading=dock.pose[2])

    def wait(self, duration_s: float, heading: float | None = None) -> None:
        """Stand, after turning to the heading if one is given."""
        x, y = self._position
        self._add(stand(x, y, self.path.body[2, -1] if heading is None else heading, duration_s))

    def ride(self, lift: Lift, to: Floor) -> None:
        """From the lift's lobby into its car, and out into the lobby of another floor. Once in a journey."""
        self.wait(self._rng.uniform(*LIFT_WAIT_S))
        self._drive([lift.car.centre + self._rng.normal(0, PARKING_ERROR_M, 2)])
        self.wait(LIFT_DOORS_S, heading=-np.pi / 2)
        start_s = self.path.duration_s
        ride_s = abs(to.storey - self.floor.storey) * STOREY_M / LIFT_M_S
        self.wait(ride_s + LIFT_DOORS_S)
        self.floor, self._lift, self._ride_s = to, lift, (start_s, ride_s)
        self._drive([self._aim_at(lift.lobby)])

    def journey(self, until_s: float = np.inf) -> Journey:
        t = np.arange(0, min(until_s, self.path.duration_s), STEP_S)
        poses = np.array([np.interp(t, self.path.t, row) for row in self.path.body])
        start_s, ride_s = self._ride_s
        climbed = (self.floor.storey - self._first_storey) * eased((t - start_s) / ride_s)
        return Journey(t, poses, poses, storeys=self._first_storey + climbed, lift=self._lift)

    def _aim_at(self, cell: Cell) -> np.ndarray:
        self._swerve_rad += self._rng.normal(0, SWERVE_RAD)
        aside_m = self._aside_m * np.array([np.cos(self._swerve_rad), np.sin(self._swerve_rad)])
        return self.floor.corridors[cell].centre + (
            aside_m if self._aside_m else self._rng.normal(0, WANDER_M, 2)
        )

    def _drive(self, waypoints: list[np.ndarray]) -> None:
        self._add(drive([self._position, *waypoints], self._rng, SPEED_M_S))

    def _add(self, leg: Trajectory) -> None:
        self._path = self._path.then(leg) if self._path else leg
        self._position = leg.body[:2, -1]
