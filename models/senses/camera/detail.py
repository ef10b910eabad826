"""Cheap questions about a frame that need no network: does it show anything, and has it changed?"""

import cv2
import numpy as np

SIZE = (40, 30)  # coarse enough to average a dark sensor's noise away
# In grey levels. Fainter detail than this is a cover, a bare wall or darkness.
BLANK_BELOW = 2.0
# While the camera stands, noise changes the detail by so many grey levels, and a shaking mount by this share.
NOISE, SHAKE = 1.0, 0.2


def detail_of(rgb: np.ndarray) -> np.ndarray:
    """The frame's edges. Smooth shading, such as light through a finger, leaves none."""
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32)
    small = cv2.resize(grey, SIZE, interpolation=cv2.INTER_AREA)
    return (small - cv2.blur(small, (5, 5)))[2:-2, 2:-2]


def is_blank(detail: np.ndarray) -> bool:
    return float(detail.std()) < BLANK_BELOW


def differs(detail: np.ndarray, earlier: np.ndarray) -> bool:
    """Whether two frames differ by more than their exposure. The earlier one must not be blank."""
    strength = detail.std()
    return bool((detail - earlier * (strength / earlier.std())).std() > NOISE + SHAKE * strength)
