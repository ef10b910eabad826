"""Four cameras, which send JPEG."""

from collections.abc import Callable

import cv2
import numpy as np

from firmware_bridge.device import Chunk
from firmware_bridge.devices.camera.settings import YAW_BY_NAME, CameraSettings
from firmware_bridge.simulator.sensor import Outing, Sensor

JPEG_QUALITY = 80

# An RGB picture, given the time, x, y, heading and a source of noise.
Photograph = Callable[[float, float, float, float, np.random.Generator], np.ndarray]


class Camera(Sensor):
    def __init__(self, outing: Outing, name: str, photograph: Photograph) -> None:
        settings = CameraSettings(name=name)
        super().__init__(outing, "camera", settings, settings.rate_hz)
        self._photograph = photograph
        self.first_s = self.uniform.random() / self.rate_hz  # USB cameras are not in step

    def sample(self, ticks: np.ndarray) -> list[Chunk]:
        t = self.first_s + ticks / self.rate_hz
        chunks = []
        for when, (x, y, heading) in zip(t.tolist(), self.path.pose(t), strict=True):
            rgb = self._photograph(when, x, y, heading + self.settings.mount.yaw, self.normal)
            bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
            chunks.append(
                Chunk(when, cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes())
            )
        return chunks


def four_cameras(outing: Outing, photograph: Photograph) -> list[Camera]:
    return [Camera(outing, name, photograph) for name in YAW_BY_NAME]
