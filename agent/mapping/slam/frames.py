"""Bringing legs into one frame: by their anchors, and by the stretches that they share."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from agent.mapping.slam.graph import BIASES, PoseGraph, as_complex
from agent.mapping.slam.overlaps import Overlap

COMPASS_RAD, MOST_OFF_NORTH_RAD = 0.2, 1.0  # a whole leg's usual error, and what refutes a match
KNOWN_TURN_RAD = 0.25  # a frame is grounded once its turn is known this well
DRIFT_SHARE = 0.05  # of a distance, before any loop is closed
# The evidence by which an overlap must beat its rivals. A short leg can show only so much for each metre.
SURE, SURE_PER_M = 6.0, 0.15
SURE_AFTER_A_RIDE = 0.4  # a share of the latter: a take that changes floors is made to link surveyed ones
LEAST_RIVAL = 0.1


def ground(graph: PoseGraph) -> bool:
    """Move each frame that its anchors fix onto its floor. Returns whether any moved."""
    moved = False
    for frame in np.unique(graph.node_frame[graph.anchor_nodes[graph.is_believed]]).tolist():
        if graph.is_grounded(frame) or (floor := graph.floor_of(frame)) is None:
            continue
        own = graph.is_believed & (graph.node_frame[graph.anchor_nodes] == frame)
        nodes, stated = graph.anchor_nodes[own], graph.anchor_poses[own]
        ours, theirs = graph.points[nodes], as_complex(stated)
        anchor_m, travel_m = (graph.of_gait(name, nodes).max() for name in ("anchor_m", "travel_m"))
        variance = 2 * anchor_m**2 + travel_m**2 * np.ptp(graph.travel_m[nodes])
        # Each says how to turn, and its length is its weight.
        votes = _turn_onto(ours, theirs) / variance
        votes += np.nansum(np.exp(1j * (stated[:, 2] - graph.poses[nodes, 2]))) / (COMPASS_RAD / 2) ** 2
        if floor in graph.grounded and (by_compass := turn_by_compass(graph, frame, graph.grounded[floor])):
            votes += by_compass / COMPASS_RAD**2
        if abs(votes) > KNOWN_TURN_RAD**-2 or graph.is_label[own].any():
            turn = np.exp(1j * np.angle(votes))
            graph.move(frame, turn, np.mean(theirs - turn * ours), graph.grounded.setdefault(floor, frame))
            moved = True
    return moved


def reckon_afresh(graph: PoseGraph, leg: int, anchors: np.ndarray) -> None:
    """Lay the leg's dead reckoning, unbent, on these anchors."""
    nodes = graph.leg == leg
    ours, theirs = (
        as_complex(graph.reckoned[graph.anchor_nodes[anchors]]),
        as_complex(graph.anchor_poses[anchors]),
    )
    angle = np.angle(_turn_onto(ours, theirs))
    points = (as_complex(graph.reckoned[nodes]) - ours.mean()) * np.exp(1j * angle) + theirs.mean()
    graph.poses[nodes] = np.column_stack([points.real, points.imag, graph.reckoned[nodes, 2] + angle])
    graph.values[graph.first_bias[leg] + np.arange(BIASES)] = 0


def _turn_onto(ours: np.ndarray, theirs: np.ndarray) -> complex:
    """Its angle turns the one set of points onto the other, and its length grows with their spread."""
    return complex(np.sum((theirs - theirs.mean()) * (ours - ours.mean()).conj()))


def ground_at_origin(graph: PoseGraph, floor: str, frame: int) -> None:
    """For a floor that anchors do not fix. The frame's first pose faces along x, at its anchor or at zero."""
    first = graph.starts[np.argmax(graph.frame == frame)]
    own = np.flatnonzero(graph.node_frame[graph.anchor_nodes] == frame)
    node, at = (
        (graph.anchor_nodes[own[0]], as_complex(graph.anchor_poses[own[0]])) if len(own) else (first, 0)
    )
    turn = np.exp(-1j * graph.poses[first, 2])
    graph.move(frame, turn, at - turn * graph.points[node], frame)
    graph.adrift[floor] = frame


def home_frames(graph: PoseGraph) -> dict[str, int]:
    """For each floor, the frame that anchors fix, or else its largest."""
    frames, sizes = np.unique(graph.node_frame, return_counts=True)
    by_size = frames[np.argsort(sizes, kind="stable")].tolist()
    return {
        floor: frame for frame in by_size if (floor := graph.floor_of(frame)) is not None
    } | graph.grounded


def turn_by_compass(graph: PoseGraph, frame: int, into: int) -> complex | None:
    turn = as_complex(graph.norths[into]) * as_complex(graph.norths[frame]).conj()
    return complex(turn / abs(turn)) if abs(turn) > 1 else None


def join(graph: PoseGraph, overlaps: list[Overlap], may_be_twins: Callable[[Overlap], bool]) -> list[Overlap]:
    """Merge frames where an overlap leaves no doubt, and return those overlaps. The surest go first."""
    by_leg, used = defaultdict(list), []
    for overlap in overlaps:
        if overlap.evidence >= LEAST_RIVAL:
            by_leg[graph.leg[overlap.nodes[0, 0]]].append(overlap)
    for overlap in overlaps:
        if overlap.evidence < 2 * LEAST_RIVAL:
            break
        frame, into = graph.frame[graph.leg[overlap.nodes[0]]].tolist()
        if frame == into or graph.is_grounded(frame) or _are_on_two_floors(graph, frame, into):
            continue
        needed = _needed(graph, frame, into)
        if overlap.evidence < needed / 2 or may_be_twins(overlap):
            continue
        turn, shift = _alignment(graph, overlap)
        north = turn_by_compass(graph, frame, into)
        if north and abs(np.angle(turn / north)) > MOST_OFF_NORTH_RAD:
            continue
        others = by_leg[graph.leg[overlap.nodes[0, 0]]]
        if _lead(graph, overlap, others, turn, shift) > needed and _anchors_allow(
            graph, frame, into, turn, shift
        ):
            graph.move(frame, turn, shift, into)
            used.append(overlap)
    return used


def _needed(graph: PoseGraph, frame: int, into: int) -> float:
    numbers = np.flatnonzero(graph.frame == frame)
    length_m = sum(graph.travel_m[graph.starts[numbers + 1] - 1])
    leg = graph.legs[numbers[0]]
    rides = [
        n
        for n in (numbers[0] - 1, numbers[0] + 1)
        if 0 <= n < len(graph.legs) and graph.legs[n].take == leg.take
    ]
    if not rides or leg.floor is not None:
        return min(SURE_PER_M * (length_m + leg.gait.stretch_m), SURE)
    if graph.floor_of(into) in (None, *(graph.floor_of(graph.frame[n]) for n in rides)):
        return np.inf  # it left that floor
    return min(SURE_AFTER_A_RIDE * SURE_PER_M * length_m, SURE)


def _are_on_two_floors(graph: PoseGraph, frame: int, other: int) -> bool:
    return len({graph.floor_of(frame), graph.floor_of(other)} - {None}) > 1


def _alignment(graph: PoseGraph, overlap: Overlap) -> tuple[complex, complex]:
    """The turn and shift that lay the first pass on the second."""
    facing = np.exp(1j * graph.poses[overlap.nodes, 2])
    ours, theirs = (graph.points[overlap.nodes] + overlap.ahead * facing).T
    turn = _turn_onto(ours, theirs)
    turn += overlap.turn * np.sum(facing[:, 1] * facing[:, 0].conj())
    return turn / abs(turn), np.mean(theirs - turn / abs(turn) * ours)


def _lead(graph: PoseGraph, overlap: Overlap, others: list[Overlap], turn: complex, shift: complex) -> float:
    """The evidence of the overlaps that agree, less that of the best one that puts this stretch elsewhere."""
    points, into = graph.points, graph.frame[graph.leg[overlap.nodes[0, 1]]]
    first, last = overlap.nodes[[0, -1], 0]
    support = rival = 0.0
    for other in others:
        ours, theirs = other.nodes.T
        if (frame := graph.frame[graph.leg[theirs[0]]]) == into:
            reach_m = np.abs(graph.travel_m[ours] - graph.travel_m[first]).mean()
            allowed_m = 4 * graph.of_gait("across_m", first) + DRIFT_SHARE * reach_m
            if (
                other is overlap
                or np.median(np.abs(turn * points[ours] + shift - points[theirs])) < allowed_m
            ):
                support += other.evidence
                continue
        share = np.mean((ours >= first) & (ours <= last))
        if share * other.evidence > rival and (frame == into or _are_on_two_floors(graph, frame, into)):
            rival = share * other.evidence
    return support - rival


def _anchors_allow(graph: PoseGraph, frame: int, into: int, turn: complex, shift: complex) -> bool:
    """Whether the two frames' anchors would be as far apart as they say."""
    frames, stated = graph.node_frame[graph.anchor_nodes], as_complex(graph.anchor_poses)
    ours, theirs = (np.flatnonzero(graph.is_believed & (frames == own)) for own in (frame, into))
    if not (len(ours) and len(theirs)):
        return True
    points = graph.points[graph.anchor_nodes]
    apart_m = np.abs(turn * points[ours, None] + shift - points[theirs])
    allowed_m = 4 * graph.of_gait("across_m", graph.anchor_nodes[ours, None]) + DRIFT_SHARE * apart_m
    return bool(np.mean(np.abs(apart_m - np.abs(stated[ours, None] - stated[theirs])) < allowed_m) >= 0.5)
