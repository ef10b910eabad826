"""A new device and a new sense, written by the recipes in docs/architecture.md.

The device is a UWB tag that prints "x y" lines in the site's frame, moved by an unknown offset.
"""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from models.senses.evidence import SpreadEvidence

from firmware_bridge.device import Chunk, Device, Settings
from firmware_bridge.readings import Reading
from models.senses.sense import Sense, SenseModel

PERIOD_S = 0.1


@dataclass(slots=True, kw_only=True, eq=False)
class Tag(Reading):
    ROWS = ("xy",)
    xy: np.ndarray


class TagDecoder:
    def __init__(self, settings):
        self.dropped, self.settings = Counter(), settings

    def decode(self, chunk):
        xy = np.array([chunk.data.split()], float)
        return [Tag(t=np.array([chunk.t]), name=self.settings.name, xy=xy)]


def read_log(settings, file, start, dropped):
    for number, line in enumerate(file.read_bytes().splitlines()):
        yield Chunk((start or 0) + number * PERIOD_S, line)


DEVICE = Device(title="a tag's log", settings=Settings, decoder=TagDecoder, read_log=read_log)


class TagSense(Sense):
    reads = (Tag,)

    def __init__(self, model):
        self.name, self.sensors = model.settings["name"], (model.settings["name"] or "tag",)
        self.offset, self.scale_m = np.array(model.settings["offset"]), model.settings["scale_m"]
        self.newest, self.pool = None, []

    def hear(self, reading):
        if reading.name == self.name:
            self.newest = reading[-1:]

    def has_changed(self):
        if self.newest is None or not self.pool:
            return None
        return bool(np.linalg.norm(self.newest.xy[0] - np.mean(self.pool, axis=0)) > 5 * self.scale_m)

    def empty_pool(self):
        self.pool = []

    def observe(self, standing, focus):
        if self.newest is None:
            return None
        newest, self.newest = self.newest, None
        self.pool = [*self.pool[-99:], newest.xy[0]]
        position = (np.mean(self.pool, axis=0) if standing else newest.xy[0]) - self.offset
        return SpreadEvidence(
            newest.t[0], position, self.scale_m, site_area=400, novelty=np.abs(position).max() / 40
        )


def fit(recordings, job):
    errors = np.concatenate(
        [tag.xy - take.pose_at(tag.t)[:, :2] for take in recordings for tag in take.of(Tag)]
    )
    offset, scale_m = np.nanmean(errors, axis=0).tolist(), np.nanstd(errors, axis=0).mean().item()
    return SenseModel(
        "tag", {"name": "", "offset": offset, "scale_m": scale_m}, layout={"tag": {"": "x and y"}}
    )


def fingerprint_model(recordings, job):
    return SenseModel("tag", {})


def fingerprints(model, take):
    (tag,) = take.of(Tag)
    return tag.t, tag.xy
