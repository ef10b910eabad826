"""A square grid that has nodes only near the survey, so that a map's size follows the area surveyed."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Self

import numba
import numpy as np

from firmware_bridge.errors import UserError

TILE = 8  # nodes along a tile's side
MAX_TILES = 1 << 23  # over the rectangle that holds every node
OUTSIDE = -1  # a table has a row for each node, and then one for everywhere else


class Grid:
    def __init__(self, cells: np.ndarray, step_m: float, origin: tuple[float, float] = (0.0, 0.0)) -> None:
        """Node n lies at `origin + step_m * cells[n]`."""
        self.cells, self.step_m, self.origin = cells.astype(np.int32, copy=False), step_m, origin
        low, high = self.cells.min(axis=0).astype(int), self.cells.max(axis=0).astype(int)
        if np.prod((high - low) // TILE + 1) > MAX_TILES or not 0 < step_m < math.inf:
            raise UserError("The map spans too much for its resolution. Give each building its own survey.")
        x0, y0 = (origin + step_m * low).tolist()
        self._index = (*_tiles_of(self.cells - low.astype(np.int32)), x0, y0, float(step_m))

    @classmethod
    def near(cls, positions: np.ndarray, reach_m: float, step_m: float) -> tuple[Self, np.ndarray]:
        """The nodes within reach of any position, and the distance from each to the nearest."""
        step_m = max(
            step_m, math.sqrt(2 * np.prod(np.ptp(positions, axis=0) + 2 * reach_m) / MAX_TILES) / TILE
        )
        # The reach takes in the four nodes round each position, which interpolation needs.
        cells, distance = _cells_near(positions / step_m, max(reach_m / step_m, math.sqrt(2)))
        return cls(cells, step_m), distance * step_m

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        x, y, step_m = arrays["grid_frame"].tolist()
        return cls(np.cumsum(arrays["grid_steps"], axis=0, dtype=np.int32).reshape(-1, 2), step_m, (x, y))

    def as_arrays(self) -> dict[str, np.ndarray]:
        """Steps from node to node, which deflate to almost nothing."""
        steps = np.diff(self.cells, axis=0, prepend=0)
        steps = steps.astype(np.int16 if np.abs(steps).max() < 1 << 15 else np.int32)  # the agent holds them
        return {"grid_steps": steps, "grid_frame": np.array([*self.origin, self.step_m])}

    def __len__(self) -> int:
        return len(self.cells)

    @cached_property
    def positions(self) -> np.ndarray:
        return self.origin + self.step_m * self.cells

    def nearest(self, poses: np.ndarray) -> np.ndarray:
        """The node whose square holds each pose, or OUTSIDE."""
        return _nearest(*self._index, poses)

    def look_up(self, table: np.ndarray, poses: np.ndarray, unit: float = 1.0) -> np.ndarray:
        """Interpolate a table's rows, which count in this unit, at each pose."""
        if table.ndim != 2 or len(table) != len(self) + 1:
            raise ValueError("a table needs a row for each node, and one for outside")
        return _look_up(*self._index, table, unit, poses)

    def draw(self, weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """Poses without a heading, in the nodes' squares, in proportion to the nodes' weights."""
        poses = np.full((count, 3), np.nan)
        cells = self.cells.take(draw_in_proportion(weights, count, rng), 0)
        poses[:, :2] = (cells + rng.random((count, 2)) - 0.5) * self.step_m + self.origin
        return poses

    def density(self, weights: np.ndarray, poses: np.ndarray) -> np.ndarray:
        """That of `draw`, for each m²."""
        nodes = self.nearest(poses)
        return weights.take(nodes) * (nodes != OUTSIDE) / (weights.sum(dtype=float) * self.step_m**2)


def draw_in_proportion(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Indices, by systematic sampling."""
    return _systematic(weights.astype(float, copy=False), count, rng.random())


@numba.njit(cache=True)
def _systematic(weights: np.ndarray, count: int, offset: float) -> np.ndarray:
    chosen, spacing = np.empty(count, np.int64), weights.sum() / max(count, 1)
    row, passed = 0, weights[0]
    for n in range(count):
        while passed <= (n + offset) * spacing and row < len(weights) - 1:
            row += 1
            passed += weights[row]
        chosen[n] = row
    return chosen


@numba.njit(cache=True)
def _tiles_of(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each tile's number, and for each number the tile's nodes. The last tile is empty."""
    tiles = np.full((cells[:, 0].max() // TILE + 1, cells[:, 1].max() // TILE + 1), OUTSIDE, np.int32)
    count = 0
    for column, row in cells:
        if tiles[column // TILE, row // TILE] == OUTSIDE:
            tiles[column // TILE, row // TILE] = count
            count += 1
    nodes = np.full((count + 1, TILE, TILE), OUTSIDE, np.int32)
    for node, (column, row) in enumerate(cells):
        nodes[tiles[column // TILE, row // TILE], column % TILE, row % TILE] = node
    return tiles, nodes


@numba.njit(cache=True)
def _cells_near(points: np.ndarray, reach: float) -> tuple[np.ndarray, np.ndarray]:
    """All in steps of the grid. The cells come tile by tile."""
    margin = math.ceil(reach) + 1
    left, bottom = math.floor(points[:, 0].min()) - margin, math.floor(points[:, 1].min()) - margin
    width, height = int(points[:, 0].max() - left) + margin + 1, int(points[:, 1].max() - bottom) + margin + 1
    tiles, count = np.full((width // TILE + 1, height // TILE + 1), OUTSIDE, np.int32), 0
    for x, y in points:
        u, v = int(x - left), int(y - bottom)
        tiles[
            (u - margin) // TILE : (u + margin) // TILE + 1, (v - margin) // TILE : (v + margin) // TILE + 1
        ] = 0
    used = np.argwhere(tiles == 0)
    for column, row in used:
        tiles[column, row] = count
        count += 1
    squared = np.full((count, TILE, TILE), np.inf)
    for x, y in points:
        for u in range(int(x - left) - margin, int(x - left) + margin + 1):
            for v in range(int(y - bottom) - margin, int(y - bottom) + margin + 1):
                at = tiles[u // TILE, v // TILE], u % TILE, v % TILE
                squared[at] = min(squared[at], (u + left - x) ** 2 + (v + bottom - y) ** 2)
    near = np.argwhere(squared <= reach * reach)
    cells, distance = np.empty((len(near), 2), np.int32), np.empty(len(near))
    for n, (tile, u, v) in enumerate(near):
        cells[n, 0], cells[n, 1] = used[tile, 0] * TILE + u + left, used[tile, 1] * TILE + v + bottom
        distance[n] = math.sqrt(squared[tile, u, v])
    return cells, distance


@numba.njit(cache=True, error_model="numpy")
def _node(tiles: np.ndarray, nodes: np.ndarray, column: int, row: int) -> int:
    u, v, side = np.uintp(column), np.uintp(row), np.uintp(TILE)  # unsigned, so a negative one is too large
    if u // side >= np.uintp(tiles.shape[0]) or v // side >= np.uintp(tiles.shape[1]):
        return OUTSIDE
    return nodes[tiles[u // side, v // side], u % side, v % side]


@numba.njit(cache=True)
def _split(steps: float) -> tuple[int, float]:
    """The whole steps and the rest. NaN lies outside."""
    return (math.floor(steps), steps - np.floor(steps)) if abs(steps) < 1e15 else (-2, 0.0)


@numba.njit(cache=True, error_model="numpy")
def _nearest(
    tiles: np.ndarray, nodes: np.ndarray, x0: float, y0: float, step: float, poses: np.ndarray
) -> np.ndarray:
    found = np.empty(len(poses), np.int64)
    for i in range(len(poses)):
        u, v = (poses[i, 0] - x0) / step + 0.5, (poses[i, 1] - y0) / step + 0.5
        found[i] = _node(tiles, nodes, _split(u)[0], _split(v)[0])
    return found


@numba.njit(cache=True, error_model="numpy", fastmath={"contract"})
def _look_up(
    tiles: np.ndarray,
    nodes: np.ndarray,
    x0: float,
    y0: float,
    step: float,
    table: np.ndarray,
    unit: float,
    poses: np.ndarray,
) -> np.ndarray:
    values = np.empty((len(poses), table.shape[1]))
    for i in range(len(poses)):
        (column, u), (row, v) = _split((poses[i, 0] - x0) / step), _split((poses[i, 1] - y0) / step)
        a, b = _node(tiles, nodes, column, row), _node(tiles, nodes, column, row + 1)
        c, d = _node(tiles, nodes, column + 1, row), _node(tiles, nodes, column + 1, row + 1)
        left, right = unit * (1 - u), unit * u
        of_a, of_b, of_c, of_d = left * (1 - v), left * v, right * (1 - v), right * v
        for k in range(table.shape[1]):
            values[i, k] = of_a * table[a, k] + of_b * table[b, k] + of_c * table[c, k] + of_d * table[d, k]
    return values
