"""From a belief to its distinct hypotheses, and the place to report."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numba
import numpy as np

from agent.estimator.belief import Belief
from models.site.poses import Pose, cos_sin, pose_after, wrap
from models.site.prior import Site

# Particles in touching bins are one hypothesis. A wide cloud gets wider bins.
MIN_BIN_M = 0.3
BINS_ACROSS = 64
FAINT_BIN = 0.002  # a bin with less than this share of the fullest one's weight joins nothing
MEDIAN_STEPS, MEDIAN_TOLERANCE_M = 12, 2e-4
MOST_HYPOTHESES = 5
RINGS = 512  # of distance, from 1 mm, each 3% wider than the last


class Hypothesis(NamedTuple):
    """In the atlas. Its probability assumes that the body is on the site."""

    x: float
    y: float
    probability: float


@dataclass(slots=True)
class Estimate:
    floor: int
    floor_probability: float
    x: float  # in the atlas
    y: float
    heading: float
    heading_spread: float  # rad
    covariance: tuple[float, float, float]  # xx, xy and yy of the strongest hypothesis, about x and y
    radius95: float  # horizontal, of all that lies on the site
    hypotheses: list[Hypothesis]  # strongest first
    in_strongest: np.ndarray  # a mask over the particles

    def after(self, step: Pose) -> "Estimate":
        """After a short step. The less sure the heading, the less the mean of the particles would move."""
        share = math.exp(-(self.heading_spread**2) / 2)
        x, y, heading = pose_after(
            (self.x, self.y, self.heading), (share * step[0], share * step[1], step[2])
        )
        return replace(self, x=x, y=y, heading=wrap(heading))


def estimate(belief: Belief, site: Site) -> Estimate | None:
    """In the likeliest floor's strongest hypothesis, the place with the least expected error."""
    particles, total, atlas = belief.particles, float(belief.weight.sum()), site.atlas
    if not total > 0:
        return None
    weight, anywhere = belief.weight / (total + belief.anywhere), belief.anywhere / (total + belief.anywhere)
    floors, sums = _floors(particles, weight, atlas.edges)
    on_floors = sums.tolist()
    floor = _heaviest(on_floors)
    group, sums = _groups(particles, weight * (floors == floor))
    places = sums.tolist()
    in_strongest = group == _heaviest(places)
    places += [place for other, place in enumerate(on_floors) if other != floor and place[0] > FAINT_BIN]
    x, y, cos, sin, xx, xy, yy = _describe(particles, weight, in_strongest)

    shift_x, shift_y = atlas.floors[floor].shift
    centre, rings = (x - shift_x, y - shift_y), np.zeros(RINGS)  # the same x and y on every floor
    _add_to_rings(rings, particles, floors, weight, atlas.shifts, centre)
    if anywhere > FAINT_BIN:
        points = site.typical_points
        shares = np.full(len(points), anywhere / len(points))
        _add_to_rings(rings, points, atlas.floor_at(points), shares, atlas.shifts, centre)
    return Estimate(
        floor=floor,
        floor_probability=on_floors[floor][0] + anywhere / len(atlas),
        x=x,
        y=y,
        heading=math.atan2(sin, cos),
        heading_spread=math.sqrt(-2 * math.log(min(math.hypot(cos, sin), 1) or 1e-9)),
        covariance=(xx, xy, yy),
        radius95=_radius_holding(rings, 0.95),
        hypotheses=[
            Hypothesis(x / w, y / w, w) for w, x, y in sorted(places, reverse=True)[:MOST_HYPOTHESES]
        ],
        in_strongest=in_strongest,
    )


def _heaviest(sums: list[list[float]]) -> int:
    return sums.index(max(sums))


@numba.njit(cache=True)
def _floors(pose: np.ndarray, weight: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each particle's floor; and for each floor the sums of w, w·x and w·y."""
    floors, sums = np.zeros(len(weight), np.int64), np.zeros((len(edges) - 1, 3))
    for i in range(len(weight)):
        while pose[i, 0] > edges[floors[i] + 1]:
            floors[i] += 1
        _add_to(sums, floors[i], weight[i], pose[i, 0], pose[i, 1])
    return floors, sums


@numba.njit(inline="always")
def _add_to(sums: np.ndarray, row: int, weight: float, x: float, y: float) -> None:
    sums[row, 0] += weight
    sums[row, 1] += weight * x
    sums[row, 2] += weight * y


@numba.njit(cache=True, error_model="numpy", fastmath={"reassoc", "arcp"})
def _groups(pose: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each particle's hypothesis, or −1; and for each hypothesis the sums of w, w·x and w·y."""
    count = len(weight)
    total = mean_x = mean_y = spread = 0.0
    for i in range(count):
        total += weight[i]
        mean_x += weight[i] * pose[i, 0]
        mean_y += weight[i] * pose[i, 1]
    mean_x, mean_y = mean_x / total, mean_y / total
    for i in range(count):
        spread += weight[i] * ((pose[i, 0] - mean_x) ** 2 + (pose[i, 1] - mean_y) ** 2)
    bin_m = max(MIN_BIN_M, math.sqrt(spread / total) / 5)

    # A border of empty bins spares the flood fill its bounds checks. Particles off the grid go to bin 0.
    side = BINS_ACROSS + 2
    bin_of, mass, fullest = np.zeros(count, np.int64), np.zeros(side * side), 0.0
    for i in range(count):
        column, row = (pose[i, 0] - mean_x) / bin_m + side / 2, (pose[i, 1] - mean_y) / bin_m + side / 2
        if weight[i] and 1 <= column < side - 1 and 1 <= row < side - 1:
            bin_of[i] = int(row) * side + int(column)
            mass[bin_of[i]] += weight[i]
            fullest = max(fullest, mass[bin_of[i]])

    label, waiting, groups = np.zeros(side * side, np.int16), np.empty(side * side, np.int64), 0
    for seed in bin_of:
        if label[seed] == 0 and mass[seed] > FAINT_BIN * fullest:
            groups += 1
            label[seed], waiting[0], depth = groups, seed, 1
            while depth > 0:
                depth -= 1
                here = waiting[depth]
                for neighbour in range(9):
                    there = here + (neighbour // 3 - 1) * side + neighbour % 3 - 1
                    if label[there] == 0 and mass[there] > FAINT_BIN * fullest:
                        label[there], waiting[depth] = groups, there
                        depth += 1

    sums = np.zeros((groups, 3))
    for i in range(count):
        bin_of[i] = label[bin_of[i]] - 1
        if bin_of[i] >= 0:
            _add_to(sums, bin_of[i], weight[i], pose[i, 0], pose[i, 1])
    return bin_of, sums


@numba.njit(cache=True, error_model="numpy", fastmath={"reassoc"})
def _describe(pose: np.ndarray, weight: np.ndarray, chosen: np.ndarray) -> tuple[float, ...]:
    """The chosen particles' geometric median, mean direction and covariance."""
    px, py, heading, w = np.empty(len(pose)), np.empty(len(pose)), np.empty(len(pose)), np.empty(len(pose))
    count = 0
    for i in range(len(pose)):  # columns of their own, so that the loops below work on whole vectors
        px[count], py[count], heading[count], w[count] = pose[i, 0], pose[i, 1], pose[i, 2], weight[i]
        count += chosen[i]
    total = x = y = cos = sin = 0.0
    for i in range(count):
        own_cos, own_sin = cos_sin(heading[i])
        total, x, y = total + w[i], x + w[i] * px[i], y + w[i] * py[i]
        cos, sin = cos + w[i] * own_cos, sin + w[i] * own_sin
    x, y = x / total, y / total
    for _ in range(MEDIAN_STEPS):  # Weiszfeld's iteration
        pull = step_x = step_y = 0.0
        for i in range(count):
            share = w[i] / math.sqrt((px[i] - x) ** 2 + (py[i] - y) ** 2 + 1e-6)
            pull, step_x, step_y = pull + share, step_x + share * (px[i] - x), step_y + share * (py[i] - y)
        x, y = x + 1.5 * step_x / pull, y + 1.5 * step_y / pull
        if abs(step_x) + abs(step_y) < MEDIAN_TOLERANCE_M * pull:
            break

    xx = xy = yy = 0.0
    for i in range(count):
        dx, dy = px[i] - x, py[i] - y
        xx, xy, yy = xx + w[i] * dx * dx, xy + w[i] * dx * dy, yy + w[i] * dy * dy
    return x, y, cos / total, sin / total, xx / total, xy / total, yy / total


@numba.njit(cache=True, fastmath=True)
def _add_to_rings(
    rings: np.ndarray,
    points: np.ndarray,
    floors: np.ndarray,
    weight: np.ndarray,
    shifts: np.ndarray,
    centre: tuple[float, float],
) -> None:
    for i in range(len(weight)):
        x, y = (
            points[i, 0] - shifts[floors[i], 0] - centre[0],
            points[i, 1] - shifts[floors[i], 1] - centre[1],
        )
        ring = int(math.log(np.float32(1 + 1e6 * (x * x + y * y))) / 0.06)
        rings[max(0, min(ring, len(rings) - 1))] += weight[i]


@numba.njit(cache=True)
def _radius_holding(rings: np.ndarray, probability: float) -> float:
    ring, inside = 0, rings[0]
    while inside < probability and ring < len(rings) - 1:
        ring += 1
        inside += rings[ring]
    return 1e-3 * math.exp(0.03 * (ring + 1))
