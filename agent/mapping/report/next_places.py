"""Where to survey next: the places that stand to remove the most error."""

from collections.abc import Iterator
from itertools import islice
from typing import Literal, NamedTuple

import cv2
import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from agent.mapping.report.floors import GRID_STEPS, FloorFindings, Spot
from models.site.plan import Plan
from models.site.surveyed import clearance_m

SUGGESTIONS = 6
ROOM_TO_STAND_M = 0.25
FURTHEST_GUESS_M = 3.0  # beyond this, nothing says that there is floor
# A surveyed place is good unless its error is above both of these.
HIGH_ERROR_RATIO, HIGH_ERROR_M = 1.5, 0.25  # times the site's mean; metres

Reason = Literal["not surveyed", "high error", "never judged"]


class Suggestion(NamedTuple):
    spot: Spot
    reason: Reason
    from_survey_m: float
    error_m: float | None  # measured around it
    gain: float  # only for ranking


def suggest(floors: list[FloorFindings]) -> list[Suggestion]:
    """Best first, over the whole site."""
    errors_m = np.concatenate([floor.scores.error for floor in floors])
    usual_m = float(errors_m.mean()) if len(errors_m) else 1.0
    found = [place for floor in floors for place in islice(_best_first(floor, usual_m), SUGGESTIONS)]
    return sorted(found, key=lambda place: -place.gain)[:SUGGESTIONS]


def _best_first(floor: FloorFindings, usual_error_m: float) -> Iterator[Suggestion]:
    """Each point brings the survey as near as it can to all the floor, counting for more the places
    around which the error is high. Error alone would mislead: much of it is noise that no survey removes.
    """
    seen_m, errors_m, is_measured = floor.scores.truth, floor.scores.error, len(floor.scores.take) > 0
    if not is_measured:
        seen_m, errors_m = floor.surveyed_m, np.full(len(floor.surveyed_m), usual_error_m)
    known = np.concatenate([floor.surveyed_m, seen_m])
    step_m = floor.step_m
    _, cell_of = np.unique(np.round(seen_m / step_m), axis=0, return_inverse=True)
    instants = np.bincount(cell_of)
    visited = np.column_stack([np.bincount(cell_of, axis) / instants for axis in seen_m.T])
    free = _open_floor(known, step_m, floor.plan)
    places = np.concatenate([visited, free])
    # Where the body was seen to go counts as much as all the rest of the floor.
    weights = np.concatenate([np.full(len(part), 1 / max(len(part), 1)) for part in (visited, free)])

    nearness = np.exp(-0.5 * (cdist(places, visited) / (2 * step_m)) ** 2)
    support = nearness.sum(axis=1)
    cell_errors_m = np.bincount(cell_of, errors_m) / instants
    measured_m = (nearness @ cell_errors_m + 0.1 * usual_error_m) / (support + 0.1)
    from_survey_m, nearest = KDTree(floor.surveyed_m).query(places)
    # Both here and around it: a good place is not to blame for its neighbour, nor is one bad instant a place.
    least_m = np.minimum(measured_m, cell_errors_m[nearness.argmax(axis=1)])
    is_high = (support > 0.5) & (least_m > max(HIGH_ERROR_RATIO * usual_error_m, HIGH_ERROR_M))
    is_new = from_survey_m > floor.reach_m
    stake = weights * (measured_m + usual_error_m + 1e-9)
    # Surveying a place again is worth a little, so none counts as nearer than this.
    gap_m, apart_m = np.maximum(from_survey_m, 2 * step_m), cdist(places, places)
    is_open = is_new | is_high | ~floor.is_judged[nearest]
    while is_open.any():
        gains = np.where(is_open, np.maximum(gap_m - apart_m, 0) @ stake, -1.0)
        best = int(gains.argmax())
        error_m = float(measured_m[best]) if is_measured and support[best] > 0.5 else None
        x, y = places[best].tolist()
        reason: Reason = "not surveyed" if is_new[best] else "high error" if is_high[best] else "never judged"
        yield Suggestion(
            Spot(x, y, floor.name), reason, float(from_survey_m[best]), error_m, float(gains[best])
        )
        gap_m = np.minimum(gap_m, apart_m[best])
        is_open &= apart_m[best] > 2 * step_m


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
