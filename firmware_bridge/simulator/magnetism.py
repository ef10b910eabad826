"""The magnetic field: the Earth's, plus dipoles for the steel in the floor, the walls and the furniture."""

import math

import numpy as np
from numba import njit

from firmware_bridge.simulator.site import CEILING_M, Site

EARTH_HORIZONTAL_UT, EARTH_DOWN_UT = 19.0, 45.0
SENSOR_HEIGHT_M = 0.3
FLOOR_DIPOLES_PER_M2 = 1.2
FLOOR_DEPTH_M = (0.25, 0.7)
WALL_DIPOLES_PER_M = 0.7
# Spread of each component of a moment, in A·m². One A·m² gives 0.1 µT at 1 m, side on.
FLOOR_MOMENT, WALL_MOMENT, FURNITURE_MOMENT = 20.0, 15.0, 15.0
UT_M3_PER_MOMENT = 0.1


class MagneticField:
    def __init__(self, site: Site, visit: int) -> None:
        rng = site.rng("dipoles")
        self.earth_ut = earth_field(north=rng.uniform(-np.pi, np.pi))
        in_floor = rng.uniform(
            (0, 0, -FLOOR_DEPTH_M[1]),
            (*site.bounds[2:], -FLOOR_DEPTH_M[0]),
            (int(FLOOR_DIPOLES_PER_M2 * site.area_m2), 3),
        )
        in_walls = [
            [*(start + rng.random() * (end - start)), rng.uniform(0, CEILING_M)]
            for start, end in site.walls.reshape(-1, 2, 2)
            for _ in range(round(WALL_DIPOLES_PER_M * math.dist(start, end)))
        ]
        in_furniture = [
            [*piece.box.corners.mean(axis=0), piece.height_m / 2] for piece in site.furniture(visit)
        ]
        groups = ((in_floor, FLOOR_MOMENT), (in_walls, WALL_MOMENT), (in_furniture, FURNITURE_MOMENT))
        rows = [[*place, *rng.normal(0, moment, 3)] for places, moment in groups for place in places]
        self.dipoles = np.ascontiguousarray(np.transpose(rows))  # (6, n) position and moment

    def in_body_frame(self, pose: np.ndarray) -> np.ndarray:
        """(n, 3) µT at the magnetometer of a robot at each pose."""
        field = np.tile(self.earth_ut, (len(pose), 1))
        _add_dipoles(pose, self.dipoles, field)
        return seen_from(pose[:, 2], field)


def earth_field(north: float) -> np.ndarray:
    return np.array(
        [EARTH_HORIZONTAL_UT * np.cos(north), EARTH_HORIZONTAL_UT * np.sin(north), -EARTH_DOWN_UT]
    )


def seen_from(heading: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """(n, 3) vectors of the site, along the axes of a level body."""
    level = (vectors[:, 0] + 1j * vectors[:, 1]) * np.exp(-1j * heading)
    return np.column_stack([level.real, level.imag, vectors[:, 2]])


@njit(cache=True, fastmath=True, error_model="numpy")
def _add_dipoles(pose: np.ndarray, dipoles: np.ndarray, field: np.ndarray) -> None:
    for n in range(len(pose)):
        bx = by = bz = 0.0
        for d in range(dipoles.shape[1]):
            x, y, z = pose[n, 0] - dipoles[0, d], pose[n, 1] - dipoles[1, d], SENSOR_HEIGHT_M - dipoles[2, d]
            inverse_square = 1 / (x * x + y * y + z * z)
            scale = UT_M3_PER_MOMENT * inverse_square * math.sqrt(inverse_square)
            radial = 3 * (x * dipoles[3, d] + y * dipoles[4, d] + z * dipoles[5, d]) * inverse_square
            bx += scale * (radial * x - dipoles[3, d])
            by += scale * (radial * y - dipoles[4, d])
            bz += scale * (radial * z - dipoles[5, d])
        field[n, 0] += bx
        field[n, 1] += by
        field[n, 2] += bz
