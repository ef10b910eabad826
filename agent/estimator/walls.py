"""Hypotheses that pass through a wall of the plan lose nearly all their weight."""

import math

import numpy as np
from numba import njit

from models.site.plan import Plan

# Not zero: plans age, and a body that did get through must be found again.
THROUGH_WALL_RATIO = 1e-3


def passing_ratio(plan: Plan, before_m: np.ndarray, after_m: np.ndarray) -> np.ndarray:
    """The factor on the weight of each move."""
    assert plan.walls is not None and before_m.shape == after_m.shape
    blocked = enters_wall(plan.walls, plan.to_pixels(before_m), plan.to_pixels(after_m))
    return np.where(blocked, THROUGH_WALL_RATIO, 1.0)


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
