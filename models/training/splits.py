"""Holding out part of a survey. Windows of one take are near copies, so a split never runs between them.

A held-out place says something about the error only if the rest of the survey covers it.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.spatial import KDTree

from firmware_bridge.readings import Csi
from models.recording import Recording
from models.site.prior import thinned
from models.training.motion import is_walked, usual_speed

MIN_TAKES = 3
BLOCK_GAP = 0.1  # the share of a block left unused at each end
LONGEST_GAP_S = 10.0  # in a covered stretch; dead reckoning bridges it
SAME_POINT_M, MIN_GRID_POINTS = 0.1, 10
# Visits differ more than takes do, so they are the better test if they cover nearly as much.
VISITS_MUST_COVER = 0.7


@dataclass(frozen=True)
class Split:
    by: str  # "visit", "take" or "block"
    pieces: list[Recording]  # the takes, or blocks of them
    fold: np.ndarray  # of each piece
    covers_m: float  # a label covers places this near

    @property
    def folds(self) -> range:
        return range(int(self.fold.max(initial=-1)) + 1)

    def fold_at(self, take: Recording, t: np.ndarray) -> np.ndarray:
        """The fold of each instant of a take; −1 in the gaps between blocks."""
        folds = np.full(len(t), -1)
        for piece, fold in zip(self.pieces, self.fold, strict=True):
            if piece is take:
                folds[:] = fold
            elif self.by == "block" and (piece.visit, piece.name) == (take.visit, take.name):
                folds[(t >= piece.span[0]) & (t <= piece.span[1])] = fold
        return folds

    def kept(self, fold: int) -> list[Recording]:
        return [piece for piece, own in zip(self.pieces, self.fold, strict=True) if own != fold]

    def held_out(self, fold: int) -> list[Recording]:
        return [piece for piece, own in zip(self.pieces, self.fold, strict=True) if own == fold]

    def distance_m(self, fold: int, positions: np.ndarray) -> np.ndarray:
        """From each position to the nearest label that the fold keeps."""
        tree = self._kept_places[fold]
        return tree.query(positions)[0] if tree else np.full(len(positions), np.inf)

    def covered(self, fold: int) -> list[Recording]:
        """The stretches of the held-out pieces that the rest covers, but for short gaps."""
        found = []
        for piece in self.held_out(fold):
            distance_m = self.distance_m(fold, piece.positions)
            (rows,) = (distance_m <= self.covers_m).nonzero()
            if piece.truth is None or len(rows) in (0, len(piece.truth)):
                found += [piece] * bool(len(rows))
                continue
            for stretch in np.split(rows, np.flatnonzero(np.diff(piece.truth.t[rows]) > LONGEST_GAP_S) + 1):
                # A search that began at the very edge would settle on a lookalike before it reached the rest.
                entered = np.argmax(distance_m[stretch] <= np.median(distance_m[stretch]))
                start, end = piece.truth.t[stretch[entered]], piece.truth.t[stretch[-1]]
                if end - start >= min(LONGEST_GAP_S, piece.duration_s / 2):
                    found.append(piece.between(start, end + 1e-6))
        return [piece for piece in found if piece.readings]

    def covered_share(self) -> float:
        distances = [
            self.distance_m(fold, piece.positions[:: 1 + len(piece.positions) // 200])
            for piece, fold in zip(self.pieces, self.fold.tolist(), strict=True)
        ]
        return float(np.mean([np.mean(own <= self.covers_m) for own in distances])) if distances else 0.0

    @cached_property
    def _kept_places(self) -> list[KDTree | None]:
        kept = ([piece.positions for piece in self.kept(fold)] for fold in self.folds)
        return [KDTree(thinned(np.concatenate(own), self.covers_m / 5)) if own else None for own in kept]


def split(recordings: list[Recording], most_folds: int) -> Split:
    covers_m = _covers_m(recordings)
    if len(recordings) < MIN_TAKES:
        blocks = [(block, n) for take in recordings for n, block in enumerate(_blocks(take, most_folds))]
        blocks = [(block, n) for block, n in blocks if block.readings and block.is_labelled]
        folds = np.unique(np.array([n for _, n in blocks], int), return_inverse=True)[1]
        return Split("block", [block for block, _ in blocks], folds, covers_m)
    middles, group = (
        np.array([take.positions.mean(axis=0) for take in recordings]),
        np.arange(len(recordings)),
    )
    if is_grid := all(take.point for take in recordings) and grid_spacing_m(recordings) > 0:
        # A body will stand between a grid's points, so all the takes of one point are held out together.
        firsts = [min(same) for same in KDTree(middles).query_ball_point(middles, SAME_POINT_M)]
        middles, group = np.unique(middles[firsts], axis=0, return_inverse=True)
    by_take = Split("take", recordings, _spread(middles, min(most_folds, len(middles)))[group], covers_m)
    visits = list(dict.fromkeys(take.visit for take in recordings))
    if len(visits) == 1:
        return by_take
    # Neighbouring visits are the most alike, so they are held out together.
    count = min(most_folds, len(visits))
    folds = np.array([visits.index(take.visit) * count // len(visits) for take in recordings])
    if is_grid and len(set(zip(group, folds, strict=True))) > len(middles):  # visits share points
        # CSI can also recognise the very spot, so every other point is then held out a visit at a time.
        later = folds * (group % 2) if any(take.of(Csi) for take in recordings) else 0
        return replace(by_take, fold=(by_take.fold + later) % len(by_take.folds))
    by_visit = Split("visit", recordings, folds, covers_m)
    return by_visit if by_visit.covered_share() >= VISITS_MUST_COVER * by_take.covered_share() else by_take


def _covers_m(recordings: list[Recording]) -> float:
    """A route covers as far as later routes run beside it, and a grid of points what lies between them."""
    if any(take.truth for take in recordings):
        return 4.0 if is_walked(recordings) else float(np.clip(2 * usual_speed(recordings), 0.25, 1.0))
    return 1.5 * grid_spacing_m(recordings) or SAME_POINT_M


def grid_spacing_m(recordings: list[Recording]) -> float:
    """Of a survey of standing points. 0 if they are so few that a body is meant to be at one of them."""
    positions = np.concatenate([take.positions for take in recordings])
    floors = np.concatenate([take.floors for take in recordings])
    most_on_a_floor = max(len(thinned(positions[floors == name], SAME_POINT_M)) for name in np.unique(floors))
    if most_on_a_floor < MIN_GRID_POINTS or not recordings[0].has_coordinates:
        return 0.0
    points = thinned(positions, SAME_POINT_M)
    return float(np.quantile(KDTree(points).query(points, [3])[0], 0.75))


def _blocks(take: Recording, count: int) -> list[Recording]:
    edges = np.linspace(*take.span, count + 1)
    gap = BLOCK_GAP * (edges[1] - edges[0])
    return [take.between(start + gap, end - gap) for start, end in pairwise(edges)]


def _spread(middles: np.ndarray, count: int) -> np.ndarray:
    """Deal takes out so that repeats of a point or route land in different folds."""
    folds = np.full(len(middles), -1)
    for index, middle in enumerate(middles):
        nearness = 1 / (0.01 + np.linalg.norm(middles - middle, axis=1))
        folds[index] = np.argmin([nearness[folds == fold].sum() for fold in range(count)])
    return folds
