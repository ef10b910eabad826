"""Where to survey next: the places that stand to remove the most error."""

from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from models.site.plan import Plan
from models.site.surveyed import clearance_m

SUGGESTIONS = 6
GRID_STEPS = 40  # along the site's longer side
ROOM_TO_STAND_M = 0.25
FURTHEST_GUESS_M = 3.0  # beyond this, nothing says that there is floor


class Suggestion(NamedTuple):
    x: float
    y: float
    from_survey_m: float
    error_m: float | None  # measured around it


def suggest(
    surveyed_m: np.ndarray, judged_m: np.ndarray, errors_m: np.ndarray, plan: Plan | None
) -> list[Suggestion]:
    """Best first. `errors_m` were measured at the places `judged_m`.

    Each point brings the survey as near as it can to all the floor, counting for more the places
    around which the error is high. Error alone would mislead: much of it is noise that no survey removes.
    """
    known = np.concatenate([surveyed_m, judged_m])
    step_m = max(float(np.ptp(known, axis=0).max()) / GRID_STEPS, 0.01)
    _, cell_of = np.unique(np.round(judged_m / step_m), axis=0, return_inverse=True)
    instants = np.bincount(cell_of)
    visited = np.column_stack([np.bincount(cell_of, axis) / instants for axis in judged_m.T])
    floor = _open_floor(known, step_m, plan)
    places = np.concatenate([visited, floor])
    # Where the body was seen to go counts as much as all the rest of the floor.
    weights = np.concatenate([np.full(len(part), 1 / max(len(part), 1)) for part in (visited, floor)])

    nearness = np.exp(-0.5 * (cdist(places, visited) / (2 * step_m)) ** 2)
    support = nearness.sum(axis=1)
    measured_m = (nearness @ (np.bincount(cell_of, errors_m) / instants) + 0.1 * errors_m.mean()) / (
        support + 0.1
    )
    from_survey_m = KDTree(surveyed_m).query(places)[0]
    stake = weights * (measured_m + errors_m.mean() + 1e-9)
    # Surveying a place again is worth a little, so none counts as nearer than this.
    gap_m, apart_m = np.maximum(from_survey_m, 2 * step_m), cdist(places, places)
    suggestions: list[Suggestion] = []
    is_open = np.ones(len(places), bool)
    while len(suggestions) < SUGGESTIONS and is_open.any():
        best = int((is_open * (np.maximum(gap_m - apart_m, 0) @ stake)).argmax())
        error_m = float(measured_m[best]) if support[best] > 0.5 else None
        x, y = places[best].tolist()
        suggestions.append(Suggestion(x, y, float(from_survey_m[best]), error_m))
        gap_m = np.minimum(gap_m, apart_m[best])
        is_open &= apart_m[best] > 2 * step_m
    return suggestions


def _open_floor(known_m: np.ndarray, step_m: float, plan: Plan | None) -> np.ndarray:
    """A grid on the plan's free floor, or among the known places if the plan does not say what is free."""
    floor = plan.floor if plan else None
    margin_m = 0.0 if floor is None else min(FURTHEST_GUESS_M, GRID_STEPS * step_m / 4)
    low, high = known_m.min(axis=0) - margin_m, known_m.max(axis=0) + margin_m
    axes = [np.arange(start, end + step_m, step_m) for start, end in zip(low, high, strict=True)]
    grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
    grid = grid[KDTree(known_m).query(grid)[0] <= FURTHEST_GUESS_M]
    if plan:
        grid = grid[clearance_m(plan, grid) >= ROOM_TO_STAND_M]
    if plan and floor is not None:
        return grid[plan.look_up(floor, grid, beyond=False)]
    hull = cv2.convexHull((known_m - low).astype(np.float32))
    return grid[
        [cv2.pointPolygonTest(hull, point, measureDist=False) >= 0 for point in (grid - low).tolist()]
    ]
