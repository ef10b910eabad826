"""A position from all links' features at once. Unlike cells it interpolates, but it needs every link."""

from dataclasses import dataclass, fields

import msgspec
import numpy as np

from firmware_bridge.readings import Csi, Reading
from models.senses.csi.features import FeatureSettings, FeatureStream
from models.senses.csi.links import LinkSorter
from models.senses.csi.model import standardise
from models.senses.sense import FeatureRows, Features, Persistence, Sense, SenseModel, Window
from models.senses.shapes import Spread
from models.site.prior import Site


class RegressionSettings(msgspec.Struct, frozen=True):
    features: list[FeatureSettings]
    scale_m: float  # of its error on places left out
    novel_distance: float  # squared, from the nearest support row, at a novelty of 1


@dataclass(frozen=True)
class Regression:
    """Kernel ridge regression."""

    gains: np.ndarray  # (features,)
    support: np.ndarray  # (rows, features), with the gains applied
    coefficients: np.ndarray  # (rows, 2), with exp(−|s|²) of each support row s folded in
    offset: np.ndarray  # (2,)

    def novel_distance(self) -> float:
        """As far as support rows lie from a typical other one. Only a changed site puts them all so far."""
        norms = (self.support**2).sum(axis=1)
        return float(np.median(norms[:, None] - 2 * self.support @ self.support.T + norms)) + 1e-9


class RegressionSense(Sense):
    """One channel: each link's newest row, side by side."""

    sensors = ("csi",)
    reads = (Csi,)
    persistence = Persistence(distance_m=0.0, time_s=4.0)  # its error follows walls and furniture
    telling_m = 1.0
    tracking_particles, search_density = 300, 5.0

    def __init__(self, model: SenseModel, site: Site) -> None:
        self._settings, self._site = msgspec.convert(model.settings, RegressionSettings), site
        links = [features.link for features in self._settings.features]
        self._sorter, self._streams = LinkSorter(links), list(map(FeatureStream, self._settings.features))
        self._scaling = np.hstack([model.arrays[f"mean_and_gain{n}"] for n in range(len(links))])
        self._regression = Regression(*(model.arrays[part.name] for part in fields(Regression)))
        self._norms = (self._regression.support**2).sum(axis=1)
        self.least_radius_m = self._settings.scale_m * Spread.RADIUS95_PER_SCALE
        self._newest: dict[int, tuple[float, np.ndarray]] = {}
        self.period_s = 1 / min(link.rate_hz for link in links)

    def hear(self, reading: Reading) -> None:
        assert isinstance(reading, Csi)
        for index, t, h in self._sorter.sort(reading):
            t, rows = self._streams[index](t, h)
            self._newest[index] = t.item(len(t) // 2), rows.sum(axis=0) / len(rows)

    def take_features(self, now: float) -> FeatureRows:
        if len(self._newest) < len(self._streams):
            return {}
        times, rows = zip(*(self._newest.pop(n) for n in range(len(self._streams))), strict=True)
        return {0: (np.array([max(times)]), np.concatenate(rows)[None])}

    def differ(self, newest: Features, pooled: Features) -> bool:
        change = self._scaled(newest[0]) - self._scaled(pooled[0])
        return bool(change @ change > self._settings.novel_distance / 2)

    def measure(self, window: Window) -> Spread:
        scaled, regression = self._scaled(window.features[0]), self._regression
        closeness = 2 * (regression.support @ scaled) - scaled @ scaled
        position = np.exp(closeness) @ regression.coefficients + regression.offset
        novelty = float((self._norms - closeness).min()) / self._settings.novel_distance
        return Spread(position, self._settings.scale_m, self._site, novelty)

    def _scaled(self, row: np.ndarray) -> np.ndarray:
        return standardise(row.astype(np.float32), self._scaling) * self._regression.gains
