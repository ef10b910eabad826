"""Mapping a survey: its takes go in, and their paths come out, with what could not be settled."""

from dataclasses import dataclass, field

import numpy as np

from agent.mapping.slam.gaits import FOOT, Biases
from agent.mapping.slam.graph import BIASES, CRAB, DRIFT, PoseGraph
from agent.mapping.slam.legs import Leg, legs_of, with_floors
from agent.mapping.slam.solving import Solver
from agent.progress import progress
from agent.survey.building import plans_for, respelt
from agent.survey.store import Survey
from firmware_bridge.errors import UserError
from firmware_bridge.floors import FloorNames, in_floor_order
from firmware_bridge.readings import Truth
from models.site.plan import Plan
from models.site.poses import compose, step_between, wrap

LABEL_PERIOD_S = 0.1
MOST_SIGMA_M = 10.0  # a leg that is usually less sure than this would only blur a map

NO_MOTION = "it has no odometry, and no steps that an IMU with a gyroscope felt"
NO_LINK = "it has too few anchors, and shares no place that can be recognised with a take that is placed"


@dataclass(frozen=True)
class WrongAnchor:
    take: str
    t: float
    floor: str
    stated: tuple[float, float]
    seems: tuple[float, float]

    @property
    def off_m(self) -> float:
        return float(np.hypot(*np.subtract(self.stated, self.seems)))


@dataclass
class Mapped:
    names: list[str]  # of the survey's takes, which the numbers below count
    solver: Solver
    plans: dict[str, Plan]
    floors: dict[str, np.ndarray] = field(default_factory=dict)  # the legs that are placed on each
    paths: dict[int, Truth] = field(default_factory=dict)
    biases: dict[int, Biases] = field(default_factory=dict)
    labelled: set[int] = field(default_factory=set)  # they keep their own labels
    unplaced: dict[int, str] = field(default_factory=dict)  # and why
    notes: list[str] = field(default_factory=list)
    wrong_anchors: list[WrongAnchor] = field(default_factory=list)

    @property
    def sigma_m(self) -> float:
        """The median."""
        graph = self.solver.graph
        is_solved = np.array([leg.take in self.paths for leg in graph.legs])
        return float(np.median(graph.sigma_m[is_solved[graph.leg]]))


def map_survey(survey: Survey) -> Mapped:
    takes, spelling = survey.takes(), FloorNames(survey.floor_names())
    legs: list[Leg] = []
    labelled, notes = set(), []
    for number, take in enumerate(progress(takes, "reading")):  # one at a time, since CSI and views are large
        recording = respelt(take.load(), spelling)
        own = legs_of(recording, number)
        legs += own
        if recording.is_labelled or recording.place:
            labelled.add(number)
        elif own and (lost := len(recording.anchors or ()) - sum(len(leg.anchors) for leg in own)):
            notes.append(f"{take}: {lost} of its anchors fall outside its motion. Check their clock.")
    if len(labelled) == len(takes):
        cause = "has labels on every take, so `wayfix train` takes it as it is" if takes else "has no take"
        raise UserError(f"{survey.folder} {cause}.")
    if all(leg.take in labelled for leg in legs):
        raise UserError(
            f"No unlabelled take of {survey.folder} tells how it moved.\n"
            "`map` needs odometry, or an IMU with a gyroscope that is carried on foot. Record or import one."
        )
    legs = with_floors(legs)
    floors = in_floor_order({leg.floor for leg in legs if leg.floor})
    mapped = map_legs(legs, [str(take) for take in takes], plans_for(floors, survey), labelled)
    mapped.notes += notes
    if not mapped.paths:
        raise UserError(
            f"No take of {survey.folder} could be placed. Give a take two anchors a few metres apart, "
            "and let the others share ten metres or more with it."
        )
    return mapped


def map_legs(legs: list[Leg], names: list[str], plans: dict[str, Plan], labelled: set[int]) -> Mapped:
    solver = Solver(legs, plans)
    solver.solve()
    graph, mapped = solver.graph, Mapped(names, solver, plans, labelled=labelled)
    sigma_m = graph.sigma_m
    is_sure = np.array([np.median(own) < MOST_SIGMA_M for own in np.split(sigma_m, graph.starts[1:-1])])
    frames = graph.grounded | graph.adrift
    for floor in in_floor_order(frames):
        if len(placed := np.flatnonzero((graph.frame == frames[floor]) & is_sure)):
            mapped.floors[floor] = placed
    floor_of = {leg: floor for floor, placed in mapped.floors.items() for leg in placed.tolist()}

    for take in sorted(set(range(len(names))) - labelled):
        own = [number for number, leg in enumerate(legs) if leg.take == take]
        if not (parts := [_path(graph, leg, floor_of[leg], sigma_m) for leg in own if leg in floor_of]):
            mapped.unplaced[take] = NO_LINK if own else NO_MOTION
            continue
        mapped.paths[take] = Truth.join(parts)
        biases = graph.values[graph.first_bias[own[0]] + np.arange(BIASES)]
        biases[DRIFT] += legs[own[0]].drift_rad_per_s
        mapped.biases[take] = Biases(*biases.tolist())
        mapped.notes += [
            f"{names[take]} stays unlabelled from {legs[leg].t[0]:z.0f} s to {legs[leg].t[-1]:z.0f} s."
            for leg in own
            if leg not in floor_of
        ]
    for floor, frame in graph.adrift.items():
        mapped.notes.append(_adrift_note(mapped, floor, frame))
    for anchor in np.flatnonzero(~graph.is_believed):
        node = graph.anchor_nodes[anchor]
        if (leg := graph.leg[node]) in floor_of:
            stated, seems = tuple(graph.anchor_poses[anchor, :2]), tuple(graph.poses[node, :2])
            mapped.wrong_anchors.append(
                WrongAnchor(names[legs[leg].take], graph.t[node], floor_of[leg], stated, seems)
            )
    mapped.plans = {floor: plan for floor, plan in plans.items() if floor not in graph.adrift}
    return mapped


def _adrift_note(mapped: Mapped, floor: str, frame: int) -> str:
    graph = mapped.solver.graph
    first = mapped.names[graph.legs[np.argmax(graph.frame == frame)].take]
    where = f" on floor {floor}" if floor else ""
    if frame in graph.node_frame[graph.anchor_nodes]:
        note = f"The anchors{where} do not tell which way x points, so {first} starts along it."
    else:
        note = f"There is no anchor{where}, so {first} starts at the origin, along x."
    return note + " The plan is left out, until two anchors tie the paths to it." * (floor in mapped.plans)


def _path(graph: PoseGraph, number: int, floor: str, sigma_m: np.ndarray) -> Truth:
    """Between nodes, a blend of dead reckoning from the one before and from the one after."""
    leg, start = graph.legs[number], graph.starts[number]
    t = np.linspace(leg.t[0], leg.t[-1], 2 + int(np.ptp(leg.t) / LABEL_PERIOD_S))
    between = np.interp(t, leg.t, np.arange(len(leg.t)))
    before = np.minimum(between.astype(int), len(leg.t) - 2)
    one, other = (
        compose(graph.poses[nodes], step_between(graph.reckoned[nodes], leg.reckoned(t)))
        for nodes in (start + before, start + before + 1)
    )
    change = other - one
    change[:, 2] = wrap(change[:, 2])
    pose = one + (between - before)[:, None] * change
    # A walker's heading is the direction of travel, however the sensor is held.
    pose[:, 2] = wrap(pose[:, 2] + (leg.gait is FOOT) * graph.values[graph.first_bias[number] + CRAB])
    sigma_m = np.interp(t, leg.t, sigma_m[start : start + len(leg.t)])
    return Truth(t=t, pose=pose, floor=np.full(len(t), floor) if floor else None, sigma_m=sigma_m)
