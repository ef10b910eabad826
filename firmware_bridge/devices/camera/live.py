"""A V4L2 camera, on a thread of its own, because any call into the driver may block for ten seconds."""

import threading
import time
from collections import Counter

import cv2

from firmware_bridge.device import Chunk
from firmware_bridge.devices.camera.pacing import Pacer
from firmware_bridge.devices.camera.paths import NO_FRAMES, find_camera
from firmware_bridge.devices.camera.pictures import UNREADABLE, encode_picture
from firmware_bridge.devices.camera.settings import CameraSettings
from firmware_bridge.errors import UserError
from firmware_bridge.origin import Origin

MJPG = cv2.VideoWriter.fourcc(*"MJPG")
# Small frames leave USB bandwidth for other cameras. A slower stream would allow long, blurred exposures.
STREAM = {
    cv2.CAP_PROP_FOURCC: MJPG,
    cv2.CAP_PROP_FRAME_WIDTH: 320,
    cv2.CAP_PROP_FRAME_HEIGHT: 240,
    cv2.CAP_PROP_FPS: 15,
}
WARM_UP_FRAMES = 8  # while the exposure settles
STALL_S = 5.0
CLOSE_WAIT_S = 0.5


class Camera:
    def __init__(self, settings: CameraSettings) -> None:
        self.dropped: Counter[str] = Counter()
        self._path = find_camera(settings.path)
        self.origin = Origin(f"the camera at {self._path}")
        self._pacer = Pacer(settings.rate_hz)
        self._changed = threading.Condition()
        self._newest: Chunk | None = None
        self._failure = ""
        self._grabs = 0
        self._grabbed_at = time.monotonic()
        self._closing = False
        self._thread = threading.Thread(target=self._run, name=f"camera {settings.name}", daemon=True)
        self._thread.start()

    def read(self, timeout_s: float) -> Chunk | None:
        """The newest picture, once."""
        with self._changed:
            self._changed.wait_for(lambda: self._newest or self._failure, timeout_s)
            chunk, self._newest = self._newest, None
        if chunk is None and (self._failure or time.monotonic() - self._grabbed_at > STALL_S):
            raise UserError(self._failure or self._why_no_frames())
        return chunk

    def close(self) -> None:
        """If the driver is blocking, the thread lets go of the camera when the call returns."""
        self._closing = True
        self._thread.join(CLOSE_WAIT_S)

    def _run(self) -> None:
        capture = cv2.VideoCapture(str(self._path), cv2.CAP_V4L2)
        try:
            if capture.isOpened():
                self._stream(capture)
                failure = self._why_no_frames()
            else:
                failure = f"Cannot open {self._path}: another program holds it, or it is not a camera."
        except cv2.error as error:
            failure = f"The camera at {self._path} failed: {str(error).strip()}"
        finally:
            capture.release()
        with self._changed:
            self._failure = failure
            self._changed.notify_all()

    def _stream(self, capture: cv2.VideoCapture) -> None:
        for key, value in STREAM.items():  # bandwidth is reserved at the first grab
            capture.set(key, value)
        # Without conversion, OpenCV hands over the camera's JPEG as it came.
        is_jpeg = capture.get(cv2.CAP_PROP_FOURCC) == MJPG and capture.set(cv2.CAP_PROP_CONVERT_RGB, 0)
        # A grab only swaps buffers. Taking every frame keeps stale ones from queueing in the driver.
        while not self._closing and capture.grab():
            self._grabs += 1
            t = self._grabbed_at = time.monotonic()
            if self._grabs <= WARM_UP_FRAMES or not self._pacer.takes(t):
                continue
            retrieved, frame = capture.retrieve()
            if not retrieved:
                self.dropped[UNREADABLE] += 1
                continue
            chunk = Chunk(t, frame.tobytes() if is_jpeg else encode_picture(frame))
            with self._changed:
                self._newest = chunk
                self._changed.notify_all()

    def _why_no_frames(self) -> str:
        if self._grabs:
            return f"The camera at {self._path} stopped: it was unplugged or lost power. Check its cable."
        return f"The camera at {self._path} opens but gives no frames. {NO_FRAMES}"
