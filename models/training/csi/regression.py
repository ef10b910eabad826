"""Fitting the regression that answers for places between the surveyed ones."""

from itertools import product

import numpy as np
from scipy.spatial.distance import cdist

from models.senses.csi.regression import Regression
from models.senses.shapes import Spread
from models.site.floors import Bounds
from models.training.cells import group_means
from models.training.csi.samples import Samples

MAX_SUPPORT = 500
MIN_PLACES = 5
# Routes are left out in squares this wide, so that a route's own continuation does not answer for it.
REGIONS_ACROSS, MAX_REGION_M = 3, 3.0
POWER_SHARES = (0.0, 0.3, 0.9)  # of the squared distance between two rows
SHARPNESSES = (0.1, 0.3, 1.0)
RIDGES = (0.03, 0.1, 0.3, 1.0)


def fit_regression(samples: Samples, rng: np.random.Generator) -> tuple[Regression | None, float | None]:
    """The best regression on places left out, and its error's scale; None unless it beats the centre."""
    rows, positions, place = _support(samples, rng)
    groups = [np.flatnonzero(place == one) for one in np.unique(place)]
    if len(groups) < MIN_PLACES:
        return None, None
    centre = positions.mean(axis=0)
    targets = positions - centre
    block = np.concatenate(
        [[name] * (at.stop - at.start) for f in samples.features for name, at in f.blocks.items()]
    )
    masks = np.array([block == "amplitude", block == "power"])
    spreads = np.array([rows[:, mask].var(axis=0).sum() + 1e-9 for mask in masks])
    squared = np.array([cdist(rows[:, mask], rows[:, mask], "sqeuclidean") for mask in masks])

    best, best_errors = None, np.linalg.norm(targets, axis=1)
    for power_share, sharpness, ridge in product(POWER_SHARES, SHARPNESSES, RIDGES):
        weights = sharpness * np.array([1 - power_share, power_share]) / spreads
        inverse = np.linalg.inv(np.exp(-np.tensordot(weights, squared, 1)) + 1 + ridge * np.eye(len(rows)))
        coefficients = inverse @ targets
        # A group's residuals when it is left out follow from the inverse, with no refit.
        residuals = [np.linalg.solve(inverse[np.ix_(group, group)], coefficients[group]) for group in groups]
        errors = np.linalg.norm(np.concatenate(residuals), axis=1)
        if errors.mean() < best_errors.mean():
            best, best_errors = (np.sqrt(weights @ masks), coefficients), errors
    if best is None:
        return None, None
    gains, coefficients = best
    support = (rows * gains).astype(np.float16).astype(np.float32)  # so that it deflates to half
    folded = coefficients * np.exp(-(support**2).sum(axis=1, keepdims=True))
    regression = Regression(gains.astype(np.float32), support, folded, centre + coefficients.sum(axis=0))
    return regression, float(np.quantile(best_errors, 0.95) / Spread.RADIUS95_PER_SCALE)


def _support(samples: Samples, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows, positions and places: each standing take's mean at its point, and moving windows by region."""
    item = np.where(samples.is_point, -1 - samples.take, np.arange(len(samples.take)))
    items, first, member = np.unique(item, return_index=True, return_inverse=True)
    rows = np.hstack([group_means(rows, member, len(items)) for rows in samples.rows])
    chosen = np.sort(rng.permutation(np.flatnonzero(np.isfinite(rows).all(axis=1)))[:MAX_SUPPORT])
    positions = samples.poses[first[chosen], :2]
    region_m = Bounds.around(samples.poses[:, :2], samples.cell_m).diagonal / REGIONS_ACROSS
    size_m = np.where(samples.is_point[first[chosen]], samples.cell_m, min(region_m, MAX_REGION_M))[:, None]
    return (
        rows[chosen],
        positions,
        np.unique(np.round(positions / size_m) * size_m, axis=0, return_inverse=True)[1],
    )
