"""The path between two waypoints."""

import math
from typing import NamedTuple

import numpy as np

from firmware_bridge.errors import UserError
from models.site.poses import interpolate, wrap

LABELS_HZ = 20.0
MAX_SPEED_M_S = 3.0
MAX_ODOMETRY_GAP_S = 1.0
# Wheels may disagree with the waypoints by this much: for drift, and for a mark made beside the spot.
DRIFT_SHARE, MISS_M = 0.15, 0.4
SHORTEST_CHORD_M = 0.5  # a shorter one cannot say which way the wheels' frame is turned


class Mark(NamedTuple):
    t: float
    x: float
    y: float


class Leg(NamedTuple):
    t: np.ndarray
    pose: np.ndarray  # (n, 3); the heading is NaN at an even pace
    by: str


def leg_between(start: Mark, end: Mark, odometry: np.ndarray) -> Leg:
    """`odometry` has rows of t, x, y, heading, oldest first. Raises UserError if the leg is not credible."""
    duration_s = end.t - start.t
    t = np.linspace(start.t, end.t, math.ceil(duration_s * LABELS_HZ) + 1)
    origin, chord = complex(start.x, start.y), complex(end.x - start.x, end.y - start.y)
    if abs(chord) >= MAX_SPEED_M_S * duration_s:
        raise UserError(f"{abs(chord):.1f} m in {duration_s:.1f} s is too fast to be true")

    wheels = _wheels_at(t, odometry)
    if wheels is not None:
        driven = (wheels[:, 0] - wheels[0, 0]) + 1j * (wheels[:, 1] - wheels[0, 1])
        if abs(abs(driven[-1]) - abs(chord)) > MISS_M + DRIFT_SHARE * abs(chord):
            raise UserError(
                f"the waypoints are {abs(chord):.1f} m apart, but odometry says {abs(driven[-1]):.1f} m"
            )
        if min(abs(chord), abs(driven[-1])) >= SHORTEST_CHORD_M:
            turn = chord / driven[-1]  # and stretch, so that the wheels' path ends on the waypoint
            place = origin + turn * driven
            heading = wrap(wheels[:, 2] + np.angle(turn))
            return Leg(t, np.column_stack([place.real, place.imag, heading]), "odometry")
        if np.abs(driven).max() > 2 * SHORTEST_CHORD_M:
            raise UserError("it ends where it began; a loop needs a waypoint on the way")

    place = origin + chord * (t - start.t) / duration_s
    return Leg(t, np.column_stack([place.real, place.imag, np.full(len(t), np.nan)]), "an even pace")


def _wheels_at(t: np.ndarray, odometry: np.ndarray) -> np.ndarray | None:
    """None unless odometry covers these times. The message for the last instant may still be on its way."""
    times = odometry[:, 0]
    if not len(times) or times[0] > t[0] + MAX_ODOMETRY_GAP_S or times[-1] < t[-1] - MAX_ODOMETRY_GAP_S:
        return None
    wheels = interpolate(
        times, odometry[:, 1:], t.clip(times[0], times[-1]), np.diff(times) <= MAX_ODOMETRY_GAP_S
    )
    return wheels if np.isfinite(wheels).all() else None
