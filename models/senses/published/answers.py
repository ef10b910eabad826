"""What a network puts out: its labels for positions, and what its outputs say."""

from functools import cached_property

import msgspec
import numpy as np

from models.senses.sense import Measurement
from models.senses.shapes import CellShares, Spread
from models.site.prior import Site


class Calibration(msgspec.Struct, frozen=True, kw_only=True):
    """How far an answer can be believed, as measured on held-out takes."""

    scale_m: float  # of its error
    memory_s: float  # errors stay alike for about this long
    temperature: float = 1.0  # divides class scores
    on_cells: float = 0.0  # how often the truth is in one of the classes


class Coordinate(msgspec.Struct, frozen=True, tag=True):
    """x and y, about `centre` and in units of `unit_m`."""

    centre: tuple[float, float]
    unit_m: float

    def encode(self, positions: np.ndarray) -> np.ndarray:
        return (positions - self.centre) / self.unit_m

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        return outputs * self.unit_m + self.centre

    def measurement(self, output: np.ndarray, c: Calibration, site: Site) -> Measurement:
        return Spread(self.decode(output), c.scale_m, site)


class Classes(msgspec.Struct, frozen=True, tag=True, dict=True):
    """A logit for each reference point."""

    points: list[tuple[float, float]]
    spacing_m: float

    @cached_property
    def centres(self) -> np.ndarray:
        return np.array(self.points)

    def encode(self, positions: np.ndarray) -> np.ndarray:
        return np.linalg.norm(positions[:, None] - self.centres, axis=-1).argmin(axis=1)

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        return self.centres[outputs.argmax(axis=-1)]

    def probability(self, outputs: np.ndarray) -> np.ndarray:
        odds = np.exp(outputs - outputs.max(axis=-1, keepdims=True))
        return odds / odds.sum(axis=-1, keepdims=True)

    def measurement(self, output: np.ndarray, c: Calibration, site: Site) -> Measurement:
        probability = self.probability(output.astype(float) / c.temperature)
        poses = np.column_stack([self.centres, np.full(len(self.centres), np.nan)])
        elsewhere = Spread(probability @ self.centres, c.scale_m, site)
        width_m = 0.6 * self.spacing_m  # neighbours' bumps merge into a ridge
        return CellShares(poses, c.on_cells * probability, width_m, site, elsewhere)


class AxisBins(Classes, frozen=True, tag=True):
    """Logits for the bins of x, then for those of y. `points` is their grid, with y changing fastest."""

    x_bins: int

    def probability(self, outputs: np.ndarray) -> np.ndarray:
        joint = outputs[..., : self.x_bins, None] + outputs[..., None, self.x_bins :]
        return super().probability(joint.reshape(*outputs.shape[:-1], -1))

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        return self.probability(outputs) @ self.centres


Answer = Coordinate | Classes | AxisBins
