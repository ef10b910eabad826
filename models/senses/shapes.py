"""The two shapes that most measurements take: a spread about one point, and shares among surveyed cells.

Each is a density over the site. Divided by the prior's, that is a likelihood, and it is its own proposal.
"""

import math
from dataclasses import dataclass

import numba
import numpy as np

from firmware_bridge.readings import AT_ORIGIN, Mount
from models.senses.sense import Measurement, familiarity
from models.site.grid import draw_in_proportion
from models.site.prior import Site

MAX_CELLS = 48  # the best cells carry nearly all the probability
TINY = 1e-30  # keeps a logarithm finite


def likeliest(probability: np.ndarray) -> np.ndarray:
    """The indices of the cells that a measurement keeps."""
    return probability.argpartition(-min(len(probability), MAX_CELLS))[-MAX_CELLS:]


@dataclass
class Spread(Measurement):
    """A coordinate with a heavy-tailed error: Student's t with four degrees of freedom."""

    FREEDOM = 4
    RADIUS95_PER_SCALE = 3.73

    position: np.ndarray
    scale_m: float
    site: Site
    novelty: float = 0.0

    def log_likelihood(self, poses: np.ndarray, memory: np.ndarray, exponent: float) -> np.ndarray:
        area = max(self.site.area, 2 * math.pi * self.scale_m**2)  # the spread may be wider than the site
        return np.log(familiarity(self.novelty) * area * self.proposal_density(poses) + TINY)

    def propose(self, count: int, rng: np.random.Generator) -> np.ndarray:
        half = (count + 1) // 2
        offsets = rng.standard_normal((half, 2)) / np.sqrt(
            rng.chisquare(self.FREEDOM, (half, 1)) / self.FREEDOM
        )
        poses = np.full((count, 3), np.nan)
        # Mirrored pairs keep the centre exact.
        poses[:, :2] = self.position + self.scale_m * np.concatenate([offsets, -offsets])[:count]
        return poses

    def proposal_density(self, poses: np.ndarray) -> np.ndarray:
        squared = (poses[:, 0] - self.position[0]) ** 2 + (poses[:, 1] - self.position[1]) ** 2
        tail = 1 + squared / (self.FREEDOM * self.scale_m**2)
        return 1 / (2 * math.pi * self.scale_m**2 * tail * tail * tail)


@dataclass
class CellShares(Measurement):
    """The body is near some surveyed cells, or else `elsewhere`."""

    poses: np.ndarray  # (k, 3) of the likeliest cells; the heading is the survey's, or NaN
    probability: np.ndarray  # (k,) what is left to 1 belongs to `elsewhere`
    width_m: float  # how far a cell's fingerprint reaches
    site: Site
    elsewhere: Spread | None = None  # None: anywhere on the site
    novelty: float = 0.0
    mount: Mount = AT_ORIGIN

    def __post_init__(self) -> None:
        if len(self.poses) > MAX_CELLS:
            best = likeliest(self.probability)
            self.poses, self.probability = self.poses.take(best, 0), self.probability.take(best)
        self._rest = max(1 - sum(self.probability.tolist()), 0.0)

    def log_likelihood(self, poses: np.ndarray, memory: np.ndarray, exponent: float) -> np.ndarray:
        rest = self.elsewhere.proposal_density(poses) if self.elsewhere else 1 / self.site.area
        density = self._at_cells(poses) + self._rest * rest
        return np.log(familiarity(self.novelty) * self.site.area * density + TINY)

    def propose(self, count: int, rng: np.random.Generator) -> np.ndarray:
        chosen = draw_in_proportion(np.append(self.probability, self._rest), count, rng)
        poses = self.poses[chosen[chosen < len(self.poses)]].astype(float)
        poses[:, :2] += rng.standard_normal((len(poses), 2)) * self.width_m
        poses[::2, 2] = np.nan  # as likely as not, the body faces as it did in the survey
        if len(poses) == count:
            return poses
        draw = self.elsewhere.propose if self.elsewhere else self.site.draw
        return np.concatenate([poses, draw(count - len(poses), rng)])

    def proposal_density(self, poses: np.ndarray) -> np.ndarray:
        rest = self.elsewhere.proposal_density if self.elsewhere else self.site.draw_density
        return self._at_cells(poses) + self._rest * rest(poses)

    def _at_cells(self, poses: np.ndarray) -> np.ndarray:
        return _sum_of_bumps(
            poses, self.poses, self.probability / (2 * np.pi * self.width_m**2), self.width_m
        )


@dataclass(kw_only=True)
class RouteShares(CellShares):
    """Recognition of exact routes or points. Off them the sense has failed, and lookalikes do not last."""

    cell_count: int  # on the whole site
    odds: float  # for a surveyed route, by these readings

    def __post_init__(self) -> None:
        super().__post_init__()
        self.probability, self.odds = self.probability / (1 - self._rest), self.odds * (1 - self._rest)
        self._rest, self._route_area = 0.0, self.cell_count * 2 * math.pi * self.width_m**2
        self.route_gain = self.site.area / self._route_area

    @property
    def most_odds(self) -> float:
        return math.inf

    def log_likelihood(self, poses: np.ndarray, memory: np.ndarray, exponent: float) -> np.ndarray:
        return np.log(self.odds * self._route_area * self._at_cells(poses) + TINY)

    def proposal_density(self, poses: np.ndarray) -> np.ndarray:
        return self._at_cells(poses)


@numba.njit(cache=True)
def _sum_of_bumps(poses: np.ndarray, centres: np.ndarray, heights: np.ndarray, width: float) -> np.ndarray:
    """Gaussian bumps, in the polynomial form (1 − d²/34σ²)¹⁶, which vectorises and has their volume."""
    x, y = poses[:, 0].copy(), poses[:, 1].copy()
    total = np.zeros(len(x))
    steepness = 1 / (34 * width * width)
    for k in range(len(centres)):
        centre_x, centre_y, height = centres[k, 0], centres[k, 1], heights[k]
        for i in range(len(x)):
            bump = max(1 - steepness * ((x[i] - centre_x) ** 2 + (y[i] - centre_y) ** 2), 0.0)
            total[i] += height * bump**16
    return total
