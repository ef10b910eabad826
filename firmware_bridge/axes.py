"""From a sensor's axes to the body's."""

import math

import numpy as np

from firmware_bridge.readings import Mount


def body_from_sensor(vectors: np.ndarray, mount: Mount) -> np.ndarray:
    """Turns (n, 3) vectors by `mount.yaw` about the sensor's z axis. Any tilt stays in them."""
    if not mount.yaw:
        return vectors
    cos, sin = math.cos(mount.yaw), math.sin(mount.yaw)
    x, y, z = vectors.T
    return np.column_stack([cos * x - sin * y, sin * x + cos * y, z])
