"""Refining paths and the field's map together, for sensors on wheels.

Each reading is compared with what a Gaussian process predicts from the other passes nearby. The map is thus
a function of their poses and offsets, and the factor moves them all.
"""

import numpy as np
from scipy.spatial import KDTree

from agent.mapping.slam.graph import OFFSET, PoseGraph, as_complex, as_rows
from agent.mapping.slam.least_squares import Factors
from firmware_bridge.readings import AT_ORIGIN
from models.training.magnetic import OF_VECTORS
from models.training.magnetic.kernel import MAGNETIC_FIELD
from models.training.smooth_map import SmoothMap

NEIGHBOURS, SOUGHT = 8, 48
REACH_M = 0.6  # to the nearest other pass
OWN_PASS_M = 2.0  # of travel
NUDGE_M = 0.01
LEAST_NOISE_UT = 0.3
SHARED = 4.0  # factors that use each reading's error
FRAME_GAP_M = 1e4  # keeps frames out of each other's maps
REFIT_AFTER = 2.5  # the kernel is learnt again when the doubt has shrunk this many times
MOST_COMPARED = 4000  # a longer survey compares every second reading


class FieldMatcher:
    def __init__(self, graph: PoseGraph) -> None:
        is_moving = np.diff(graph.travel_m, prepend=-np.inf) != 0
        self._graph = graph
        self._nodes = np.flatnonzero(~graph.on_foot & np.isfinite(graph.field_ut[:, 0]) & is_moving)
        mounts = [leg.scenery.field.mount if leg.scenery.field else AT_ORIGIN for leg in graph.legs]
        self._mounts = np.array([complex(mount.x, mount.y) for mount in mounts])[graph.leg[self._nodes]]
        self._kernel, self._fitted_at_m = np.empty(0), np.inf

    def factors(self, doubt_m: float) -> dict[str, Factors]:
        """`doubt_m` is how far passes may be from where they belong, relative to each other."""
        graph, nodes = self._graph, self._nodes
        if len(nodes) < SOUGHT:
            return {}
        facing, frames = np.exp(1j * graph.poses[nodes, 2]), graph.node_frame[nodes]
        lever = self._mounts * facing
        places = as_rows(graph.points[nodes] + lever + FRAME_GAP_M * frames)
        own, near = _neighbours(graph, nodes, places)
        if len(own) < NEIGHBOURS:
            return {}

        offsets = graph.bias_columns(nodes, OFFSET, OFFSET + 1, OFFSET + 2)
        body = graph.field_ut[nodes] - graph.values[offsets]
        level = as_complex(body) * facing
        fields = np.column_stack([as_rows(level), body[:, 2]])
        for frame in np.unique(frames):
            fields[frames == frame] -= fields[frames == frame].mean(axis=0)
        if doubt_m * REFIT_AFTER < self._fitted_at_m:
            self._kernel = SmoothMap(MAGNETIC_FIELD, places, fields, OF_VECTORS.bin_m).weights
            self._fitted_at_m = doubt_m
        weights, gradient, covariance = _predictions(self._kernel, places, fields, own, near)
        covariance += doubt_m**2 * gradient @ gradient.swapaxes(1, 2)

        members = np.column_stack([own, near])
        signed = np.concatenate([np.broadcast_to(np.eye(3), (len(own), 1, 3, 3)), -weights], axis=1)
        whiten = np.linalg.inv(np.linalg.cholesky(SHARED * covariance))
        misfit = np.einsum("nij,nkjl,nkl->ni", whiten, signed, fields[members], optimize=True)
        slopes = whiten @ _slopes(signed, gradient, level[members], facing[members], lever[members])
        columns = np.hstack([graph.pose_columns(nodes), offsets])[members].reshape(len(own), -1)
        at_zero = misfit - np.einsum("ndk,nk->nd", slopes, graph.values[columns])
        return {"field": Factors.linear(columns, slopes, at_zero, outlier_at=3 / np.sqrt(SHARED))}


def _slopes(
    signed: np.ndarray, gradient: np.ndarray, level: np.ndarray, facing: np.ndarray, lever: np.ndarray
) -> np.ndarray:
    """(n, 3, members × 6) how each misfit changes with a member's x, y and heading, and with its offset."""
    change = np.zeros((*level.shape, 3, 6))  # of a reading, in the site's frame
    change[..., :2, 2], change[..., 2, 5] = as_rows(1j * level), -1
    change[..., :2, 3], change[..., :2, 4] = as_rows(-facing), as_rows(-1j * facing)
    slopes = signed @ change
    # The map moves with its readings, each by its share of the prediction.
    shares = np.trace(signed[:, 1:], axis1=2, axis2=3)
    shares = np.column_stack([-np.ones(len(shares)), shares / shares.sum(axis=1, keepdims=True)])
    slopes[..., :2] = shares[..., None, None] * gradient[:, None]
    slopes[..., 2] += np.einsum("nkij,nkj->nki", slopes[..., :2], as_rows(1j * lever))
    return slopes.swapaxes(1, 2).reshape(len(slopes), 3, -1)


def _neighbours(graph: PoseGraph, nodes: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The readings that have other passes near them, and the nearest readings of those."""
    own = np.arange(0, len(nodes), 2 if len(nodes) > MOST_COMPARED else 1)
    distance_m, near = KDTree(places).query(places[own], SOUGHT)
    leg, travel_m = graph.leg[nodes], graph.travel_m[nodes]
    is_own_pass = (leg[near] == leg[own, None]) & (np.abs(travel_m[near] - travel_m[own, None]) < OWN_PASS_M)
    distance_m[is_own_pass] = np.inf
    order = np.argsort(distance_m, axis=1)[:, :NEIGHBOURS]
    distance_m, near = (np.take_along_axis(table, order, axis=1) for table in (distance_m, near))
    is_near = (distance_m[:, 0] < REACH_M) & (distance_m[:, -1] < 4 * REACH_M)
    return own[is_near], near[is_near]


def _predictions(
    kernel: np.ndarray, places: np.ndarray, fields: np.ndarray, own: np.ndarray, near: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The (n, neighbours, 3, 3) weights, the map's (n, 3, 2) gradient, and the (n, 3, 3) covariance."""
    nudged = places[own, None] + NUDGE_M * np.array([[0, 0], [1, 0], [0, 1]])
    points, size = np.concatenate([places[near], nudged], axis=1), 3 * NEIGHBOURS
    joint = np.array([MAGNETIC_FIELD.covariance(row[: NEIGHBOURS + 1], row, kernel) for row in points])
    joint += (kernel[-1] + LEAST_NOISE_UT**2) * np.eye(*joint.shape[1:])
    gains = np.linalg.solve(joint[:, :size, :size], joint[:, :size, size:])
    predicted = np.einsum("nk,nkq->nq", fields[near].reshape(len(own), -1), gains).reshape(-1, 3, 3)
    gradient = (predicted[:, 1:] - predicted[:, :1]).swapaxes(1, 2) / NUDGE_M
    covariance = joint[:, size:, size : size + 3] - joint[:, size:, :size] @ gains[..., :3]
    return gains[..., :3].reshape(-1, NEIGHBOURS, 3, 3).swapaxes(2, 3), gradient, covariance
