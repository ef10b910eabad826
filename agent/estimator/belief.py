"""What is believed about the body: particles, "anywhere on the site" and "somewhere unsurveyed"."""

from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Self

import numpy as np

from agent.estimator.constants import UNSURVEYED
from models.senses.sense import Sense
from models.site.grid import draw_in_proportion

# A particle's first columns: its pose in the atlas; the biases of dead reckoning, in standard deviations;
# and its velocity in m/s, which carries it when there is no dead reckoning.
X, Y, HEADING, SCALE, COURSE, DRIFT, VX, VY = range(8)
BIASES, VELOCITY, MOTION_COLUMNS = slice(SCALE, VX), slice(VX, VY + 1), VY + 1
PARENT, NO_PARENT = -1, -1  # the last column: the row that a smoother last saw its ancestor in


class Columns:
    """After those, for each sense: the probability that it has failed, and then its memory."""

    def __init__(self, senses: list[Sense]) -> None:
        firsts = [np.append(sense.failure.prior, sense.first_memory) for sense in senses]
        self.first_row = np.concatenate([np.zeros(MOTION_COLUMNS), *firsts, [NO_PARENT]])
        edges = list(accumulate(map(len, firsts), initial=MOTION_COLUMNS))
        self.failed = edges[:-1]
        self.memory = [slice(start + 1, end) for start, end in pairwise(edges)]


@dataclass(slots=True)
class Belief:
    """Its three kinds of weight sum to 1."""

    particles: np.ndarray  # (n, columns)
    weight: np.ndarray  # (n,)
    anywhere: float  # spread over the site as the prior is; measurements turn it into particles
    unsurveyed: float

    @classmethod
    def prior(cls, columns: Columns) -> Self:
        return cls(np.empty((0, len(columns.first_row))), np.empty(0), 1 - UNSURVEYED, UNSURVEYED)

    def __len__(self) -> int:
        return len(self.weight)

    def copy(self) -> Self:
        return replace(self, particles=self.particles.copy(), weight=self.weight.copy())

    def add(self, particles: np.ndarray, weight: np.ndarray) -> None:
        self.particles = np.concatenate([self.particles, particles])
        self.weight = np.concatenate([self.weight, weight])

    def scale(self, factor: float) -> None:
        self.weight *= factor
        self.anywhere, self.unsurveyed = factor * self.anywhere, factor * self.unsurveyed

    def normalise(self) -> None:
        self.scale(1 / (float(self.weight.sum()) + self.anywhere + self.unsurveyed))

    def carry_off(self, chance: float) -> None:
        """With this chance, the body has been put down somewhere new."""
        self.scale(1 - chance)
        self.anywhere += chance * (1 - UNSURVEYED)
        self.unsurveyed += chance * UNSURVEYED

    def resample(self, chosen: np.ndarray, count: int, others: int, rng: np.random.Generator) -> None:
        """Draw from the chosen and from the others apart. Each side keeps its weight, however faint."""
        rows, weights = [], []
        for weight, drawn in ((self.weight * chosen, count), (self.weight * ~chosen, others)):
            if total := float(weight.sum()):
                rows.append(draw_in_proportion(weight, drawn, rng))
                weights.append(np.full(drawn, total / drawn))
        self.particles, self.weight = self.particles.take(np.concatenate(rows), 0), np.concatenate(weights)
