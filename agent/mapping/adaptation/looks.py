"""Within one visit, stops that look alike are at one place, and stops that look different are not.

That holds however unevenly the places are visited: a hundred stops at the dock are one look.
"""

from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy.cluster.hierarchy import fclusterdata

from agent.mapping.adaptation.following import Stop
from models.bundle import Bundle
from models.recording import Recording
from models.senses.knn import fingerprints_of

MOST_PAIRS_FROM = 60  # takes of each visit
BALANCING_STEPS = 30
# The most that another look's claim on a place can count against it: the two may be wrongly told apart.
MOST_DISCOUNT = 1000.0
FLOOR = 1e-4  # below what a cloud of particles resolves


class Looks:
    def __init__(self, bundle: Bundle, survey: list[Recording]) -> None:
        self._model = bundle.baselines[0]
        same: list[float] = []
        different: list[float] = []
        for visit in {take.visit for take in survey}:
            takes = [take for take in survey if take.visit == visit and take.point][:MOST_PAIRS_FROM]
            seen = [(take.point, look) for take in takes if (look := self._look(take)) is not None]
            for (point, look), (other_point, other_look) in combinations(seen, 2):
                (same if point == other_point else different).append(float(np.linalg.norm(look - other_look)))
        typical = float(np.median(different)) if different else np.inf
        self._alike_within = np.sqrt(typical * np.median(same)) if same else typical / 2

    def group(self, pieces: list[Recording]) -> np.ndarray:
        """A number from 0 for each piece, which those that look alike share."""
        looks = [self._look(piece) for piece in pieces]
        seen = [n for n, look in enumerate(looks) if look is not None]
        groups = -1 - np.arange(len(pieces))
        if len(seen) > 1:
            rows = np.array([looks[n] for n in seen])
            groups[seen] = fclusterdata(rows, self._alike_within, "distance", method="average")
        return np.unique(groups, return_inverse=True)[1]

    def reconcile(self, stops: list[Stop]) -> list[tuple[Stop, np.ndarray]]:
        """Each stop of one visit with its probabilities, once no point is claimed by two looks."""
        if not stops:
            return []
        look = self.group([stop.piece for stop in stops])
        each = np.array([stop.probability for stop in stops])
        by_look = np.array([each[look == n].mean(axis=0) for n in range(look.max() + 1)]) + FLOOR
        nowhere = np.maximum(1 - by_look.sum(axis=1, keepdims=True), 0)  # unsurveyed places have room for all
        probability, discount = by_look, np.ones(each.shape[1])
        if len(by_look) <= len(discount):
            for _ in range(BALANCING_STEPS):
                discount = np.clip(discount * probability.sum(axis=0), 1, MOST_DISCOUNT)
                probability = by_look / discount
                probability /= probability.sum(axis=1, keepdims=True) + nowhere
        return list(zip(stops, probability[look], strict=True))

    def _look(self, piece: Recording) -> np.ndarray | None:
        t, rows = fingerprints_of(self._model, replace(piece, point=(0.0, 0.0)))
        return rows[0] if len(t) else None
