"""The camera sense: each camera's newest frame is matched against the surveyed views."""

import math
from collections import deque
from dataclasses import dataclass, field

import msgspec
import numpy as np
from msgspec.structs import replace

from firmware_bridge.readings import Images, Mount, Reading
from models.senses.camera.backbone import Backbone
from models.senses.camera.detail import detail_of, differs, is_blank
from models.senses.camera.evidence import Sighting, ViewEvidence
from models.senses.camera.model import CameraSettings
from models.senses.camera.views import Describer, Matches, Views, best_matches, likeness, unit
from models.senses.sense import Focus, Sense, SenseModel

SHARED_ERROR_S = 1.0  # a camera's frames within this time count as one
POOL_FRAMES = 8  # more frames of a standing camera add nothing
NOVELTY_FRAMES = 8
NOVELTY_MEMORY_S = 3.0
TURN_RAD_PER_S = 0.5  # blurs the direction of frames that are weighed together but were not taken together

# A frame is compared with every view this near the focus, and with an ever-changing sample of the others.
NEAR_M = 1.5
SAMPLE_WHILE_TRACKING, SAMPLE_WHILE_SEARCHING = 1000, 8000


@dataclass
class Camera:
    mount: Mount
    t: float
    newest: np.ndarray  # a description
    anchor: np.ndarray  # the detail at the last change, so that a slow creep adds up
    news: float = 1.0  # the share of the newest frame's evidence that earlier frames have not given
    is_new: bool = True
    is_covered: bool = False
    is_changing: bool = False
    pool: list[np.ndarray] = field(default_factory=list)
    matches: Matches | None = None  # of the pool


class CameraSense(Sense):
    sensors = ("camera",)
    reads = (Images,)

    def __init__(self, model: SenseModel) -> None:
        self._settings = msgspec.convert(model.settings, CameraSettings)
        self._backbone = Backbone(model.networks["backbone"])
        self._describe = Describer(model.arrays["usual"], model.arrays["projection"])
        self._views = Views(model.arrays["columns"], model.arrays["poses"])
        self._cameras: dict[str, Camera] = {}
        self._recent: deque[tuple[float, float]] = deque(maxlen=NOVELTY_FRAMES)  # t, best similarity
        self._focus: Focus | None = None
        self._searches = 0

    def hear(self, reading: Reading) -> None:
        assert isinstance(reading, Images)
        t, rgb, camera = float(reading.t[-1]), reading.rgb[-1], self._cameras.get(reading.name)
        if camera and t <= camera.t:
            return
        if is_blank(detail := detail_of(rgb)):
            if camera:
                camera.is_covered, camera.is_new, camera.pool = True, False, []
            return
        description = self._describe(self._backbone(rgb))
        if camera is None:
            camera = self._cameras[reading.name] = Camera(reading.mount, t, description, detail)
        else:
            camera.is_changing, camera.news = differs(detail, camera.anchor), 0.0
        if camera.is_changing:
            steps = max(1 - likeness(description, camera.newest), 0.0) / self._settings.step_change
            camera.news = min(steps, (t - camera.t) / SHARED_ERROR_S, 1.0)
            camera.anchor, camera.pool = detail, []
        camera.t, camera.newest, camera.is_new, camera.is_covered = t, description, True, False
        # Matching now, about the last focus, keeps the work out of the fix.
        self._add_to_pool(camera)

    def has_changed(self) -> bool | None:
        """Most cameras must agree: one alone may be watching somebody walk by."""
        live = self._live()
        if not any(camera.is_new for camera in live):
            return None
        return 2 * sum(camera.is_changing for camera in live) > len(live)

    def empty_pool(self) -> None:
        for camera in self._cameras.values():
            if not camera.is_new:
                camera.pool = []
            elif len(camera.pool) != 1:
                camera.pool = []
                self._add_to_pool(camera)

    def observe(self, standing: bool, focus: Focus | None) -> ViewEvidence | None:
        self._focus, live = focus, self._live()
        fresh = [camera for camera in live if camera.is_new]
        if not fresh:
            return None
        for camera in fresh:
            assert camera.matches
            self._recent.append((camera.t, float(camera.matches.similarity.max())))
        if standing:
            t = max(camera.t for camera in fresh)
            sightings = [
                Sighting(camera.matches, self._settings.geometry, camera.mount)
                for camera in live
                if camera.pool and camera.matches
            ]
        else:
            t = sum(camera.t for camera in fresh) / len(fresh)
            sightings = [self._in_passing(camera, t, len(live)) for camera in fresh]
        for camera in fresh:
            camera.is_new = False
        newest_t = max(camera.t for camera in fresh)
        best = np.mean(
            [similarity for when, similarity in self._recent if newest_t - when < NOVELTY_MEMORY_S]
        )
        return ViewEvidence(t, sightings, self._settings.site.area, self._settings.novelty(float(best)))

    def _live(self) -> list[Camera]:
        seeing = [camera for camera in self._cameras.values() if not camera.is_covered]
        newest_t = max((camera.t for camera in seeing), default=0.0)
        return [camera for camera in seeing if newest_t - camera.t < self.stale_after_s]

    def _add_to_pool(self, camera: Camera) -> None:
        if len(camera.pool) < POOL_FRAMES:
            camera.pool.append(camera.newest)
            among = self._candidates(self._focus)
            similarities = self._views.compare(unit(np.sum(camera.pool, axis=0)), among)
            camera.matches = best_matches(similarities, self._views.poses[among])

    def _candidates(self, focus: Focus | None) -> np.ndarray:
        poses = self._views.poses
        if focus:
            chosen = (poses[:, 0] - focus.x) ** 2 + (poses[:, 1] - focus.y) ** 2 < (
                focus.radius + NEAR_M
            ) ** 2
        else:
            chosen = np.zeros(len(poses), bool)
        stride = math.ceil(len(poses) / (SAMPLE_WHILE_TRACKING if focus else SAMPLE_WHILE_SEARCHING))
        self._searches += 1
        chosen[self._searches % stride :: stride] = True
        return np.flatnonzero(chosen)

    def _in_passing(self, camera: Camera, t: float, cameras: int) -> Sighting:
        """Cameras share some of their error too, since all are beside the same surveyed route."""
        assert camera.matches
        geometry = self._settings.geometry
        aim_rad = math.hypot(geometry.aim_rad, TURN_RAD_PER_S * (camera.t - t))
        return Sighting(
            camera.matches, replace(geometry, aim_rad=aim_rad), camera.mount, camera.news / math.sqrt(cameras)
        )
