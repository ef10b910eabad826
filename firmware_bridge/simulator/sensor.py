"""What every simulated sensor has in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from firmware_bridge.device import Chunk, Settings
from firmware_bridge.simulator.paths import Trajectory
from firmware_bridge.simulator.site import Seeded

Where = TypeVar("Where", bound=Seeded)


@dataclass(frozen=True)
class Outing(Generic[Where]):
    """The robot on one path, during one visit."""

    site: Where
    visit: int
    path: Trajectory
    take: int
    robot: int = 0

    def hardware(self, *part: object) -> np.random.Generator:
        """Random numbers for the faults that a part of this robot has on every outing."""
        return self.site.rng(*part, self.robot) if self.robot else self.site.rng(*part)


class Sensor(ABC):
    """Samples at a steady rate.

    Each call draws a row for each sample from `normal` and from `uniform`, once at most, so that the samples
    do not depend on how time is cut into calls.
    """

    first_s = 0.0  # the time of sample 0

    def __init__(self, outing: Outing, kind: str, settings: Settings, rate_hz: float) -> None:
        self.kind, self.settings, self.rate_hz = kind, settings, rate_hz
        self.path = outing.path
        self.normal, self.uniform = outing.site.rng(kind, settings.name, outing.visit, outing.take).spawn(2)

    @abstractmethod
    def sample(self, ticks: np.ndarray) -> list[Chunk]:
        """The chunks for these consecutive samples."""


def complex_noise(normals: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Of power 1, from pairs of standard normal numbers."""
    return np.ascontiguousarray(normals).view(complex).reshape(shape) * 0.5**0.5
