"""Pictures from a video file, or from a table that lists image files."""

import logging
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import cv2

from firmware_bridge.device import Chunk
from firmware_bridge.devices.camera.pacing import Pacer
from firmware_bridge.devices.camera.pictures import MAX_PIXELS, UNREADABLE, decode_picture, encode_picture
from firmware_bridge.devices.camera.settings import CameraSettings
from firmware_bridge.errors import UserError
from firmware_bridge.logs.time_series import Columns

log = logging.getLogger(__name__)

MAX_IMAGE_BYTES = 64 << 20
MAX_WARNINGS = 10


def read_video(settings: CameraSettings, file: Path, start: float | None) -> Iterator[Chunk]:
    if not file.is_file():  # FFmpeg would also open an address
        raise UserError(f"There is no video file at {file}.")
    video = cv2.VideoCapture(str(file.absolute()), cv2.CAP_FFMPEG)
    pacer = Pacer(settings.rate_hz)
    first_s = None
    try:
        while video.grab():
            seconds = video.get(cv2.CAP_PROP_POS_MSEC) / 1000
            if pacer.takes(seconds) and (bgr := video.retrieve()[1]) is not None:
                first_s = seconds if first_s is None else first_s
                yield Chunk((start or 0.0) + seconds - first_s, encode_picture(bgr))
    finally:
        video.release()
    if first_s is None:
        raise UserError(f"{file} is no video that OpenCV can read. Convert it to MP4 or AVI.")


def read_images(listing: Path, blocks: Iterator[Columns], dropped: Counter[str]) -> Iterator[Chunk]:
    listed = unreadable = 0
    for block in blocks:
        for t, name in zip(block["t"].tolist(), block["file"], strict=True):
            listed += 1
            try:
                yield Chunk(t, _load(listing.parent / name.replace("\\", "/")))
            except UserError as error:
                dropped[UNREADABLE] += 1
                unreadable += 1
                if unreadable <= MAX_WARNINGS:
                    log.warning("%s: left out %s", listing, error)
    if unreadable == listed:
        raise UserError(
            f"None of the images in {listing} can be read. Give paths from the table's own folder."
        )
    if unreadable > MAX_WARNINGS:
        log.warning("%s: left out %d more images", listing, unreadable - MAX_WARNINGS)


def _load(path: Path) -> bytes:
    try:
        if not path.is_file():
            raise UserError(f"{path}: no such file")
        if path.stat().st_size > MAX_IMAGE_BYTES:
            raise UserError(f"{path}: larger than {MAX_IMAGE_BYTES >> 20} MB")
        bgr = decode_picture(path.read_bytes())
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None
    if bgr is None:
        raise UserError(f"{path}: not a picture, cut short, or over {MAX_PIXELS // 10**6} megapixels")
    return encode_picture(bgr)
