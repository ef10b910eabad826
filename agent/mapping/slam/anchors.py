"""Finding wrong anchors: those far from where everything else puts them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from agent.mapping.slam.closures import Closures
from agent.mapping.slam.frames import SURE, reckon_afresh
from agent.mapping.slam.graph import PoseGraph, as_complex
from agent.mapping.slam.overlaps import Overlap
from agent.mapping.slam.walls import Clearance

# In standard deviations. At the second, a walker's anchor is as likely wrong as right, if one in ten is 5 m
# off. Steps alone now and then err grossly, so only loops can show that.
WRONG_AT, WRONG_AMONG_LOOPS_AT = 4.0, 3.3
SLACK, TIGHTENINGS = 5.0, 5  # a walker's anchors at first hold only to within 2 m
USUAL_SURPRISE, TRUST_IN_MODEL = 1.18, 10  # the median of a Rayleigh distribution, and its weight in anchors
SUSPECTS, AS_SUSPECT = 4, 0.6  # so many are left out in turn, if they surprise by this share of the most
MOST_WRONG_M = 15.0  # an overlap further off than this is a look-alike, and casts no doubt on an anchor
CROSSING_COST = 4.0  # of a wall: as much as a misfit of two standard deviations
MANY_CROSSINGS, CLEARED = 6, 0.8  # on a floor, and the share that one anchor must explain
CORRIDOR_M = 2.0  # matches that stray no further than this from one line may be of twin corridors


class Trial(NamedTuple):
    """The solution without one anchor."""

    cost: float
    crossings: int  # of walls
    freed: float  # the evidence of the overlaps that it admits


class AnchorVote:
    def __init__(
        self,
        graph: PoseGraph,
        closures: Closures,
        clearance: Clearance,
        optimise: Callable[[list[Overlap]], None],
    ) -> None:
        """`optimise` solves the graph, with some further overlaps."""
        self._graph, self._closures, self._clearance, self._optimise = graph, closures, clearance, optimise

    def outvote_one(self) -> bool:
        """Returns whether an anchor is no longer believed."""
        for find in (self._worst_fitting, self._blocking, self._through_walls):
            if (anchor := find()) is not None:
                self._leave_out(anchor)
                return True
        return False

    def slacken(self) -> None:
        graph = self._graph
        graph.anchor_slack[graph.on_foot[graph.anchor_nodes] & ~graph.is_label] = SLACK

    def tighten(self) -> None:
        """Step by step, so that an anchor which loops hold away from its place gives way (Cauchy's loss)."""
        graph, nodes, may_give = self._graph, self._graph.anchor_nodes, self._among_loops()
        for _ in range(TIGHTENINGS):
            graph.anchor_slack = np.hypot(
                1, may_give * self._off_m() / (2 * graph.of_gait("anchor_m", nodes))
            )
            self._optimise([])
        is_grounded = graph.is_grounded(graph.node_frame[nodes])
        graph.is_believed &= ~(may_give & is_grounded & (self._off_m() > graph.of_gait("wrong_m", nodes)))
        graph.anchor_slack[:] = 1

    def pardon(self) -> None:
        """One that was blamed early may agree with the finished paths."""
        graph, nodes = self._graph, self._graph.anchor_nodes
        graph.is_believed |= self._off_m() < np.maximum(
            graph.of_gait("wrong_m", nodes), 2 * graph.sigma_m[nodes]
        )

    def _among_loops(self) -> np.ndarray:
        """Whether each is a walker's, on a leg that closes a loop."""
        graph, nodes = self._graph, self._graph.anchor_nodes
        looped = [leg for overlap in self._closures.closed for leg in graph.leg[overlap.nodes[0]]]
        return graph.on_foot[nodes] & ~graph.is_label & np.isin(graph.leg[nodes], looped)

    def _off_m(self) -> np.ndarray:
        graph = self._graph
        return np.abs(graph.points[graph.anchor_nodes] - as_complex(graph.anchor_poses))

    def _worst_fitting(self) -> int | None:
        """By studentised residuals, which equal leaving each out."""
        graph, used = self._graph, self._graph.used_anchors
        if not len(used):
            return None
        nodes, misfit = graph.anchor_nodes[used], graph.solution.misfits["anchors"]
        redundancy = graph.solution.redundancy["anchors"] + 1e-6
        surprise = np.linalg.norm(misfit / np.sqrt(redundancy), axis=1) * ~graph.is_label[used]
        usual = np.median([*surprise[surprise > 0], *[USUAL_SURPRISE] * TRUST_IN_MODEL]) / USUAL_SURPRISE
        off_m = np.linalg.norm(misfit / redundancy, axis=1) * graph.of_gait("anchor_m", nodes)
        surprise[off_m < graph.of_gait("wrong_m", nodes)] = 0
        surprise /= np.where(self._among_loops()[used], WRONG_AMONG_LOOPS_AT, WRONG_AT)
        if surprise.max() < max(usual, 1):
            return None
        worst = np.argsort(-surprise)[:SUSPECTS]
        suspects = used[worst[surprise[worst] > AS_SUSPECT * surprise.max()]].tolist()
        # Where only two disagree, the readings blame both alike. The walls may tell.
        return min(suspects, key=lambda anchor: self._without(anchor).cost) if suspects[1:] else suspects[0]

    def _blocking(self) -> int | None:
        """A wrong anchor may fit well, by keeping the true overlaps around it implausible."""
        graph, points = self._graph, self._graph.points
        refused = [
            overlap.nodes.ravel()
            for overlap in self._closures.within_frames()
            if overlap.evidence > 2 * SURE and np.abs(np.diff(points[overlap.nodes])).mean() < MOST_WRONG_M
        ]
        if not refused:
            return None
        nodes, used = np.concatenate(refused), graph.used_anchors
        used = used[
            ~graph.is_label[used]
            & np.isin(graph.node_frame[graph.anchor_nodes[used]], graph.node_frame[nodes])
        ]
        involved = np.bincount(graph.leg[nodes], minlength=len(graph.legs))[
            graph.leg[graph.anchor_nodes[used]]
        ]
        trials = {anchor: self._without(anchor) for anchor in used[np.argsort(-involved)[:SUSPECTS]].tolist()}
        freeing = [anchor for anchor, trial in trials.items() if trial.freed > 4 * SURE]
        return min(freeing, key=lambda anchor: trials[anchor].cost - trials[anchor].freed, default=None)

    def _through_walls(self) -> int | None:
        """A floor with very few anchors may just stretch to meet a wrong one, and so leave its corridors."""
        graph, used = self._graph, self._graph.used_anchors
        for frame in graph.grounded.values():
            own = used[graph.node_frame[graph.anchor_nodes[used]] == frame]
            if (
                1 < len(own) <= SUSPECTS
                and (here := self._clearance.crossings(graph, frame)) >= MANY_CROSSINGS
            ):
                trials = {anchor: self._without(anchor) for anchor in own[~graph.is_label[own]].tolist()}
                best = min(trials, key=lambda anchor: trials[anchor].cost, default=None)
                if best is not None and trials[best].crossings <= self._crossings() - CLEARED * here:
                    return best
        return None

    def _crossings(self) -> int:
        return sum(self._clearance.crossings(self._graph, frame) for frame in self._graph.grounded.values())

    def _without(self, anchor: int) -> Trial:
        graph = self._graph
        kept = graph.values.copy(), graph.solution, graph.noise.copy()
        self._leave_out(anchor)
        freed = [overlap for overlap, _ in self._closures.plausible() if overlap.evidence > SURE]
        if self._turns_a_corner(freed):
            self._optimise(freed)
        else:
            freed = []
        crossings = self._crossings()
        trial = Trial(
            graph.solution.cost + CROSSING_COST * crossings,
            crossings,
            sum(overlap.evidence for overlap in freed),
        )
        graph.is_believed[anchor] = True
        graph.values, graph.solution, graph.noise = kept
        return trial

    def _leave_out(self, anchor: int) -> None:
        """The anchor may have tied its leg in a knot, so the leg also gets a fresh start."""
        graph, legs = self._graph, self._graph.leg[self._graph.anchor_nodes]
        graph.is_believed[anchor] = False
        noise = graph.noise.copy()
        self._optimise([])
        others = np.flatnonzero(graph.is_believed & (legs == legs[anchor]))
        if len(others) < 2:
            return
        knotted = graph.values.copy(), graph.solution, graph.noise
        graph.noise = noise
        reckon_afresh(graph, legs[anchor], others)
        self._optimise([])
        if knotted[1].cost < graph.solution.cost:
            graph.values, graph.solution, graph.noise = knotted

    def _turns_a_corner(self, overlaps: list[Overlap]) -> bool:
        """Whether the matches of any one leg stray from a line."""
        nodes = np.concatenate([np.empty(0, int), *(overlap.nodes[:, 0] for overlap in overlaps)])
        places, legs = self._graph.poses[nodes, :2], self._graph.leg[nodes]
        return any(
            np.linalg.eigvalsh(np.cov(places[legs == leg].T, ddof=0))[0] > CORRIDOR_M**2
            for leg in np.unique(legs)
        )
