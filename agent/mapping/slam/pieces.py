"""Pieces of path, short enough for dead reckoning to know their shape, so they can be shifted whole."""

from itertools import pairwise

import numpy as np

from agent.mapping.slam.graph import as_rows

PIECE_M = 20.0


def pieces(leg: np.ndarray, travel_m: np.ndarray) -> list[np.ndarray]:
    """The rows of each, given every row's leg and its travel along that."""
    found = []
    for start, end in pairwise([0, *(np.flatnonzero(np.diff(leg)) + 1), len(leg)]):
        count = np.clip(round(np.ptp(travel_m[start:end]) / PIECE_M), 1, end - start)
        found += np.array_split(np.arange(start, end), count)
    return found


def moments(shifts: np.ndarray, log_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean of shifts that are x + iy, and their (2, 2) covariance."""
    weights = np.exp(log_weights - log_weights.max())
    return weights @ shifts / weights.sum(), np.cov(as_rows(shifts).T, aweights=weights, ddof=0)
