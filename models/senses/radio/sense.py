"""What the senses of the radio map share: a sliding window over the quantities heard."""

import math
from abc import abstractmethod
from typing import NamedTuple

import msgspec
import numpy as np

from firmware_bridge.readings import AT_ORIGIN, Mount, Reading
from models.senses.radio.radio_map import FIRST_MEMORY, Heard, RadioMap, RadioMeasurement, RadioSettings
from models.senses.sense import FeatureRows, Features, Persistence, Sense, SenseModel, Window
from models.site.prior import Site

STRANGER = -1  # in place of a quantity that the map lacks
CHANGE_SIGMAS, LEAST_TELLING_M = 4.0, 5.0
SEARCH_PARTICLES = 100  # for each square of the distance over which errors persist


class Levels(NamedTuple):
    """A row for each quantity each time that it was heard."""

    t: np.ndarray
    quantity: np.ndarray
    db: np.ndarray  # above the quantity's zero

    def within(self, start: float, end: float) -> "Levels":
        kept = (self.t > start) & (self.t <= end)
        return Levels(self.t[kept], self.quantity[kept], self.db[kept])

    def mean_t(self) -> float:
        """Each transmitter counts once, so that a few chattering beacons do not misdate a scan."""
        _, which, counts = np.unique(self.quantity, return_inverse=True, return_counts=True)
        return float(self.t @ (1 / counts[which])) / len(counts)

    def mean(self) -> Heard:
        known = self.quantity != STRANGER
        quantities, which, counts = np.unique(self.quantity[known], return_inverse=True, return_counts=True)
        strangers = np.sum(~known) / (counts.mean() if len(counts) else 1)
        return Heard(quantities, np.bincount(which, self.db[known]) / counts, np.ones(len(counts)), strangers)


class RadioSense(Sense):
    """One channel. Its features are each quantity's level or 0, then 1 for each one heard, then strangers."""

    first_memory = FIRST_MEMORY

    def __init__(self, model: SenseModel, site: Site) -> None:
        self._settings = settings = msgspec.convert(model.settings, RadioSettings)
        self._map = RadioMap(model.arrays)
        prior = site.density(self._map.grid.positions) + 1e-3 / site.area
        self._prior, self._size = prior / prior.sum(), len(self._map.spread_db)
        self.persistence = Persistence(settings.persistence_m, settings.window_s)
        self.telling_m, self.period_s = max(3 * settings.persistence_m, LEAST_TELLING_M), settings.period_s
        self.search_density = SEARCH_PARTICLES / max(settings.persistence_m, 1.0) ** 2
        self._levels = [Levels(np.empty(0), np.empty(0, int), np.empty(0))]
        self._mount, self._spoke_t = AT_ORIGIN, -math.inf

    @abstractmethod
    def levels_of(self, reading: Reading) -> list[Levels]: ...

    def hear(self, reading: Reading) -> None:
        if levels := self.levels_of(reading):
            self._levels += levels
            self._mount = reading.mount

    def take_features(self, now: float) -> FeatureRows:
        """Windows overlap by half."""
        if len(self._levels) == 1 or now - self._spoke_t < self._settings.window_s / 2:
            return {}
        joined = Levels(*map(np.concatenate, zip(*self._levels, strict=True)))
        self._spoke_t = now
        self._levels = [recent := joined.within(joined.t.max() - self._settings.window_s, math.inf)]
        heard, row = recent.mean(), np.zeros(2 * self._size + 1, np.float32)
        row[heard.quantities], row[self._size + heard.quantities], row[-1] = (
            heard.level_db,
            1,
            heard.strangers,
        )
        return {0: (np.array([recent.mean_t()]), row[None])}

    def differ(self, newest: Features, pooled: Features) -> bool:
        """Whether the levels differ, or mostly the transmitters do."""
        now, before = self._heard(newest[0]), self._heard(pooled[0])
        _, ours, theirs = np.intersect1d(now.quantities, before.quantities, True, return_indices=True)
        if (
            min(len(now.quantities) + now.strangers, before.share.sum() + before.strangers)
            > 3 * len(ours) + 2
        ):
            return True
        squared = (now.level_db[ours] - before.level_db[theirs]) ** 2 / (2 * self._settings.noise_db**2)
        excess = np.minimum(squared, CHANGE_SIGMAS**2).sum() - len(ours)
        return bool(excess > CHANGE_SIGMAS * math.sqrt(2 * len(ours)))

    def measure(self, window: Window) -> RadioMeasurement:
        heard = self._heard(window.features[0])
        mount = Mount(self._mount.x + self._settings.lead_m * window.knows_turns, self._mount.y)
        return RadioMeasurement(self._map, self._settings, heard, self._prior, mount)

    def _heard(self, row: np.ndarray) -> Heard:
        levels, shares = row[: self._size], row[self._size : -1]
        (quantities,) = shares.nonzero()
        share = shares[quantities].astype(float)
        most = share.max() if len(share) else 1.0  # windows that caught part of a scan dilute all
        return Heard(quantities, levels[quantities] / share, share / most, float(row[-1]) / most)
