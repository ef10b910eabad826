"""Describing a view by its columns, and finding the surveyed views that look like it.

A turn moves the scene from column to column, so views are compared at every shift. The best tells the turn.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from firmware_bridge.errors import UserError

MAX_SHIFT = 5  # columns: half the picture
SHIFTS = np.arange(-MAX_SHIFT, MAX_SHIFT + 1)
MATCHES = 2048  # in rows of like corridors, the right view may be the thousandth best
VIEWS_AT_ONCE = 512  # so many fit the processor's cache as floats
OTHER_PLACE_M = 2.0
INT8_SCALE = 127


def by_column(features: np.ndarray) -> np.ndarray:
    """(..., rows, columns, channels) as (..., columns, rows × channels)."""
    return features.swapaxes(-3, -2).reshape(*features.shape[:-3], features.shape[-2], -1)


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)


@dataclass(frozen=True)
class Describer:
    """From a backbone's features to one short unit vector for each column."""

    usual: (
        np.ndarray
    )  # the survey's mean features: the lens's rim, the robot's own body, any floor and ceiling
    projection: np.ndarray  # (rows × channels, size)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return unit(by_column(features - self.usual) @ self.projection)


class Matches(NamedTuple):
    """In the order of x, so that those near a pose are quickly found."""

    poses: np.ndarray  # (..., matches, 3) where each surveyed view was taken, and its direction or NaN
    similarity: np.ndarray  # (..., matches)
    shift: np.ndarray  # (..., matches) columns by which the scene lies further right than it was surveyed
    contrast: float = math.inf  # by which the best beats every view of another place
    stands_for: np.ndarray | float = 1.0  # views, if it was drawn in a sample


@dataclass(frozen=True)
class Views:
    """The surveyed views, whichever camera took them."""

    columns: np.ndarray  # (views, columns, size) int8
    poses: np.ndarray  # (views, 3)

    def __post_init__(self) -> None:
        if self.columns.ndim != 3 or self.poses.shape != (len(self.columns), 3):
            raise UserError("The bundle's table of views is inconsistent. Train it again.")

    def compare(self, description: np.ndarray, among: np.ndarray | None = None) -> np.ndarray:
        """The similarity at each shift: (shifts, views)."""
        count = len(description)
        padded = np.pad(description, ((MAX_SHIFT, MAX_SHIFT), (0, 0)))
        shifted = padded[MAX_SHIFT + SHIFTS[:, None] + np.arange(count)].reshape(len(SHIFTS), -1)
        # The root of the overlap makes chance similarities equally large at every shift.
        shifted /= INT8_SCALE * np.sqrt(count * (count - np.abs(SHIFTS)))[:, None]
        table = self.columns.reshape(-1, description.size)
        among = np.arange(len(table)) if among is None else among
        parts = np.split(among, range(VIEWS_AT_ONCE, len(among), VIEWS_AT_ONCE))
        return np.hstack([shifted @ table[part].astype(np.float32).T for part in parts])


def best_matches(
    similarities: np.ndarray, poses: np.ndarray, stands_for: np.ndarray | float = 1.0, most: int = MATCHES
) -> Matches:
    """The likeliest views, from `Views.compare`. A parabola through the peak refines each shift."""
    count = min(most, len(poses))
    highest = similarities.max(axis=0)
    best, first = np.argpartition(highest, -count)[-count:], highest.argmax()
    best = best[poses[best, 0].argsort()]
    is_other = np.hypot(*(poses[:, :2] - poses[first, :2]).T) > OTHER_PLACE_M
    contrast = float(highest[first] - highest[is_other].max(initial=-np.inf))
    peak = similarities[:, best].argmax(axis=0)
    inner = peak.clip(1, len(SHIFTS) - 2)
    left, middle, right = (similarities[inner + step, best] for step in (-1, 0, 1))
    fraction = np.where(peak == inner, (right - left) / np.maximum(2 * (2 * middle - left - right), 1e-6), 0)
    shift, stands_for = SHIFTS[peak] + fraction, np.broadcast_to(stands_for, len(poses))[best]
    return Matches(poses[best], similarities[peak, best], shift, contrast, stands_for)
