"""The kNN baseline's magnetic features: the horizontal and the vertical field."""

import numpy as np

from firmware_bridge.readings import Magnetic
from models.recording import Recording
from models.senses.sense import SenseModel


def strengths(field_ut: np.ndarray) -> np.ndarray:
    """What does not depend on heading."""
    return np.column_stack([np.hypot(field_ut[:, 0], field_ut[:, 1]), field_ut[:, 2]])


def fingerprints(model: SenseModel, take: Recording) -> tuple[np.ndarray, np.ndarray]:
    readings = take.of(Magnetic)
    return (readings[0].t, strengths(readings[0].field_ut)) if readings else (np.empty(0), np.empty((0, 2)))
