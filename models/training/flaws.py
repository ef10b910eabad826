"""Flaws that one take may have, and that must not spoil the whole survey. Each is named."""

import logging
from dataclasses import replace

import numpy as np
from scipy.ndimage import median_filter

from firmware_bridge.errors import UserError
from firmware_bridge.readings import Odometry
from models.motion.path import Path
from models.recording import Recording
from models.site.prior import thinned

log = logging.getLogger(__name__)

MAX_FLOOR_M = 2000.0  # across
MAX_AREA_M2, AREA_SQUARE_M = 500_000, 10.0
# A label is wrong if it is further from the running median than the body gets in half that time.
MEDIAN_OVER_S, LEAST_STRAY_M = 4.0, 0.3


def refuse_far_labels(recordings: list[Recording]) -> None:
    area = 0.0
    for floor in np.unique(np.concatenate([take.floors for take in recordings])).tolist():
        own = {take: take.positions[take.floors == floor] for take in recordings if floor in take.floors}
        # With two takes, the one that is nearer the origin is likelier to be right.
        middles = [np.median(positions, axis=0) for positions in own.values()]
        middle = np.median(middles if len(middles) > 2 else [min(middles, key=np.linalg.norm)], axis=0)
        for take, positions in own.items():
            distances = np.linalg.norm(positions - middle, axis=1)
            if distances.max() > MAX_FLOOR_M / 2:
                x, y = positions[distances.argmax()]
                raise UserError(
                    f"The take {take} has a label at ({x:g}, {y:g}), {distances.max():.0f} m from the rest, "
                    f"and a floor spans at most {MAX_FLOOR_M:.0f} m. Correct it, or remove the take."
                )
        area += len(thinned(np.concatenate(list(own.values())), AREA_SQUARE_M)) * AREA_SQUARE_M**2
    if area > MAX_AREA_M2:
        raise UserError(
            f"The survey covers {area:.0f} m², and a bundle holds {MAX_AREA_M2}. "
            "Give each building its own survey."
        )


def without_flaws(take: Recording) -> Recording:
    """Stray labels are set aside, and resets of odometry are bridged."""
    return _bridged(_without_strays(take))


def _without_strays(take: Recording) -> Recording:
    if take.truth is None:
        return take
    t, positions, is_stray = take.truth.t, take.positions, np.zeros(len(take.truth), bool)
    for rows in np.split(np.arange(len(t)), np.flatnonzero(~take.is_joined) + 1):
        if len(rows) >= 5:
            period_s = max(float(np.median(np.diff(t[rows]))), 1e-3)
            size = min(max(round(MEDIAN_OVER_S / period_s), 5), len(rows)) | 1
            median = np.column_stack([median_filter(axis, size, mode="mirror") for axis in positions[rows].T])
            fast_m = np.quantile(np.linalg.norm(np.diff(median, axis=0), axis=1), 0.9) * size / 2
            is_stray[rows] = np.linalg.norm(positions[rows] - median, axis=1) > LEAST_STRAY_M + fast_m
    if not is_stray.any():
        return take
    count, first_t = int(is_stray.sum()), t[is_stray][0]
    labels = f"its label at {first_t:g} s is" if count == 1 else f"{count} labels, from {first_t:g} s on, are"
    log.warning("%s: %s far off its path, and set aside.", take, labels)
    return replace(take, truth=take.truth[~is_stray])


def _bridged(take: Recording) -> Recording:
    readings = list(take.readings)
    for number, reading in enumerate(readings):
        if isinstance(reading, Odometry) and (resets := (path := Path(history_s=np.inf)).hear(reading)):
            times = ", ".join(f"{t:g}" for t in resets[:3]) + ", …" * (len(resets) > 3)
            log.warning("%s: odometry was reset at %s s. The jump is set aside.", take, times)
            readings[number] = replace(reading, t=np.array(path.t), pose=np.array(path.poses))
    return take if readings == take.readings else replace(take, readings=readings)
