"""Radio propagation: the direct ray, mirror images in walls, floor and ceiling, and point scatterers."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numba import njit

from firmware_bridge.simulator.site import CEILING_M, Interior

LIGHT_M_S = 299_792_458.0
TRANSMITTER_HEIGHT_M, RECEIVER_HEIGHT_M = 2.2, 0.5
WALL_LOSS_NEPER = 0.55  # 4.8 dB
FRESNEL_M = 0.4  # the end of a wall fades over this width
WALL_REFLECTION, SLAB_REFLECTION = -0.45, -0.3
SCATTERERS_PER_PIECE = 2
CROSS_SECTION_M2 = 5.0
DETOUR_M = 9.0  # scatterers are lit mostly by echoes, which on average have come this much further
ECHO_RANGE_M = 12.0  # walls and scatterers fade out towards this distance from the receiver
BODY_SHADOW = 0.25  # an antenna hears this much more from its own side of the robot
TAP_M, TAPS = 0.75, 96  # the impulse response, in path length beyond the direct ray
DIFFUSE_SHARE = 0.06  # of the amplitude: people and doors that move
DIFFUSE_RAYS, DIFFUSE_LENGTH_M, DIFFUSE_DOPPLER_HZ = 8, 12.0, 1.5


@dataclass(frozen=True)
class Transmitter:
    x: float
    y: float
    carrier_hz: float
    power_dbm: float
    beam: tuple[float, float] = (0.0, 0.0)  # the amplitude towards a unit vector u is 1 + beam·u


def spread_over(site: Interior, count: int, purpose: str) -> np.ndarray:
    """(count, 2) places, each the farthest of a few candidates from those before it."""
    rng = site.rng("transmitters", purpose)
    places = np.empty((0, 2))
    for _ in range(count):
        candidates = rng.uniform(0.1, 0.9, (12, 2)) * site.bounds[2:]
        nearest_m = np.linalg.norm(candidates[:, None] - places, axis=2).min(axis=1, initial=np.inf)
        places = np.vstack([places, candidates[nearest_m.argmax()]])
    return places


class Link:
    """The channel from one transmitter to antennas that turn with the robot."""

    def __init__(
        self,
        site: Interior,
        visit: int,
        transmitter: Transmitter,
        antennas_m: np.ndarray,
        subcarrier_hz: np.ndarray,
        wall_loss_neper: float = WALL_LOSS_NEPER,
    ) -> None:
        """`antennas_m` is (antennas, 2) in the body frame."""
        self._walls = np.ascontiguousarray(site.walls.T)
        self._source = np.array([transmitter.x, transmitter.y, *transmitter.beam, wall_loss_neper])
        self._antennas = np.asarray(antennas_m, float)
        self._wavenumber = 2 * np.pi * transmitter.carrier_hz / LIGHT_M_S
        self._amplitude_at_1_m = 10 ** (transmitter.power_dbm / 20) / (2 * self._wavenumber)  # Friis
        self._scatterers = self._lit_scatterers(site, visit)
        cycles_per_m = subcarrier_hz / LIGHT_M_S
        self._tap_spectra = np.exp(-2j * np.pi * np.outer(np.arange(TAPS) * TAP_M, cycles_per_m))

        rng = site.rng("diffuse", visit, transmitter)
        self._doppler_hz = rng.normal(0, DIFFUSE_DOPPLER_HZ, (len(self._antennas), DIFFUSE_RAYS))
        cycles = np.outer(rng.exponential(DIFFUSE_LENGTH_M, DIFFUSE_RAYS), cycles_per_m)
        cycles += rng.random((DIFFUSE_RAYS, 1))
        self._diffuse_spectra = np.exp(-2j * np.pi * cycles) * DIFFUSE_SHARE / DIFFUSE_RAYS**0.5

    def channel(self, t: np.ndarray, pose: np.ndarray) -> np.ndarray:
        """(n, subcarriers, antennas) in √mW, as a perfect receiver locked to the direct ray would see it."""
        return self.response(t, pose, self.rays(pose))

    def rays(self, pose: np.ndarray) -> np.ndarray:
        """(n, rays, 4) amplitude, length and the x and y of the bearing. The direct ray is first."""
        walls, scatterers = self._around(pose)
        rays = np.empty((len(pose), 3 + walls.shape[1] + len(scatterers), 4))
        _trace(pose, self._source, walls, scatterers, rays)
        return rays

    def response(self, t: np.ndarray, pose: np.ndarray, rays: np.ndarray) -> np.ndarray:
        """The channel that these rays make."""
        taps = np.zeros((len(pose), len(self._antennas), TAPS), complex)
        _receive(rays, pose, self._antennas, self._wavenumber, taps)
        unfaded = np.linalg.norm(rays[:, :, 0], axis=1)[:, None, None]
        moving = np.exp(2j * np.pi * t[:, None, None] * self._doppler_hz)
        h = taps @ self._tap_spectra + (unfaded * moving) @ self._diffuse_spectra
        return self._amplitude_at_1_m * h.transpose(0, 2, 1)

    def _around(self, pose: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The walls and scatterers to trace for these poses."""
        return self._walls, self._scatterers

    def _lit_scatterers(self, site: Interior, visit: int) -> np.ndarray:
        """Rows of x, y, z, the amplitude 1 m from it, and the length of the path to it."""
        points = _scatterers(site, visit)
        rng = site.rng("cross sections")
        length_m = np.linalg.norm(points - [*self._source[:2], TRANSMITTER_HEIGHT_M], axis=1)
        amplitude = rng.normal(0, (CROSS_SECTION_M2 / (4 * np.pi)) ** 0.5, len(points)) / length_m
        amplitude *= [_sent(self._source, x, y, self._walls) for x, y, _ in points.tolist()]
        return np.column_stack([points, amplitude, length_m + rng.exponential(DETOUR_M, len(points))])


@lru_cache(maxsize=1)  # every link of a visit asks
def _scatterers(site: Interior, visit: int) -> np.ndarray:
    """(n, 3) points on the furniture, and at the door posts and corners."""
    rng = site.rng("scatterers")
    points = [
        [*(piece.box.corners[0] + rng.random(2) * piece.size), rng.random() * piece.height_m]
        for piece in site.furniture(visit)
        for _ in range(SCATTERERS_PER_PIECE)
    ]
    return np.array(points + [[*post, 1.0] for post in site.posts])


@njit(cache=True, fastmath=True, error_model="numpy")
def _cover(along: float, length_m: float) -> float:
    """How much of a ray a wall catches, when the ray meets its line at this share of its length."""
    return min(1.0, max(0.0, 0.5 + min(along, 1 - along) * length_m / FRESNEL_M))


@njit(cache=True, fastmath=True, error_model="numpy")
def _transmission(x0: float, y0: float, x1: float, y1: float, walls: np.ndarray, loss_neper: float) -> float:
    """The amplitude left after the walls between two points."""
    dx, dy = x1 - x0, y1 - y0
    crossed = 0.0
    for w in range(walls.shape[1]):
        wx, wy = walls[2, w] - walls[0, w], walls[3, w] - walls[1, w]
        ox, oy = walls[0, w] - x0, walls[1, w] - y0
        scale = 1 / (dx * wy - dy * wx + 1e-12)
        between = abs((ox * wy - oy * wx) * scale - 0.5) < 0.5 - 1e-6  # a wall at either end does not count
        crossed += between * _cover((ox * dy - oy * dx) * scale, abs(wx) + abs(wy))
    return math.exp(-loss_neper * crossed)


@njit(cache=True, fastmath=True, error_model="numpy")
def _sent(source: np.ndarray, x: float, y: float, walls: np.ndarray) -> float:
    """The transmitter's gain towards a point, less the walls on the way.

    `source` is its x, y and beam, and the loss in each wall.
    """
    dx, dy = x - source[0], y - source[1]
    gain = 1 + (dx * source[2] + dy * source[3]) / math.sqrt(dx * dx + dy * dy + 1e-12)
    return gain * _transmission(source[0], source[1], x, y, walls, source[4])


@njit(cache=True, fastmath=True, error_model="numpy")
def _set_ray(ray: np.ndarray, gain: float, before_m: float, dx: float, dy: float, dz: float) -> None:
    """A ray whose last straight stretch comes from (dx, dy, dz), as seen from the receiver."""
    last_m = math.sqrt(dx * dx + dy * dy + dz * dz)
    ray[0] = gain / max(last_m, 0.5)
    ray[1] = before_m + last_m
    ray[2] = dx / last_m
    ray[3] = dy / last_m


@njit(cache=True, fastmath=True, error_model="numpy")
def _fade(dx: float, dy: float) -> float:
    return min(1.0, max(0.0, 4 * (1 - math.sqrt(dx * dx + dy * dy) / ECHO_RANGE_M)))


@njit(cache=True, fastmath=True, error_model="numpy")
def _trace(
    pose: np.ndarray, source: np.ndarray, walls: np.ndarray, scatterers: np.ndarray, rays: np.ndarray
) -> None:
    """Fill `rays`: the direct one, then those by way of the slabs, each wall and each scatterer."""
    rise_m = TRANSMITTER_HEIGHT_M - RECEIVER_HEIGHT_M
    below_m = TRANSMITTER_HEIGHT_M + RECEIVER_HEIGHT_M
    for n in range(len(pose)):
        x, y = pose[n, 0], pose[n, 1]
        dx, dy = source[0] - x, source[1] - y
        gain = _sent(source, x, y, walls)
        _set_ray(rays[n, 0], gain, 0.0, dx, dy, rise_m)
        _set_ray(rays[n, 1], gain * SLAB_REFLECTION, 0.0, dx, dy, below_m)
        _set_ray(rays[n, 2], gain * SLAB_REFLECTION, 0.0, dx, dy, 2 * CEILING_M - below_m)
        for w in range(walls.shape[1]):
            wx, wy = walls[2, w] - walls[0, w], walls[3, w] - walls[1, w]
            length_m = abs(wx) + abs(wy)  # walls run along the axes
            nx, ny = -wy / length_m, wx / length_m
            source_off = (source[0] - walls[0, w]) * nx + (source[1] - walls[1, w]) * ny
            receiver_off = (x - walls[0, w]) * nx + (y - walls[1, w]) * ny
            image_x, image_y = dx - 2 * source_off * nx, dy - 2 * source_off * ny
            gain = 0.0
            if source_off * receiver_off > 0:
                share = receiver_off / (receiver_off + source_off)
                hit_x, hit_y = x + share * image_x, y + share * image_y
                along = ((hit_x - walls[0, w]) * wx + (hit_y - walls[1, w]) * wy) / (length_m * length_m)
                gain = WALL_REFLECTION * _cover(along, length_m) * _fade(hit_x - x, hit_y - y)
                if gain != 0:
                    gain *= _sent(source, hit_x, hit_y, walls) * _transmission(
                        hit_x, hit_y, x, y, walls, source[4]
                    )
            _set_ray(rays[n, 3 + w], gain, 0.0, image_x, image_y, rise_m)
        for s in range(len(scatterers)):
            sx, sy = scatterers[s, 0], scatterers[s, 1]
            gain = scatterers[s, 3] * _fade(sx - x, sy - y)
            if gain != 0:
                gain *= _transmission(sx, sy, x, y, walls, source[4])
            ray = rays[n, 3 + walls.shape[1] + s]
            _set_ray(ray, gain, scatterers[s, 4], sx - x, sy - y, scatterers[s, 2] - RECEIVER_HEIGHT_M)


@njit(cache=True, fastmath=True, error_model="numpy")
def _receive(
    rays: np.ndarray, pose: np.ndarray, antennas: np.ndarray, wavenumber: float, taps: np.ndarray
) -> None:
    """Add each ray, as a plane wave, to the two nearest taps of each antenna's impulse response."""
    for n in range(len(rays)):
        cos, sin = math.cos(pose[n, 2]), math.sin(pose[n, 2])
        for r in range(rays.shape[1]):
            delay = max(0.0, rays[n, r, 1] - rays[n, 0, 1]) / TAP_M
            tap = int(delay)
            if rays[n, r, 0] == 0 or tap + 1 >= TAPS:
                continue
            forward = rays[n, r, 2] * cos + rays[n, r, 3] * sin
            left = rays[n, r, 3] * cos - rays[n, r, 2] * sin
            for a in range(len(antennas)):
                nearer_m = antennas[a, 0] * forward + antennas[a, 1] * left
                radius_m = math.sqrt(
                    antennas[a, 0] * antennas[a, 0] + antennas[a, 1] * antennas[a, 1] + 1e-12
                )
                amplitude = rays[n, r, 0] * (1 + BODY_SHADOW * nearer_m / radius_m)
                phase = wavenumber * (nearer_m - rays[n, r, 1])
                wave = complex(amplitude * math.cos(phase), amplitude * math.sin(phase))
                taps[n, a, tap] += wave * (tap + 1 - delay)
                taps[n, a, tap + 1] += wave * (delay - tap)
