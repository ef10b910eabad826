"""The camera sense: each camera's newest frame is matched against the surveyed views."""

import math
from collections.abc import Hashable

import msgspec
import numpy as np

from firmware_bridge.readings import Images, Mount, Reading
from models.senses.camera.detail import detail_of, differs, is_blank
from models.senses.camera.fingerprints import recalling
from models.senses.camera.model import CameraSettings
from models.senses.camera.sightings import Sighting, ViewMeasurement
from models.senses.camera.views import Describer, Matches, Views, best_matches, unit
from models.senses.sense import FeatureRows, Features, Focus, Persistence, Sense, SenseModel, Window
from models.site.prior import Site

# A frame is compared with every view this near the focus, and with an ever-changing sample of the others.
NEAR_M = 1.5
SAMPLE_WHILE_TRACKING, SAMPLE_WHILE_SEARCHING = 1000, 32_000
CONTRAST_KEPT = 0.8  # of its mean, after one independent view


class CameraSense(Sense):
    """Each camera is a channel. Its features are a frame's description, and then its detail."""

    sensors = ("camera",)
    reads = (Images,)
    persistence = Persistence(distance_m=0.25, time_s=1.0)
    telling_m = 0.2
    search_density = 100.0

    def __init__(self, model: SenseModel, site: Site) -> None:
        self._settings, self._site = msgspec.convert(model.settings, CameraSettings), site
        describer = Describer(model.arrays["usual"], model.arrays["projection"])
        self._describe = recalling(model.networks["backbone"], describer)
        self._views = Views(model.arrays["columns"], model.arrays["poses"])
        self._split = self._views.columns[0].size
        self._heard: FeatureRows = {}
        self._mounts: dict[Hashable, Mount] = {}
        self._seeing: dict[Hashable, float] = {}  # the cameras that are not covered, with their newest times
        self._changing: set[Hashable] = set()
        self._matched: dict[Hashable, tuple[np.ndarray, Matches]] = {}
        self._window = Window({})
        self._searches = 0
        self._contrast = self._contrast_count = 0.0

    def hear(self, reading: Reading) -> None:
        assert isinstance(reading, Images)
        name, t, rgb = reading.name, reading.t.item(-1), reading.rgb[-1]
        if t <= self._seeing.get(name, -math.inf):
            return
        if is_blank(detail := detail_of(rgb)):
            self._seeing.pop(name, None)
            self._heard.pop(name, None)
            return
        row = np.concatenate([self._describe(rgb).ravel(), detail.ravel()])
        self._heard[name], self._seeing[name], self._mounts[name] = (
            (reading.t[-1:], row[None]),
            t,
            reading.mount,
        )
        if self._window.advance:  # it will be asked about this very frame, so keep that work out of the fix
            self._matches(name, row, self._window.focus)

    def take_features(self, now: float) -> FeatureRows:
        heard, self._heard = self._heard, {}
        return heard

    def differ(self, newest: Features, pooled: Features) -> bool:
        """Most cameras must agree: one alone may be watching somebody walk by."""
        self._changing -= newest.keys()
        self._changing |= {
            n for n, row in newest.items() if differs(row[self._split :], pooled[n][self._split :])
        }
        live = self._live()
        return 2 * len(self._changing & live) > len(live)

    def measure(self, window: Window) -> ViewMeasurement:
        self._window = window
        sightings = [
            Sighting(self._matches(name, row, window.focus), self._settings.geometry, self._mounts[name])
            for name, row in window.features.items()
        ]
        similarity, contrast = np.mean(
            [(s.matches.similarity.max(), s.matches.contrast) for s in sightings], axis=0
        )
        # A surveyed place has dull views and an unsurveyed one lucky ones, so only a few together tell.
        new, kept = (window.advance, CONTRAST_KEPT**window.advance) if window.advance else (1.0, 0.0)
        self._contrast_count = kept * self._contrast_count + new
        self._contrast += (min(contrast, 1) - self._contrast) * new / self._contrast_count
        novelty = self._settings.novelty(float(similarity))
        share = 1 / math.sqrt(max(len(self._live()), 1)) if window.advance else 1.0
        return ViewMeasurement(
            sightings, self._site.area, share, novelty, self._settings.dullness(self._contrast)
        )

    def _live(self) -> set[Hashable]:
        newest_t = max(self._seeing.values(), default=0.0)
        return {name for name, t in self._seeing.items() if newest_t - t < 3 * self.period_s}

    def _matches(self, name: Hashable, row: np.ndarray, focus: Focus | None) -> Matches:
        description = row[: self._split].astype(np.float32)
        if name not in self._matched or not np.array_equal(description, self._matched[name][0]):
            among, stands_for = self._candidates(focus)
            similarities = self._views.compare(
                unit(description.reshape(self._views.columns.shape[1:])), among
            )
            self._matched[name] = (
                description,
                best_matches(similarities, self._views.poses[among], stands_for),
            )
        return self._matched[name][1]

    def _candidates(self, focus: Focus | None) -> tuple[np.ndarray, np.ndarray]:
        """Some views, and the number that each stands for."""
        poses = self._views.poses
        stride = math.ceil(len(poses) / (SAMPLE_WHILE_TRACKING if focus else SAMPLE_WHILE_SEARCHING))
        self._searches += 1
        stands_for = np.zeros(len(poses), np.float32)
        stands_for[self._searches % stride :: stride] = stride
        if focus:
            squared = (poses[:, 0] - focus.x) ** 2 + (poses[:, 1] - focus.y) ** 2
            stands_for[squared < (focus.radius + NEAR_M) ** 2] = 1
        (among,) = stands_for.nonzero()
        return among, stands_for[among]
