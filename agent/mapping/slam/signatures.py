"""What a take sensed of its surroundings, cut down to what recognising a place needs."""

import zlib
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from firmware_bridge.readings import Csi, Images, Magnetic, Rssi
from models.motion.inertial import levelled_field
from models.recording import Recording
from models.senses.radio.fingerprints import all_strengths
from models.senses.radio.links import QUANTITIES, slow_features
from models.senses.radio.scans import ZERO_DBM
from models.senses.radio.sense import Levels
from models.training.cells import group_means

STRENGTHS, CSI = "signal strengths", "CSI"
FIELD_SMOOTHING_S = 0.15
THUMBNAIL = (4, 5)  # rows and columns, so coarse that a step aside hardly changes it


class Thumbnails(NamedTuple):
    yaw: float  # of the camera
    t: np.ndarray
    rows: np.ndarray


@dataclass(frozen=True)
class Scenery:
    field: Magnetic | None  # levelled; None too if nothing tells which way the sensor faced
    radio: dict[str, Levels]  # by sense; a quantity has one number in every take
    views: list[Thumbnails]

    def field_at(self, t: np.ndarray) -> np.ndarray:
        """(..., 3) µT along the body's axes; NaN outside the recording."""
        if self.field is None:
            return np.full((*t.shape, 3), np.nan)
        return np.stack([np.interp(t, self.field.t, ut, np.nan, np.nan) for ut in self.field.field_ut.T], -1)


def scenery_of(take: Recording, has_heading: bool) -> Scenery:
    radio = {}
    if take.of(Rssi):
        strengths = all_strengths(take)
        radio[STRENGTHS] = Levels(strengths.t, strengths.address, np.maximum(strengths.dbm - ZERO_DBM, 1.0))
    if links := [_slow_features(link) for link in take.of(Csi)]:
        radio[CSI] = Levels(*map(np.concatenate, zip(*links, strict=True)))
    field = _smoothed(levelled_field(take)) if take.of(Magnetic) and has_heading else None
    return Scenery(field, radio, [_thumbnails(frames) for frames in take.of(Images)])


def _smoothed(field: Magnetic) -> Magnetic:
    half = int(FIELD_SMOOTHING_S / 2 * len(field) / (np.ptp(field.t) + FIELD_SMOOTHING_S))
    smooth = uniform_filter1d(field.field_ut.astype(float), 2 * half + 1, axis=0, mode="nearest")
    return Magnetic(t=field.t, field_ut=smooth, mount=field.mount)


def _slow_features(link: Csi) -> Levels:
    """Means over each second. A quantity's number tells its link, and its remainder the feature."""
    _, second = np.unique(np.floor(link.t), return_inverse=True)
    rows = np.column_stack([link.t, slow_features(np.ascontiguousarray(link.h))])
    means = group_means(rows, second, second.max() + 1)
    quantity = QUANTITIES * zlib.crc32(link.name.encode()) + np.arange(QUANTITIES)
    return Levels(means[:, 0].repeat(QUANTITIES), np.tile(quantity, len(means)), means[:, 1:].ravel())


def _thumbnails(frames: Images) -> Thumbnails:
    """Each is divided by its brightness, which the exposure sets."""
    (rows, columns), (count, height, width, _) = THUMBNAIL, frames.rgb.shape
    blocks = frames.rgb.reshape(count, rows, height // rows, columns, width // columns, 3)[:, :, ::3, :, ::4]
    small = blocks.mean(axis=(2, 4), dtype=np.float32).reshape(count, -1)
    return Thumbnails(frames.mount.yaw, frames.t, small / (small.mean(axis=1, keepdims=True) + 1))
