"""A take as the pose graph sees it: a leg for each stay on a floor, with a node every few steps."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy.ndimage import label, uniform_filter1d

from agent.mapping.slam.gaits import FOOT, Gait
from agent.mapping.slam.reckoning import dead_reckoning, travel_m
from agent.mapping.slam.signatures import Scenery, scenery_of
from firmware_bridge.readings import Anchors, Odometry, Pressure, Truth
from models.recording import MAX_LABEL_GAP_S, Recording
from models.senses.pressure import height_m
from models.site.poses import interpolate
from models.training.motion import pose_along

NODE_TURN_RAD, NODE_WAIT_S = 0.4, 4.0  # a turn or a wait earns a node too
TICK_S = 0.1
CLIMB_SMOOTHING_S, CLIMBING_M_PER_S, MIN_CLIMB_M = 4.0, 0.06, 2.2


@dataclass(frozen=True, eq=False)
class Leg:
    take: int  # its place in the survey
    visit: str
    floor: str | None  # "" if the survey names none, and None if only the readings can tell
    gait: Gait
    path: Odometry  # by dead reckoning, with an unwrapped heading
    t: np.ndarray  # of the nodes
    gyroscope_rad: np.ndarray  # at each node, the turn so far; NaN where it was silent
    drift_rad_per_s: float  # that is already taken out of those turns
    anchors: Truth  # each at a node's time
    is_labelled: bool  # its anchors are the take's own labels
    scenery: Scenery

    def reckoned(self, t: np.ndarray) -> np.ndarray:
        return np.column_stack([np.interp(t, self.path.t, column) for column in self.path.pose.T])

    @property
    def travel_m(self) -> np.ndarray:
        """At each row of the path."""
        return travel_m(self.path.pose)


def legs_of(take: Recording, number: int) -> list[Leg]:
    """There are none if nothing tells how the body moved."""
    if not take.readings:
        return []
    gait, path, turns, drift = dead_reckoning(take)
    labels = _labels_of(take)
    has_heading = path is not None and not take.point
    if take.is_labelled and not has_heading:
        gait, path, turns = FOOT, _along_labels(labels), None
    if path is None:
        return []
    scenery = scenery_of(take, has_heading)
    legs: list[Leg] = []
    stays = _stays(take, labels, path)
    for start, end in stays:
        own = path[(path.t >= start) & (path.t <= end)]
        if len(own) < 2:
            continue
        anchors = labels[(labels.t >= start) & (labels.t <= end)]
        is_at_home = len(stays) == 1 or len(anchors) or not (legs or len(labels))
        floor = take.floor or ("" if is_at_home else None)
        if anchors.floor is not None and len(anchors):
            floor = str(anchors.floor[0])
        t = _node_times(own, gait)
        if take.is_labelled:
            pose = interpolate(anchors.t, anchors.pose, t, np.diff(anchors.t) <= MAX_LABEL_GAP_S)
            anchors = Truth(t=t, pose=pose)[np.isfinite(pose[:, 0])]
        else:
            anchors = anchors[(anchors.t > t[0] - MAX_LABEL_GAP_S) & (anchors.t < t[-1] + MAX_LABEL_GAP_S)]
            t = np.union1d(t, anchors.t)
        turned = pose_along(turns, t)[:, 2] if turns else np.full(len(t), np.nan)
        legs.append(
            Leg(number, take.visit, floor, gait, own, t, turned, drift, anchors, take.is_labelled, scenery)
        )
    return legs


def with_floors(legs: list[Leg]) -> list[Leg]:
    """If any leg names its floor, one that names none may be on any."""
    if not any(leg.floor for leg in legs):
        return legs
    return [replace(leg, floor=leg.floor or None) for leg in legs]


def _labels_of(take: Recording) -> Truth:
    if take.point:
        t = np.arange(take.span[0], take.span[1] + 2.0)
        return Truth(t=t, pose=take.pose_at(t))
    return take.truth or take.anchors or Anchors(t=np.empty(0), pose=np.empty((0, 3)))


def _along_labels(labels: Truth) -> Odometry:
    return Odometry(t=labels.t, pose=np.column_stack([labels.pose[:, :2], np.zeros(len(labels))]))


def _stays(take: Recording, labels: Truth, path: Odometry) -> list[tuple[float, float]]:
    """The spans between changes of floor. Without a barometer, all between two floors' labels is lost."""
    changes = _climbs(take) if labels.floor is not None or not take.floor else []
    if labels.floor is not None:
        for before, after, is_same in zip(
            labels.t, labels.t[1:], labels.floor[1:] == labels.floor[:-1], strict=False
        ):
            between = [climb for climb in changes if before < sum(climb) / 2 < after]
            changes = [climb for climb in changes if climb not in between]
            if between and len(between) + (not is_same) > 1:  # one climb within a floor is a ramp
                changes += [(max(start, before), min(end, after)) for start, end in between]
            elif not is_same:
                changes.append((before, after))
    if not take.of(Odometry):  # steps that were not felt are lost, where wheels would have counted on
        changes += [(path.t[n], path.t[n + 1]) for n in np.flatnonzero(np.diff(path.t) > MAX_LABEL_GAP_S)]
    edges = [(-math.inf, -math.inf), *sorted(changes), (math.inf, math.inf)]
    return [(before[1], after[0]) for before, after in pairwise(edges)]


def _climbs(take: Recording) -> list[tuple[float, float]]:
    """When the barometer rose or fell by most of a storey."""
    if not (pressures := take.of(Pressure)) or np.ptp(pressures[0].t) < CLIMB_SMOOTHING_S:
        return []
    t = np.arange(pressures[0].t[0], pressures[0].t[-1], TICK_S)
    height = np.interp(t, pressures[0].t, height_m(pressures[0].hpa))
    for _ in range(2):
        height = uniform_filter1d(height, round(CLIMB_SMOOTHING_S / TICK_S / 2), mode="nearest")
    rate = uniform_filter1d(np.gradient(height, TICK_S), round(CLIMB_SMOOTHING_S / TICK_S / 2))
    numbers, count = label(np.abs(rate) > CLIMBING_M_PER_S)
    spans = (np.flatnonzero(numbers == number)[[0, -1]] for number in range(1, count + 1))
    return [(t[first], t[last]) for first, last in spans if abs(height[last] - height[first]) > MIN_CLIMB_M]


def _node_times(path: Odometry, gait: Gait) -> np.ndarray:
    t = np.linspace(path.t[0], path.t[-1], 2 + int(np.ptp(path.t) / TICK_S))
    travel, heading = np.interp(t, path.t, travel_m(path.pose)), np.interp(t, path.t, path.pose[:, 2])
    turn = np.abs(np.diff(uniform_filter1d(heading, round(1 / TICK_S), mode="nearest")))  # less a gait's sway
    pace = np.maximum(
        np.maximum(np.diff(travel) / gait.spacing_m, turn / NODE_TURN_RAD), TICK_S / NODE_WAIT_S
    )
    progress = np.append(0, np.cumsum(pace))
    return np.interp(np.linspace(0, progress[-1], 1 + math.ceil(progress[-1])), progress, t)
