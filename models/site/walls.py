"""The walls of every floor's plan, in the atlas."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
from numba import njit

from models.site.floors import Atlas
from models.site.plan import Plan


class Walls:
    def __init__(self, atlas: Atlas, plans: Mapping[str, Plan]) -> None:
        self._atlas = atlas
        self._plans = {
            number: replace(plan, origin=tuple(np.add(plan.origin, (*floor.shift, 0)).tolist()))
            for number, floor in enumerate(atlas.floors)
            if (plan := plans.get(floor.name)) and plan.walls is not None
        }

    def __bool__(self) -> bool:
        return bool(self._plans)

    def hold(self, points: np.ndarray) -> np.ndarray:
        """Whether each point is in a wall."""
        inside = np.zeros(len(points), bool)
        for plan, walls, rows in self._by_floor(points):
            inside[rows] = plan.look_up(walls, points[rows, :2], beyond=False)
        return inside

    def stop(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """Whether each move enters a wall."""
        blocked = np.zeros(len(before), bool)
        for plan, walls, rows in self._by_floor(before):
            blocked[rows] = enters_wall(walls, plan.to_pixels(before[rows]), plan.to_pixels(after[rows]))
        return blocked

    def _by_floor(self, points: np.ndarray) -> Iterator[tuple[Plan, np.ndarray, np.ndarray | slice]]:
        floors = self._atlas.floor_at(points) if self._plans and len(self._atlas) > 1 else None
        for number, plan in self._plans.items():
            assert plan.walls is not None
            if floors is None:
                yield plan, plan.walls, slice(None)
            elif len(rows := np.flatnonzero(floors == number)):
                yield plan, plan.walls, rows


@njit(cache=True)
def enters_wall(walls: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Whether each move, in pixels, steps from open floor into a wall. Beyond the plan, the floor is open.

    Only entering counts, so a wall costs the same however many moves it takes to cross.
    """
    height, width = walls.shape
    limit = 4.0 * (width + height)  # also false for NaN, so every walk below is short
    entered = np.zeros(len(starts), np.bool_)
    for n in range(min(len(starts), len(ends))):
        x, y, end_x, end_y = starts[n, 0], starts[n, 1], ends[n, 0], ends[n, 1]
        if not (abs(x) < limit and abs(y) < limit and abs(end_x) < limit and abs(end_y) < limit):
            continue
        column, row, last_column, last_row = (
            math.floor(x),
            math.floor(y),
            math.floor(end_x),
            math.floor(end_y),
        )
        step_x, step_y = 1 if end_x > x else -1, 1 if end_y > y else -1
        was_wall = 0 <= column < width and 0 <= row < height and walls[row, column]
        # One edge at a time, never a corner, so that a thin diagonal wall has no holes.
        while column != last_column or row != last_row:
            to_side = abs(column + (step_x > 0) - x) * abs(end_y - y)
            to_top = abs(row + (step_y > 0) - y) * abs(end_x - x)
            if row == last_row or (column != last_column and to_side < to_top):
                column += step_x
            else:
                row += step_y
            is_wall = 0 <= column < width and 0 <= row < height and walls[row, column]
            if is_wall and not was_wall:
                entered[n] = True
                break
            was_wall = is_wall
    return entered
