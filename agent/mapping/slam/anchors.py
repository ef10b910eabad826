"""Finding wrong anchors: those far from where everything else puts them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from agent.mapping.slam.closures import Closures
from agent.mapping.slam.frames import SURE
from agent.mapping.slam.graph import PoseGraph, as_complex
from agent.mapping.slam.overlaps import Overlap
from agent.mapping.slam.walls import Clearance

WRONG_AT = 4.0  # standard deviations
USUAL_SURPRISE, TRUST_IN_MODEL = 1.18, 10  # the median of a Rayleigh distribution, and its weight in anchors
SUSPECTS, AS_SUSPECT = 4, 0.7  # so many are left out in turn, if they surprise by this share of the most
MOST_WRONG_M = 15.0  # an overlap further off than this is a look-alike, and casts no doubt on an anchor
CORRIDOR_M = 2.0  # matches that stray no further than this from one line may be of twin corridors


class Trial(NamedTuple):
    """The solution without one anchor."""

    cost: float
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
        if (anchor := self._worst_fitting()) is None and (anchor := self._blocking()) is None:
            return False
        self._graph.is_believed[anchor] = False
        return True

    def pardon(self) -> None:
        """One that was blamed early may agree with the finished paths."""
        graph, nodes = self._graph, self._graph.anchor_nodes
        off_m = np.abs(graph.points[nodes] - as_complex(graph.anchor_poses))
        graph.is_believed |= off_m < np.maximum(graph.of_gait("wrong_m", nodes), 2 * graph.sigma_m[nodes])

    def _worst_fitting(self) -> int | None:
        """By studentised residuals (Baarda 1968), which equal leaving each out."""
        graph, used = self._graph, self._graph.used_anchors
        if not len(used):
            return None
        nodes, misfit = graph.anchor_nodes[used], graph.solution.misfits["anchors"]
        redundancy = graph.solution.redundancy["anchors"] + 1e-6
        surprise = np.linalg.norm(misfit / np.sqrt(redundancy), axis=1) * ~graph.is_label[used]
        usual = np.median([*surprise[surprise > 0], *[USUAL_SURPRISE] * TRUST_IN_MODEL]) / USUAL_SURPRISE
        off_m = np.linalg.norm(misfit / redundancy, axis=1) * graph.of_gait("anchor_m", nodes)
        surprise[off_m < graph.of_gait("wrong_m", nodes)] = 0
        if surprise.max() < WRONG_AT * max(usual, 1):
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

    def _without(self, anchor: int) -> Trial:
        graph = self._graph
        kept = graph.values.copy(), graph.solution, graph.noise.copy()
        graph.is_believed[anchor] = False
        self._optimise([])
        freed = [overlap for overlap, _ in self._closures.plausible() if overlap.evidence > SURE]
        if self._turns_a_corner(freed):
            self._optimise(freed)
        else:
            freed = []
        walls = sum(factors.cost(graph.values) for factors in self._clearance.factors(graph).values())
        trial = Trial(graph.solution.cost + walls, sum(overlap.evidence for overlap in freed))
        graph.is_believed[anchor] = True
        graph.values, graph.solution, graph.noise = kept
        return trial

    def _turns_a_corner(self, overlaps: list[Overlap]) -> bool:
        """Whether the matches of any one leg stray from a line."""
        nodes = np.concatenate([np.empty(0, int), *(overlap.nodes[:, 0] for overlap in overlaps)])
        places, legs = self._graph.poses[nodes, :2], self._graph.leg[nodes]
        return any(
            np.linalg.eigvalsh(np.cov(places[legs == leg].T, ddof=0))[0] > CORRIDOR_M**2
            for leg in np.unique(legs)
        )
