"""The magnetic sense."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from firmware_bridge.errors import UserError
from firmware_bridge.readings import AT_ORIGIN, Magnetic, Mount, Reading
from models.senses.magnetic.field_map import SPREADS, FieldMap, shared_map
from models.senses.magnetic.fingerprints import strengths
from models.senses.magnetic.matching import FIRST_MEMORY, density, match
from models.senses.sense import (
    FeatureRows,
    Features,
    Measurement,
    Persistence,
    Sense,
    SenseModel,
    Window,
    add_rows,
)
from models.site.poses import wrap
from models.site.prior import Site

# Readings this close together are averaged. A turn soon smears a vector, which bounds the time too.
WINDOW_SHARE, WINDOW_WITH_HEADINGS_S, LONGEST_WINDOW_S = 0.16, 0.1, 0.5
MIN_CHANGE_UT, CHANGE_SIGMAS = 1.0, 4.5
TREND = 0.7  # the share of its last change that the field goes on with
CHANGE_MEMORY = 1.0  # independent readings, over which the field's changeability is averaged
# The density of a usual reading, against that of a perfect one. A curl-free map's misfits look smaller.
USUAL_FIT, USUAL_CURL_FREE_FIT = 0.07, 0.105
FLAT_ODDS = 2.0  # the most that a track earns from a reading where the field hardly changes
# Beside a surveyed line, the map's errors last for metres. Counted afresh at each reading, its wider spread
# there would pull a track onto the line. So this share of that is forgiven, up to this ratio of volumes.
SHARED_SPREAD, WIDEST = 0.45, 30.0
NOVEL_EXCESS_UT = 15.0  # no sensor's offset takes a reading this far outside the map's range
SEARCH_PARTICLES = 75  # for each square of the distance over which errors persist


@dataclass
class FieldMeasurement(Measurement):
    field_ut: np.ndarray
    field_map: FieldMap
    change_ut2: float | None  # half the mean square of its recent changes; None for the first reading
    spread_ut: np.ndarray  # the map's, level and vertical, about where the body is
    uses_heading: bool = False
    mount: Mount = AT_ORIGIN

    def __post_init__(self) -> None:
        self.novelty = self.field_map.excess_ut(self.field_ut) / NOVEL_EXCESS_UT
        self.is_compass = self.uses_heading and self.novelty < 1

    @property
    def most_odds(self) -> float:
        """In a flat field any track fits, and none earns much."""
        if self.change_ut2 is None:
            return math.inf
        level, vertical = np.maximum(self.change_ut2 / self.spread_ut**2, 1.0).tolist()
        return FLAT_ODDS * math.sqrt(level * vertical * (level if self.uses_heading else 1))

    @cached_property
    def _fits(self) -> np.ndarray:
        return self.field_map.fit_of_nodes(self.field_ut, self.uses_heading)

    @cached_property
    def _unsurveyed(self) -> float:
        """The reading's density somewhere unsurveyed.

        The field is smooth there too, so a reading is much like the last. The map earns odds only as far as
        it is surer than the field has lately been changeable.
        """
        if self.change_ut2 is None:
            return float(self._fits.mean())
        level, vertical = np.maximum(self.spread_ut**2, self.change_ut2).tolist()
        usual = USUAL_CURL_FREE_FIT if self.field_map.is_curl_free else USUAL_FIT
        return usual * density(0.0, 0.0, level, vertical, self.uses_heading)

    def log_likelihood(self, poses: np.ndarray, memory: np.ndarray, exponent: float) -> np.ndarray:
        mapped = self.field_map.at(poses)
        fit = match(self.field_ut, mapped, poses[:, 2], self.uses_heading, self._unsurveyed, exponent, memory)
        if not self.field_map.is_curl_free:
            return fit
        (level, vertical), (usual_level, usual_vertical) = mapped[:, SPREADS].T, self.spread_ut
        wider = level * level * vertical / (usual_level**2 * usual_vertical)
        return fit + SHARED_SPREAD * np.log(np.minimum(wider, WIDEST))

    def propose(self, count: int, rng: np.random.Generator) -> np.ndarray:
        poses = self.field_map.search_grid[0].draw(self._fits, count, rng)
        if self.uses_heading:
            poses[:, 2] = self.headings(poses, rng)
        return poses

    def proposal_density(self, poses: np.ndarray) -> np.ndarray:
        of_place = self.field_map.search_grid[0].density(self._fits, poses)
        if not self.uses_heading:
            return of_place
        heading, spread = self.field_map.facing(poses, self.field_ut)
        return (
            of_place
            * math.sqrt(math.tau)
            / spread
            * np.exp(-((wrap(poses[:, 2] - heading) / spread) ** 2) / 2)
        )

    def headings(self, poses: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.normal(*self.field_map.facing(poses, self.field_ut))


class MagneticSense(Sense):
    sensors = ("magnetic",)
    reads = (Magnetic,)
    first_memory = FIRST_MEMORY

    def __init__(self, model: SenseModel, site: Site) -> None:
        self._map = shared_map(model)
        self._settings = settings = self._map.settings
        self.persistence, self.telling_m = Persistence(settings.persistence_m), 2 * settings.persistence_m
        self.period_s, self.search_density = (
            1 / settings.rate_hz,
            SEARCH_PARTICLES / settings.persistence_m**2,
        )
        longest_s = WINDOW_WITH_HEADINGS_S if settings.has_headings else LONGEST_WINDOW_S
        self.window_s = min(WINDOW_SHARE * settings.persistence_m / settings.usual_speed, longest_s)
        noise_ut = settings.noise_ut * math.sqrt(2 / (1 + self.window_s * settings.rate_hz))
        self._least_change_ut = max(CHANGE_SIGMAS * noise_ut, MIN_CHANGE_UT)
        self._heard: FeatureRows = {}
        self._name: str | None = None
        self._mount = AT_ORIGIN
        self._earlier_ut: np.ndarray | None = None  # the strengths about one and two independent readings ago
        self._change_sum = self._change_count = 0.0

    def hear(self, reading: Reading) -> None:
        assert isinstance(reading, Magnetic)
        if self._name not in (None, reading.name):
            raise UserError(
                f"The bundle uses one magnetometer, but gets {self._name!r} and {reading.name!r}."
            )
        lever_x, lever_y = self._settings.lever_m
        self._name, self._mount = reading.name, Mount(reading.mount.x + lever_x, reading.mount.y + lever_y)
        add_rows(self._heard, 0, reading.t, reading.field_ut - self._settings.offset_ut)

    def take_features(self, now: float) -> FeatureRows:
        heard, self._heard = self._heard, {}
        return heard

    def differ(self, newest: Features, pooled: Features) -> bool:
        return math.dist(newest[0], pooled[0]) > self._least_change_ut

    def measure(self, window: Window) -> FieldMeasurement:
        field_ut = window.features[0]
        if window.advance:
            self._follow_changes(strengths(field_ut[None])[0], window.advance)
        change_ut2 = self._change_sum / self._change_count if self._change_count else None
        uses_heading = self._settings.has_headings and window.knows_turns
        spread_ut = self._map.usual_spread_ut
        if window.focus:  # a track is not to blame for the map's ignorance
            spread_ut = self._map.at(np.array([window.focus]))[0, SPREADS]
        return FieldMeasurement(field_ut, self._map, change_ut2, spread_ut, uses_heading, self._mount)

    def _follow_changes(self, strengths_ut: np.ndarray, advance: float) -> None:
        """How far the strengths are from where their own trend would put them."""
        if self._earlier_ut is None:
            self._earlier_ut = np.array([strengths_ut, strengths_ut])
        last, before = self._earlier_ut
        surprise, fading = strengths_ut - last - TREND * (last - before), math.exp(-advance / CHANGE_MEMORY)
        self._change_sum = fading * self._change_sum + advance * float(surprise @ surprise) / 2
        self._change_count = fading * self._change_count + advance
        self._earlier_ut = self._earlier_ut + advance * np.array([strengths_ut - last, last - before])
