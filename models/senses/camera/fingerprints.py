"""Describing recorded pictures, and the kNN baseline's features: each camera's newest, side by side."""

from collections.abc import Callable, Iterable
from functools import lru_cache

import numpy as np

from firmware_bridge.readings import Images
from models.recording import Recording
from models.senses.camera.backbone import Backbone
from models.senses.camera.views import Describer, unit
from models.senses.sense import SenseModel

KEPT_SHARE = 0.25  # of each column's description, which begins with its most telling numbers


def descriptions(pictures: Iterable[np.ndarray], network: bytes, describe: Describer) -> np.ndarray:
    """A training meets each picture for every fold and baseline, so the network's answers are remembered."""
    describe_picture, known = recalling(network, describe), _known(network, describe.projection.tobytes())
    return np.array([known.setdefault(hash(rgb.tobytes()), describe_picture(rgb)) for rgb in pictures])


def recalling(network: bytes, describe: Describer) -> Callable[[np.ndarray], np.ndarray]:
    """Describes a picture. Training's replays recall what its fits remembered, and an agent finds nothing."""
    backbone, known = Backbone(network), _known(network, describe.projection.tobytes())

    def describe_picture(rgb: np.ndarray) -> np.ndarray:
        recalled = known.get(hash(rgb.tobytes())) if known else None
        return describe(backbone(rgb)) if recalled is None else recalled

    return describe_picture


@lru_cache(maxsize=1)
def _known(network: bytes, projection: bytes) -> dict[int, np.ndarray]:
    return {}


def fingerprints(model: SenseModel, take: Recording) -> tuple[np.ndarray, np.ndarray]:
    names = model.settings["cameras"]
    cameras = [frames for frames in take.of(Images) if frames.name in names or len(names) == 1]
    if not cameras:
        return np.empty(0), np.empty((0, 0))
    describe = Describer(model.arrays["usual"], model.arrays["projection"])
    times = max(cameras, key=len).t
    size = round(KEPT_SHARE * describe.projection.shape[1])
    rows = np.zeros((len(times), len(names), describe.usual.shape[1] // 2, size), np.float32)
    for frames in cameras:
        columns = descriptions(frames.rgb, model.networks["backbone"], describe)[..., :size]
        column_pairs = unit(columns[:, ::2] + columns[:, 1::2])
        newest = np.maximum(np.searchsorted(frames.t, times, side="right") - 1, 0)
        rows[:, names.index(frames.name) if len(names) > 1 else 0] = column_pairs[newest]
    return times, rows.reshape(len(times), -1)
