"""The radio map: at each node, the chance of hearing each quantity in a window, and its level if heard.

A quantity is a transmitter's strength, or a slow feature of its channel such as the delay spread. A window is
scored at every node by five terms, whose weights `train` learns on held-out takes:

- `heard`: the log chance of what was heard;
- `missed`: that of missing the rest;
- `level`: minus the log of the levels' mean squared misfit, given the receiver's gain;
- `shape`: minus the log of one less the cosine between the squared strengths, which heeds the strong ones;
- `likeness`: that to the survey's own windows near the node, if all quantities are strengths.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import msgspec
import numba
import numpy as np

from firmware_bridge.readings import AT_ORIGIN, Mount
from models.kernels.vectors import WIDTH, add_product
from models.senses.radio.exemplars import Exemplars
from models.senses.sense import ALIEN, Measurement, familiarity
from models.site.grid import Grid

STEP_DB, LEVEL_STEPS, CHANCE_STEPS = 0.5, 255, 255  # the tables hold bytes
LEAST_CHANCE, MOST_CHANCE = 0.02, 0.95  # no quantity is ever impossible, or certain
GAIN_DB = 5.0  # how much one receiver's gain differs from another's
SHADOW_DB = 1.5  # and a body's shadow, from window to window
PRIOR_MISFIT = 2.0  # in standard deviations squared; it stands in where little is heard
OUTLIER_SIGMAS = 2.5  # beyond any gain; a transmitter that was moved counts no more than this
NOVEL_STRANGERS = 3.0  # transmitters that do not belong here for each that does, at a novelty of 1

# Sums over the quantities heard. The last three count each by its chance over its variance.
HEARD, MISSED, SHAPE, EXPECTED, WEIGHT, SQUARES, GAIN_WEIGHT, EXCESS = range(WIDTH)
LIKENESS = WIDTH
_CHANCES = np.arange(CHANCE_STEPS + 1) / CHANCE_STEPS
BY_CHANCE = np.repeat(_CHANCES[:, None], WIDTH, axis=1).astype(np.float32)
BY_CHANCE[:, HEARD] = np.log(_CHANCES.clip(LEAST_CHANCE, MOST_CHANCE) / LEAST_CHANCE)
BY_CHANCE[:, MISSED] = np.log1p(-_CHANCES.clip(0, MOST_CHANCE))
# A particle's memory: the receiver's gain, its variance, and the share of the expected that it hears.
GAIN, GAIN_DOUBT, SENSITIVITY = range(3)
FIRST_MEMORY = np.array([0.0, GAIN_DB**2, 1.0])


class Weights(NamedTuple):
    heard: float = 0.7
    missed: float = 0.3
    level: float = 4.0
    shape: float = 1.5
    likeness: float = 0.0


class RadioSettings(msgspec.Struct, frozen=True, kw_only=True):
    window_s: float
    period_s: float
    persistence_m: float
    noise_db: float  # from window to window, while standing
    weights: Weights = Weights()
    few: float = 0.0  # a quarter of the survey's windows heard fewer transmitters
    lead_m: float = 0.0  # a body shades what lies behind it, so it reads as if it were this far ahead
    novel_misfit: float = 1.0  # the best node's, at a novelty of 1


class Heard(NamedTuple):
    """One window, or the mean of several."""

    quantities: np.ndarray
    level_db: np.ndarray  # above each quantity's zero
    share: np.ndarray  # of the windows that held it
    strangers: float = 0.0  # transmitters that the map lacks


class RadioMap:
    """Quantity q owns entries `starts[q]` to `starts[q + 1]`: the nodes at which it may be heard."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.grid = Grid.from_arrays(arrays)
        self.spread_db, self.is_strength = arrays["spread_db"].astype(float), arrays["is_strength"]
        self._entries = arrays["starts"], arrays["nodes"], arrays["chances"], arrays["levels"]
        starts, nodes, chances, levels = self._entries
        if not (
            [part.dtype for part in self._entries] == [np.int64, np.uint16, np.uint8, np.uint8]
            and starts.shape == (len(self.spread_db) + 1,) == (len(self.is_strength) + 1,)
            and nodes.shape == chances.shape == levels.shape == (starts[-1],)
            and np.diff(starts, prepend=0).min() >= 0
            and 0 <= starts.min() <= starts.max() <= len(nodes)
            and nodes.max(initial=0) < len(self.grid)
            and self.spread_db.min() > 0
        ):
            raise ValueError("its radio map does not fit its grid")
        self._silence = arrays["silence"].reshape(len(self.grid) + 1, 3)
        self._exemplars = Exemplars.of(arrays, len(self.spread_db), len(self.grid))

    @staticmethod
    def as_arrays(
        grid: Grid,
        entries: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
        spread_db: np.ndarray,
        is_strength: np.ndarray,
    ) -> dict[str, np.ndarray]:
        """Each entry is a quantity, a node, the chance of hearing it there, and its level.

        Each quantity's nodes ascend.
        """
        starts, nodes, chances, levels, silence = _tabulate(*entries, is_strength, len(grid))
        return grid.as_arrays() | {
            "starts": starts,
            "nodes": nodes,
            "chances": chances,
            "levels": levels,
            "spread_db": spread_db.astype(np.float32),
            "is_strength": is_strength,
            "silence": silence.astype(np.float32),
        }

    def sums(self, heard: Heard) -> np.ndarray:
        """A row for each node and one for outside, with the likeness last."""
        sums = np.zeros((len(self._silence), LIKENESS + 1), np.float32)
        sums[:, :WIDTH] = _sums(*self._entries, self._silence, self.spread_db, self.is_strength, *heard[:3])
        if self._exemplars:
            sums[:, LIKENESS] = self._exemplars.likeness(*heard[:3])
        return sums

    def fit_at(self, node: int, heard: Heard) -> tuple[float, float]:
        """How well a window fits one node, whatever a few transmitters say.

        Returns the levels' misfit, less what chance adds to a few; and the strangers for each that belongs.
        """
        chance, level_db = _at_node(*self._entries, heard.quantities, node)
        is_strength, weight = self.is_strength[heard.quantities], chance * heard.share
        excess = heard.level_db - level_db
        likely = excess[is_strength & (chance > 0.5)]
        gain = (
            np.clip(np.median(likely), -2 * GAIN_DB, 2 * GAIN_DB) * len(likely) / (len(likely) + 2)
            if len(likely)
            else 0
        )
        squared = np.minimum(((excess - gain * is_strength) / self.spread_db[heard.quantities]) ** 2, 9.0)
        misfit = float(weight @ squared + (gain / GAIN_DB) ** 2) / (weight.sum() + 1e-9)
        count = float(heard.share @ is_strength)
        belonging = float(heard.share @ (is_strength * np.minimum(chance / 0.2, 1)))
        strangers = (count + heard.strangers - belonging) / (belonging + 0.1)
        return float(misfit / (1 + math.sqrt(8 / (weight.sum() + 1)))), strangers


@dataclass
class RadioMeasurement(Measurement):
    radio_map: RadioMap
    settings: RadioSettings
    heard: Heard
    prior: np.ndarray  # of each node; it sums to 1
    mount: Mount = AT_ORIGIN

    def __post_init__(self) -> None:
        self._sums = self.radio_map.sums(self.heard)
        self._count = float(self.heard.share @ self.radio_map.is_strength[self.heard.quantities])
        # A window may catch only part of a scan, as the first after a start does.
        self.completeness = min((self._count + 1) / (self.settings.few + 1), 1.0)
        self._weights = np.array(self.settings.weights) * math.sqrt(self.completeness)
        score = terms(self._sums[:-1], FIRST_MEMORY[None]) @ self._weights
        best = int(score.argmax())
        self._at_nodes = np.exp(score - score[best])
        misfit, strangers = self.radio_map.fit_at(best, self.heard)
        # Among the right transmitters, even levels that have changed allow a guess.
        self.novelty = max(
            min(misfit / self.settings.novel_misfit, 0.95 * ALIEN), strangers / NOVEL_STRANGERS
        )
        self._log_scale = math.log(familiarity(self.novelty) / (self.prior @ self._at_nodes)) - score[best]

    def log_likelihood(self, poses: np.ndarray, memory: np.ndarray, exponent: float) -> np.ndarray:
        sums = self.radio_map.grid.look_up(self._sums, poses)
        score = terms(sums, memory) @ self._weights
        _learn_receiver(sums, memory, self._count, min(exponent, 1.0))
        return np.minimum(score + self._log_scale, 100.0)

    @cached_property
    def _proposed(self) -> np.ndarray:
        return self.prior * self._at_nodes

    def propose(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.radio_map.grid.draw(self._proposed, count, rng)

    def proposal_density(self, poses: np.ndarray) -> np.ndarray:
        return self.radio_map.grid.density(self._proposed, poses)


@numba.njit(cache=True, boundscheck=True)
def _tabulate(
    quantity: np.ndarray,
    node: np.ndarray,
    chance: np.ndarray,
    level_db: np.ndarray,
    is_strength: np.ndarray,
    node_count: int,
) -> tuple[np.ndarray, ...]:
    """The entries as bytes, by quantity. A building has millions, so this is a counting sort.

    And at each node: the log chance of silence, the shape's squared length, and the number expected.
    """
    starts, silence = np.zeros(len(is_strength) + 1, np.int64), np.zeros((node_count + 1, 3))
    for q in quantity:
        starts[q + 1] += 1
    starts = starts.cumsum()
    free, nodes = starts.copy(), np.empty(len(node), np.uint16)
    chances, levels = np.empty(len(node), np.uint8), np.empty(len(node), np.uint8)
    for n, q in enumerate(quantity):
        at, level = free[q], min(max(level_db[n], 0.0), LEVEL_STEPS * STEP_DB)
        if at > starts[q] and nodes[at - 1] >= node[n]:
            raise ValueError("each quantity's nodes must ascend")
        free[q], nodes[at] = at + 1, node[n]
        chances[at], levels[at] = np.rint(chance[n] * CHANCE_STEPS), np.rint(level / STEP_DB)
        if is_strength[q]:
            silence[node[n], 0] += BY_CHANCE[chances[at], MISSED]
            silence[node[n], 1] += (_CHANCES[chances[at]] * level**2) ** 2
            silence[node[n], 2] += _CHANCES[chances[at]]
    return starts, nodes, chances, levels, silence


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def _sums(
    starts: np.ndarray,
    nodes: np.ndarray,
    chances: np.ndarray,
    levels: np.ndarray,
    silence: np.ndarray,
    spread_db: np.ndarray,
    is_strength: np.ndarray,
    quantities: np.ndarray,
    level_db: np.ndarray,
    share: np.ndarray,
) -> np.ndarray:
    """What an entry adds to each sum is a factor of its chance times one of its level, so both are tables."""
    sums, count, length = np.zeros((len(silence), WIDTH), np.float32), 0.0, 0.0
    by_level = np.zeros((LEVEL_STEPS + 1, WIDTH), np.float32)
    for n, q in enumerate(quantities):
        counted, precision = share[n] * is_strength[q], share[n] / spread_db[q] ** 2
        strength = counted * level_db[n] ** 2
        most = OUTLIER_SIGMAS * spread_db[q] + GAIN_DB
        count, length = count + counted, length + strength**2
        own = slice(starts[q], starts[q + 1])
        own_nodes, own_chances, own_levels = nodes[own], chances[own], levels[own]
        for step in range(_highest(own_levels) + 1):
            excess = min(max(level_db[n] - STEP_DB * step, -most), most)
            by_level[step, HEARD], by_level[step, MISSED] = counted, -counted
            by_level[step, SHAPE], by_level[step, WEIGHT] = strength * (STEP_DB * step) ** 2, share[n]
            by_level[step, SQUARES] = precision * excess * excess
            by_level[step, GAIN_WEIGHT] = precision * is_strength[q]
            by_level[step, EXCESS] = precision * is_strength[q] * excess
        for entry in range(len(own_nodes)):
            add_product(sums, own_nodes[entry], BY_CHANCE, own_chances[entry], by_level, own_levels[entry])
    # Transmitters share radios, walls and the body that shades them: n say about as much as √n would.
    scale = 1 / math.sqrt(max(count, 1.0))
    for node, row in enumerate(sums):
        row[HEARD] = scale * (row[HEARD] + count * math.log(LEAST_CHANCE))
        row[MISSED] = scale * min(row[MISSED] + silence[node, 0], 0.0)
        row[SHAPE] /= math.sqrt(length * silence[node, 1]) + 1e-9
        row[EXPECTED] = silence[node, 2]
    return sums


@numba.njit(inline="always")
def _highest(steps: np.ndarray) -> int:
    highest = np.uint8(0)
    for n in range(len(steps)):
        highest = max(highest, steps[n])
    return int(highest)


@numba.njit(cache=True)
def _at_node(
    starts: np.ndarray,
    nodes: np.ndarray,
    chances: np.ndarray,
    levels: np.ndarray,
    quantities: np.ndarray,
    node: int,
) -> tuple[np.ndarray, np.ndarray]:
    chance, level_db = np.zeros(len(quantities)), np.zeros(len(quantities))
    for n, q in enumerate(quantities):
        entry = starts[q] + np.searchsorted(nodes[starts[q] : starts[q + 1]], node)
        if entry < starts[q + 1] and nodes[entry] == node:
            chance[n], level_db[n] = chances[entry] / CHANCE_STEPS, STEP_DB * levels[entry]
    return chance, level_db


@numba.njit(cache=True, fastmath=True, error_model="numpy", inline="always")
def _level_misfit(sums: np.ndarray, gain: float, doubt: float) -> float:
    """The mean squared misfit, in standard deviations, with what is unknown of the gain integrated out."""
    excess = sums[EXCESS] - gain * sums[GAIN_WEIGHT]
    squares = sums[SQUARES] - gain * (sums[EXCESS] + excess)
    squares -= excess**2 / (sums[GAIN_WEIGHT] + 1 / (doubt + SHADOW_DB**2))
    return (max(squares, 0.0) + PRIOR_MISFIT) / (sums[WEIGHT] + 1)


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def terms(sums: np.ndarray, memory: np.ndarray) -> np.ndarray:
    """The five terms for each row of sums. `memory` has a row for each, or one for all."""
    found = np.empty((len(sums), 5))
    for i in range(len(sums)):
        row, m = sums[i], memory[min(i, len(memory) - 1)]
        found[i, 0], found[i, 1] = row[HEARD], m[SENSITIVITY] * row[MISSED]
        found[i, 2] = -math.log(_level_misfit(row, m[GAIN], m[GAIN_DOUBT]))
        found[i, 3] = -math.log(max(1.001 - row[SHAPE], 1e-3))
        found[i, 4] = row[LIKENESS]
    return found


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def _learn_receiver(sums: np.ndarray, memory: np.ndarray, count: float, exponent: float) -> None:
    """A Kalman step for the gain. The map's errors are shared, so a window tells it only to a few dB."""
    for i in range(len(sums)):
        row, m = sums[i], memory[i]
        if row[GAIN_WEIGHT] > 0:
            noise = (4 * SHADOW_DB**2 + 1 / row[GAIN_WEIGHT]) / exponent
            step = m[GAIN_DOUBT] / (m[GAIN_DOUBT] + noise)
            m[GAIN] += step * (row[EXCESS] / row[GAIN_WEIGHT] - m[GAIN])
            m[GAIN_DOUBT] = (1 - step) * m[GAIN_DOUBT] + exponent * (GAIN_DB / 30) ** 2
        m[SENSITIVITY] += 0.1 * exponent * (min((count + 1) / (row[EXPECTED] + 1), 1.0) - m[SENSITIVITY])
