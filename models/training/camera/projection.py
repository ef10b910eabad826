"""Learning what tells columns apart, and what changes with the light and the viewpoint."""

import numpy as np
from scipy.linalg import eigh

from models.senses.camera.views import Describer, by_column

MAX_SIZE = 48  # of a column's description; a narrow backbone gets half its channels
RIDGE = 0.3  # of the mean variance
WHITENING = 0.4  # 0.5 would give every direction the same variance, and 0 would leave them as they are


def fit_describer(features: np.ndarray, disguised: np.ndarray) -> Describer:
    """A linear discriminant, from the features of some pictures and of a disguised copy of each."""
    usual = features.mean(axis=0)
    first, second = (np.concatenate(by_column(maps - usual)) for maps in (features, disguised))
    change = first - second
    within, total = change.T @ change, first.T @ first + second.T @ second
    within += RIDGE * within.diagonal().mean() * np.eye(len(within), dtype=within.dtype)
    size = min(features.shape[-1] // 2, MAX_SIZE)
    gains, directions = eigh(total, within, subset_by_index=(len(within) - size, len(within) - 1))
    projection = (directions * gains**-WHITENING)[:, ::-1]
    return Describer(usual, (projection / np.abs(projection).max()).astype(np.float32))
