"""The floor plan: rooms, doors and furniture, and what changes from visit to visit."""

import zlib
from dataclasses import dataclass, replace
from itertools import pairwise, product

import numpy as np

from firmware_bridge.errors import UserError

DEFAULT_AREA_M2, MIN_AREA_M2, MAX_AREA_M2 = 300.0, 30.0, 3000.0
ASPECT = 4 / 3
USUAL_ROOM_M = (6.7, 7.5)
CEILING_M = 2.8
DOOR_WIDTH_M = 1.3

# Every room has a ring-shaped aisle, free of furniture, between two lanes this far from its walls.
OUTER_LANE_M, INNER_LANE_M = 1.2, 2.5
CLEARANCE_M = 0.55  # from a lane to furniture
FURNITURE_DEPTH_M = 0.55
FURNITURE_SLOT_M = 2.4

SURVEY_VISITS = (0, 1, 2)
TEST_VISIT = 3  # it and every later visit differ much from the survey's


@dataclass(frozen=True)
class Box:
    """A rectangle on the plan. Sides and corners count anticlockwise from the south and the south-west."""

    x0: float
    y0: float
    x1: float
    y1: float

    @property
    def size(self) -> np.ndarray:
        return np.array([self.x1 - self.x0, self.y1 - self.y0])

    @property
    def centre(self) -> np.ndarray:
        return np.array([self.x0 + self.x1, self.y0 + self.y1]) / 2

    @property
    def corners(self) -> np.ndarray:
        return np.array([[self.x0, self.y0], [self.x1, self.y0], [self.x1, self.y1], [self.x0, self.y1]])

    @property
    def sides(self) -> np.ndarray:
        return np.hstack([self.corners, np.roll(self.corners, -1, axis=0)])

    def inset(self, by_m: float) -> "Box":
        return Box(self.x0 + by_m, self.y0 + by_m, self.x1 - by_m, self.y1 - by_m)


@dataclass(frozen=True)
class Door:
    centre: np.ndarray
    leads_to: int = -1  # an index into `Site.rooms`, where the door joins two


@dataclass(frozen=True)
class Room:
    box: Box
    doors: dict[int, Door]  # by side

    @property
    def inner_lane_m(self) -> float:
        return min(INNER_LANE_M, self.box.size.min() / 2 - CLEARANCE_M)

    @property
    def walls(self) -> np.ndarray:
        """(n, 4) segments with the room on their left."""
        segments = []
        for side, (start, end) in enumerate(self.box.sides.reshape(4, 2, 2)):
            if door := self.doors.get(side):
                to_post = (end - start) / np.linalg.norm(end - start) * DOOR_WIDTH_M / 2
                segments += [[*start, *(door.centre - to_post)], [*(door.centre + to_post), *end]]
            else:
                segments.append([*start, *end])
        return np.array(segments)


@dataclass(frozen=True)
class Furniture:
    slot: Box  # where it may stand without blocking an aisle or a door
    size: np.ndarray
    height_m: float
    place: np.ndarray  # within the slot, 0 to 1 along x and y

    @property
    def box(self) -> Box:
        corner = self.slot.corners[0] + self.place * (self.slot.size - self.size)
        return Box(*corner, *(corner + self.size))


class Seeded:
    """Something of which the seed decides everything."""

    seed: int

    def rng(self, *purpose: object) -> np.random.Generator:
        """Random numbers for one purpose, so that adding a sensor or a take changes nothing else."""
        return np.random.default_rng([self.seed, *(zlib.crc32(str(word).encode()) for word in purpose)])


class Interior(Seeded):
    """What radio, light and a plan need to know of one floor. Its south-west corner is the origin."""

    bounds: tuple[float, float, float, float]
    walls: np.ndarray  # (n, 4) x0, y0, x1, y1, along the axes
    spaces: list[Box]  # that cameras see, each with its own lamps
    _furniture: list[Furniture]

    @property
    def posts(self) -> np.ndarray:
        """(n, 2) upright edges that scatter radio."""
        return np.unique(self.walls.reshape(-1, 2), axis=0)

    def furniture(self, visit: int) -> list[Furniture]:
        """The same pieces on every visit: a few nudged during the survey, a third moved after it."""
        rng = self.rng("moves", visit)
        pieces = []
        for piece in self._furniture:
            place, chance = piece.place, rng.random()
            if visit >= TEST_VISIT and chance < 1 / 3:
                place = (place + rng.uniform(0.3, 0.7, 2)) % 1
            elif chance > 0.8:
                place = np.clip(place + rng.normal(0, 0.05, 2), 0, 1)
            pieces.append(replace(piece, place=place))
        return pieces


class Site(Interior):
    """One floor of offices."""

    def __init__(self, seed: int = 0, area_m2: float = DEFAULT_AREA_M2) -> None:
        if not MIN_AREA_M2 <= area_m2 <= MAX_AREA_M2:
            raise UserError(
                f"Cannot simulate {area_m2:g} m². Choose an area from {MIN_AREA_M2:g} to {MAX_AREA_M2:g} m²."
            )
        self.seed = seed
        self.area_m2 = area_m2
        self.frame = self.rng("frame", float(area_m2)).bytes(4).hex()  # names its coordinate frame
        self.bounds = (0.0, 0.0, (area_m2 * ASPECT) ** 0.5, (area_m2 / ASPECT) ** 0.5)
        self.rooms = _rooms(self.bounds[2:], self.rng("rooms"))
        self.spaces = [room.box for room in self.rooms]
        self.walls = once_each(np.vstack([room.walls for room in self.rooms]))
        rng = self.rng("furniture")
        self._furniture = [piece for room in self.rooms for piece in _furnish(room, rng)]

    def transmitters(self, installed_m: np.ndarray, visit: int) -> np.ndarray:
        """(n, 2) where those that were installed at these places are on a visit. Here none is ever moved."""
        return installed_m


def _rooms(size_m: tuple[float, float], rng: np.random.Generator) -> list[Room]:
    """An uneven grid of rooms, with a door between every two neighbours."""
    lines = []
    for length, usual in zip(size_m, USUAL_ROOM_M, strict=True):
        at = np.linspace(0, length, max(1, round(length / usual)) + 1)
        at[1:-1] += rng.uniform(-0.06, 0.06, len(at) - 2) * at[1]
        lines.append(at)
    rooms = [Room(Box(x0, y0, x1, y1), {}) for (y0, y1), (x0, x1) in product(*map(pairwise, lines[::-1]))]
    columns = len(lines[0]) - 1
    east, north = 1, 2
    for index, room in enumerate(rooms):
        for side, beyond in ((east, index + 1), (north, index + columns)):
            if beyond < len(rooms) and (side == north or beyond % columns):
                start, end = room.box.sides[side].reshape(2, 2)
                centre = start + rng.uniform(0.36, 0.64) * (end - start)
                room.doors[side] = Door(centre, beyond)
                rooms[beyond].doors[(side + 2) % 4] = Door(centre, index)
    return rooms


def once_each(segments: np.ndarray) -> np.ndarray:
    """Two rooms list the wall between them, in opposite directions."""
    return np.unique(np.sort(segments.reshape(-1, 2, 2), axis=1).reshape(-1, 4).round(6), axis=0)


def _furnish(room: Room, rng: np.random.Generator) -> list[Furniture]:
    """Cabinets and desks along the walls, and one in the middle if there is space."""
    slots = []
    for start, end in room.walls.reshape(-1, 2, 2):
        length = float(np.linalg.norm(end - start))
        along = (end - start) / length
        inward = np.array([-along[1], along[0]])
        count = max(1, round(length / FURNITURE_SLOT_M))
        for near, far in pairwise(np.linspace(FURNITURE_DEPTH_M, length - FURNITURE_DEPTH_M, count + 1)):
            if far - near > FURNITURE_DEPTH_M and rng.random() < 0.5:
                ends = [
                    start + near * along + 0.02 * inward,
                    start + far * along + FURNITURE_DEPTH_M * inward,
                ]
                slots.append(Box(*np.min(ends, axis=0), *np.max(ends, axis=0)))
    island = room.box.inset(room.inner_lane_m + CLEARANCE_M)
    if island.size.min() > 0.3:
        slots.append(island)
    pieces = []
    for slot in slots:
        size = np.minimum(slot.size, rng.uniform(0.4, 0.7) * slot.size.max())
        pieces.append(Furniture(slot, size, float(rng.choice([0.75, 0.9, 1.2, 1.9])), rng.random(2)))
    return pieces
