"""Image messages as BGR pixels."""

from typing import Any

import cv2
import numpy as np

from firmware_bridge.devices.camera.pictures import decode_picture
from firmware_bridge.errors import UserError

# encoding -> bytes a pixel, and OpenCV's conversion. OpenCV names a Bayer pattern by its second row.
ENCODINGS = {
    "bgr8": (3, cv2.COLOR_BGRA2BGR),
    "8UC3": (3, cv2.COLOR_BGRA2BGR),
    "rgb8": (3, cv2.COLOR_RGB2BGR),
    "bgra8": (4, cv2.COLOR_BGRA2BGR),
    "rgba8": (4, cv2.COLOR_RGBA2BGR),
    "mono8": (1, cv2.COLOR_GRAY2BGR),
    "8UC1": (1, cv2.COLOR_GRAY2BGR),
    "uyvy": (2, cv2.COLOR_YUV2BGR_UYVY),
    "yuv422": (2, cv2.COLOR_YUV2BGR_UYVY),
    "yuyv": (2, cv2.COLOR_YUV2BGR_YUY2),
    "yuv422_yuy2": (2, cv2.COLOR_YUV2BGR_YUY2),
    "bayer_rggb8": (1, cv2.COLOR_BayerBG2BGR),
    "bayer_bggr8": (1, cv2.COLOR_BayerRG2BGR),
    "bayer_gbrg8": (1, cv2.COLOR_BayerGR2BGR),
    "bayer_grbg8": (1, cv2.COLOR_BayerGB2BGR),
}
DEPTH = ("16UC1", "32FC1", "mono16", "compressedDepth")


def is_depth(message: Any) -> bool:
    description = message.format if hasattr(message, "format") else message.encoding
    return any(word in description for word in DEPTH)


def pixels(message: Any) -> np.ndarray | None:
    """None if the message is damaged."""
    if hasattr(message, "format"):
        return decode_picture(message.data.tobytes())
    if message.encoding not in ENCODINGS:
        raise UserError(
            f"Cannot read images in {message.encoding!r}. Record rgb8 or compressed ones, "
            "or leave the topic out of image_topics."
        )
    size, conversion = ENCODINGS[message.encoding]
    try:
        rows = message.data.reshape(message.height, message.step)[:, : message.width * size]
        return cv2.cvtColor(rows.reshape(message.height, message.width, size), conversion)
    except (ValueError, cv2.error):
        return None
