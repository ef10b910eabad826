"""Radio in the hospital: many transmitters, of which a few are in range, through slabs and past people."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numba import njit

from firmware_bridge.simulator.hospital.building import STOREY_M, Floor
from firmware_bridge.simulator.hospital.journey import Errand
from firmware_bridge.simulator.hospital.people import Crowd
from firmware_bridge.simulator.radio import (
    ECHO_RANGE_M,
    FRESNEL_M,
    WALL_LOSS_NEPER,
    Link,
    Transmitter,
    spread_over,
)
from firmware_bridge.simulator.wifi import DAILY_POWER_ERROR_DB, LOW_BAND_HZ

RANGE_M, RANGE_THROUGH_SLAB_M = 80.0, 25.0  # beyond these, and beyond the next floor, nothing is heard
SLAB_LOSS_DB, CAR_LOSS_DB = 20.0, 12.0
LOW_BAND_WALL_LOSS_NEPER = 0.3  # 2.6 dB: partitions stop 2.4 GHz less than 5 GHz
POWER_SPREAD_DB = 2.0  # between transmitters
FADING_MARGIN_DB = 6.0  # a link this far below the threshold on average may still get packets through
BODY_LOSS_DB, BODY_RADIUS_M = 8.0, 0.3
BODY_REACH_M = 6.0  # rays pass over the heads of people further off


@dataclass(frozen=True)
class Network:
    """Transmitters of one sort, and the receiver that listens to them."""

    name: str
    m2_per_transmitter: float
    power_dbm: float
    weakest_dbm: float  # that the receiver hears, on one antenna
    carrier_hz: float
    subcarrier_hz: np.ndarray
    antennas_m: np.ndarray


class NearLink(Link):
    """Traces only the walls and scatterers that can matter, so that the building's size costs nothing."""

    def _around(self, pose: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return _within_reach(pose, self._source, self._walls, self._scatterers)

    def mean_dbm(self, pose: np.ndarray) -> float:
        """At one pose, without fading."""
        amplitudes = self.rays(pose[None])[0, :, 0]
        return 10 * math.log10(self._amplitude_at_1_m**2 * (amplitudes @ amplitudes) + 1e-30)


class Airwaves:
    def __init__(self, errand: Errand, crowd: Crowd, network: Network) -> None:
        self._errand, self._crowd, self._network = errand, crowd, network
        hospital = errand.site
        each = max(3, round(hospital.area_m2 / network.m2_per_transmitter))
        self.places = np.vstack([_places(floor, each, network.name) for floor in hospital.floors])
        self.storeys = np.arange(len(hospital.floors)).repeat(each)
        self._powers_dbm = hospital.rng("power", network.name).normal(
            network.power_dbm, POWER_SPREAD_DB, len(self.places)
        )
        self._powers_dbm += hospital.rng("power", network.name, errand.visit).normal(
            0, DAILY_POWER_ERROR_DB, len(self.places)
        )
        self._links: dict[tuple[Floor, int], NearLink] = {}

    def channels(self, t: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """The number and (n, subcarriers, antennas) channel of each transmitter that may be heard.

        `t` is (transmitters, n): when each one sends, all within a second.
        """
        path, middle = self._errand.path, np.array([t.mean()])
        floor, robot = self._errand.floor_at(middle), path.pose(middle)[0]
        gains_db = self._gains_db(robot, float(path.storey(middle)[0]))
        quietest_dbm = self._network.weakest_dbm - FADING_MARGIN_DB
        senders = [
            sender
            for sender in np.flatnonzero(np.isfinite(gains_db)).tolist()
            if self._link(floor, sender).mean_dbm(robot) + gains_db[sender] > quietest_dbm
        ]
        times = t[senders].ravel()
        poses = path.pose(times)
        people = self._crowd.places(floor, times, poses)
        for index, sender in enumerate(senders):
            rows = slice(index * t.shape[1], (index + 1) * t.shape[1])
            link = self._link(floor, sender)
            rays = link.rays(poses[rows])
            shade(rays, poses[rows], people[rows])
            yield sender, 10 ** (gains_db[sender] / 20) * link.response(times[rows], poses[rows], rays)

    def _gains_db(self, robot: np.ndarray, storey: float) -> np.ndarray:
        """What slabs, height and a shut lift car take from each transmitter: all, if out of range."""
        slabs = np.abs(self.storeys - storey)
        level_m = np.hypot(*(self.places - robot[:2]).T)
        steeper_db = 10 * np.log10(1 + (slabs * STOREY_M) ** 2 / (level_m**2 + STOREY_M))
        loss_db = SLAB_LOSS_DB * slabs + steeper_db + CAR_LOSS_DB * (storey % 1 != 0)
        in_range = (slabs <= 1) & (level_m < np.where(slabs < 0.5, RANGE_M, RANGE_THROUGH_SLAB_M))
        return np.where(in_range, -loss_db, -np.inf)

    def _link(self, floor: Floor, sender: int) -> NearLink:
        """A signal from another floor comes out of the slab, straight above or below its transmitter."""
        if (floor, sender) not in self._links:
            network, (x, y) = self._network, self.places[sender].tolist()
            transmitter = Transmitter(x, y, network.carrier_hz, float(self._powers_dbm[sender]))
            wall_loss = LOW_BAND_WALL_LOSS_NEPER if network.carrier_hz == LOW_BAND_HZ else WALL_LOSS_NEPER
            self._links[floor, sender] = NearLink(
                floor, self._errand.visit, transmitter, network.antennas_m, network.subcarrier_hz, wall_loss
            )
        return self._links[floor, sender]


def _places(floor: Floor, count: int, purpose: str) -> np.ndarray:
    """Every second transmitter hangs in a corridor, to one side of its middle."""
    places = spread_over(floor, count, purpose)
    lanes_m = floor.hospital.ys[floor.hospital.corridor_rows] + 0.9
    places[::2, 1] = lanes_m[np.abs(places[::2, 1:] - lanes_m).argmin(axis=1)]
    return places


@njit(cache=True, fastmath=True, error_model="numpy")
def _within_reach(
    pose: np.ndarray, source: np.ndarray, walls: np.ndarray, scatterers: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The walls near the way from the source to the poses, and the scatterers near the poses."""
    x, y = pose[0, 0], pose[0, 1]
    reach_m = ECHO_RANGE_M + FRESNEL_M + np.hypot(pose[:, 0] - x, pose[:, 1] - y).max()
    dx, dy = source[0] - x, source[1] - y
    near = np.empty(walls.shape[1], np.bool_)
    for w in range(walls.shape[1]):
        mx, my = (walls[0, w] + walls[2, w]) / 2 - x, (walls[1, w] + walls[3, w]) / 2 - y
        half_m = (abs(walls[2, w] - walls[0, w]) + abs(walls[3, w] - walls[1, w])) / 2
        share = min(1.0, max(0.0, (mx * dx + my * dy) / (dx * dx + dy * dy + 1e-12)))
        near[w] = (mx - share * dx) ** 2 + (my - share * dy) ** 2 < (reach_m + half_m) ** 2
    close = (scatterers[:, 0] - x) ** 2 + (scatterers[:, 1] - y) ** 2 < reach_m**2
    return np.ascontiguousarray(walls[:, near]), scatterers[close]


@njit(cache=True, fastmath=True, error_model="numpy")
def shade(rays: np.ndarray, pose: np.ndarray, people: np.ndarray) -> None:
    """Weaken each ray that reaches the robot through one of the (n, people, 2) people."""
    for n in range(len(rays)):
        for person in range(people.shape[1]):
            x, y = people[n, person, 0] - pose[n, 0], people[n, person, 1] - pose[n, 1]
            nearness = min(1.0, 2 * (1 - math.sqrt(x * x + y * y) / BODY_REACH_M))
            if nearness <= 0:
                continue
            for r in range(rays.shape[1]):
                east, north = rays[n, r, 2], rays[n, r, 3]
                if rays[n, r, 0] != 0 and 0 < x * east + y * north < rays[n, r, 1]:
                    miss_m2 = (x * north - y * east) ** 2 / (east * east + north * north)
                    loss_db = BODY_LOSS_DB * nearness * math.exp(-miss_m2 / (2 * BODY_RADIUS_M**2))
                    rays[n, r, 0] *= 10 ** (-loss_db / 20)
