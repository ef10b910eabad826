"""Smooth maps with their own uncertainty: Gaussian processes, solved tile by tile."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numba
import numpy as np
from scipy.linalg import cho_factor, cho_solve, cholesky, solve_triangular
from scipy.spatial import KDTree

from models.training.cells import group_means

NEIGHBOURS = 130  # the samples that one tile sees
TILE_BINS = 8  # a tile's side; even a fully surveyed tile has neighbours all round it
PATCHES, FITTING_STEPS = 5, 20
TRUST_IN_SITE = 20  # a tile's roughness starts from the whole site's, as if this many values had shown it
JITTER = 1e-5
LENGTHS_M = np.array([0.15, 0.4, 1.0, 2.5, 6.0])


@dataclass(frozen=True)
class Kernel:
    """A weighted sum of `terms` fixed covariances between positions, each with `axes` coupled values."""

    covariance: Callable[
        [np.ndarray, np.ndarray, np.ndarray], np.ndarray
    ]  # of (positions, positions, weights)
    terms: int
    axes: int


@numba.njit(cache=True, fastmath=True)
def matern_covariance(lengths_m: np.ndarray, a: np.ndarray, b: np.ndarray, weights: np.ndarray) -> np.ndarray:
    covariance, distances = np.zeros((len(a), len(b))), np.empty(len(b))
    for i in range(len(a)):
        for j in range(len(b)):
            distances[j] = math.sqrt(3 * ((a[i, 0] - b[j, 0]) ** 2 + (a[i, 1] - b[j, 1]) ** 2))
        for term in range(len(lengths_m)):
            weight, per_m = weights[term], 1 / lengths_m[term]
            for j in range(len(b)):
                covariance[i, j] += weight * (1 + distances[j] * per_m) * _decay(distances[j] * per_m)
    return covariance


@numba.njit(fastmath=True)
def _decay(x: float) -> float:
    """exp(−x) to 1e-13, in a form that compiles to vectors: a series for a 256th of x, to that power."""
    part, series = min(x, 64.0) / 256, 1.0
    for order in range(8, 0, -1):
        series = 1 - part * series * (1 / order)
    for _ in range(8):
        series *= series
    return series


def spacing_m(places: np.ndarray) -> float:
    """The usual distance from one to the next."""
    return float(np.median(KDTree(places).query(places, 2)[0][:, 1]))


def separate_fields(positions: np.ndarray, bin_m: float) -> Kernel:
    """Each column of values is a field of its own. Detail finer than the survey shows counts as noise."""
    spacing = spacing_m(in_bins(positions, positions, bin_m)[0])
    lengths_m = LENGTHS_M[LENGTHS_M.searchsorted(min(spacing / 2, LENGTHS_M[-2])) :]
    return Kernel(partial(matern_covariance, lengths_m), len(lengths_m), axes=1)


def bin_of(positions: np.ndarray, bin_m: float) -> np.ndarray:
    squares = np.floor(positions / bin_m)
    squares -= squares.min(axis=0)
    return np.unique(squares[:, 0] * (squares[:, 1].max() + 1) + squares[:, 1], return_inverse=True)[1]


def in_bins(positions: np.ndarray, values: np.ndarray, bin_m: float) -> tuple[np.ndarray, np.ndarray]:
    """The mean position and values in each square that holds any."""
    bins = bin_of(positions, bin_m)
    means = group_means(np.hstack([positions, values]), bins, bins.max() + 1)
    return np.ascontiguousarray(means[:, :2]), means[:, 2:]


def tiles_of(positions: np.ndarray, tile_m: float) -> list[np.ndarray]:
    """The positions' indices, in groups that lie in one square."""
    tile = bin_of(positions, tile_m)
    order = np.argsort(tile, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(tile[order])) + 1)


def _root(kernel: Kernel, weights: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """The Cholesky factor of the samples' covariance."""
    covariance = kernel.covariance(positions, positions, weights)
    covariance[np.diag_indices_from(covariance)] += weights[-1] + JITTER * covariance[0, 0]
    return cholesky(covariance, lower=True, check_finite=False)


def surprise(kernel: Kernel, weights: np.ndarray, positions: np.ndarray, values: np.ndarray) -> float:
    """The negative log likelihood of one field with a mean of zero, up to a constant."""
    root = _root(kernel, weights, positions)
    return float(np.sum(solve_triangular(root, values.ravel(), lower=True) ** 2 / 2 + np.log(np.diag(root))))


class SmoothMap:
    """Its `weights` are the likeliest for the kernel's terms, followed by the variance of a bin's noise."""

    def __init__(self, kernel: Kernel, positions: np.ndarray, values: np.ndarray, bin_m: float) -> None:
        self._kernel, self._tile_m = kernel, TILE_BINS * bin_m
        self.positions, values = in_bins(positions, values, bin_m)
        self.mean = values.mean(axis=0)
        self._values, self._tree = values - self.mean, KDTree(self.positions)
        self.weights = self._likeliest_weights()

    @property
    def prior_covariance(self) -> np.ndarray:
        """Of the axes, far from every sample."""
        return self._kernel.covariance(self.positions[:1], self.positions[:1], self.weights)

    def predict(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean (n, values) and the covariance (n, axes, axes) of the field, without the noise."""
        axes, prior = self._kernel.axes, self.prior_covariance
        mean = np.empty((len(positions), len(self.mean)))
        covariance = np.empty((len(positions), axes, axes), np.float32)
        for rows in tiles_of(positions, self._tile_m):
            queries = positions[rows]
            near, values = self._samples(self._near((queries.min(axis=0) + queries.max(axis=0)) / 2))
            root = _root(self._kernel, self.weights, near)
            cross = self._kernel.covariance(queries, near, self.weights).T
            white, gain = (solve_triangular(root, b, lower=True, check_finite=False) for b in (values, cross))
            roughness = (np.mean(white**2) * len(white) + TRUST_IN_SITE) / (len(white) + TRUST_IN_SITE)
            mean[rows] = (gain.T @ white).reshape(len(rows), -1) + self.mean
            gain = gain.T.reshape(len(rows), axes, -1)
            covariance[rows] = roughness * (prior - gain @ gain.mT)
        return mean, covariance

    def patches(self) -> list[np.ndarray]:
        """The bins of a few neighbourhoods spread over the survey."""
        count = min(PATCHES, math.ceil(len(self.positions) / NEIGHBOURS))
        centres = self.positions[(2 * np.arange(count) + 1) * len(self.positions) // (2 * count)]
        return [self._near(centre) for centre in centres]

    def _near(self, centre: np.ndarray) -> np.ndarray:
        return np.atleast_1d(self._tree.query(centre, min(NEIGHBOURS, len(self.positions)))[1])

    def _samples(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Positions, and their values with a row for each row of the covariance."""
        return self.positions[rows], self._values[rows].reshape(len(rows) * self._kernel.axes, -1)

    def _likeliest_weights(self) -> np.ndarray:
        """Variance components by minorise-maximise steps, on a few patches of the survey."""
        patches = []
        for near, values in map(self._samples, self.patches()):
            terms = [self._kernel.covariance(near, near, only) for only in np.eye(self._kernel.terms)]
            patches.append((np.array([*terms, np.eye(len(values))]).reshape(len(terms) + 1, -1), values))
        spread = max(float(self._values.var()), JITTER)
        weights = np.full(self._kernel.terms + 1, spread / self._kernel.terms)
        for _ in range(FITTING_STEPS):
            seen, expected = np.zeros((2, len(weights)))
            for stack, values in patches:
                identity = np.eye(len(values))
                covariance = (weights @ stack).reshape(identity.shape) + JITTER * spread * identity
                inverse = cho_solve(cho_factor(covariance, check_finite=False), identity, check_finite=False)
                pull = inverse @ values
                seen += stack @ (pull @ pull.T).ravel() / values.shape[1]
                expected += stack @ inverse.ravel()
            weights = weights * seen.clip(0) / expected
        return weights + JITTER * spread
