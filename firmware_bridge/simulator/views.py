"""What a level camera sees, by casting one ray for each column of pixels."""

import math
from collections.abc import Iterable, Iterator

import cv2
import numpy as np
from numba import njit

from firmware_bridge.readings import IMAGE_HEIGHT, IMAGE_WIDTH
from firmware_bridge.simulator import textures
from firmware_bridge.simulator.site import CEILING_M, Furniture, Interior, Site
from firmware_bridge.simulator.textures import TEXELS_PER_M

CAMERA_HEIGHT_M = 0.6  # below the lowest furniture, so that no top is ever seen
FIELD_OF_VIEW_RAD = math.radians(80)
FOCAL_PX = IMAGE_WIDTH / 2 / math.tan(FIELD_OF_VIEW_RAD / 2)
WHITE = 200  # in the atlas, which leaves room for brighter things
EXPOSED_MEAN = 115.0
NOISE_LEVELS = 2.5  # at a gain of 1

Surface = tuple[np.ndarray, float, np.ndarray]  # upright, seen from its left: segment, height and texture


class Atlas:
    """One visit's surfaces, lit and packed into one image: the floor, the ceiling, then rows of faces."""

    def __init__(
        self, site: Interior, visit: int, surfaces: Iterable[Surface], floorings: np.ndarray
    ) -> None:
        light = textures.Light(site, visit)
        self._ceiling_row, width = light.level.shape
        blocks = [_stored(textures.floor(site, light, floorings)), _stored(textures.ceiling(light))]
        row_height = textures.texels(CEILING_M)
        faces, top, left = [], 2 * self._ceiling_row - row_height, width
        for face, height_m, image in surfaces:
            rows, columns = image.shape[:2]
            if left + columns > width:
                blocks.append(np.zeros((row_height, width, 3), np.uint8))
                top, left = top + row_height, 0
            blocks[-1][:rows, left : left + columns] = _stored(image * light.on_face(face, columns))
            faces.append([*face, height_m, left, columns - 1, top, rows - 1])
            left += columns
        self._faces = np.ascontiguousarray(np.transpose(faces))
        self._atlas = np.vstack(blocks)
        self._noise = site.rng("pixels").standard_normal((4 * IMAGE_HEIGHT, IMAGE_WIDTH, 3), np.float32)

    def view(self, x: float, y: float, heading: float, faces: np.ndarray | None = None) -> np.ndarray:
        """(height, width, 3) uint8 RGB, without the camera's faults. It shows all faces, or those given."""
        faces = self._faces if faces is None else faces
        texel = np.zeros((2, IMAGE_HEIGHT, IMAGE_WIDTH), np.float32)
        _cast(x, y, heading, faces, self._ceiling_row, np.empty((2, faces.shape[1])), texel)
        return cv2.remap(self._atlas, texel[0], texel[1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    def photograph(self, x: float, y: float, heading: float, rng: np.random.Generator) -> np.ndarray:
        return self.exposed(self.view(x, y, heading), rng)

    def exposed(self, view: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The view through a soft lens, with automatic exposure and the noise that its gain brings."""
        image = cv2.GaussianBlur(view, (3, 3), 0.6)
        gain = EXPOSED_MEAN / max(float(np.mean(cv2.mean(image)[:3])), 1.0) * rng.normal(1, 0.02)
        # Drawing fresh noise would cost more than the rest of the picture.
        start = rng.integers(self._noise.size - image.size)
        noise = self._noise.ravel()[start : start + image.size].reshape(image.shape)
        return cv2.addWeighted(image, gain, noise, gain * NOISE_LEVELS, 0, dtype=cv2.CV_8U)


class Scenery(Atlas):
    """The offices."""

    def __init__(self, site: Site, visit: int) -> None:
        super().__init__(site, visit, _surfaces(site, visit), textures.FLOORINGS)


def _stored(image: np.ndarray) -> np.ndarray:
    return np.minimum(image * WHITE, 255).astype(np.uint8)


def _surfaces(site: Site, visit: int) -> Iterator[Surface]:
    rng = site.rng("surfaces")
    for room in site.rooms:
        paint = rng.choice(textures.PAINTS)
        for face in room.walls:
            yield face, CEILING_M, textures.wall(math.dist(face[:2], face[2:]), CEILING_M, paint, rng)
    yield from furniture_surfaces(site.furniture(visit), rng)


def furniture_surfaces(pieces: Iterable[Furniture], rng: np.random.Generator) -> Iterator[Surface]:
    for piece in pieces:
        sides = [textures.furniture(length_m, piece.height_m, rng) for length_m in piece.size]
        for side, face in enumerate(piece.box.sides):
            yield np.roll(face, 2), piece.height_m, sides[side % 2]


@njit(cache=True, fastmath=True, error_model="numpy")
def _cast(
    x: float,
    y: float,
    heading: float,
    faces: np.ndarray,
    ceiling_row: int,
    hits: np.ndarray,
    texel: np.ndarray,
) -> None:
    """Fill `texel` with the atlas column and row that each pixel shows. `hits` is scratch space."""
    far_m = 1e6
    for column in range(IMAGE_WIDTH):
        right = (column + 0.5 - IMAGE_WIDTH / 2) / FOCAL_PX
        dx, dy = math.cos(heading) + right * math.sin(heading), math.sin(heading) - right * math.cos(heading)
        for f in range(faces.shape[1]):
            fx, fy = faces[2, f] - faces[0, f], faces[3, f] - faces[1, f]
            ox, oy = faces[0, f] - x, faces[1, f] - y
            facing = dx * fy - dy * fx + 1e-12
            depth, along = (ox * fy - oy * fx) / facing, (ox * dy - oy * dx) / facing
            hit = (facing > 0) & (depth > 0) & (abs(along - 0.5) <= 0.5 + 1e-9)
            hits[0, f] = depth if hit else far_m
            hits[1, f] = along
        # Going up the column, each face hides what is behind it until the ray clears its top.
        face, depth, top_m = 0, 0.0, -far_m
        for row in range(IMAGE_HEIGHT - 1, -1, -1):
            rise = (IMAGE_HEIGHT / 2 - row - 0.5) / FOCAL_PX
            while CAMERA_HEIGHT_M + rise * depth > top_m:
                depth, top_m = far_m, far_m * far_m
                for f in range(faces.shape[1]):
                    if hits[0, f] < depth:
                        face, depth = f, hits[0, f]
                if depth < far_m:
                    hits[0, face] = far_m
                    top_m = faces[4, face] if faces[4, face] < CEILING_M else top_m
            height_m = CAMERA_HEIGHT_M + rise * depth
            if 0 <= height_m <= CEILING_M:
                texel[0, row, column] = faces[5, face] + faces[6, face] * hits[1, face]
                texel[1, row, column] = faces[7, face] + faces[8, face] * height_m / faces[4, face]
            else:
                reach = ((CEILING_M if rise > 0 else 0.0) - CAMERA_HEIGHT_M) / rise
                texel[0, row, column] = (x + reach * dx) * TEXELS_PER_M
                texel[1, row, column] = (y + reach * dy) * TEXELS_PER_M + (ceiling_row if rise > 0 else 0)
