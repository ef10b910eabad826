"""The floor plan: a picture placed in the site's frame, and its walls where they are known."""

import math
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from firmware_bridge.errors import UserError

PNG_HEADER_BYTES = 24
FREE_FLOOR = "plan_floor"
MASKS = "plan_walls", FREE_FLOOR


def in_pixels(frame: tuple[float, ...], x_m: Any, y_m: Any) -> tuple[Any, Any]:
    """For numbers or columns. The kernels of `walls` compile it too."""
    x, y, cos, sin = frame
    return cos * (x_m - x) + sin * (y_m - y), cos * (y_m - y) - sin * (x_m - x)


@dataclass(frozen=True, eq=False)
class Plan:
    png: bytes
    metres_per_pixel: float
    # x, y and yaw of the picture's lower left corner in the site's frame, as in a ROS map.
    origin: tuple[float, float, float] = (0.0, 0.0, 0.0)
    walls: np.ndarray | None = None  # (height, width) bool for each pixel; row 0 is the picture's bottom
    floor: np.ndarray | None = None  # likewise: known to be free

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], prefix: str = "") -> Self | None:
        """The plan among a bundle's arrays, if it has one."""
        arrays = {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}
        if "plan_png" not in arrays:
            return None
        placement = arrays.get("plan_placement", np.empty(0))
        masks = [arrays.get(name) for name in MASKS]
        is_placed = placement.shape == (4,) and np.isfinite(placement).all() and placement[3] > 0
        has_header = arrays["plan_png"].nbytes >= PNG_HEADER_BYTES
        if not (is_placed and has_header) or any(
            m is not None and (m.ndim != 2 or m.dtype != bool) for m in masks
        ):
            raise UserError("The floor plan is damaged. Store it again with `wayfix plan`.")
        x, y, yaw, metres_per_pixel = placement.tolist()
        return cls(arrays["plan_png"].tobytes(), metres_per_pixel, (x, y, yaw), *masks)

    def as_arrays(self) -> dict[str, np.ndarray]:
        return {
            "plan_png": np.frombuffer(self.png, np.uint8),
            "plan_placement": np.array([*self.origin, self.metres_per_pixel], float),
        } | {name: m for name, m in zip(MASKS, (self.walls, self.floor), strict=True) if m is not None}

    @property
    def size_px(self) -> tuple[int, int]:
        """Width and height, which a PNG states at a fixed offset."""
        return struct.unpack_from(">II", self.png, 16)

    @property
    def size_m(self) -> tuple[float, float]:
        width, height = self.size_px
        return width * self.metres_per_pixel, height * self.metres_per_pixel

    @cached_property
    def pixel_frame(self) -> tuple[float, float, float, float]:
        """The origin's x and y, and the cosine and sine of its yaw in pixels for each metre."""
        x, y, yaw = map(float, self.origin)
        return x, y, math.cos(yaw) / self.metres_per_pixel, math.sin(yaw) / self.metres_per_pixel

    def to_pixels(self, points_m: np.ndarray) -> np.ndarray:
        """Rows of x, y in the site's frame, as pixels right of and above the picture's lower left corner."""
        return np.array(in_pixels(self.pixel_frame, points_m[:, 0], points_m[:, 1])).T

    def covers(self, points_m: np.ndarray) -> np.ndarray:
        pixels = self.to_pixels(points_m)
        return np.logical_and.reduce((pixels >= 0) & (pixels < self.size_px), axis=1)

    def look_up(self, grid: np.ndarray, points_m: np.ndarray, beyond: float) -> np.ndarray:
        """At each point, the value of an array that is laid out like `walls`."""
        values, covered = np.full(len(points_m), beyond), self.covers(points_m)
        columns, rows = self.to_pixels(points_m[covered]).astype(int).T
        values[covered] = grid[rows, columns]
        return values

    def __str__(self) -> str:
        walls = "no known walls" if self.walls is None else "known walls"
        (width, height), (x, y, _) = self.size_m, self.origin
        return f"{width:.1f} × {height:.1f} m from ({x:g}, {y:g}), with {walls}"
