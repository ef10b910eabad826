"""The walls of every floor's plan, in the atlas."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numba import njit

from models.site.floors import Atlas
from models.site.plan import Plan, in_pixels

_in_pixels = njit(in_pixels)


class Walls:
    def __init__(self, atlas: Atlas, plans: Mapping[str, Plan]) -> None:
        # Each one's walls, their frame, and the x between which it lies.
        self._floors: list[tuple[np.ndarray, tuple, float, float]] = []
        for number, floor in enumerate(atlas.floors):
            if (plan := plans.get(floor.name)) and plan.walls is not None:
                frame = replace(plan, origin=tuple(np.add(plan.origin, (*floor.shift, 0)))).pixel_frame
                self._floors.append((plan.walls, frame, atlas.edges[number], atlas.edges[number + 1]))

    def __bool__(self) -> bool:
        return bool(self._floors)

    def hold(self, points: np.ndarray) -> np.ndarray:
        """Whether each point is in a wall."""
        inside = np.zeros(len(points), bool)
        for floor in self._floors:
            _hold(*floor, points, inside)
        return inside

    def stop(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """Whether each move enters a wall."""
        blocked = np.zeros(min(len(before), len(after)), bool)
        for floor in self._floors:
            _stop(*floor, before, after, blocked)
        return blocked


def enters_wall(walls: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """`Walls.stop` for moves in pixels."""
    blocked = np.zeros(min(len(starts), len(ends)), bool)
    _stop(walls, (0.0, 0.0, 1.0, 0.0), -math.inf, math.inf, starts, ends, blocked)
    return blocked


@njit(cache=True)
def _hold(
    walls: np.ndarray, frame: tuple, left: float, right: float, points: np.ndarray, inside: np.ndarray
) -> None:
    for n in range(len(points)):
        if left < points[n, 0] <= right:
            x, y = _in_pixels(frame, points[n, 0], points[n, 1])
            inside[n] = 0 <= x < walls.shape[1] and 0 <= y < walls.shape[0] and walls[int(y), int(x)]


@njit(cache=True)
def _stop(
    walls: np.ndarray,
    frame: tuple,
    left: float,
    right: float,
    starts: np.ndarray,
    ends: np.ndarray,
    blocked: np.ndarray,
) -> None:
    """Marks each move that steps from open floor into a wall. Beyond the plan, the floor is open.

    Only entering counts, so a wall costs the same however many moves it takes to cross.
    """
    height, width = walls.shape
    limit = 4.0 * (width + height)  # also false for NaN, so every walk below is short
    for n in range(len(blocked)):
        if not left < starts[n, 0] <= right:
            continue
        x, y = _in_pixels(frame, starts[n, 0], starts[n, 1])
        end_x, end_y = _in_pixels(frame, ends[n, 0], ends[n, 1])
        if not (abs(x) < limit and abs(y) < limit and abs(end_x) < limit and abs(end_y) < limit):
            continue
        column, row = math.floor(x), math.floor(y)
        last_column, last_row = math.floor(end_x), math.floor(end_y)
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
                blocked[n] = True
                break
            was_wall = is_wall
