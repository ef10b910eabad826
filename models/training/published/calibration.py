"""What held-out windows say about a network's answers."""

import numpy as np
from scipy.spatial import KDTree

from models.senses.published.answers import Answer, Calibration, Coordinate
from models.senses.published.sense import amplitude_change
from models.training.cells import group_means
from models.training.published.inputs import Windows

RADIUS90_PER_SCALE = 2.94  # of Spread
MIN_SCALE_M = 0.01
TEMPERATURES = 2 ** np.arange(-1, 3.1, 0.5)
ON_CELLS = (0.05, 0.95)  # least and most
MEMORY_S = (0.1, 3.0)  # least and most
STILL_MARGIN = 2.0
MOVED_AFTER_S = 0.3


def calibrate(
    answer: Answer, outputs: np.ndarray, windows: Windows, kept: np.ndarray, held: np.ndarray
) -> Calibration:
    """`outputs` are those for the `held` windows, of a network that has seen only the `kept` ones."""
    truth, temperature, on_cells = windows.poses[held, :2], 1.0, 0.0
    if isinstance(answer, Coordinate):
        positions = answer.decode(outputs)
    else:
        true_class = (np.arange(len(held)), answer.encode(truth))
        floor = 0.01 / len(answer.centres)  # a class that was never trained must not decide it
        temperature = max(
            TEMPERATURES.tolist(),
            key=lambda t: np.log(answer.probability(outputs / t)[true_class] + floor).mean(),
        )
        positions = answer.probability(outputs / temperature) @ answer.centres
        to_survey_m = KDTree(windows.poses[kept, :2]).query(truth)[0]
        on_cells = float(np.clip(np.mean(to_survey_m <= answer.spacing_m), *ON_CELLS))
    errors = positions - truth
    radius90_m = float(np.quantile(np.linalg.norm(errors, axis=1), 0.9))
    return Calibration(
        scale_m=max(radius90_m / RADIUS90_PER_SCALE, MIN_SCALE_M),
        memory_s=error_memory_s(errors, windows.take[held], windows.t[held]),
        temperature=temperature,
        on_cells=on_cells,
    )


def error_memory_s(errors: np.ndarray, take: np.ndarray, t: np.ndarray) -> float:
    """A block that holds n independent errors has a mean with 1/n of their power."""
    block = np.unique(np.column_stack([take, t // MEMORY_S[1]]), axis=0, return_inverse=True)[1]
    means = group_means(errors, block, block.max() + 1)[block]
    return float(np.clip(MEMORY_S[1] * np.sum(means**2) / (np.sum(errors**2) + 1e-12), *MEMORY_S))


def still_distance(windows: Windows, is_point: np.ndarray) -> float:
    """Above what standing takes show; without any, below what a moment's driving does."""
    amplitude = windows.inputs[0]
    takes = [np.flatnonzero(windows.take == take) for take in np.unique(windows.take)]
    if standing := [amplitude[rows] for rows in takes if is_point[windows.take[rows[0]]]]:
        changes = [amplitude_change(images, images.mean(axis=0)) for images in standing]
        return STILL_MARGIN * float(np.quantile(np.concatenate(changes), 0.99))
    earlier = np.concatenate(
        [rows[0] + windows.t[rows].searchsorted(windows.t[rows] - MOVED_AFTER_S) for rows in takes]
    )
    return float(np.median(amplitude_change(amplitude, amplitude[earlier]))) / STILL_MARGIN
