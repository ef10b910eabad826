"""The hospital: wings of rooms along corridors, on a grid that every floor shares."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from firmware_bridge.errors import UserError
from firmware_bridge.simulator.paths import eased
from firmware_bridge.simulator.site import Box, Door, Furniture, Interior, Room, Seeded, once_each

DEFAULT_AREA_M2, MIN_AREA_M2, MAX_AREA_M2 = 8000.0, 300.0, 12000.0  # of each floor
DEFAULT_FLOORS, MAX_FLOORS = 3, 8
ASPECT = 1.6
STOREY_M = 4.0
CORRIDOR_M, ROOM_DEPTH_M, USUAL_ROOM_WIDTH_M = 2.8, 5.8, 3.6
WING_M = (ROOM_DEPTH_M, CORRIDOR_M, ROOM_DEPTH_M)  # its three rows, from the south
CROSSING_SPACING_M = 30.0
CLOSED_CROSSINGS = 0.3  # the share of the inner ones that a floor has built over
M2_PER_LIFT = 3000.0
CAR_WIDTH_M, CAR_DEPTH_M = 2.2, 2.4
RAMP_RISE_M = 0.2  # over a room's width, and so about 1 in 12 at its steepest
DOCK_FROM_WALL_M = 0.5
TROLLEYS_PER_CELL, TROLLEY_M = 0.15, (0.9, 0.4)
SHIFTED_CORNER_M = (-37.5, 112.0)  # of the second floor, in its own frame

Cell = tuple[int, int]  # column and row
SOUTH, EAST, NORTH, WEST = range(4)
STEPS = ((0, -1), (1, 0), (0, 1), (-1, 0))  # to the cell beyond each side


@dataclass(frozen=True)
class Lift:
    lobby: Cell  # the corridor south of its door
    car: Box


@dataclass(frozen=True)
class Dock:
    name: str
    pose: np.ndarray  # x, y and heading in the building


class Hospital(Seeded):
    """Positions in the building count from its south-west corner, and storeys from 0."""

    def __init__(self, seed: int = 0, area_m2: float = DEFAULT_AREA_M2, floors: int = DEFAULT_FLOORS) -> None:
        if not MIN_AREA_M2 <= area_m2 <= MAX_AREA_M2:
            raise UserError(
                f"Cannot simulate a hospital floor of {area_m2:g} m². "
                f"Choose an area from {MIN_AREA_M2:g} to {MAX_AREA_M2:g} m²."
            )
        if not 1 <= floors <= MAX_FLOORS:
            raise UserError(f"Cannot simulate {floors} floors. Choose from 1 to {MAX_FLOORS}.")
        self.seed, self.area_m2 = seed, area_m2
        self.frame = self.rng("hospital frame", float(area_m2)).bytes(4).hex()

        wings = round(math.sqrt(area_m2 / ASPECT) / sum(WING_M))
        self.ys = np.cumsum([0, *WING_M * wings])  # the lines between rows
        self.corridor_rows = range(1, 3 * wings, 3)
        width_m = area_m2 / self.ys[-1]
        columns = round(width_m / USUAL_ROOM_WIDTH_M)
        crossings = max(2, round(width_m / CROSSING_SPACING_M)) if wings > 1 else 0
        self.crossing_columns = np.linspace(1, columns - 2, crossings).round().astype(int).tolist()
        widths_m = np.full(columns, (width_m - crossings * CORRIDOR_M) / (columns - crossings))
        widths_m[self.crossing_columns] = CORRIDOR_M
        self.xs = np.cumsum([0, *widths_m])  # the lines between columns

        rng = self.rng("cores")
        plain = [column for column in range(1, columns - 1) if column not in self.crossing_columns]
        self.lifts, ramp_columns = [], []
        for part in np.array_split(plain, math.ceil(area_m2 / M2_PER_LIFT)):
            lift_column, ramp_column = rng.choice(part, 2, replace=False).tolist()
            self.lifts.append(self._lift((lift_column, int(rng.choice(self.corridor_rows)))))
            ramp_columns.append(ramp_column)
        self._ramps = np.array(ramp_columns)
        self.floors = [Floor(self, storey) for storey in range(floors)]

    def box(self, cell: Cell) -> Box:
        column, row = cell
        return Box(self.xs[column], self.ys[row], self.xs[column + 1], self.ys[row + 1])

    def ground_m(self, x: np.ndarray) -> np.ndarray:
        """The ground's height above its storey. Ramps cross the whole building, up and down in turn."""
        climbed = eased((x[:, None] - self.xs[self._ramps]) / np.diff(self.xs)[self._ramps])
        return RAMP_RISE_M * climbed @ (-1.0) ** np.arange(len(self._ramps))

    def _lift(self, lobby: Cell) -> Lift:
        x, y = self.box(lobby).centre[0], self.box(lobby).y1
        return Lift(lobby, Box(x - CAR_WIDTH_M / 2, y, x + CAR_WIDTH_M / 2, y + CAR_DEPTH_M))


class Floor(Interior):
    """Each cell of the grid is a room or a piece of corridor."""

    def __init__(self, hospital: Hospital, storey: int) -> None:
        self.hospital, self.storey, self.name = hospital, storey, f"F{storey + 1}"
        self.seed = int(hospital.rng("floor", storey).integers(2**32))
        self.corner = SHIFTED_CORNER_M if storey == 1 else (0.0, 0.0)  # the building's, in this floor's frame
        self.bounds = (0.0, 0.0, float(hospital.xs[-1]), float(hospital.ys[-1]))
        columns, rows = len(hospital.xs) - 1, len(hospital.ys) - 1

        self.corridors = {
            cell: hospital.box(cell) for cell in product(range(columns), hospital.corridor_rows)
        }
        self.spaces = [
            Box(0, hospital.ys[row], self.bounds[2], hospital.ys[row + 1]) for row in hospital.corridor_rows
        ]
        for south, north in self._crossings():
            self.corridors |= {cell: hospital.box(cell) for cell in (south, north)}
            self.spaces.append(Box(*hospital.box(south).corners[0], *hospital.box(north).corners[2]))
        self.spaces += [lift.car for lift in hospital.lifts]

        rooms = [
            with_door(hospital.box(cell), SOUTH if cell[1] - 1 in hospital.corridor_rows else NORTH)
            for cell in product(range(columns), range(rows))
            if cell not in self.corridors
        ]
        self.cars = [with_door(lift.car, SOUTH) for lift in hospital.lifts]
        dead_ends = [cell for cell in self.corridors if len(self.neighbours(cell)) == 1]
        end_walls = [self.corridors[cell].sides[EAST if cell[0] else WEST] for cell in dead_ends]
        self.walls = once_each(np.vstack([*(room.walls for room in rooms + self.cars), *end_walls]))
        self._posts = np.array([post for room in rooms for post in _door_posts(room)])

        rng = self.rng("docks")
        ends = [(column, int(rng.choice(hospital.corridor_rows))) for column in (0, columns - 1)]
        self.docks = {cell: self._dock(cell) for cell in ends}
        self._furniture = list(self._trolleys())

    @property
    def posts(self) -> np.ndarray:
        return self._posts

    def neighbours(self, cell: Cell) -> list[Cell]:
        """The corridor cells next to one."""
        return [near for side in range(4) if (near := beyond(cell, side)) in self.corridors]

    def in_own_frame(self, pose: np.ndarray) -> np.ndarray:
        """Poses in the building, as this floor's plan and labels give them."""
        return pose + np.array([*self.corner, 0])

    def _crossings(self) -> Iterator[tuple[Cell, Cell]]:
        """The two cells of each corridor that joins two wings. The outermost are always open."""
        rng, columns = self.rng("crossings"), self.hospital.crossing_columns
        for column, row in product(columns, self.hospital.corridor_rows[:-1]):
            if column not in columns[1:-1] or rng.random() > CLOSED_CROSSINGS:
                yield (column, row + 1), (column, row + 2)

    def _dock(self, dead_end: Cell) -> Dock:
        """Facing the wall that ends a corridor."""
        y = self.corridors[dead_end].centre[1]
        if dead_end[0]:
            return Dock(f"{self.name}-east", np.array([self.bounds[2] - DOCK_FROM_WALL_M, y, 0]))
        return Dock(f"{self.name}-west", np.array([DOCK_FROM_WALL_M, y, np.pi]))

    def _trolleys(self) -> Iterator[Furniture]:
        """Parked along the south walls."""
        rng = self.rng("trolleys")
        for cell, box in self.corridors.items():
            is_plain = self.neighbours(cell) == [beyond(cell, EAST), beyond(cell, WEST)]
            if is_plain and rng.random() < TROLLEYS_PER_CELL:
                slot = Box(box.x0, box.y0 + 0.02, box.x1, box.y0 + 0.02 + TROLLEY_M[1])
                yield Furniture(slot, np.array(TROLLEY_M), float(rng.choice([0.9, 1.2])), rng.random(2))


def beyond(cell: Cell, side: int) -> Cell:
    return cell[0] + STEPS[side][0], cell[1] + STEPS[side][1]


def with_door(box: Box, door_side: int) -> Room:
    return Room(box, {door_side: Door(box.sides[door_side].reshape(2, 2).mean(axis=0))})


def _door_posts(room: Room) -> np.ndarray:
    (side,) = room.doors
    before, after = room.walls[side : side + 2]
    return np.array([before[2:], after[:2]])
