"""Cameras: `camera` is one USB camera or a video file, and `images` a table of image files.

OpenCV is imported only once a picture is needed.
"""

import os
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from firmware_bridge.device import Access, Chunk, Decoder, Device, Transport
from firmware_bridge.devices.camera.paths import NO_FRAMES, discover
from firmware_bridge.devices.camera.settings import CameraSettings, ViewSettings
from firmware_bridge.logs.time_series import Series
from firmware_bridge.logs.unit_checks import check_time

# Our messages name the cause. Its warnings would repeat at every attempt to open a camera.
os.environ.setdefault("OPENCV_LOG_LEVEL", "ERROR")

MAX_IMAGE_STEP_S = 15.0  # 60 frames a second, timed in milliseconds, is beyond it

_LISTING = Series(("t", "file"), partial(check_time, max_step_s=MAX_IMAGE_STEP_S))


def _decoder(settings: ViewSettings) -> Decoder:
    from firmware_bridge.devices.camera.pictures import PictureDecoder

    return PictureDecoder(settings)


def _connect(settings: CameraSettings) -> Transport:
    from firmware_bridge.devices.camera.live import Camera

    return Camera(settings)


def _read_video(
    settings: CameraSettings, file: Path, start: float | None, dropped: Counter[str]
) -> Iterator[Chunk]:
    from firmware_bridge.devices.camera.log import read_video

    return read_video(settings, file, start)


def _read_images(
    settings: ViewSettings, file: Path, start: float | None, dropped: Counter[str]
) -> Iterator[Chunk]:
    from firmware_bridge.devices.camera.log import read_images

    return read_images(file, _LISTING.read(file, start, dropped), dropped)


def _is_video(head: bytes) -> bool:
    """MP4 or QuickTime, AVI, Matroska or WebM."""
    return head[4:8] == b"ftyp" or head[8:12] == b"AVI " or head.startswith(b"\x1a\x45\xdf\xa3")


DEVICE = Device(
    title="a video",
    settings=CameraSettings,
    decoder=_decoder,
    read_log=_read_video,
    recognises=_is_video,
    connect=_connect,
    discover=discover,
    when_silent=NO_FRAMES,
    min_rate_hz=0.4,
    access=lambda settings: Access(device_classes=("char-video4linux",), groups=("video",)),
)

IMAGE_LIST = Device(
    title="a table of image files",
    settings=ViewSettings,
    decoder=_decoder,
    read_log=_read_images,
    recognises=_LISTING.recognises,
    when_silent="The table has ended, or its images cannot be read.",
    min_rate_hz=1 / MAX_IMAGE_STEP_S,
)
