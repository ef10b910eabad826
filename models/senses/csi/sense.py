"""The CSI sense: packets to features, features to an embedding, the embedding to a likelihood over cells."""

import math
from bisect import bisect_left
from dataclasses import fields
from typing import Any

import msgspec
import numpy as np

from firmware_bridge.readings import Csi, Odometry, Reading
from models.network import Network
from models.senses.csi.cells import Cells
from models.senses.csi.features import FeatureSettings, FeatureStream
from models.senses.csi.links import LinkSorter
from models.senses.csi.model import CsiSettings, Regression, standardise
from models.senses.csi.search import CellSearch
from models.senses.evidence import NeighbourhoodEvidence, RouteEvidence, SpreadEvidence
from models.senses.sense import Evidence, Focus, Sense, SenseModel
from models.senses.travel import Travel

POOL_MEMORY_S = 120.0
NOVELTY_MEMORY_S = 0.7
# The regression's error follows walls and furniture, so it takes about this long to say something new.
REGRESSION_MEMORY_S = 4.0

# Where routes are not recognised, many cells have a say, and it takes some travel to hear something new.
VAGUE_BETA, INDEPENDENT_M = 5.0, 0.35
UNGUIDED_FACTOR = 2.5  # without odometry, a path averages little of the error away


class LinkState:
    def __init__(self, settings: FeatureSettings, mean_and_gain: np.ndarray, network: bytes) -> None:
        self.name = settings.link.name
        self._stream = FeatureStream(settings)
        self._mean_and_gain = mean_and_gain
        self._network = Network(network)
        self.step_squared = self._network.output["quantization"][0] ** 2
        self._period_s = 1 / settings.link.rate_hz
        self.t, self._rows = np.empty(0), np.empty((0, settings.size), np.float32)  # since the last fix
        self._pool_sum, self._pool_count = np.zeros(settings.size), 0.0
        self.pool_embedding: np.ndarray | None = None

    def hear(self, t: np.ndarray, h: np.ndarray) -> None:
        t, rows = self._stream(t, h)
        if len(self.t):
            t, rows = np.concatenate([self.t, t]), np.concatenate([self._rows, rows])
        self.t, self._rows = t, rows

    def newest(self, near_t: float = math.inf) -> np.ndarray:
        row = min(bisect_left(self.t.tolist(), near_t - self._period_s / 2), len(self.t) - 1)
        return standardise(self._rows[row], self._mean_and_gain)

    def pooled(self) -> np.ndarray:
        return standardise((self._pool_sum / self._pool_count).astype(np.float32), self._mean_and_gain)

    def embed(self, features: np.ndarray) -> np.ndarray:
        return self._network.run(*self._network.quantise(features))

    @property
    def has_pool(self) -> bool:
        return self._pool_count > 0

    def pool(self) -> None:
        """A pool starts with the newest row alone: the body was elsewhere for the older ones."""
        if self.has_pool:
            fading = math.exp(-len(self.t) * self._period_s / POOL_MEMORY_S)
            self._pool_sum = fading * self._pool_sum + self._rows.sum(axis=0, dtype=float)
            self._pool_count = fading * self._pool_count + len(self.t)
        else:
            self._pool_sum, self._pool_count = self._rows[-1], 1.0
        self.t, self._rows = self.t[:0], self._rows[:0]

    def empty_pool(self) -> None:
        self._pool_count, self.pool_embedding = 0.0, None


class CsiSense(Sense):
    sensors = ("csi",)
    reads = (Csi, Odometry)
    first_memory = RouteEvidence.FIRST_MEMORY
    tracking_particles = 300  # a recognised route leaves little in doubt

    def __init__(self, model: SenseModel) -> None:
        self._settings = settings = msgspec.convert(model.settings, CsiSettings)
        arrays, links = model.arrays, [features.link for features in settings.features]
        self._sorter = LinkSorter(links)
        self._links = [
            LinkState(features, arrays[f"mean_and_gain{n}"], model.networks[f"link{n}"])
            for n, features in enumerate(settings.features)
        ]
        self._transmitters = len({link.name for link in links})
        self._mount = links[0].mount
        self._cells = Cells(arrays["poses"], arrays["starts"], arrays["looks"])
        self._search = CellSearch(self._cells, pools_neighbours=bool(settings.calibration.vague_error_m))
        self._regression = None
        if settings.regression_scale_m:
            self._regression = Regression(*(arrays[f"regression_{part.name}"] for part in fields(Regression)))
        self.stale_after_s = max(Sense.stale_after_s, 3 / max(link.rate_hz for link in links))
        self._travel, self._has_changed = Travel(settings.usual_speed), False
        self._last_t, self._log_novelty = -math.inf, 0.0

    def hear(self, reading: Reading) -> None:
        if isinstance(reading, Odometry):
            self._travel.hear(reading)
        elif isinstance(reading, Csi):
            for index, t, h in self._sorter.sort(reading):
                self._links[index].hear(t, h)

    def has_changed(self) -> bool | None:
        distances = []
        for link in self._links:
            if len(link.t) and link.pool_embedding is not None:
                difference = link.embed(link.newest()).astype(np.float32) - link.pool_embedding
                distances.append(link.step_squared * float(difference @ difference))
        self._has_changed = sum(distances) > len(distances) * self._settings.still_distance
        return self._has_changed if distances else None

    def empty_pool(self) -> None:
        for link in self._links:
            link.empty_pool()

    def observe(self, standing: bool, focus: Focus | None) -> Evidence | None:
        heard = {n: link for n, link in enumerate(self._links) if len(link.t)}
        if not heard:
            return None
        t = min(link.t.item(-1) for link in heard.values())
        features = {} if standing else {n: link.newest(t) for n, link in heard.items()}
        for link in heard.values():
            link.pool()
        if standing:
            features = {n: link.pooled() for n, link in enumerate(self._links) if link.has_pool}

        query, weights = np.zeros(self._cells.looks.shape[1:], np.int8), np.zeros(len(self._links))
        for n, row in features.items():
            link = self._links[n]
            query[n], weights[n] = link.embed(row), link.step_squared / len(features)
            if standing or link.pool_embedding is None:
                link.pool_embedding = query[n]
        calibration = self._settings.calibration
        beta = VAGUE_BETA if calibration.vague_error_m else calibration.beta
        beta *= min(len(features) / self._transmitters, 1)  # fewer transmitters tell fewer places apart
        best, poses, probability = self._search(query, weights, beta, focus)

        elapsed_s, self._last_t = max(t - self._last_t, 0), t
        self._travel.pass_time(t, standing)
        fading = 0 if standing else math.exp(-elapsed_s / NOVELTY_MEMORY_S)
        self._log_novelty *= fading
        self._log_novelty += (1 - fading) * math.log(best / calibration.novel_misfit)
        common: dict[str, Any] = {
            "t": t,
            "poses": poses,
            "cell_count": len(self._cells.poses),
            "site": self._settings.site,
            "elsewhere": self._regress(
                t, features, 1 if standing else min(elapsed_s / REGRESSION_MEMORY_S, 1)
            ),
            "novelty": math.exp(self._log_novelty),
            "mount": self._mount,
        }
        if calibration.vague_error_m:
            return self._neighbourhood(common, probability, calibration.vague_error_m, standing)
        on_survey = calibration.on_survey(best)
        return RouteEvidence(
            probability=on_survey * probability,
            width_m=self._settings.cell_width_m,
            on_survey=on_survey,
            elapsed_s=0 if standing else elapsed_s,
            **common,
        )

    def _neighbourhood(
        self, common: dict[str, Any], probability: np.ndarray, error_m: float, standing: bool
    ) -> Evidence:
        if standing and self._has_changed:
            self._travel.metres = math.inf  # carried, perhaps
        share = self._travel.share_of(INDEPENDENT_M)
        if not standing:
            self._travel.metres = 0.0
        return NeighbourhoodEvidence(
            probability=probability,
            width_m=NeighbourhoodEvidence.WIDTH_M,
            share=share,
            radius_m=error_m if self._travel.has_odometry(common["t"]) else UNGUIDED_FACTOR * error_m,
            **common,
        )

    def _regress(self, t: float, features: dict[int, np.ndarray], share: float) -> SpreadEvidence | None:
        scale_m = self._settings.regression_scale_m
        if self._regression is None or scale_m is None or len(features) < len(self._links):
            return None
        position = self._regression(np.concatenate(list(features.values())))
        return SpreadEvidence(t, position, scale_m, self._settings.site.area, share)
