"""The barometer: a body that keeps its height stays on its floor. Only changes count, never the value."""

import math
from dataclasses import dataclass

import numpy as np

from firmware_bridge.readings import Pressure, Reading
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
from models.site.prior import Site

SCALE_HEIGHT_M = 8400.0  # air pressure falls by a factor of e over this height
USUAL_NOISE_M = 0.6  # doors, wind and the hand that holds it; `train` measures the site's own
DRIFT_M2_PER_S = 0.003  # of the offset: weather, ramps
UNKNOWN_M2 = 1e6

# A particle's memory: the barometer's height less the floor's, its variance, the floor, and the time.
OFFSET, DOUBT, FLOOR, TIME = range(4)


def height_m(hpa: np.ndarray) -> np.ndarray:
    return -SCALE_HEIGHT_M * np.log(hpa / 1013.25)


def _first_storey_m(heights_m: np.ndarray) -> np.ndarray:
    """On the way from each floor to each other, the rise to the first floor that is passed or reached."""
    rises_m = np.nan_to_num(heights_m - heights_m[:, None])
    up, down = (
        np.where(sign * rises_m > 0, sign * rises_m, np.inf).min(1, keepdims=True) for sign in (1, -1)
    )
    return rises_m.clip(-down, up)


@dataclass
class HeightMeasurement(Measurement):
    t: float
    height_m: float
    floor_heights_m: np.ndarray  # NaN for a floor that no take linked with the others
    site: Site
    noise_m: float

    @property
    def most_odds(self) -> float:
        return 1.0

    def log_likelihood(self, poses: np.ndarray, memory: np.ndarray, exponent: float) -> np.ndarray:
        atlas, heights = self.site.atlas, self.floor_heights_m
        floor, was_on = atlas.floor_at(poses), memory[:, FLOOR].astype(int).clip(0, len(heights) - 1)
        is_unlinked = (floor != was_on) & np.isnan(heights[floor] - heights[was_on])
        doubt = (
            memory[:, DOUBT] + DRIFT_M2_PER_S * np.abs(self.t - memory[:, TIME]) + UNKNOWN_M2 * is_unlinked
        )
        rise = self.height_m - np.nan_to_num(heights[floor]) - memory[:, OFFSET]
        is_new = doubt >= UNKNOWN_M2

        # On stairs or in a lift, a floor reaches half way to the next, and the offset cannot be learnt.
        at_passages = self.site.at_passages(poses)
        ends = np.array([passage.end for passage in self.site.passages]).reshape(-1, 2)
        halves = at_passages * _first_storey_m(heights)[floor[:, None], atlas.floor_at(ends)] / 2
        misfit = rise - rise.clip(halves.min(axis=1, initial=0), halves.max(axis=1, initial=0))
        tail = 1 + misfit**2 / (4 * (self.noise_m**2 + doubt))
        trust = min(exponent, 1) * ~at_passages.any(axis=1) / tail**2
        gain = np.where(is_new, 1.0, trust * doubt / (self.noise_m**2 + trust * doubt))
        memory[:, OFFSET] += gain * rise
        # A particle that is born between floors does not know its offset well.
        memory[:, DOUBT] = np.where(
            is_new, self.noise_m**2 + np.abs(halves).max(axis=1, initial=0) ** 2, (1 - gain) * doubt
        )
        memory[:, FLOOR], memory[:, TIME] = floor, self.t
        return np.where(is_new, 0.0, math.log(2) - 2.5 * np.log(tail))  # Student's t, about 1 where it fits


class PressureSense(Sense):
    """Its features are the height and the time."""

    sensors = ("pressure",)
    reads = (Pressure,)
    persistence = Persistence(distance_m=0.0, time_s=2.0)
    telling_m = math.inf
    locates = False
    window_s = 1.0
    first_memory = np.array([0, UNKNOWN_M2, 0, 0])
    tracking_particles, search_density = 0, 0.0

    def __init__(self, model: SenseModel, site: Site) -> None:
        self._site, self._heights_m = site, model.arrays["floor_heights_m"].reshape(len(site.atlas))
        self._noise_m = float(model.settings.get("noise_m", USUAL_NOISE_M))
        self._heard: FeatureRows = {}

    def hear(self, reading: Reading) -> None:
        assert isinstance(reading, Pressure)
        add_rows(self._heard, 0, reading.t, np.column_stack([height_m(reading.hpa), reading.t]))

    def take_features(self, now: float) -> FeatureRows:
        heard, self._heard = self._heard, {}
        return heard

    def differ(self, newest: Features, pooled: Features) -> bool:
        return bool(abs(newest[0][0] - pooled[0][0]) > USUAL_NOISE_M)

    def measure(self, window: Window) -> HeightMeasurement:
        height, t = window.features[0].tolist()
        return HeightMeasurement(t, height, self._heights_m, self._site, self._noise_m)
