"""A weighted set of hypotheses about the body."""

from dataclasses import dataclass
from typing import Self

import numba
import numpy as np


@dataclass(slots=True)
class Cloud:
    pose: np.ndarray  # (n, 3) x, y, heading in the site's frame
    velocity: np.ndarray  # (n, 2) m/s in the site's frame; used only without odometry
    memory: np.ndarray  # (n, k) what the senses estimate along each path, side by side
    weight: np.ndarray  # (n,)

    def __len__(self) -> int:
        return len(self.weight)

    def copy(self) -> "Cloud":
        return Cloud(self.pose.copy(), self.velocity.copy(), self.memory.copy(), self.weight.copy())

    @classmethod
    def join(cls, clouds: list[Self]) -> Self:
        return cls(*(np.concatenate([getattr(cloud, name) for cloud in clouds]) for name in cls.__slots__))

    def resampled(self, chosen: np.ndarray, count: int, others: int, rng: np.random.Generator) -> "Cloud":
        """Draw from the chosen and from the others apart. Each side keeps its weight, however faint."""
        rows, weight = _draw(self.weight, chosen, (count, others), 0.001 + 0.998 * rng.random())
        return Cloud(self.pose.take(rows, 0), self.velocity.take(rows, 0), self.memory.take(rows, 0), weight)


@numba.njit(cache=True, error_model="numpy")
def _draw(
    weight: np.ndarray, chosen: np.ndarray, counts: tuple[int, int], offset: float
) -> tuple[np.ndarray, np.ndarray]:
    """Systematic sampling: the rows, and their new weights."""
    rows, new_weight, drawn = np.empty(counts[0] + counts[1], np.int64), np.empty(counts[0] + counts[1]), 0
    for side in range(2):
        total = passed = 0.0
        for i in range(len(weight)):
            total += weight[i] * (chosen[i] != side)
        first = drawn
        for i in range(len(weight)):
            passed += weight[i] * (chosen[i] != side)
            while drawn - first < counts[side] and (drawn - first + offset) * total < passed * counts[side]:
                rows[drawn], new_weight[drawn] = i, total / counts[side]
                drawn += 1
    return rows[:drawn], new_weight[:drawn]
