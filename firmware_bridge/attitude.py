"""How an inertial sensor lies, from its mean acceleration, which points up."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from firmware_bridge.logs.units import GRAVITY_RANGE_M_S2

LEVEL_DEG = 3.0  # an accelerometer's own bias is worth up to this much
SIDE_DEG = (70.0, 110.0)
UPSIDE_DOWN_DEG = 160.0


def tilt_deg(acceleration: np.ndarray) -> float:
    """The angle from the sensor's z axis to up. NaN if gravity has been taken out of the acceleration."""
    x, y, z = acceleration
    if math.hypot(x, y, z) < GRAVITY_RANGE_M_S2[0]:
        return math.nan
    return math.degrees(math.atan2(math.hypot(x, y), z))


def describe_tilts(tilts_deg: Sequence[float]) -> str:
    """As in "the sensor is ...". There is a tilt for each take, and the takes may differ."""
    alike = defaultdict(list)
    for tilt in tilts_deg:
        alike[_wording(tilt)].append(tilt)
    return ", ".join(
        wording.format(np.median(tilts)) + f" in {len(tilts)} of {len(tilts_deg)} takes" * (len(alike) > 1)
        for wording, tilts in sorted(alike.items(), key=lambda item: -len(item[1]))
    )


def _wording(tilt: float) -> str:
    if math.isnan(tilt):
        return "of unknown attitude (its acceleration lacks gravity)"
    if tilt < LEVEL_DEG:
        return "level"
    if SIDE_DEG[0] <= tilt <= SIDE_DEG[1]:
        return "on its side"
    return "upside down" if tilt > UPSIDE_DOWN_DEG else "tilted by {:.0f}°"
