"""From a cloud to its distinct hypotheses, and the place to report."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numba
import numpy as np

from agent.estimator.cloud import Cloud

# Particles in touching bins are one hypothesis. A wide cloud gets wider bins.
MIN_BIN_M = 0.3
BINS_ACROSS = 64
FAINT_BIN = 0.002  # a bin with less than this share of the fullest one's weight joins nothing
MEDIAN_STEPS, MEDIAN_TOLERANCE_M = 12, 2e-4
MOST_HYPOTHESES = 5


class Hypothesis(NamedTuple):
    x: float
    y: float
    probability: float


@dataclass(slots=True)
class Estimate:
    x: float
    y: float
    heading: float
    heading_spread: float  # rad
    covariance: tuple[float, float, float]  # xx, xy and yy of the strongest hypothesis, about x and y
    radius95: float  # of the whole cloud
    hypotheses: list[Hypothesis]  # strongest first
    in_strongest: np.ndarray  # a mask over the particles


def estimate(cloud: Cloud) -> Estimate:
    """The place in the strongest hypothesis with the least expected distance to the truth."""
    group, sums = _groups(cloud.pose, cloud.weight)
    ranked = sorted(enumerate(sums.tolist()), key=lambda pair: -pair[1][0])[:MOST_HYPOTHESES]
    in_strongest = group == ranked[0][0]
    x, y, cos, sin, xx, xy, yy, radius95 = _describe(cloud.pose, cloud.weight, in_strongest)
    return Estimate(
        x=x,
        y=y,
        heading=math.atan2(sin, cos),
        heading_spread=math.sqrt(-2 * math.log(min(math.hypot(cos, sin), 1) or 1e-9)),
        covariance=(xx, xy, yy),
        radius95=radius95,
        hypotheses=[Hypothesis(x / weight, y / weight, weight) for _, (weight, x, y) in ranked],
        in_strongest=in_strongest,
    )


@numba.njit(cache=True, error_model="numpy")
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
        if 1 <= column < side - 1 and 1 <= row < side - 1:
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
            sums[bin_of[i], 0] += weight[i]
            sums[bin_of[i], 1] += weight[i] * pose[i, 0]
            sums[bin_of[i], 2] += weight[i] * pose[i, 1]
    return bin_of, sums


@numba.njit(cache=True, error_model="numpy", fastmath={"reassoc"})
def _describe(pose: np.ndarray, weight: np.ndarray, chosen: np.ndarray) -> tuple[float, ...]:
    """The chosen particles' geometric median, mean direction and covariance; everyone's 95% radius."""
    count = len(weight)
    px, py, w = np.zeros(count), np.zeros(count), np.zeros(count)
    total = x = y = cos = sin = 0.0
    for i in range(count):
        px[i], py[i] = pose[i, 0], pose[i, 1]
        if chosen[i]:
            w[i] = weight[i]
            total += w[i]
            x, y = x + w[i] * px[i], y + w[i] * py[i]
            cos, sin = cos + w[i] * math.cos(pose[i, 2]), sin + w[i] * math.sin(pose[i, 2])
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
    rings = np.zeros(512)  # of distance, from 1 mm, each 3% wider than the last
    for i in range(count):
        dx, dy = px[i] - x, py[i] - y
        xx, xy, yy = xx + w[i] * dx * dx, xy + w[i] * dx * dy, yy + w[i] * dy * dy
        rings[max(0, min(int(math.log(1 + 1e6 * (dx * dx + dy * dy)) / 0.06), len(rings) - 1))] += weight[i]
    ring, inside = 0, rings[0]
    while inside < 0.95 and ring < len(rings) - 1:
        ring += 1
        inside += rings[ring]
    return (
        x,
        y,
        cos / total,
        sin / total,
        xx / total,
        xy / total,
        yy / total,
        1e-3 * math.exp(0.03 * (ring + 1)),
    )
