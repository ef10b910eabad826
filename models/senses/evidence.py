"""The two shapes that most evidence takes: a spread about one point, and shares among surveyed cells."""

import math
from dataclasses import dataclass

import numba
import numpy as np

from firmware_bridge.readings import AT_ORIGIN, Mount
from models.senses.sense import Evidence

# No one observation may rule a pose out: a bad one must be survivable.
MIN_RATIO = 0.01
# Before any reading, the chance that the body is on a surveyed route or point.
ON_SURVEY = 0.8
MAX_CELLS = 48  # the best cells carry nearly all the probability


def likeliest(probability: np.ndarray) -> np.ndarray:
    """The indices of the cells that evidence keeps."""
    return probability.argpartition(-min(len(probability), MAX_CELLS))[-MAX_CELLS:]


@dataclass(frozen=True)
class Bounds:
    """The rectangle in which the body can be."""

    x0: float
    y0: float
    x1: float
    y1: float

    @classmethod
    def around(cls, positions: np.ndarray, margin_m: float = 0.0) -> "Bounds":
        return cls(*(positions.min(axis=0) - margin_m).tolist(), *(positions.max(axis=0) + margin_m).tolist())

    @property
    def area(self) -> float:
        return (self.x1 - self.x0) * (self.y1 - self.y0)

    @property
    def diagonal(self) -> float:
        return math.hypot(self.x1 - self.x0, self.y1 - self.y0)

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        poses = np.full((count, 3), np.nan)
        poses[:, :2] = rng.random((count, 2)) * (self.x1 - self.x0, self.y1 - self.y0) + (self.x0, self.y0)
        return poses


@dataclass
class SpreadEvidence(Evidence):
    """A coordinate with a heavy-tailed error: Student's t with four degrees of freedom."""

    FREEDOM = 4
    RADIUS95_PER_SCALE = 3.73

    t: float
    position: np.ndarray
    scale_m: float
    site_area: float
    share: float = 1.0  # how much of it is news; below 1 where successive errors are alike
    heading: float = math.nan  # a guess for new hypotheses; it weighs none
    novelty: float = 0.0

    def log_ratio(self, poses: np.ndarray, memory: np.ndarray) -> np.ndarray:
        squared = (poses[:, 0] - self.position[0]) ** 2 + (poses[:, 1] - self.position[1]) ** 2
        peak = max(self.site_area / (2 * np.pi * self.scale_m**2), 1.0)
        ratio = peak * (1 + squared / (self.FREEDOM * self.scale_m**2)) ** (-1 - self.FREEDOM / 2)
        return self.share * np.log(ratio + MIN_RATIO)

    def propose(self, count: int, rng: np.random.Generator) -> np.ndarray:
        half = (count + 1) // 2
        offsets = rng.standard_normal((half, 2)) / np.sqrt(
            rng.chisquare(self.FREEDOM, (half, 1)) / self.FREEDOM
        )
        poses = np.full((count, 3), self.heading)
        # Mirrored pairs keep the centre exact.
        poses[:, :2] = self.position + self.scale_m * np.concatenate([offsets, -offsets])[:count]
        return poses


@dataclass
class CellEvidence(Evidence):
    """Recognition of surveyed cells, with the rest of the probability spread over places never surveyed."""

    t: float
    poses: np.ndarray  # (k, 3) of the likeliest cells; the heading is the survey's, or NaN
    probability: np.ndarray  # (k,) what is left to 1 belongs to `elsewhere`
    cell_count: int  # on the whole site
    width_m: float  # how far a cell's fingerprint reaches
    site: Bounds
    elsewhere: SpreadEvidence | None = None  # None: anywhere on the site
    novelty: float = 0.0
    mount: Mount = AT_ORIGIN

    def __post_init__(self) -> None:
        if len(self.poses) > MAX_CELLS:
            best = likeliest(self.probability)
            self.poses, self.probability = self.poses.take(best, 0), self.probability.take(best)
        self._unsurveyed = max(1 - sum(self.probability.tolist()), 0.0)

    def log_ratio(self, poses: np.ndarray, memory: np.ndarray) -> np.ndarray:
        at_cells, smooth = self._parts(poses, memory)
        return np.log(at_cells + max(self._unsurveyed / (1 - ON_SURVEY), MIN_RATIO) * smooth)

    def _parts(self, poses: np.ndarray, memory: np.ndarray) -> tuple[np.ndarray, np.ndarray | float]:
        heights = self.probability * (self.cell_count / ON_SURVEY)
        smooth = np.exp(self.elsewhere.log_ratio(poses, memory)) if self.elsewhere else 1.0
        return _sum_of_bumps(poses, self.poses, heights, self.width_m), smooth

    def propose(self, count: int, rng: np.random.Generator) -> np.ndarray:
        chosen = np.searchsorted(np.cumsum(self.probability), (np.arange(count) + rng.random()) / count)
        poses = self.poses[chosen[chosen < len(self.poses)]]
        poses[:, :2] += rng.standard_normal((len(poses), 2)) * (self.width_m / 2)
        poses[::2, 2] = np.nan  # the body need not face as it did in the survey
        if len(poses) == count:
            return poses
        draw = self.elsewhere.propose if self.elsewhere else self.site.sample
        return np.concatenate([poses, draw(count - len(poses), rng)])


@dataclass
class RouteEvidence(CellEvidence):
    """Each hypothesis remembers how likely it is to be on a surveyed route.

    A body between routes stays there for a while, and meets a lookalike of some cell at every fix.
    A hypothesis that has long matched nothing gains little from one lucky match, and much from two in a row.
    """

    FIRST_MEMORY = np.array([ON_SURVEY])
    JOINS_PER_S, LEAVES_PER_S = 0.02, 0.2

    on_survey: float = ON_SURVEY  # by these readings alone; the cells' sum, before any were left out
    elapsed_s: float = 0.0  # since the last evidence

    def log_ratio(self, poses: np.ndarray, memory: np.ndarray) -> np.ndarray:
        at_cells, smooth = self._parts(poses, memory)
        joins, leaves = (min(rate * self.elapsed_s, 0.5) for rate in (self.JOINS_PER_S, self.LEAVES_PER_S))
        was_on = joins + (1 - joins - leaves) * memory[:, 0]
        missed = max(self.on_survey - (1 - self._unsurveyed), MIN_RATIO) / ON_SURVEY
        on = was_on * (at_cells + missed * smooth)
        ratio = on + (1 - was_on) * (max((1 - self.on_survey) / (1 - ON_SURVEY), MIN_RATIO) * smooth)
        np.divide(on, ratio, out=memory[:, 0])
        return np.log(ratio)

    def least_radius_m(self, memory: np.ndarray) -> float:
        if memory[0] > 0.5:
            return 0.0
        if self.elsewhere:
            return self.elsewhere.scale_m * SpreadEvidence.RADIUS95_PER_SCALE
        return self.site.diagonal / 2


@dataclass
class NeighbourhoodEvidence(CellEvidence):
    """The body is probably somewhere near cells that it resembles, and probably near `elsewhere` too."""

    WIDTH_M, TRUST = 0.35, 0.5

    share: float = 1.0  # how much of the resemblance is news
    radius_m: float = 0.0  # resemblances mislead in the same way for long

    def __post_init__(self) -> None:
        super().__post_init__()
        self.probability = self.probability * (self.TRUST / self.probability.sum())
        self._unsurveyed = 1 - self.TRUST

    def log_ratio(self, poses: np.ndarray, memory: np.ndarray) -> np.ndarray:
        heights = self.probability * (self.site.area / (2 * np.pi * self.width_m**2))
        near = self.share * np.log(_sum_of_bumps(poses, self.poses, heights, self.width_m) + self._unsurveyed)
        return near + self.elsewhere.log_ratio(poses, memory) if self.elsewhere else near

    def least_radius_m(self, memory: np.ndarray) -> float:
        return self.radius_m


@numba.njit(cache=True)
def _sum_of_bumps(poses: np.ndarray, centres: np.ndarray, heights: np.ndarray, width: float) -> np.ndarray:
    """Gaussian bumps, in the polynomial form (1 − d²/32σ²)¹⁶, which vectorises."""
    x, y = poses[:, 0].copy(), poses[:, 1].copy()
    total = np.zeros(len(x))
    steepness = 1 / (32 * width * width)
    for k in range(len(centres)):
        centre_x, centre_y, height = centres[k, 0], centres[k, 1], heights[k]
        for i in range(len(x)):
            bump = max(1 - steepness * ((x[i] - centre_x) ** 2 + (y[i] - centre_y) ** 2), 0.0)
            total[i] += height * bump**16
    return total
