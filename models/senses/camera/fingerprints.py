"""The kNN baseline's camera features: each camera's newest embedding, side by side."""

import numpy as np

from firmware_bridge.readings import Images
from models.recording import Recording
from models.senses.camera.backbone import Backbone
from models.senses.camera.views import Describer, unit
from models.senses.sense import SenseModel

KEPT_SHARE = 0.25  # of each column's description, which begins with its most telling numbers


def fingerprints(model: SenseModel, take: Recording) -> tuple[np.ndarray, np.ndarray]:
    names = model.settings["cameras"]
    cameras = [frames for frames in take.of(Images) if frames.name in names or len(names) == 1]
    if not cameras:
        return np.empty(0), np.empty((0, 0))
    backbone = Backbone(model.networks["backbone"])
    describe = Describer(model.arrays["usual"], model.arrays["projection"])
    times = max(cameras, key=len).t
    size = round(KEPT_SHARE * describe.projection.shape[1])
    rows = np.zeros((len(times), len(names), backbone.shape[1] // 2, size), np.float32)
    for frames in cameras:
        descriptions = np.array([describe(backbone(rgb))[:, :size] for rgb in frames.rgb])
        column_pairs = unit(descriptions[:, ::2] + descriptions[:, 1::2])
        newest = np.maximum(np.searchsorted(frames.t, times, side="right") - 1, 0)
        rows[:, names.index(frames.name) if len(names) > 1 else 0] = column_pairs[newest]
    return times, rows.reshape(len(times), -1)
