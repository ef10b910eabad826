"""Where a floor's paths are least sure, and what one more anchor or pass would gain."""

from dataclasses import dataclass

import numpy as np

from agent.mapping.slam.graph import PoseGraph, as_rows
from agent.mapping.slam.least_squares import DRAWS
from models.site.plan import Plan
from models.site.walls import enters_wall

MOST_NODES = 400  # that are tried, and that the gain is summed over
WEAK_STRETCHES, WEAK_SHARE = 3, 0.85  # a stretch lasts while its uncertainty is this share of its worst
SHORTEST_PASS_M, LONGEST_PASS_M = 2.0, 30.0


@dataclass(frozen=True)
class WeakStretch:
    nodes: np.ndarray
    sigma_m: float  # at its worst


@dataclass(frozen=True)
class Suggestion:
    places: np.ndarray  # rows of x, y: an anchor's one, or a pass's two ends
    gain: float  # the share by which the floor's standard deviation would fall


def weakest_stretches(graph: PoseGraph, legs: np.ndarray) -> list[WeakStretch]:
    sigma_m, stretches = graph.sigma_m, []
    for leg in legs:
        nodes = np.arange(*graph.starts[leg : leg + 2])
        worst = sigma_m[nodes].argmax()
        run = np.cumsum(sigma_m[nodes] < WEAK_SHARE * sigma_m[nodes[worst]])
        stretches.append(WeakStretch(nodes[run == run[worst]], float(sigma_m[nodes[worst]])))
    return sorted(stretches, key=lambda stretch: -stretch.sigma_m)[:WEAK_STRETCHES]


def best_anchor(graph: PoseGraph, legs: np.ndarray) -> Suggestion:
    nodes = _spread(graph, legs)
    draws = graph.point_draws[nodes]
    gains = _gains(draws, draws, graph.of_gait("anchor_m", nodes) ** 2)
    return Suggestion(graph.poses[nodes[[gains.argmax()]], :2], float(gains.max()))


def best_pass(graph: PoseGraph, legs: np.ndarray, plan: Plan | None) -> Suggestion | None:
    """A pass in a straight line measures where its ends are from each other."""
    nodes = _spread(graph, legs)
    points, draws = graph.points[nodes], graph.point_draws[nodes]
    apart_m = np.triu(np.abs(points[:, None] - points))
    pairs = np.argwhere((apart_m > SHORTEST_PASS_M) & (apart_m < LONGEST_PASS_M))
    if plan and plan.walls is not None:
        pairs = pairs[~enters_wall(plan.walls, *(plan.to_pixels(as_rows(points[end])) for end in pairs.T))]
    if not len(pairs):
        return None
    start, end = pairs.T
    across_m, travel_m = (graph.of_gait(name, nodes[start]) for name in ("across_m", "travel_m"))
    gains = _gains(draws, draws[start] - draws[end], across_m**2 + travel_m**2 * apart_m[start, end])
    return Suggestion(as_rows(points[pairs[gains.argmax()]]), float(gains.max()))


def _spread(graph: PoseGraph, legs: np.ndarray) -> np.ndarray:
    nodes = np.flatnonzero(np.isin(graph.leg, legs))
    return nodes[:: 1 + len(nodes) // MOST_NODES]


def _gains(draws: np.ndarray, measured: np.ndarray, noise_m2: np.ndarray) -> np.ndarray:
    """A Kalman update for each measurement, from draws of the nodes' errors and of its own."""
    variance, own = (np.mean(np.abs(rows) ** 2, axis=1) for rows in (draws, measured))
    shared = np.sum((measured @ (draws.conj().T @ draws)) * measured.conj(), axis=1).real / DRAWS**2
    shared -= own * variance.sum() / DRAWS  # what so few draws share by chance
    return 1 - np.sqrt(1 - np.clip(shared / (own + 2 * noise_m2) / variance.sum(), 0, 1))
