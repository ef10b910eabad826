"""What cameras see of the hospital: one paint, one flooring, rows of like doors, and people."""

import math
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from firmware_bridge.simulator import textures
from firmware_bridge.simulator.hospital.building import NORTH, SOUTH, Floor, beyond, with_door
from firmware_bridge.simulator.hospital.journey import Errand
from firmware_bridge.simulator.hospital.people import Crowd
from firmware_bridge.simulator.site import CEILING_M, DOOR_WIDTH_M
from firmware_bridge.simulator.textures import FINISHES, texels
from firmware_bridge.simulator.views import Atlas, Surface, furniture_surfaces

PAINT, HANDRAIL, SKIN = textures.PAINTS[0], (0.35, 0.45, 0.55), (0.75, 0.58, 0.48)
DOORS, STEEL = FINISHES[[0, 0, 0, 3]], FINISHES[1]
CLOTHES = np.array([[0.30, 0.50, 0.70], [0.92, 0.92, 0.92], [0.30, 0.55, 0.45], [0.25, 0.22, 0.28]])
POSTERS = 0.25  # the share of walls that have one; little else tells them apart
PERSON_WIDTH_M, PERSON_HEIGHT_M = 0.45, 1.7
SIDEWAYS_M = 8.0  # corridors run along the axes, so nothing is seen that is this far off along both


class Corridors(Atlas):
    """One floor on one visit."""

    def __init__(self, floor: Floor, visit: int) -> None:
        rng = floor.rng("surfaces")
        # What moves is painted once, under the light of the first corridor, and placed for each picture.
        x, y = floor.spaces[0].centre
        movable = [(PERSON_HEIGHT_M, _person(colour)) for colour in CLOTHES] + [
            (CEILING_M, _steel(DOOR_WIDTH_M))
        ]
        surfaces = [(np.array([x, y, x + 1, y]), height_m, image) for height_m, image in movable]
        surfaces += [*_walls(floor, rng), *furniture_surfaces(floor.furniture(visit), rng)]
        super().__init__(floor, visit, surfaces, textures.FLOORINGS[:1])
        self._people, self._car_door, self._fixed = np.hsplit(self._faces, [len(CLOTHES), len(movable)])

    def among(self, people: np.ndarray, camera: np.ndarray, heading: float) -> np.ndarray:
        """The view past these (n, 2) people, who always face the camera."""
        away = people - camera
        half = away[:, ::-1] * [-1, 1] / np.linalg.norm(away, axis=1, keepdims=True) * PERSON_WIDTH_M / 2
        figures = self._people[:, np.arange(len(people)) % len(CLOTHES)]
        figures[:4] = np.hstack([people - half, people + half]).T
        return self._culled_view(figures, camera, heading)

    def shut_in(self, car_front: np.ndarray, camera: np.ndarray, heading: float) -> np.ndarray:
        """The view in a lift car whose doors close this segment."""
        door = self._car_door.copy()
        door[:4, 0] = car_front
        return self._culled_view(door, camera, heading)

    def _culled_view(self, movable: np.ndarray, camera: np.ndarray, heading: float) -> np.ndarray:
        faces = np.hstack([self._fixed, movable])
        x0, y0, x1, y1 = faces[:4] - np.tile(camera, 2)[:, None]
        cos, sin = math.cos(heading), math.sin(heading)
        facing = x0 * y1 > x1 * y0
        ahead = np.maximum(x0 * cos + y0 * sin, x1 * cos + y1 * sin) > 0
        in_line = np.minimum(np.abs(x0 + x1), np.abs(y0 + y1)) < 2 * SIDEWAYS_M
        x, y = camera
        return self.view(x, y, heading, np.ascontiguousarray(faces[:, facing & ahead & in_line]))


corridors_of = lru_cache(maxsize=3)(Corridors)  # painting a floor takes seconds


class Sights:
    """What the cameras see during one errand."""

    def __init__(self, errand: Errand, crowd: Crowd) -> None:
        self._errand, self._crowd = errand, crowd

    def photograph(
        self, t: float, x: float, y: float, heading: float, rng: np.random.Generator
    ) -> np.ndarray:
        when, camera, path = np.array([t]), np.array([x, y]), self._errand.path
        floor = self._errand.floor_at(when)
        corridors = corridors_of(floor, self._errand.visit)
        if path.lift and path.riding(when)[0]:
            view = corridors.shut_in(path.lift.car.sides[SOUTH], camera, heading)
        else:
            view = corridors.among(self._crowd.places(floor, when, camera[None])[0], camera, heading)
        return corridors.exposed(view, rng)


def _walls(floor: Floor, rng: np.random.Generator) -> Iterator[Surface]:
    """The sides of the corridors, with every room's door shut, and the insides of the lift cars."""
    lobbies = [lift.lobby for lift in floor.hospital.lifts]
    for cell, box in floor.corridors.items():
        for side, face in enumerate(box.sides):
            if side == NORTH and cell in lobbies:
                yield from map(_steel_surface, with_door(box, NORTH).walls[NORTH : NORTH + 2])
            elif beyond(cell, side) not in floor.corridors:
                yield face, CEILING_M, _wall(math.dist(face[:2], face[2:]), side in (SOUTH, NORTH), rng)
    for car in floor.cars:
        yield from map(_steel_surface, car.walls)


def _wall(length_m: float, has_door: bool, rng: np.random.Generator) -> np.ndarray:
    image = np.full((texels(CEILING_M), texels(length_m), 3), PAINT)
    image[: texels(0.1)] = FINISHES[2]
    image[texels(0.85) : texels(0.97)] = HANDRAIL
    if has_door:
        door = image[
            : texels(2.1), texels((length_m - DOOR_WIDTH_M) / 2) : texels((length_m + DOOR_WIDTH_M) / 2)
        ]
        door[:] = FINISHES[2]
        door[:-2, 2:-2] = rng.choice(DOORS)
        door[texels(1.0) : texels(1.06), 4:9] = FINISHES[2]
    if rng.random() < POSTERS:
        left, bottom = texels(rng.uniform(0.05, 0.15)), texels(rng.uniform(1.05, 1.4))
        textures.poster(image[bottom : bottom + texels(0.8), left : left + texels(0.55)], rng)
    return image


def _steel_surface(face: np.ndarray) -> Surface:
    return face, CEILING_M, _steel(math.dist(face[:2], face[2:]))


def _steel(length_m: float) -> np.ndarray:
    image = np.full((texels(CEILING_M), texels(length_m), 3), STEEL)
    image[:, :: texels(DOOR_WIDTH_M / 2)] *= 0.6
    return image


def _person(clothes: np.ndarray) -> np.ndarray:
    image = np.full((texels(PERSON_HEIGHT_M), texels(PERSON_WIDTH_M), 3), clothes)
    image[: texels(0.85)] *= 0.7
    image[texels(1.45) :] = SKIN
    return image
