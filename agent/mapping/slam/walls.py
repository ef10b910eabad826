"""Paths keep clear of the plans' walls."""

from collections.abc import Mapping

import numpy as np
from scipy.ndimage import distance_transform_edt, map_coordinates

from agent.mapping.slam.graph import PoseGraph, as_complex, as_rows
from agent.mapping.slam.least_squares import Factors
from agent.mapping.slam.pieces import moments, pieces
from models.site.plan import Plan
from models.site.walls import enters_wall

SLACK = 2.0  # clearances by which a path intrudes, at one standard deviation: plans are not exact
EVERY = 2  # nodes
FAR_M = 100.0
UNSURE_M, LOST_M, SHIFTS = (
    0.3,
    5.0,
    25,
)  # pieces between these standard deviations are tried at SHIFTS² places
MOST_BLOCKED = 8.0  # each node in a wall costs a log likelihood of 1, up to this: the plan may be wrong
TOLD_SHARE = 0.7  # the walls say nothing along an axis that keeps more of its variance than this


class Clearance:
    """The distance from the nearest wall, which is negative inside one."""

    def __init__(self, plans: Mapping[str, Plan]) -> None:
        self._fields = {
            floor: (plan, _signed_distance(plan.walls) * plan.metres_per_pixel)
            for floor, plan in plans.items()
            if plan.walls is not None and plan.walls.any()
        }

    def intrusion(self, graph: PoseGraph, frame: int, nodes: np.ndarray, points: np.ndarray) -> np.ndarray:
        """In standard deviations, if the nodes were at `points`, x + iy in that frame."""
        if (floor := _floor_at(graph, frame)) not in self._fields:
            return np.zeros(points.shape)
        plan, field = self._fields[floor]
        pixels = plan.to_pixels(as_rows(points.ravel())) - 0.5
        distance_m = map_coordinates(field, pixels.T[::-1], float, order=1, cval=FAR_M).reshape(points.shape)
        return np.maximum(1 - distance_m / graph.of_gait("clearance_m", nodes), 0) / SLACK

    def cost(self, graph: PoseGraph, frame: int, nodes: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Minus the log likelihood of each row of `points`, as the factors would count it."""
        intrusion = self.intrusion(graph, frame, nodes[::EVERY], points[..., ::EVERY])
        return np.log1p(intrusion**2).sum(axis=-1) / 2

    def crossings(self, graph: PoseGraph, frame: int) -> int:
        """How often the frame's paths enter a wall."""
        if (floor := _floor_at(graph, frame)) not in self._fields:
            return 0
        plan, field = self._fields[floor]
        nodes = np.flatnonzero((graph.node_frame[1:] == frame) & (np.diff(graph.leg) == 0))
        return int(
            enters_wall(field < 0, *(plan.to_pixels(graph.poses[end]) for end in (nodes, nodes + 1))).sum()
        )

    def factors(self, graph: PoseGraph) -> dict[str, Factors]:
        def of(frame: int) -> Factors:
            nodes = np.flatnonzero(graph.node_frame == frame)[::EVERY]
            return Factors(
                graph.pose_columns(nodes, 2),
                lambda v: self.intrusion(graph, frame, nodes, as_complex(v))[:, None],
                outlier_at=1.0,
            )

        return {
            f"walls of {floor}": of(frame) for floor, frame in graph.grounded.items() if floor in self._fields
        }


def corridor_factors(graph: PoseGraph, clearance: Clearance) -> Factors:
    """What the walls say of each piece of a driven path that is so unsure that it may lie in a room.

    The slopes of a thin wall cannot tell its sides apart. So the piece is tried at many shifts, and the
    factor is the Gaussian with the same effect on its mean and spread, as in expectation propagation.
    """
    steps = np.linspace(-3, 3, SHIFTS)
    tried = (steps[:, None] + 1j * steps).ravel()  # in standard deviations
    sigmas_m, points, middles, roots, targets = graph.sigma_m, graph.points, [], [], []
    for nodes in pieces(graph.leg, graph.travel_m):
        middle, sigma_m = nodes[len(nodes) // 2], sigmas_m[nodes].mean()
        if graph.on_foot[middle] or not UNSURE_M < sigma_m < LOST_M:
            continue
        shifted = points[nodes] + sigma_m * tried[:, None]
        blocked = clearance.intrusion(graph, graph.frame[graph.leg[middle]], nodes, shifted) > 0
        score = -MOST_BLOCKED * np.tanh(blocked.sum(axis=1) / MOST_BLOCKED) - np.abs(tried) ** 2 / 2
        mean, covariance = moments(tried, score)
        variances, axes = np.linalg.eigh(covariance + (steps[1] - steps[0]) ** 2 / 12 * np.eye(2))
        variances = np.minimum(variances, 1)
        is_told = variances < TOLD_SHARE
        gained = np.sqrt(1 / variances - 1) * is_told
        target = np.divide(as_rows(mean) @ axes, 1 - variances, out=np.zeros(2), where=is_told)
        middles.append(middle)
        roots.append(gained[:, None] * axes.T / sigma_m)
        targets.append(roots[-1] @ graph.poses[middle, :2] + gained * target)
    columns = graph.pose_columns(np.array(middles, int), 2)
    return Factors.linear(
        columns, np.reshape(roots, (-1, 2, 2)), -np.reshape(targets, (-1, 2)), outlier_at=2.0
    )


def _floor_at(graph: PoseGraph, frame: int) -> str | None:
    """A plan applies only to a frame that anchors tie to it."""
    return next((floor for floor, own in graph.grounded.items() if own == frame), None)


def _signed_distance(walls: np.ndarray) -> np.ndarray:
    return np.where(walls, 0.5 - distance_transform_edt(walls), distance_transform_edt(~walls) - 0.5).astype(
        np.float32
    )
