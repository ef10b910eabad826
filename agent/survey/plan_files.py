"""Reading a plan from a picture with a scale or from a ROS map, and writing it as a ROS map."""

import io
import logging
import math
import os
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Annotated, Literal

import msgspec
import numpy as np
import yaml
from PIL import Image, ImageOps

from firmware_bridge.errors import UserError
from models.site.plan import Plan

log = logging.getLogger(__name__)

MAX_PIXELS = 25_000_000
MAX_DESCRIPTION_BYTES = 4096
MAX_SIDE_M = 10_000.0
DARK = 0.65  # ROS's usual threshold
WALL, UNKNOWN, FREE = 0, 205, 254  # the greys that ROS saves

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
    picture: str | None = None  # our own key, which ROS ignores: what is shown in place of `image`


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
    if math.isnan(ros.origin[2]):  # ROS's saver writes that for a map whose orientation was never set
        log.warning("%s: the origin's yaw is not a number, and is taken to be 0.", path)
        ros.origin = (*ros.origin[:2], 0.0)
    picture = _open_beside(path, "image", ros.image)
    brightness = _brightness(picture)
    if ros.mode == "raw":  # the pixels are percentages, and more than 100 is unknown
        occupancy = np.where(brightness * 255 < 100.5, brightness * 2.55, np.nan)
    else:
        occupancy = brightness if ros.negate else 1 - brightness
    walls, floor = occupancy > ros.occupied_thresh, occupancy < ros.free_thresh
    # Nav2 saves this grey for "unknown" beside a free_thresh of 0.25, by which it would be floor.
    known_floor = floor & (np.rint(brightness * 255) != UNKNOWN)
    if ros.mode == "trinary" and known_floor.any():
        floor = known_floor
    if ros.picture is None:
        return replace(_placed(picture, ros.resolution, ros.origin, walls), floor=floor)
    drawing = _open_beside(path, "picture", ros.picture)
    if drawing.size != picture.size:
        raise UserError(f"{path}: `picture` and `image` differ in size. Remove the line `picture`.")
    plan = _placed(drawing, ros.resolution, ros.origin, walls if (walls | floor).any() else None)
    return replace(plan, floor=floor if floor.any() else None)


def write_ros_map(plan: Plan, path: Path) -> None:
    """Two pictures go beside `path`: the occupancy, and the plan as it was drawn."""
    greys = np.full(plan.size_px[::-1], UNKNOWN, np.uint8)
    for mask, grey in ((plan.floor, FREE), (plan.walls, WALL)):
        if mask is not None:
            greys[mask] = grey
    image, picture = "occupancy.png", "picture.png"
    ros = RosMap(image, plan.metres_per_pixel, plan.origin, picture=picture)
    keys = msgspec.to_builtins(ros) | {"negate": 0}  # ROS reads it as a number
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump(keys, default_flow_style=None, sort_keys=False))
    Image.fromarray(greys[::-1]).save(path.with_name(image))
    path.with_name(picture).write_bytes(plan.png)


def _open_beside(description: Path, key: str, name: str) -> Image.Image:
    """A map that was copied from a robot may still name the folder in which it was saved."""
    named = description.parent / name
    for path in (named, description.parent / PureWindowsPath(name).name):
        if os.path.isfile(path):  # noqa: PTH113, as Path's own raises for another user's folder
            return _open(path)
    raise UserError(
        f"{description} names the image {named}, which is missing. Copy it there, or edit `{key}`."
    )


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
