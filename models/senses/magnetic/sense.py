"""The magnetic sense: when the field has something new to say, and what."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from firmware_bridge.errors import UserError
from firmware_bridge.readings import AT_ORIGIN, Inertial, Magnetic, Mount, Odometry, Reading
from models.senses.magnetic.field_map import FieldMap
from models.senses.magnetic.matching import ENOUGH_PROOF, FIRST_MEMORY, PROOF, match
from models.senses.sense import Evidence, Focus, Sense, SenseModel
from models.senses.travel import Travel

# The map's errors are alike over this distance, so it takes that much travel to make one independent reading.
INDEPENDENT_M = 0.25
# A walk forgets too soon to be misled by lasting errors, and a map of strengths holds none from headings.
INDEPENDENT_ON_FOOT_M = 0.1
STEP_M = 0.08  # of travel between updates,
LONGEST_WAIT_S = 0.5  # unless it takes longer than this
# Readings this close together are averaged. A turn soon smears a vector, which bounds the time too.
WINDOW_M, WINDOW_WITH_HEADINGS_S = 0.04, 0.1

POOL_MEMORY_S = 60.0
MIN_CHANGE_UT, CHANGE_SIGMAS = 1.0, 4.5
TELLING_M = 0.3  # a body that moves this far sees the field change
NOVEL_EXCESS_UT = 15.0  # no sensor's offset takes a reading this far outside the map's range
UNPROVEN_RADIUS_M = 2.0
ROUNDING_UT = 1e-6


@dataclass
class FieldEvidence(Evidence):
    t: float
    field_ut: np.ndarray
    share: float
    field_map: FieldMap
    is_guided: bool  # odometry or a gyroscope tells how the body turns
    mount: Mount = AT_ORIGIN

    def __post_init__(self) -> None:
        self.uses_heading = self.field_map.settings.has_headings and self.is_guided
        self.novelty = self.field_map.excess_ut(self.field_ut) / NOVEL_EXCESS_UT
        self._anywhere = self.field_map.density_anywhere(self.field_ut, self.uses_heading)

    def log_ratio(self, poses: np.ndarray, memory: np.ndarray) -> np.ndarray:
        mapped = self.field_map.at(poses)
        return match(
            self.field_ut, mapped, poses[:, 2], self.uses_heading, self._anywhere, self.share, memory
        )

    def propose(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.field_map.poses_that_fit(self.field_ut, count, rng)

    def least_radius_m(self, memory: np.ndarray) -> float:
        return 0.0 if memory[PROOF] >= ENOUGH_PROOF else UNPROVEN_RADIUS_M


class MagneticSense(Sense):
    sensors = ("magnetic",)
    reads = (Magnetic, Odometry, Inertial)
    first_memory = FIRST_MEMORY
    search_density = 1200.0

    def __init__(self, model: SenseModel) -> None:
        self._map = FieldMap(model)
        self._settings = settings = self._map.settings
        longest_s = WINDOW_WITH_HEADINGS_S if settings.has_headings else LONGEST_WAIT_S
        self._window_s = min(WINDOW_M / settings.usual_speed, longest_s)
        self._travel, self._mount = Travel(settings.usual_speed), AT_ORIGIN
        self._t, self._fields = np.empty(0), np.empty((0, 3))  # the newest window
        self._unpooled, self._turns_known_t = 0, -math.inf
        self._name: str | None = None
        self._pool_sum, self._pool_count, self._pool_t = np.zeros(3), 0.0, math.inf
        self._spoke_t, self._has_changed = -math.inf, False
        self._spoken_ut = np.full(3, np.inf)
        self.stale_after_s = max(Sense.stale_after_s, 3 / settings.rate_hz)

    def hear(self, reading: Reading) -> None:
        if isinstance(reading, Odometry):
            self._travel.hear(reading)
        if not isinstance(reading, Magnetic):
            self._turns_known_t = reading.t.item(-1)
            return
        if self._name not in (None, reading.name):
            raise UserError(
                f"The bundle uses one magnetometer, but gets {self._name!r} and {reading.name!r}."
            )
        self._name = reading.name
        t = np.concatenate([self._t, reading.t])
        fields = np.concatenate([self._fields, reading.field_ut - self._settings.offset_ut])
        recent = np.abs(t - t[-1]) <= self._window_s
        self._t, self._fields = t[recent], fields[recent]
        lever_x, lever_y = self._settings.lever_m
        self._mount = Mount(reading.mount.x + lever_x, reading.mount.y + lever_y)
        self._unpooled = min(self._unpooled + len(reading), len(self._t))

    def has_changed(self) -> bool | None:
        self._has_changed = False
        if not self._unpooled or not self._pool_count:
            return None
        change_ut = math.dist(self._fields.sum(axis=0) / len(self._t), self._pool_sum / self._pool_count)
        noise_ut = self._settings.noise_ut * math.sqrt(1 / len(self._t) + 1 / self._pool_count)
        self._has_changed = change_ut > max(CHANGE_SIGMAS * noise_ut, MIN_CHANGE_UT)
        is_too_soon = (self._t[-1] - self._pool_t) * self._settings.usual_speed < TELLING_M
        return None if is_too_soon and not self._has_changed else self._has_changed

    def empty_pool(self) -> None:
        self._pool_sum, self._pool_count, self._pool_t = np.zeros(3), 0.0, math.inf

    def observe(self, standing: bool, focus: Focus | None) -> Evidence | None:
        if not self._unpooled:
            return None
        t, travel = float(self._t[-1]), self._travel
        fading = math.exp(-self._unpooled / (self._settings.rate_hz * POOL_MEMORY_S))
        self._pool_sum = fading * self._pool_sum + self._fields[-self._unpooled :].sum(axis=0)
        self._pool_count = fading * self._pool_count + self._unpooled
        self._pool_t, self._unpooled = min(self._pool_t, t), 0
        travel.pass_time(t, standing)
        if standing and self._has_changed:
            travel.metres = math.inf  # carried, perhaps
        errors_last = self._settings.has_headings or travel.has_odometry(t)
        share = travel.share_of(INDEPENDENT_M if errors_last else INDEPENDENT_ON_FOOT_M)
        is_guided = t - self._turns_known_t <= Sense.stale_after_s
        evidence = partial(
            FieldEvidence, share=share, field_map=self._map, mount=self._mount, is_guided=is_guided
        )
        if standing:
            return evidence(t, self._pool_sum / self._pool_count)
        if travel.metres < STEP_M and t - self._spoke_t < LONGEST_WAIT_S:
            return None
        field_ut = self._fields.sum(axis=0) / len(self._t)
        if math.dist(field_ut, self._spoken_ut) < ROUNDING_UT:  # on the move, only a stuck sensor repeats
            return None
        travel.metres, self._spoke_t, self._spoken_ut = 0.0, t, field_ut
        return evidence(float(self._t.sum()) / len(self._t), field_ut)
