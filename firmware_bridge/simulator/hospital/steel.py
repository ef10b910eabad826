"""The hospital's magnetic field: the Earth's, plus that of steel rods, each evenly magnetised.

A rod is a row of nine numbers: its two ends in metres, and its moment per metre in A·m.
"""

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise, product

import numpy as np
from numba import njit
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from firmware_bridge.simulator.hospital.building import STOREY_M, Floor, Hospital
from firmware_bridge.simulator.hospital.journey import Errand
from firmware_bridge.simulator.magnetism import SENSOR_HEIGHT_M, UT_M3_PER_MOMENT, earth_field, seen_from
from firmware_bridge.simulator.site import Box

REACH_M = 7.0  # a rod's field fades out towards this distance
COLUMNS_PER_BAY = 2  # of the grid; the structure repeats from bay to bay, and from floor to floor
OWN_SHARE = 0.4  # of a repeated rod's moment, against what all its twins share
BEAM_DEPTH_M, REBAR_DEPTH_M, PIPE_HEIGHTS_M = 0.6, 0.15, (-0.5, 2.6)
REPEATED_REBARS, OWN_REBARS, REBAR_M = 6, 2, (1.0, 3.0)  # in each cell of a corridor
CAR_HEIGHT_M, CAR_FRAME_DEPTH_M = 2.3, 0.3
LIFT_ROUND_S = (40.0, 90.0)  # an empty car goes to the top and back in this time
# The spread of each component of the moment per metre.
PILLAR, BEAM, PIPE, REBAR, DOOR_FRAME, TROLLEY, CAR = 70.0, 28.0, 12.0, 4.0, 8.0, 10.0, 25.0


class SteelField:
    def __init__(self, errand: Errand) -> None:
        hospital, self._path = errand.site, errand.path
        self.earth_ut = earth_field(north=hospital.rng("north").uniform(-np.pi, np.pi))
        self._rods, self._middles, self._radius_m = _fixed_rods(hospital, errand.visit)
        self._cars = {
            lift: np.array(list(_car(lift.car, hospital.rng("car", lift.lobby)))) for lift in hospital.lifts
        }
        rng = hospital.rng("lift traffic", errand.visit, errand.take)
        self._traffic = {lift: (rng.uniform(*LIFT_ROUND_S), rng.random()) for lift in hospital.lifts}
        self._top_storey = len(hospital.floors) - 1

    def in_body_frame(self, t: np.ndarray) -> np.ndarray:
        """(n, 3) µT at the magnetometer of a level robot, over a short run of times."""
        pose, storey = self._path.pose(t), self._path.storey(t)
        points = np.column_stack([pose[:, :2], storey * STOREY_M + SENSOR_HEIGHT_M])
        field = np.tile(self.earth_ut, (len(t), 1))
        travel_m = np.linalg.norm(points - points[0], axis=1).max()
        near = self._middles.query_ball_point(points[0], self._radius_m + travel_m, return_sorted=True)
        add_rods(points, self._rods[near], field)
        for lift, rods in self._cars.items():
            if math.dist(lift.car.centre, points[0, :2]) < self._radius_m + travel_m:
                round_s, head_start = self._traffic[lift]
                alone = self._top_storey * np.sin(np.pi * (t / round_s + head_start)) ** 2
                lifted_m = STOREY_M * (storey if lift == self._path.lift else alone)
                add_rods(points - np.outer(lifted_m, [0, 0, 1]), rods, field)
        return seen_from(pose[:, 2], field)


@lru_cache(maxsize=1)  # every take of a visit asks
def _fixed_rods(hospital: Hospital, visit: int) -> tuple[np.ndarray, KDTree, float]:
    """The rods, their middles, and the distance from its middle beyond which no rod is felt."""
    storeys = []
    for floor in hospital.floors:
        storeys.append(np.array([*_frame(floor), *_services(floor), *_fittings(floor, visit)]))
        storeys[-1][:, [2, 5]] += floor.storey * STOREY_M
    rods = np.vstack(storeys)
    longest_m = np.linalg.norm(rods[:, :3] - rods[:, 3:6], axis=1).max()
    return rods, KDTree((rods[:, :3] + rods[:, 3:6]) / 2), REACH_M + longest_m / 2


def _rod(start: ArrayLike, end: ArrayLike, moment: np.ndarray) -> np.ndarray:
    return np.concatenate([start, end, moment])


def _frame(floor: Floor) -> Iterator[np.ndarray]:
    """Pillars on the structural grid, and the beams between them under the slab."""
    hospital, rng = floor.hospital, floor.rng("steel frame")
    xs, ys = hospital.xs[::COLUMNS_PER_BAY], hospital.ys
    shared = hospital.rng("steel frame").normal(0, 1, (3, 3, 3))  # by kind of rod and line of the wing
    for i, j in product(range(len(xs)), range(len(ys))):
        pillar, along, across = shared[:, j % 3] + rng.normal(0, OWN_SHARE, (3, 3))
        joint = (xs[i], ys[j], -BEAM_DEPTH_M)
        yield _rod((xs[i], ys[j], 0), (xs[i], ys[j], STOREY_M), PILLAR * pillar)
        if i + 1 < len(xs):
            yield _rod(joint, (xs[i + 1], ys[j], -BEAM_DEPTH_M), BEAM * along)
        if j + 1 < len(ys):
            yield _rod(joint, (xs[i], ys[j + 1], -BEAM_DEPTH_M), BEAM * across)


def _services(floor: Floor) -> Iterator[np.ndarray]:
    """Pipes along the corridors, above and below, and the rebar in their slabs."""
    rng = floor.rng("services")
    for (column, _), box in floor.corridors.items():
        in_every_bay = floor.hospital.rng("services", column % COLUMNS_PER_BAY)
        along = np.eye(2)[box.size.argmax()]
        for side, height_m in zip((-0.6, 0.6), PIPE_HEIGHTS_M, strict=True):
            start, end = (box.centre + side * along[::-1] + way * along * box.size / 2 for way in (-1, 1))
            moment = in_every_bay.normal(0, 1, 3) + rng.normal(0, OWN_SHARE, 3)
            yield _rod((*start, height_m), (*end, height_m), PIPE * moment)
        for source in [in_every_bay] * REPEATED_REBARS + [rng] * OWN_REBARS:
            middle = box.centre + source.uniform(-0.5, 0.5, 2) * box.size
            half = np.eye(2)[source.integers(2)] * source.uniform(*REBAR_M) / 2
            moment = source.normal(0, 1, 3) + rng.normal(0, OWN_SHARE, 3)
            yield _rod((*middle - half, -REBAR_DEPTH_M), (*middle + half, -REBAR_DEPTH_M), REBAR * moment)


def _fittings(floor: Floor, visit: int) -> Iterator[np.ndarray]:
    """Door frames, and the trolleys where this visit finds them."""
    rng = floor.rng("fittings")
    for x, y in floor.posts:
        yield _rod((x, y, 0), (x, y, 2.1), rng.normal(0, DOOR_FRAME, 3))
    for piece in floor.furniture(visit):
        box = piece.box
        yield _rod((box.x0, box.centre[1], 0.4), (box.x1, box.centre[1], 0.4), rng.normal(0, TROLLEY, 3))


def _car(box: Box, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """A lift car's frame, as it stands at the lowest floor."""
    for start, end in pairwise([*box.corners, box.corners[0]]):
        yield _rod((*start, -CAR_FRAME_DEPTH_M), (*start, CAR_HEIGHT_M), rng.normal(0, CAR, 3))
        for height_m in (-CAR_FRAME_DEPTH_M, CAR_HEIGHT_M):
            yield _rod((*start, height_m), (*end, height_m), rng.normal(0, CAR, 3))


@njit(cache=True, fastmath=True, error_model="numpy")
def add_rods(points: np.ndarray, rods: np.ndarray, field: np.ndarray) -> None:
    """Add the rods' field at each point, in µT.

    A dipole's field is the Hessian of 1/r times its moment. Along a rod of length L, 1/r integrates to
    ln((s + L) / (s - L)), where s is the sum of the distances to its ends.
    """
    for rod in range(len(rods)):
        x0, y0, z0, x1, y1, z1, mx, my, mz = rods[rod]
        length = math.sqrt((x1 - x0) ** 2 + (y1 - y0) ** 2 + (z1 - z0) ** 2)
        for n in range(len(points)):
            ax, ay, az = points[n, 0] - x0, points[n, 1] - y0, points[n, 2] - z0
            bx, by, bz = points[n, 0] - x1, points[n, 1] - y1, points[n, 2] - z1
            a, b = math.sqrt(ax * ax + ay * ay + az * az), math.sqrt(bx * bx + by * by + bz * bz)
            s = a + b
            fade = min(1.0, 3 * (1 - s / (2 * REACH_M + length)))
            if fade <= 0:
                continue
            over_a, over_b, over_gap = 1 / a, 1 / b, 1 / (s * s - length * length)
            slope = -2 * length * over_gap * fade * UT_M3_PER_MOMENT  # of the integral, by s
            on_a, on_b = (ax * mx + ay * my + az * mz) * over_a, (bx * mx + by * my + bz * mz) * over_b
            bend = -2 * s * over_gap * (on_a + on_b)
            of_a, of_b = (bend - on_a * over_a) * over_a, (bend - on_b * over_b) * over_b
            field[n, 0] += slope * (of_a * ax + of_b * bx + (over_a + over_b) * mx)
            field[n, 1] += slope * (of_a * ay + of_b * by + (over_a + over_b) * my)
            field[n, 2] += slope * (of_a * az + of_b * bz + (over_a + over_b) * mz)
