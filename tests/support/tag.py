"""A new device and a new sense, written by the recipes in docs/architecture.md.

The device is a UWB tag that prints "x y" lines in the site's frame, moved by an unknown offset.
"""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from firmware_bridge.device import Chunk, Device, Settings
from firmware_bridge.readings import Reading
from models.senses.sense import Persistence, Sense, SenseModel, add_rows
from models.senses.shapes import Spread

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
    search_density = 100.0
    persistence = Persistence(distance_m=0.0, time_s=PERIOD_S)

    def __init__(self, model, site):
        self.name, self.sensors = model.settings["name"], (model.settings["name"] or "tag",)
        self.offset, self.scale_m = np.array(model.settings["offset"]), model.settings["scale_m"]
        self.site, self.telling_m, self.heard = site, 5 * self.scale_m, {}

    def hear(self, reading):
        if reading.name == self.name:
            add_rows(self.heard, 0, reading.t, reading.xy - self.offset)

    def take_features(self, now):
        heard, self.heard = self.heard, {}
        return heard

    def differ(self, newest, pooled):
        return bool(np.linalg.norm(newest[0] - pooled[0]) > self.telling_m)

    def measure(self, window):
        position = window.features[0]
        novelty = np.abs(self.site.atlas.on_own_floor(position[None])).max() / 40
        return Spread(position, self.scale_m, self.site, novelty)


def fit(recordings, job):
    errors = np.concatenate(
        [tag.xy - take.pose_at(tag.t)[:, :2] for take in recordings for tag in take.of(Tag)]
    )
    offset, scale_m = np.nanmean(errors, axis=0).tolist(), np.nanstd(errors, axis=0).mean().item()
    settings = {"name": "", "offset": offset, "scale_m": scale_m}
    return [SenseModel("tag", settings, layout={"tag": {"": "x and y"}})]


def fingerprint_model(recordings, job):
    return SenseModel("tag", {})


def fingerprints(model, take):
    (tag,) = take.of(Tag)
    return tag.t, tag.xy
