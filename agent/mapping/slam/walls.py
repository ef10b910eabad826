"""Paths keep clear of the plans' walls."""

from collections.abc import Mapping

import numpy as np
from scipy.ndimage import distance_transform_edt, map_coordinates

from agent.mapping.slam.graph import PoseGraph, as_complex, as_rows
from agent.mapping.slam.least_squares import Factors
from models.site.plan import Plan
from models.site.walls import enters_wall

SLACK = 2.0  # clearances by which a path intrudes, at one standard deviation: plans are not exact
EVERY = 2  # nodes
FAR_M = 100.0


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
        return int(enters_wall(field < 0, *(plan.to_pixels(graph.poses[end]) for end in (nodes, nodes + 1))).sum())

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


def _floor_at(graph: PoseGraph, frame: int) -> str | None:
    """A plan applies only to a frame that anchors tie to it."""
    return next((floor for floor, own in graph.grounded.items() if own == frame), None)


def _signed_distance(walls: np.ndarray) -> np.ndarray:
    return np.where(walls, 0.5 - distance_transform_edt(walls), distance_transform_edt(~walls) - 0.5).astype(
        np.float32
    )
