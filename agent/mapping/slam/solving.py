"""From legs to paths: join frames, close loops, outvote wrong anchors, and refine paths and maps together."""

from collections.abc import Mapping, Sequence
from itertools import count

import numpy as np

from agent.mapping.slam.anchors import AnchorVote
from agent.mapping.slam.closures import Closures
from agent.mapping.slam.field import FieldMatcher
from agent.mapping.slam.frames import ground, ground_at_origin, home_frames, join
from agent.mapping.slam.graph import PoseGraph
from agent.mapping.slam.least_squares import Factors
from agent.mapping.slam.legs import Leg
from agent.mapping.slam.overlaps import Overlap, find_overlaps
from agent.mapping.slam.radio import find_fingerprints, place_by_radio, radio_factors
from agent.mapping.slam.walls import Clearance, corridor_factors
from agent.progress import progress
from models.site.plan import Plan

# In each round of refinement, how far passes may still be from where they belong, relative to each other.
DOUBTS_M = (0.3, 0.2, 0.15, 0.1, 0.07, 0.05, 0.03, 0.03)


class Solver:
    def __init__(self, legs: list[Leg], plans: Mapping[str, Plan]) -> None:
        self.graph, self._clearance = PoseGraph(legs), Clearance(plans)
        self._overlaps, self._prints = find_overlaps(self.graph), find_fingerprints(self.graph)
        self.closures = Closures(self.graph, self._overlaps)
        self.radio: dict[str, Factors] = {}  # by sense
        self._field: dict[str, Factors] = {}
        self._corridors: dict[str, Factors] = {}

    def solve(self) -> None:
        graph = self.graph
        vote = AnchorVote(graph, self.closures, self._clearance, self._optimise)
        if graph.on_foot.any():
            self._close_before_anchoring(vote)
        # Each round takes a step of the surest kind that is left. None is ever undone, so they run out.
        for _ in progress(count(), "closing loops", "round"):
            self._optimise()
            self.closures.drop_outvoted()
            if not (self._ground_or_close() or vote.outvote_one() or self._place_by_radio()):
                break
        for floor, frame in home_frames(graph).items():
            if floor not in graph.grounded:
                ground_at_origin(graph, floor, frame)
                self._match_radio()
                self._optimise()

        self._corridors = {"corridors": corridor_factors(graph, self._clearance)}
        self._optimise()
        field = FieldMatcher(graph)
        for done, doubt_m in enumerate(progress(DOUBTS_M, "refining", "round")):
            if done == len(DOUBTS_M) // 2:
                vote.pardon()
            self.closures.close_plausible()
            self._match_radio()
            self._field = field.factors(doubt_m)
            graph.optimise(self._closing() | self._clearance.factors(graph))
            self.closures.drop_outvoted()

        # Walls only bound a path, so their slopes would claim too much certainty.
        values = graph.values
        graph.optimise(self._closing(), steps=1)
        graph.values = values

    def _close_before_anchoring(self, vote: AnchorVote) -> None:
        """Steps bend so easily that a wrong anchor would make the overlaps that refute it implausible."""
        vote.slacken()
        self._optimise()
        while self._ground_or_close():
            self._optimise()
            self.closures.drop_outvoted()
        vote.tighten()

    def _closing(self, further: Sequence[Overlap] = ()) -> dict[str, Factors]:
        return {"overlaps": self.closures.factors(further)} | self.radio | self._field | self._corridors

    def _optimise(self, further: Sequence[Overlap] = ()) -> None:
        self.graph.optimise(self._closing(further))

    def _ground_or_close(self) -> bool:
        if ground(self.graph):
            ground(self.graph)  # north may now be known
        elif self.closures.close_plausible():
            return True
        elif joined := join(self.graph, self._overlaps, self.closures.may_be_twins):
            self.closures.close(joined)
        else:
            return False
        if self.radio:  # its factors lie along a frame's axes, which have turned
            self._match_radio()
        return True

    def _place_by_radio(self) -> bool:
        moved = any(place_by_radio(self.graph, prints, self._clearance) for prints in self._prints)
        if moved:
            self._match_radio()
        return moved

    def _match_radio(self) -> None:
        is_closed = np.zeros(len(self.graph.t), bool)
        for overlap in self.closures.closed:
            for nodes in overlap.nodes.T:
                is_closed[nodes.min() : nodes.max() + 1] = True
        self.radio = {prints.sense: radio_factors(self.graph, prints, is_closed) for prints in self._prints}
