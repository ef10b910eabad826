"""A survey's readings as the windows that the radio map learns from."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from models.recording import Recording
from models.senses.radio.radio_map import Heard
from models.senses.radio.sense import Levels
from models.training.splits import Split

SHORTEST_S, LONGEST_S = 1.0, 6.0
MOST_FROM_A_POINT = 40
STANDING_M = 0.1  # windows this close together differ by noise alone
MIN_NOISE_DB, USUAL_NOISE_DB, MIN_PAIRS = 1.0, 2.5, 30


@dataclass(frozen=True)
class Windows:
    levels: csr_array  # (windows, quantities) dB above each quantity's zero, where it was heard
    positions: np.ndarray
    facing: np.ndarray  # unit vectors along the heading; 0 where that is unknown
    take: np.ndarray
    fold: np.ndarray  # −1 in the gaps between blocks

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(
            self.levels[rows], self.positions[rows], self.facing[rows], self.take[rows], self.fold[rows]
        )

    def ahead(self, lead_m: float) -> Self:
        return replace(self, positions=self.positions + lead_m * self.facing)

    def heard(self, row: int) -> Heard:
        entries = slice(*self.levels.indptr[row : row + 2])
        quantities = self.levels.indices[entries].astype(int)
        return Heard(quantities, self.levels.data[entries], np.ones(len(quantities)))


def window_length_s(levels: list[Levels], is_moving: bool) -> float:
    """Long enough for the usual transmitter to be heard once."""
    gaps = []
    for take in levels:
        order = np.lexsort((take.t, take.quantity))
        gap, is_pair = np.diff(take.t[order]), np.diff(take.quantity[order]) == 0
        gaps.append(np.column_stack([take.quantity[order][1:], gap])[is_pair & (gap > 0)])
    quantity, gap = np.concatenate(gaps).T
    if not len(gap):
        return LONGEST_S
    order = np.lexsort((gap, quantity))
    _, firsts, counts = np.unique(quantity[order], return_index=True, return_counts=True)
    usual_s = float(np.median(gap[order][firsts + counts // 3]))  # longer gaps are readings that were missed
    return float(np.clip(usual_s * (1.05 if is_moving else 1.0), SHORTEST_S, LONGEST_S))


def cut_windows(
    recordings: list[Recording], levels: list[Levels], parts: Split, window_s: float, quantities: int
) -> Windows:
    heard: list[Heard] = []
    columns = []
    for number, (take, rows) in enumerate(zip(recordings, levels, strict=True)):
        rows, edges = Levels(*(column[np.argsort(rows.t, kind="stable")] for column in rows)), [0]
        while edges[-1] < len(rows.t) and (take.truth or len(edges) <= MOST_FROM_A_POINT):
            edges.append(int(rows.t.searchsorted(rows.t[edges[-1]] + window_s - 1e-6)))
        if len(edges) > 2 and 2 * (edges[-1] - edges[-2]) < np.median(np.diff(edges)):
            edges.pop()  # cut short, so it would seem to have missed what is there
        own = [Levels(*(column[start:end] for column in rows)) for start, end in pairwise(edges)]
        t = np.array([window.mean_t() for window in own])
        poses = take.pose_at(t)
        positions, facing = poses[:, :2], np.nan_to_num(np.c_[np.cos(poses[:, 2]), np.sin(poses[:, 2])])
        (placed,) = np.isfinite(positions[:, 0]).nonzero()
        heard += [own[n].mean() for n in placed]
        columns.append(
            (positions[placed], facing[placed], np.full(len(placed), number), parts.fold_at(take, t[placed]))
        )
    table = csr_array(
        (
            np.concatenate([[], *(window.level_db for window in heard)]),
            np.concatenate([np.empty(0, int), *(window.quantities for window in heard)]),
            np.cumsum([0, *(len(window.quantities) for window in heard)]),
        ),
        shape=(len(heard), quantities),
    )
    return Windows(table, *map(np.concatenate, zip(*columns, strict=True)))


def standing_noise_db(windows: Windows) -> float:
    """From successive windows at one spot."""
    steps_m = np.linalg.norm(np.diff(windows.positions, axis=0), axis=1)
    (firsts,) = ((steps_m <= STANDING_M) & (np.diff(windows.take) == 0)).nonzero()
    one, other = windows.levels[firsts], windows.levels[firsts + 1]
    both = (one > 0).multiply(other > 0)
    if both.nnz < MIN_PAIRS:
        return USUAL_NOISE_DB
    return max(float(np.sqrt((one - other).multiply(both).power(2).sum() / both.nnz / 2)), MIN_NOISE_DB)
