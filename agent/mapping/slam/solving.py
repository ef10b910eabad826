"""From legs to paths: join frames, close loops, outvote wrong anchors, and refine paths and maps together."""

import logging
from collections.abc import Mapping

import numpy as np

from agent.mapping.slam.closures import Closures
from agent.mapping.slam.field import field_factors
from agent.mapping.slam.frames import SURE, ground, ground_at_origin, home_frames, join
from agent.mapping.slam.graph import PoseGraph, as_complex, as_rows
from agent.mapping.slam.least_squares import Factors
from agent.mapping.slam.legs import Leg
from agent.mapping.slam.overlaps import find_overlaps
from agent.mapping.slam.radio import find_fingerprints, place_by_radio, radio_factors
from agent.mapping.slam.walls import Clearance
from agent.progress import progress
from models.site.plan import Plan

log = logging.getLogger(__name__)

MOST_ROUNDS = 40
DOUBTS_M = (0.3, 0.2, 0.15, 0.1, 0.07, 0.05, 0.03, 0.03)  # of each round of refinement
WRONG_AT = 4.0  # standard deviations from where all else puts an anchor
USUAL_SURPRISE, TRUST_IN_MODEL = 1.18, 10  # the median of a Rayleigh distribution, and its weight in anchors
SUSPECTS = 4  # anchors that are left out in turn, to see which one is to blame
MOST_WRONG_M = 15.0  # an overlap further off than this is a look-alike, and casts no doubt on an anchor
CORRIDOR_M = 2.0  # matches that stray no further than this from one line may be of twin corridors


class Solver:
    def __init__(self, legs: list[Leg], plans: Mapping[str, Plan]) -> None:
        self.graph, self._clearance = PoseGraph(legs), Clearance(plans)
        self._overlaps = find_overlaps(self.graph)
        self.closures = Closures(self.graph, self._overlaps)
        self._prints = find_fingerprints(self.graph)
        self.radio: dict[str, Factors] = {}
        self.field: Factors | None = None

    def solve(self) -> None:
        graph = self.graph
        self._optimise()
        for _ in progress(range(MOST_ROUNDS), "closing loops", "round"):
            if not (self._grow() or self._outvote_an_anchor() or self._free_an_overlap() or self._place()):
                break
        for doubt_m in progress(DOUBTS_M, "refining", "round"):
            self.closures.close_plausible()
            self._match_radio()
            self.field = field_factors(graph, doubt_m)
            self._optimise(with_walls=True)
            self.closures.drop_outvoted()
        self._believe_anchors_that_fit()
        for floor, frame in home_frames(graph).items():
            if floor not in graph.grounded:
                ground_at_origin(graph, floor, frame)
        self.field = field_factors(graph, DOUBTS_M[-1])
        self._match_radio()
        self._optimise(with_walls=True)
        # Walls only bound a path, so their slopes would claim too much certainty.
        values = graph.values
        self._optimise(steps=1)
        graph.values = values

    def _optimise(self, with_walls: bool = False, steps: int = 4) -> None:
        factors = {"overlaps": self.closures.factors(), **self.radio}
        if self.field:
            factors["field"] = self.field
        self.graph.optimise(factors | (self._clearance.factors(self.graph) if with_walls else {}), steps)

    def _grow(self) -> bool:
        """One step of the surest kind that is left. Returns whether there was one."""
        if ground(self.graph):
            ground(self.graph)  # north may now be known
        elif not self.closures.close_plausible():
            if not (joined := join(self.graph, self._overlaps, self.closures.may_be_twins)):
                return False
            self.closures.close(joined)
        self._match_radio(only_again=True)
        self._optimise()
        self.closures.drop_outvoted()
        return True

    def _place(self) -> bool:
        if not any(place_by_radio(self.graph, prints, self._clearance) for prints in self._prints):
            return False
        self._match_radio()
        self._optimise()
        return True

    def _match_radio(self, only_again: bool = False) -> None:
        if only_again and not self.radio:
            return
        is_closed = np.zeros(len(self.graph.t), bool)
        for overlap in self.closures.closed:
            for nodes in overlap.nodes.T:
                is_closed[nodes.min() : nodes.max() + 1] = True
        self.radio = {prints.sense: radio_factors(self.graph, prints, is_closed) for prints in self._prints}

    def _outvote_an_anchor(self) -> bool:
        """Disbelieve the anchor that fits worst, if it is far from where all else puts it."""
        graph, used = self.graph, self.graph.used_anchors
        if not len(used):
            return False
        misfit, redundancy = (
            graph.solution.misfits["anchors"][:, :2],
            graph.solution.redundancy["anchors"][:, :2],
        )
        surprise = np.sqrt(np.sum(misfit**2 / (redundancy + 1e-6), axis=1))
        off_m = np.hypot(*(misfit / (redundancy + 1e-6)).T) * graph.of_gait(
            "anchor_m", graph.anchor_nodes[used]
        )
        usual = np.median(np.append(surprise, np.full(TRUST_IN_MODEL, USUAL_SURPRISE))) / USUAL_SURPRISE
        surprise[(off_m < graph.of_gait("wrong_m", graph.anchor_nodes[used])) | self._is_label(used)] = 0
        if surprise.max() < WRONG_AT * max(usual, 1):
            return False
        worst = np.argsort(-surprise)[:SUSPECTS]
        suspects = used[worst[surprise[worst] > 0.7 * surprise.max()]]
        # Where only two disagree, the readings blame both alike. The walls may tell.
        self._disbelieve(
            min(suspects, key=lambda anchor: self._without(anchor)[0]) if len(suspects) > 1 else suspects[0]
        )
        return True

    def _free_an_overlap(self) -> bool:
        """A wrong anchor makes true overlaps implausible. Disbelieve one, if that admits many."""
        graph, points = self.graph, self.graph.points
        used = graph.used_anchors[~self._is_label(graph.used_anchors)]
        refused = [
            overlap.nodes.ravel()
            for overlap in self.closures.within_frames()
            if overlap.evidence > 2 * SURE and np.abs(np.diff(points[overlap.nodes])).mean() < MOST_WRONG_M
        ]
        if not refused:
            return False
        nodes, anchors = np.concatenate(refused), graph.anchor_nodes[used]
        is_there = np.isin(graph.node_frame[anchors], graph.node_frame[nodes])
        involved = np.sum(graph.leg[anchors, None] == graph.leg[nodes], axis=1)
        trials = {
            anchor: self._without(anchor)
            for anchor in used[is_there][np.argsort(-involved[is_there])[:SUSPECTS]]
        }
        if not (freeing := [anchor for anchor, (_, freed) in trials.items() if freed > 4 * SURE]):
            return False
        self._disbelieve(min(freeing, key=lambda anchor: trials[anchor][0] - trials[anchor][1]))
        return True

    def _without(self, anchor: int) -> tuple[float, float]:
        """The cost of the solution without an anchor, and the evidence of the overlaps that it then admits."""
        graph = self.graph
        kept = graph.values.copy(), graph.solution, graph.noise.copy()
        graph.is_believed[anchor] = False
        self._optimise()
        freed = [overlap for overlap, _ in self.closures.plausible() if overlap.evidence > SURE]
        evidence = 0.0
        if freed:
            places = as_rows(graph.points[np.concatenate([overlap.nodes[:, 0] for overlap in freed])])
            if _width_m(places, np.concatenate([graph.leg[o.nodes[:, 0]] for o in freed])) > CORRIDOR_M:
                evidence = sum(overlap.evidence for overlap in freed)
                graph.optimise(
                    {"overlaps": self.closures.factors(self.closures.closed + freed), **self.radio}
                )
        cost = graph.solution.cost + 2 * sum(
            own.cost(graph.values) for own in self._clearance.factors(graph).values()
        )
        graph.is_believed[anchor] = True
        graph.values, graph.solution, graph.noise = kept
        return cost, evidence

    def _disbelieve(self, anchor: int) -> None:
        self.graph.is_believed[anchor] = False
        self._optimise()

    def _believe_anchors_that_fit(self) -> None:
        """One that was blamed early may agree with the finished paths."""
        graph, nodes = self.graph, self.graph.anchor_nodes
        off_m = np.abs(graph.points[nodes] - as_complex(graph.anchor_poses))
        spread_m = np.hypot(
            graph.point_draws[nodes].std(axis=1) / np.sqrt(2), graph.of_gait("anchor_m", nodes)
        )
        graph.is_believed |= off_m < np.maximum(graph.of_gait("wrong_m", nodes), WRONG_AT / 2 * spread_m)

    def _is_label(self, anchors: np.ndarray) -> np.ndarray:
        graph = self.graph
        return np.array([leg.is_labelled for leg in graph.legs])[graph.leg[graph.anchor_nodes[anchors]]]


def _width_m(places: np.ndarray, legs: np.ndarray) -> float:
    """How far one leg's places stray from a line, at most."""
    spreads = (np.linalg.eigvalsh(np.cov(places[legs == leg].T, ddof=0))[0] for leg in np.unique(legs))
    return float(np.sqrt(max(0, *spreads)))
