"""Reading a plan from a picture with a scale, or from a ROS map."""

import io
import math
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import numpy as np
import yaml
from PIL import Image, ImageOps

from firmware_bridge.errors import UserError
from models.site.plan import Plan

MAX_PIXELS = 25_000_000
MAX_DESCRIPTION_BYTES = 4096
MAX_SIDE_M = 10_000.0
DARK = 0.65  # ROS's usual threshold

Share = Annotated[float, msgspec.Meta(ge=0, le=1)]


class RosMap(msgspec.Struct):
    """A `map.yaml`."""

    image: str
    resolution: float
    origin: tuple[float, float, float]
    negate: bool = False
    occupied_thresh: Share = DARK
    free_thresh: Share = 0.196
    mode: Literal["trinary", "scale", "raw"] = "trinary"


def read_picture(
    path: Path, metres_per_pixel: float, origin: tuple[float, float, float], dark_is_wall: bool
) -> Plan:
    picture = _open(path)
    walls = 1 - _brightness(picture) > DARK if dark_is_wall else None
    return _placed(picture, metres_per_pixel, origin, walls)


def read_ros_map(path: Path) -> Plan:
    if path.stat().st_size > MAX_DESCRIPTION_BYTES:
        raise UserError(f"{path} is not a ROS map.yaml: it is larger than {MAX_DESCRIPTION_BYTES} bytes.")
    try:
        ros = msgspec.convert(yaml.safe_load(path.read_bytes()), RosMap, strict=False)
    except (yaml.YAMLError, msgspec.ValidationError, RecursionError) as error:
        raise UserError(f"{path} is not a ROS map.yaml: {' '.join(str(error).split())}.") from None
    image = path.parent / ros.image
    if not image.is_file():
        raise UserError(f"{path} names the image {image}, which is missing. Copy it there, or edit `image`.")
    picture = _open(image)
    brightness = _brightness(picture)
    if ros.mode == "raw":  # the pixels are percentages, and more than 100 is unknown
        occupancy = np.where(brightness * 255 < 100.5, brightness * 2.55, np.nan)
    else:
        occupancy = brightness if ros.negate else 1 - brightness
    plan = _placed(picture, ros.resolution, ros.origin, occupancy > ros.occupied_thresh)
    return replace(plan, floor=occupancy < ros.free_thresh)


def _open(path: Path) -> Image.Image:
    too_large = UserError(f"{path} has more than {MAX_PIXELS // 10**6} million pixels. Scale it down.")
    try:
        with Image.open(path, formats=["PNG", "JPEG", "PPM", "BMP", "GIF", "TIFF", "WEBP"]) as picture:
            if picture.width * picture.height > MAX_PIXELS:
                raise too_large
            upright = ImageOps.exif_transpose(picture)
    except Image.DecompressionBombError:
        raise too_large from None
    except (OSError, ValueError, SyntaxError):
        raise UserError(f"{path} is not a whole picture. Save the plan as PNG, JPEG or PGM.") from None
    if upright.mode.startswith("I"):  # 16 bits, which `convert` would clip
        upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
    paper = Image.new("RGBA", upright.size, "white")
    return Image.alpha_composite(paper, upright.convert("RGBA")).convert("RGB")


def _brightness(picture: Image.Image) -> np.ndarray:
    """From 0 to 1, bottom row first."""
    return np.asarray(picture)[::-1].mean(axis=2, dtype=np.float32) / 255


def _placed(
    picture: Image.Image,
    metres_per_pixel: float,
    origin: tuple[float, float, float],
    walls: np.ndarray | None,
) -> Plan:
    side_m = metres_per_pixel * max(picture.size)
    if not 0 < side_m <= MAX_SIDE_M:
        raise UserError(
            f"At {metres_per_pixel:g} m a pixel the plan is {side_m:g} m across. Check its scale."
        )
    if not all(map(math.isfinite, origin)):
        raise UserError(f"The plan's origin is {origin}. Give finite numbers.")
    png = io.BytesIO()
    picture.save(png, "PNG")
    return Plan(png.getvalue(), metres_per_pixel, origin, walls)
