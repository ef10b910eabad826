"""Sparse, robust, nonlinear least squares, with draws from the solution's posterior.

The method is Gauss-Newton with reweighting. A draw solves the problem again with fresh noise on every
measurement, which costs one back-substitution.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, eye_array, vstack
from scipy.sparse.linalg import SuperLU, splu

NUDGE = 1e-6  # for derivatives
DAMPING = 1e-6  # holds what nothing measures to within a kilometre
DRAWS = 64  # they give a standard deviation to within a tenth
HALVINGS = 6


@dataclass(frozen=True)
class Factors:
    """Many measurements of one kind. Each depends on a few variables."""

    columns: np.ndarray  # (n, k) which variables
    misfit: Callable[[np.ndarray], np.ndarray]  # from their (n, k) values to (n, d) standard deviations
    outlier_at: float = np.inf  # the misfit at which Cauchy's loss halves a measurement's weight
    slopes: np.ndarray | None = None  # (n, d, k), if they are constant

    @classmethod
    def linear(
        cls, columns: np.ndarray, slopes: np.ndarray, at_zero: np.ndarray, outlier_at: float = np.inf
    ) -> "Factors":
        return cls(columns, lambda v: at_zero + np.einsum("ndk,nk->nd", slopes, v), outlier_at, slopes)

    def misfit_at(self, values: np.ndarray) -> np.ndarray:
        return self.misfit(values[self.columns])

    def cost(self, values: np.ndarray) -> float:
        squares = np.sum(self.misfit_at(values) ** 2, axis=1)
        if np.isinf(self.outlier_at):
            return float(squares.sum())
        return float(self.outlier_at**2 * np.log1p(squares / self.outlier_at**2).sum())

    def linearised(self, values: np.ndarray) -> tuple[csr_array, np.ndarray]:
        """The Jacobian and the (n, d) misfits, both weighted."""
        own, width = values[self.columns], self.columns.shape[1]
        misfit, slopes = self.misfit(own), self.slopes
        if slopes is None:
            slopes = np.stack(
                [(self.misfit(own + nudge) - misfit) / NUDGE for nudge in NUDGE * np.eye(width)], 2
            )
        weight = (1 + np.sum(misfit**2, axis=1, keepdims=True) / self.outlier_at**2) ** -0.5
        entries = (slopes * weight[..., None]).ravel(), self.columns.repeat(misfit.shape[1], 0).ravel()
        jacobian = csr_array((*entries, width * np.arange(misfit.size + 1)), (misfit.size, len(values)))
        return jacobian, misfit * weight


@dataclass(frozen=True)
class Solution:
    values: np.ndarray
    cost: float
    draws: np.ndarray  # (variables, DRAWS) plausible errors of the values
    misfits: dict[str, np.ndarray]  # (n, d) of each kind of factor
    # (n, d) the variance that each misfit should have: 0 if nothing checks the measurement, and at most 1.
    redundancy: dict[str, np.ndarray]


def solve(factors: Mapping[str, Factors], values: np.ndarray, steps: int) -> Solution:
    factors = {kind: own for kind, own in factors.items() if len(own.columns)}
    cost = sum(own.cost(values) for own in factors.values())
    for _ in range(steps):
        jacobians, misfits = zip(*(own.linearised(values) for own in factors.values()), strict=True)
        jacobian = vstack(jacobians, format="csr")
        normal = _factorised(jacobian)
        step = -normal.solve(jacobian.T @ np.concatenate([misfit.ravel() for misfit in misfits]))
        before = cost
        for share in 0.5 ** np.arange(HALVINGS):
            if (tried := sum(own.cost(values + share * step) for own in factors.values())) < cost:
                values, cost = values + share * step, tried
                break
        if before - cost < 1:  # less than one measurement's noise
            break

    noise = np.random.default_rng(0).standard_normal((jacobian.shape[0], DRAWS), np.float32)
    draws = normal.solve(jacobian.T @ noise)
    left = np.mean((noise - jacobian @ draws) ** 2, axis=1)
    parts = np.split(left, np.cumsum([misfit.size for misfit in misfits])[:-1])
    final = {kind: own.misfit_at(values) for kind, own in factors.items()}
    redundancy = {kind: part.reshape(final[kind].shape) for kind, part in zip(factors, parts, strict=True)}
    return Solution(values, cost, draws, final, redundancy)


def _factorised(jacobian: csr_array) -> SuperLU:
    """The normal equations are positive definite, so they need no pivoting."""
    normal = (jacobian.T @ jacobian + DAMPING * eye_array(jacobian.shape[1])).tocsc()
    return splu(normal, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
