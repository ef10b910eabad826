"""CSI's fine pattern: packets to features, features to an embedding, the embedding to surveyed cells."""

from collections.abc import Hashable
from functools import cached_property

import msgspec
import numpy as np

from firmware_bridge.readings import Csi, Reading
from models.network import Network
from models.senses.csi.cells import Cells
from models.senses.csi.features import FeatureSettings, FeatureStream
from models.senses.csi.links import LinkSorter
from models.senses.csi.model import ON_SURVEY, CsiSettings, standardise
from models.senses.csi.search import CellSearch
from models.senses.sense import (
    Failure,
    FeatureRows,
    Features,
    Measurement,
    Persistence,
    Sense,
    SenseModel,
    Window,
    add_rows,
)
from models.senses.shapes import CellShares, RouteShares
from models.site.prior import Site

# A body between routes stays there for a while, and meets a lookalike of some cell at every fix.
OFF_ROUTE = Failure(prior=1 - ON_SURVEY, begins_per_s=0.2, ends_per_s=0.02)
MOST_ODDS = 100.0  # for a route, from one window
# Where routes are not recognised, many cells have a say, and the body is as likely as not near one of them.
VAGUE_BETA, VAGUE_WIDTH_M, VAGUE_TRUST = 5.0, 0.35, 0.5


class Embedder:
    """One link's way from packets to the embedding."""

    def __init__(self, settings: FeatureSettings, mean_and_gain: np.ndarray, network: bytes) -> None:
        self.stream, self._mean_and_gain = FeatureStream(settings), mean_and_gain
        self._network = Network(network)

    @cached_property
    def step_squared(self) -> float:
        return self._network.output["quantization"][0] ** 2

    def __call__(self, row: np.ndarray) -> np.ndarray:
        features = standardise(row.astype(np.float32, copy=False), self._mean_and_gain)
        return self._network.run(*self._network.quantise(features))


class CellSense(Sense):
    """Each link is a channel."""

    sensors = ("csi",)
    reads = (Csi,)
    telling_m = 0.05  # a wavelength
    search_density = 100.0
    tracking_particles = 300  # a recognised route leaves little in doubt

    def __init__(self, model: SenseModel, site: Site) -> None:
        self._settings = settings = msgspec.convert(model.settings, CsiSettings)
        arrays, links = model.arrays, [features.link for features in settings.features]
        self._site, self._sorter = site, LinkSorter(links)
        self._links: dict[Hashable, Embedder] = {
            n: Embedder(features, arrays[f"mean_and_gain{n}"], model.networks[f"link{n}"])
            for n, features in enumerate(settings.features)
        }
        self._names, self._mount = {link.name for link in links}, links[0].mount
        self._cells = Cells(arrays["poses"], arrays["starts"], arrays["looks"])
        self._is_vague = bool(settings.calibration.vague_error_m)
        self._search = CellSearch(self._cells, pools_neighbours=self._is_vague)
        self._heard: FeatureRows = {}
        self.period_s = 1 / max(link.rate_hz for link in links)
        self.persistence = Persistence(VAGUE_WIDTH_M if self._is_vague else settings.cell_width_m)
        self.least_radius_m = settings.calibration.vague_error_m or 0.0
        self.covers_site = self._is_vague
        if not self._is_vague:
            self.failure, self.search_density = OFF_ROUTE, 5.0  # its proposals need few particles

    def hear(self, reading: Reading) -> None:
        assert isinstance(reading, Csi)
        if self._settings.has_every_link or reading.name in self._names:
            for index, t, h in self._sorter.sort(reading):
                add_rows(self._heard, index, *self._links[index].stream(t, h))

    def take_features(self, now: float) -> FeatureRows:
        heard, self._heard = self._heard, {}
        return heard

    def differ(self, newest: Features, pooled: Features) -> bool:
        distance = 0.0
        for index, row in newest.items():
            embed = self._links[index]
            difference = embed(row).astype(np.float32) - embed(pooled[index])
            distance += embed.step_squared * float(difference @ difference)
        return distance > len(newest) * self._settings.still_distance

    def measure(self, window: Window) -> Measurement:
        query, weights = np.zeros(self._cells.looks.shape[1:], np.int8), np.zeros(len(self._links))
        for n, embed in enumerate(self._links.values()):
            if n in window.features:
                query[n], weights[n] = embed(window.features[n]), embed.step_squared / len(window.features)
        calibration = self._settings.calibration
        beta = VAGUE_BETA if self._is_vague else calibration.beta
        beta *= min(len(window.features) / min(len(self._names), 3), 1)  # fewer links tell fewer places apart
        best, poses, probability = self._search(query, weights, beta, window.focus)
        novelty = best / calibration.novel_misfit * self._settings.has_every_link
        if self._is_vague:
            probability *= VAGUE_TRUST / probability.sum()
            return CellShares(poses, probability, VAGUE_WIDTH_M, self._site, None, novelty, self._mount)
        return RouteShares(
            *(poses, probability, self._settings.cell_width_m, self._site, None, novelty, self._mount),
            cell_count=len(self._cells.poses),
            odds=min(calibration.likelihood_of_route(best), MOST_ODDS),
        )
