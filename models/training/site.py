"""What a survey shows of its site as a whole: how far bodies stray from it, and where they change floors."""

import math

import numpy as np
from scipy.spatial import KDTree

from firmware_bridge.readings import Odometry
from models.motion import MotionModel
from models.recording import Recording
from models.site.floors import Passage
from models.site.poses import wrap
from models.site.prior import Straying, thinned
from models.training.motion import dead_reckoning, is_walked, pose_along, usual_speed
from models.training.splits import grid_spacing_m

LEAST_STRAYING_M, MOST_STRAYING_M = 0.5, 4.0
STRAYING_S = 1.0  # a body strays at least as far as it travels in this time
MOST_DRIVEN_STRAYING_M = 0.8  # robots keep to their lanes
REACH, MOST_REACH_M = 3.0, 9.0  # times the usual straying
LONGEST_PASSAGE_S, SAME_PASSAGE_M = 180.0, 2.0
LIFT_TRAVEL_M = 2.0  # less than this between two floors
LEAST_TURN_RAD = 0.5  # between floors' frames; on stairs, a gyroscope errs by nearly as much


def fit_straying(recordings: list[Recording]) -> Straying:
    """A later route is about as far from the survey as each take is from the others."""
    if not recordings[0].has_coordinates:
        return Straying(LEAST_STRAYING_M, REACH * LEAST_STRAYING_M)
    places = [thinned(take.positions, LEAST_STRAYING_M) for take in recordings]
    owner = np.repeat(np.arange(len(places)), [len(own) for own in places])
    everywhere = np.concatenate(places)
    distances, nearest = KDTree(everywhere).query(
        everywhere, [*range(1, 31)], distance_upper_bound=2 * MOST_STRAYING_M
    )
    is_other = np.append(owner, -1)[nearest] != owner[:, None]
    apart_m = np.where(is_other, distances, np.inf).min(axis=1)
    least_m, most_m = LEAST_STRAYING_M, MOST_STRAYING_M
    if any(take.truth for take in recordings):
        least_m = max(least_m, STRAYING_S * usual_speed(recordings))
        most_m = MOST_STRAYING_M if is_walked(recordings) else MOST_DRIVEN_STRAYING_M
    elif spacing_m := grid_spacing_m(recordings):  # a grid covers what lies between its points
        usual_m = min(max(least_m, spacing_m), most_m)
        return Straying(round(usual_m, 2), round(min(max(1.5 * spacing_m, 2.0), MOST_REACH_M), 2))
    known = apart_m[np.isfinite(apart_m)]
    usual_m = max(min(float(np.quantile(known, 0.9)) if len(known) else 0.0, most_m), least_m)
    return Straying(round(usual_m, 2), round(max(min(REACH * usual_m, MOST_REACH_M), usual_m, 2.0), 2))


def find_passages(recordings: list[Recording], motion: MotionModel) -> list[Passage]:
    """The takes' labels are in the atlas, with headings where they can be known."""
    passages: list[Passage] = []
    for take in recordings:
        for row in take.floor_changes.tolist():
            assert take.truth is not None
            t, (start, end) = take.truth.t[row : row + 2], take.truth.pose[row : row + 2]
            ends = tuple(start[:2].tolist()), tuple(end[:2].tolist())
            if t[1] - t[0] > LONGEST_PASSAGE_S or any(_joins(passage, *ends) for passage in passages):
                continue
            path = dead_reckoning(take, motion)
            reckoned = pose_along(path, np.linspace(t[0], t[1], 20)) if path else np.full((2, 3), np.nan)
            travel_m = np.linalg.norm(np.diff(reckoned[:, :2], axis=0), axis=1).sum()
            turn_rad = float(wrap(end[2] - start[2] - reckoned[-1, 2] + reckoned[0, 2]))
            is_driven = bool(take.of(Odometry))
            is_turned = abs(turn_rad) > LEAST_TURN_RAD / (5 if is_driven else 1)
            is_ride = bool(travel_m < LIFT_TRAVEL_M)
            passages.append(Passage(*ends, turn_rad if is_turned else 0.0, is_driven or is_ride, is_ride))
    return passages


def _joins(passage: Passage, one: tuple, other: tuple) -> bool:
    return any(
        max(math.dist(passage.start, start), math.dist(passage.end, end)) <= SAME_PASSAGE_M
        for start, end in ((one, other), (other, one))
    )
