"""What matched views say about the body's pose.

One view cannot tell a turn from a step to the side, since both shift the scene. Its likelihood is therefore a
thin ridge among poses. Ridges of cameras that face different ways cross, also between the surveyed routes.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numba
import numpy as np
from numba.extending import register_jitable

from firmware_bridge.readings import Mount
from models.senses.camera.model import Geometry
from models.senses.camera.views import Matches
from models.senses.sense import Measurement, familiarity
from models.site.grid import draw_in_proportion
from models.site.poses import NO_STEP, Pose, all_after, step_to

TAU = math.tau  # which Numba does not know
FREEDOM = 4  # of Student's t
T_PEAK = 3 / 8  # its density at 0
MOST_REACHES = 5.0  # where its tail over distance is cut off,
WITHIN_REACHES = 1 - (1 + MOST_REACHES**2 / FREEDOM) ** (-FREEDOM / 2)  # and the share that is left
MISLED = 0.05  # the chance that none of a view's matches is right
NEARNESS_SPREAD = 0.4  # things in view are nearer or further than usual, by this share

X, Y, DIRECTION, COS, SIN, SHIFT_RAD, ODDS = range(7)  # of a match, as the kernel has it


def odds(matches: Matches, geometry: Geometry) -> np.ndarray:
    below = matches.similarity - matches.similarity.max(axis=-1, keepdims=True)
    weight = matches.stands_for * np.exp(geometry.sharpness * below)
    return weight / weight.sum(axis=-1, keepdims=True)


def table_of(matches: Matches, geometry: Geometry) -> np.ndarray:
    x, y, direction = np.moveaxis(matches.poses, -1, 0)
    columns = (x, y, direction, np.cos(direction), np.sin(direction), geometry.column_rad * matches.shift)
    return np.stack([*columns, odds(matches, geometry)], axis=-1, dtype=float)


def likelihood_ratio(cameras: np.ndarray, table: np.ndarray, geometry: Geometry, area: float) -> np.ndarray:
    """For each row of a camera's x, y and direction, against anywhere in `area`.

    The table of matches is the same for all rows, or there is one for each.
    """
    sums = _sum_over_matches(
        np.ascontiguousarray(cameras, float),
        np.ascontiguousarray(table.reshape(-1, *table.shape[-2:]).mT),
        *map(float, (geometry.reach_m, geometry.nearness, geometry.aim_rad)),
    )
    return MISLED + (1 - MISLED) * area / (2 * np.pi * geometry.reach_m**2 * WITHIN_REACHES) * sums


@numba.njit(cache=True, error_model="numpy", fastmath={"arcp", "contract", "reassoc", "nsz"})
def _sum_over_matches(
    cameras: np.ndarray, table: np.ndarray, reach_m: float, nearness: float, aim_rad: float
) -> np.ndarray:
    """The table has a column for each match. The loop over them has no branch, so it compiles to vectors."""
    sums, most_m = np.empty(len(cameras)), MOST_REACHES * reach_m
    for i, (x, y, direction) in enumerate(cameras):
        own, total = table[min(i, len(table) - 1)], 0.0
        first, end = np.searchsorted(own[X], x - most_m), np.searchsorted(own[X], x + most_m, "right")
        for k in range(np.uintp(first), np.uintp(end)):
            east, north, turn = x - own[X, k], y - own[Y, k], direction - own[DIRECTION, k]
            squared, aside_m = east**2 + north**2, north * own[COS, k] - east * own[SIN, k]
            expected, variance = _turn(aside_m, own[SHIFT_RAD, k], nearness, aim_rad)
            miss = turn - expected - TAU * np.rint((turn - expected) / TAU)
            widened = variance + miss**2 / FREEDOM
            aim = 1.0 if np.isnan(turn) else TAU * T_PEAK * variance**2 / (widened**2 * math.sqrt(widened))
            place = 1 / (1 + squared / (FREEDOM * reach_m**2)) ** 3
            total += own[ODDS, k] * aim * place * (squared <= most_m**2)
        sums[i] = total
    return sums


@register_jitable
def _turn(aside_m: Any, shift_rad: Any, nearness: float, aim_rad: float) -> tuple[Any, Any]:
    """The turn from a surveyed view that explains the shift, seen from so far to its left; its variance."""
    parallax = nearness * aside_m
    return shift_rad - parallax, aim_rad**2 + (NEARNESS_SPREAD * parallax) ** 2


@dataclass(frozen=True)
class Sighting:
    """One camera's matches."""

    matches: Matches
    geometry: Geometry
    mount: Mount

    @cached_property
    def _table(self) -> np.ndarray:
        return table_of(self.matches, self.geometry)

    @property
    def has_direction(self) -> np.ndarray:
        return np.isfinite(self.matches.poses[:, 2])

    @property
    def _offset(self) -> Pose:
        # A survey without headings placed its views at the body's origin.
        x, y = (self.mount.x, self.mount.y) if self.has_direction.any() else (0.0, 0.0)
        return float(x), float(y), float(self.mount.yaw)

    def ratio(self, bodies: np.ndarray, area: float) -> np.ndarray:
        return likelihood_ratio(all_after(bodies, self._offset), self._table, self.geometry, area)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Poses of the body, in proportion to what the matches say."""
        chosen = self._table[draw_in_proportion(self._table[:, ODDS], count, rng)]
        x, y, direction, cos, sin, shift_rad, _ = chosen.T
        squared = FREEDOM * ((1 - WITHIN_REACHES * rng.random(count)) ** (-2 / FREEDOM) - 1)
        offset = self.geometry.reach_m * np.sqrt(squared) * np.exp(1j * TAU * rng.random(count))
        east, north = offset.real, offset.imag
        aside_m = north * cos - east * sin
        expected, variance = _turn(aside_m, shift_rad, self.geometry.nearness, self.geometry.aim_rad)
        direction = direction + expected + np.sqrt(variance) * rng.standard_t(FREEDOM, count)
        direction = np.where(np.isnan(direction), rng.uniform(-np.pi, np.pi, count), direction)
        cameras = np.column_stack([x + east, y + north, direction])
        return all_after(cameras, step_to(self._offset, NO_STEP))


@dataclass
class ViewMeasurement(Measurement):
    sightings: list[Sighting]
    site_area: float
    # Cameras share some of their error, since all are beside the same surveyed route.
    share_of_each: float = 1.0
    novelty: float = 0.0
    dullness: float = 0.0  # it keeps the fix from `tracking`, but dull views still say where

    def __post_init__(self) -> None:
        self._familiarity, self.novelty = familiarity(self.novelty), max(self.novelty, self.dullness)
        self.uses_heading = any(sighting.has_direction.any() for sighting in self.sightings)

    @property
    def most_odds(self) -> float:
        """Dull views earn the site no odds. Nor do they cost it any, for a surveyed place has them too."""
        return min(self._familiarity, max(familiarity(self.dullness), 1.0))

    def log_likelihood(self, poses: np.ndarray, memory: np.ndarray, exponent: float) -> np.ndarray:
        return self.share_of_each * np.log(self._ratios(poses)).sum(axis=0) + math.log(self._familiarity)

    def propose(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """From each camera's ridge in turn."""
        counts = np.diff(np.linspace(0, count, len(self.sightings) + 1).astype(int)).tolist()
        return np.concatenate([s.draw(n, rng) for s, n in zip(self.sightings, counts, strict=True)])

    def proposal_density(self, poses: np.ndarray) -> np.ndarray:
        return (self._ratios(poses).mean(axis=0) - MISLED) / ((1 - MISLED) * self.site_area)

    def _ratios(self, poses: np.ndarray) -> np.ndarray:
        return np.array([sighting.ratio(poses, self.site_area) for sighting in self.sightings])
