"""Where a survey went, and what that says about the plan's walls."""

import hashlib
import logging
from dataclasses import replace

import cv2
import numpy as np

from models.recording import Recording
from models.site.plan import Plan
from models.site.prior import thinned

log = logging.getLogger(__name__)

SPACING_M = 0.05
MAX_STEPS_BETWEEN_LABELS = 200
MARKS_A_TAKE = 8
DOOR_WIDTH_M = 0.6
MISPLACED_SHARE = 0.1  # of the surveyed places lie in walls


def digest(take: Recording) -> int:
    """Tells a recording again, under any name or label."""
    ends = [getattr(reading, field)[[0, -1]].tobytes() for reading in take.readings for field in reading.ROWS]
    return int.from_bytes(hashlib.sha256(b"".join(sorted(ends))).digest()[:7])


def marks(take: Recording) -> np.ndarray:
    """Its labels at a few moments that its readings alone decide, as rows of x, y. NaN where it has none."""
    return take.pose_at(np.linspace(*take.span, MARKS_A_TAKE + 2)[1:-1])[:, :2]


def surveyed_places(takes: list[Recording]) -> np.ndarray:
    """Rows of x, y: the standing points, and the routes about every `SPACING_M`."""
    places = np.concatenate([_along_route(take) for take in takes])
    return thinned(places, SPACING_M)


def _along_route(take: Recording) -> np.ndarray:
    if take.truth is None:
        return take.positions
    lengths_m = np.linalg.norm(np.diff(take.positions, axis=0), axis=1)
    sparse = np.flatnonzero((lengths_m > SPACING_M) & take.is_joined)
    steps = np.minimum(2 * lengths_m / SPACING_M, MAX_STEPS_BETWEEN_LABELS).astype(int)
    between = [np.linspace(take.positions[n], take.positions[n + 1], steps[n] + 1) for n in sparse]
    return np.concatenate([take.positions, *between])


def with_doors_open(plan: Plan, surveyed_m: np.ndarray) -> Plan:
    """A door that was shut when the plan was made, or a trolley that stood there, must not stop a track."""
    if not plan.covers(surveyed_m).all():
        log.warning("Part of the survey lies outside the plan. Check the plan's scale and origin.")
    if plan.walls is None:
        return plan
    clearance = clearance_m(plan, surveyed_m)
    if np.mean(clearance == 0) > MISPLACED_SHARE:
        log.warning("Much of the survey lies in the plan's walls. Check the plan's scale and origin.")
    # A thin wall may slip between two surveyed places.
    crossings = surveyed_m[clearance <= SPACING_M]
    walls, radius_px = plan.walls.astype(np.uint8), round(DOOR_WIDTH_M / 2 / plan.metres_per_pixel)
    for column, row in plan.to_pixels(crossings).astype(int).tolist():
        cv2.circle(walls, (column, row), radius_px, color=(0,), thickness=cv2.FILLED)
    return replace(plan, walls=walls.astype(bool))


def clearance_m(plan: Plan, points_m: np.ndarray) -> np.ndarray:
    """How far each point is from a known wall; infinite beyond the plan."""
    if plan.walls is None:
        return np.full(len(points_m), np.inf)
    distance_px = cv2.distanceTransform((~plan.walls).astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)
    return plan.look_up(distance_px, points_m, beyond=np.inf) * plan.metres_per_pixel
