"""A chunk is one encoded picture: the camera's own JPEG, or a PNG of the size that readings have."""

import io
import math
from collections import Counter

import cv2
import numpy as np
from PIL import Image

from firmware_bridge.device import Chunk, Settings
from firmware_bridge.readings import IMAGE_HEIGHT, IMAGE_WIDTH, Images, Reading

UNREADABLE = "unreadable image"
FORMATS = ("JPEG", "PNG", "BMP", "PPM", "TIFF", "WEBP")
MAX_PIXELS = 64_000_000


def encode_picture(bgr: np.ndarray) -> bytes:
    """Lossless once shrunk, and free of the source's metadata, such as where a photo was taken."""
    return cv2.imencode(".png", _shrink(bgr))[1].tobytes()


def decode_picture(data: bytes) -> np.ndarray | None:
    """BGR pixels, or None if the bytes are no picture or too large a one."""
    try:
        # OpenCV cannot read a header alone, and a damaged one makes it fill gigabytes.
        if math.prod(Image.open(io.BytesIO(data), formats=FORMATS).size) > MAX_PIXELS:
            return None
        return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)
    except (OSError, ValueError, Image.DecompressionBombError, cv2.error):
        return None


def _shrink(bgr: np.ndarray) -> np.ndarray:
    return cv2.resize(bgr, (IMAGE_WIDTH, IMAGE_HEIGHT), interpolation=cv2.INTER_AREA)


class PictureDecoder:
    def __init__(self, settings: Settings) -> None:
        self.dropped: Counter[str] = Counter()
        self._settings = settings

    def decode(self, chunk: Chunk) -> list[Reading]:
        bgr = decode_picture(chunk.data)
        if bgr is None:
            self.dropped[UNREADABLE] += 1
            return []
        rgb = cv2.cvtColor(_shrink(bgr), cv2.COLOR_BGR2RGB)[np.newaxis]
        return [Images(t=np.array([chunk.t]), name=self._settings.name, mount=self._settings.mount, rgb=rgb)]
