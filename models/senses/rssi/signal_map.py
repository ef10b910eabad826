"""The map of signal strengths, as a bundle keeps it, and what it makes of some scans."""

import math
from dataclasses import dataclass
from functools import cached_property

import msgspec
import numba
import numpy as np

from firmware_bridge.errors import UserError
from firmware_bridge.readings import AT_ORIGIN, Mount
from models.senses.evidence import MIN_RATIO
from models.senses.rssi.addresses import UNHEARD_DBM
from models.senses.rssi.scans import Pool
from models.senses.sense import ALIEN, Evidence, SenseModel
from models.site.grid import Grid, draw_in_proportion, look_up

STEP_DB = 0.5  # the table holds the number of these below 0 dBm
GAIN_DB = 6.0  # how much one receiver's gain differs from another's
FREEDOM = 5  # of Student's t; an access point that was moved lies in its tail
# Access points share radios, walls and the body that shades them, so many say no more than this many would.
MOST_INDEPENDENT = 12
OUTLIER_MISFIT = 9.0  # one access point adds no more than this to the novelty
NOVEL_STRANGERS = 2.0  # access points that do not belong here for each that does, at a novelty of 1
SHARE_AT_POINTS = 0.1  # of a standing survey's nodes
RARELY_HEARD = 0.02  # of a pool's scans


class RssiSettings(msgspec.Struct, frozen=True, kw_only=True):
    grid: Grid
    salt: str
    noise_db: float  # from scan to scan, while standing
    scan_period_s: float
    surveyed_moving: bool
    usual_speed: float  # m/s; stands in for odometry


@dataclass
class SignalEvidence(Evidence):
    t: float
    grid: Grid
    nodes: np.ndarray
    ratio: np.ndarray  # at each of the nodes; its mean is 1
    least_ratio: float
    novelty: float
    share: float = 1.0  # how much of it is news
    mount: Mount = AT_ORIGIN

    @cached_property
    def _table(self) -> np.ndarray:
        table = np.zeros(self.grid.size, np.float32)
        table[self.nodes] = self.ratio
        return table.reshape(self.grid.columns, self.grid.rows, 1)

    def log_ratio(self, poses: np.ndarray, memory: np.ndarray) -> np.ndarray:
        return self.share * np.log(look_up(self._table, self.grid.frame, poses)[:, 0] + self.least_ratio)

    def propose(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.grid.scatter(self.nodes[draw_in_proportion(self.ratio, count, rng)], rng)


class SignalMap:
    def __init__(self, model: SenseModel) -> None:
        self.settings = msgspec.convert(model.settings, RssiSettings)
        self._nodes, self._levels = model.arrays["nodes"], model.arrays["levels"]
        self._variance = model.arrays["spread_db"].astype(np.float32) ** 2
        if self._levels.shape != (len(model.arrays["hashes"]), len(self._variance)):
            raise UserError("The bundle's map of signal strengths does not fit its grid. Train it again.")
        # Between standing points the map is vague, which must not make an unknown room look familiar.
        at_points = np.quantile(self._variance, 1.0 if self.settings.surveyed_moving else SHARE_AT_POINTS)
        self._strictness = np.maximum(self._variance / at_points, 1)

    def evidence(self, t: float, pool: Pool, scatter: float) -> SignalEvidence:
        """`scatter` is the part of the scans' noise that no later evidence will average away."""
        heard = np.flatnonzero(pool.counts > RARELY_HEARD * pool.counts.max())
        counts = pool.counts[heard]
        noise = scatter * self.settings.noise_db**2 / np.maximum(counts, 1)
        log_likelihood, misfit = compare(
            self._levels[heard], self._variance, pool.sums[heard] / counts, noise
        )
        independent = min(len(heard), MOST_INDEPENDENT)
        ratio = np.exp((log_likelihood - log_likelihood.max()) * (independent / max(len(heard), 1)))
        novelty = 2 * ALIEN
        if len(heard):
            # The misfit against chi-squared's 99th percentile, by Wilson and Hilferty.
            usual = (1 - 2 / (9 * len(heard)) + 2.33 * math.sqrt(2 / (9 * len(heard)))) ** 3
            best = ratio.argmax()
            expected = counts[self._levels[heard, best] * -STEP_DB > UNHEARD_DBM + 1].sum()
            strangers = (pool.size - expected) / max(expected, 1)
            novelty = max(misfit[best] * self._strictness[best] / usual, strangers / NOVEL_STRANGERS)
        least_ratio = MIN_RATIO ** max(independent / 4, 1)
        return SignalEvidence(
            t, self.settings.grid, self._nodes, ratio / ratio.mean(), least_ratio, float(novelty)
        )


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def compare(
    levels: np.ndarray, variance: np.ndarray, dbm: np.ndarray, noise: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """At each node, with the gain that fits there: the log likelihood, and the mean squared misfit.

    `levels` has a row for each access point heard. Those not heard say nothing, so they may vanish.
    """
    count, size = levels.shape
    gain = np.zeros(size)
    for is_robust in (False, True, True):
        pull, total = np.zeros(size), np.full(size, 1 / GAIN_DB**2)
        for a in range(count):
            for n in range(size):
                excess, spread = dbm[a] + STEP_DB * levels[a, n], variance[n] + noise[a]
                weight = (FREEDOM + 1) / (FREEDOM * spread + (excess - gain[n]) ** 2 * is_robust + spread)
                pull[n] += weight * excess
                total[n] += weight
        gain = pull / total

    log_likelihood, misfit, product = -0.5 * (gain / GAIN_DB) ** 2, (gain / GAIN_DB) ** 2, np.ones(size)
    log_likelihood -= 0.5 * np.log(total)
    for a in range(count):
        for n in range(size):
            spread = variance[n] + noise[a]
            squared = (dbm[a] + STEP_DB * levels[a, n] - gain[n]) ** 2 / spread
            product[n] *= spread * (1 + squared / FREEDOM) ** (FREEDOM + 1)
            misfit[n] += min(squared, OUTLIER_MISFIT)
        if a % 8 == 7 or a == count - 1:  # one logarithm serves several factors
            log_likelihood -= 0.5 * np.log(product)
            product[:] = 1
    return log_likelihood, misfit / max(count, 1)
