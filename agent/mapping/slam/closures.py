"""Which overlaps to believe. One closes a loop only if the graph's own uncertainty allows all of it.

That is what keeps twin corridors apart: somewhere along them, odometry is sure that they are two. A
stretch that is known to have a twin is then trusted no further than odometry can check.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from agent.mapping.slam.graph import OVERCONFIDENCE, PoseGraph
from agent.mapping.slam.least_squares import DRAWS, Factors
from agent.mapping.slam.overlaps import Overlap, closure_factors

LEAST_EVIDENCE = 0.7  # where the graph already knows the place; more room for chance asks for more
TESTED = 4  # matches of an overlap, its ends among them
MET = 3.0  # standard deviations within which a closure holds
ENDS = slice(2), slice(-2, None)  # of the tested misfits
# A refuted overlap with this evidence shows twins. Matches there count if the twin has under this share of
# their evidence, or if the graph leaves them next to no room.
TWIN_EVIDENCE, TWIN_SHARE, ROOM_AMONG_TWINS = 3.0, 0.6, 1.0
EVERY = 3  # of an overlap's matches, whose errors persist


class Closures:
    def __init__(self, graph: PoseGraph, overlaps: list[Overlap]) -> None:
        self._graph = graph
        self.waiting = [overlap for overlap in overlaps if overlap.evidence >= LEAST_EVIDENCE]
        self.closed: list[Overlap] = []
        self._twin_likeness = np.zeros(len(graph.t))  # the evidence for each match of a refuted overlap

    def close(self, overlaps: list[Overlap]) -> None:
        self.closed += overlaps
        self.waiting = [overlap for overlap in self.waiting if overlap not in overlaps]

    def factors(self, further: Sequence[Overlap] = ()) -> Factors:
        overlaps = [*self.closed, *further]
        return self._factors(overlaps, [2 + len(overlap.nodes) // EVERY for overlap in overlaps])

    def close_plausible(self) -> bool:
        """Returns whether a leg must bend. Only one overlap may bend each, since it may refute the next."""
        chosen, bent = [], set[int]()
        for overlap, is_met in self.plausible():
            legs = set(self._graph.leg[overlap.nodes[0]].tolist())
            if is_met or not legs & bent:
                chosen.append(overlap)
                bent |= set() if is_met else legs
        self.close(chosen)
        return bool(bent)

    def drop_outvoted(self) -> None:
        worst = np.abs(self._tested(self.closed).misfit_at(self._graph.values)).max(axis=1, initial=0)
        usual = np.median(worst.reshape(-1, TESTED), axis=1)
        self.closed = [overlap for overlap, misfit in zip(self.closed, usual, strict=True) if misfit < MET]

    def within_frames(self) -> list[Overlap]:
        frame = self._graph.node_frame
        return [
            overlap for overlap in self.waiting if frame[overlap.nodes[0, 0]] == frame[overlap.nodes[0, 1]]
        ]

    def plausible(self) -> list[tuple[Overlap, bool]]:
        """The waiting overlaps that pass a joint χ² test, and whether each holds already."""
        if not (overlaps := self.within_frames()):
            return []
        jacobian, misfits = self._tested(overlaps).linearised(self._graph.values)
        size = 2 * TESTED
        misfits = misfits.reshape(-1, size)
        draws = OVERCONFIDENCE * (jacobian @ self._graph.solution.draws).reshape(-1, size, DRAWS)
        covariance = draws @ draws.swapaxes(1, 2) / DRAWS + np.eye(size)
        squares = np.sum(misfits * np.linalg.solve(covariance, misfits[..., None])[..., 0], axis=1)
        fits = squares < size + 3 * np.sqrt(2 * size)
        self._note_twins([overlap for overlap, fit in zip(overlaps, fits, strict=True) if not fit])

        # The log of the area in which its tighter end could lie, in units of a match's own.
        room = np.minimum(*(np.linalg.slogdet(covariance[:, end, end])[1] for end in ENDS)) / 2
        return [
            (overlap, np.abs(misfits[n]).max() < MET)
            for n, overlap in enumerate(overlaps)
            if fits[n]
            and overlap.evidence > LEAST_EVIDENCE + room[n]
            and (room[n] < ROOM_AMONG_TWINS or not self.may_be_twins(overlap))
        ]

    def may_be_twins(self, overlap: Overlap) -> bool:
        """Whether one of its passes matches about as well with a place where it cannot be."""
        twins = self._twin_likeness[overlap.nodes].mean(axis=0).max()
        return bool(twins > TWIN_SHARE * overlap.evidence / len(overlap.nodes))

    def _note_twins(self, refuted: list[Overlap]) -> None:
        self._twin_likeness[:] = 0
        for overlap in refuted:
            if overlap.evidence > TWIN_EVIDENCE:
                for nodes in overlap.nodes.T:
                    likeness = self._twin_likeness[nodes.min() : nodes.max() + 1]
                    np.maximum(likeness, overlap.evidence / len(nodes), out=likeness)

    def _tested(self, overlaps: list[Overlap]) -> Factors:
        return replace(self._factors(overlaps, [TESTED] * len(overlaps)), outlier_at=np.inf)

    def _factors(self, overlaps: list[Overlap], counts: list[int]) -> Factors:
        nodes, ahead = [np.empty((0, 2), int)], [np.empty((0, 2), complex)]
        for overlap, count in zip(overlaps, counts, strict=True):
            rows = np.linspace(0, len(overlap.nodes) - 1, count).round().astype(int)
            nodes.append(overlap.nodes[rows])
            ahead.append(overlap.ahead[rows])
        return closure_factors(self._graph, np.concatenate(nodes), np.concatenate(ahead))
