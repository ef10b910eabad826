"""From a picture to a coarse map of features, which keeps the picture's layout."""

import cv2
import numpy as np

from models.network import Network

PIXEL_LIMIT = 4.0  # standard deviations


def standardise(rgb: np.ndarray) -> np.ndarray:
    """A backbone's input: the picture without the brightness, contrast and colour of the light."""
    mean, spread = (column.ravel() for column in cv2.meanStdDev(rgb))
    mean = mean + 1  # black stays finite
    gain = 1 / (mean * max(float(np.mean(spread / mean)), 0.05))
    pixels = cv2.transform(rgb.astype(np.float32), np.column_stack([np.diag(gain), -gain * mean]))
    return pixels.clip(-PIXEL_LIMIT, PIXEL_LIMIT)


class Backbone:
    def __init__(self, flatbuffer: bytes) -> None:
        self._network = Network(flatbuffer)
        self.shape: tuple[int, ...] = tuple(self._network.output["shape"][1:].tolist())

    def __call__(self, rgb: np.ndarray) -> np.ndarray:
        """A (120, 160, 3) uint8 frame as (rows, columns, channels) float32 features."""
        return self._network(standardise(rgb))
