"""A regular grid over the site, on which a sense keeps its map."""

import math

import msgspec
import numba
import numpy as np


class Grid(msgspec.Struct, frozen=True):
    """Nodes are numbered along y first, so a table of them reshapes to (columns, rows)."""

    x0: float
    y0: float
    step_m: float
    columns: int
    rows: int

    @classmethod
    def around(cls, positions: np.ndarray, margin_m: float, step_m: float) -> "Grid":
        low = positions.min(axis=0) - margin_m
        counts = np.ceil((positions.max(axis=0) + margin_m - low) / step_m).astype(int) + 1
        return cls(low[0].item(), low[1].item(), step_m, counts[0].item(), counts[1].item())

    @property
    def size(self) -> int:
        return self.columns * self.rows

    @property
    def frame(self) -> tuple[float, float, float]:
        """What `look_up` needs besides the table."""
        return self.x0, self.y0, self.step_m

    def positions(self, nodes: np.ndarray) -> np.ndarray:
        return np.column_stack(np.divmod(nodes, self.rows)) * self.step_m + (self.x0, self.y0)

    def scatter(self, nodes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A pose without a heading in the square about each node."""
        poses = np.full((len(nodes), 3), np.nan)
        poses[:, :2] = self.positions(nodes) + (rng.random((len(nodes), 2)) - 0.5) * self.step_m
        return poses


def draw_in_proportion(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Indices, by systematic sampling."""
    cumulative = np.cumsum(weights, dtype=float)
    return cumulative[:-1].searchsorted((np.arange(count) + rng.random()) * (cumulative[-1] / count))


@numba.njit(cache=True)
def look_up(table: np.ndarray, frame: tuple[float, float, float], poses: np.ndarray) -> np.ndarray:
    """Interpolate a (columns, rows, channels) table at each pose. Outside the grid, its edge continues."""
    columns, rows, channels = table.shape
    if columns < 2 or rows < 2:
        raise ValueError("a grid needs two nodes each way")
    values = np.empty((len(poses), channels))
    for i in range(len(poses)):
        u, v = (poses[i, 0] - frame[0]) / frame[2], (poses[i, 1] - frame[1]) / frame[2]
        # Written so that NaN, too, lands inside the table.
        u, v = min(u, columns - 1.0) if u > 0 else 0.0, min(v, rows - 1.0) if v > 0 else 0.0
        column, row = min(math.floor(u), columns - 2), min(math.floor(v), rows - 2)
        u, v = u - column, v - row
        for c in range(channels):
            near = (1 - v) * table[column, row, c] + v * table[column, row + 1, c]
            far = (1 - v) * table[column + 1, row, c] + v * table[column + 1, row + 1, c]
            values[i, c] = (1 - u) * near + u * far
    return values
