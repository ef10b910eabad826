"""What the CSI sense keeps in a bundle, beside its networks and tables."""

from dataclasses import dataclass

import msgspec
import numpy as np

from models.senses.csi.features import FeatureSettings
from models.senses.evidence import Bounds

# Standardised features are clipped here, which sets the step of the networks' int8 input.
FEATURE_LIMIT = 6.0
_LOWEST, _HIGHEST = (np.array(limit, np.float32) for limit in (-FEATURE_LIMIT, FEATURE_LIMIT))


class Calibration(msgspec.Struct, frozen=True, kw_only=True):
    """What a misfit q means, as measured on held-out takes."""

    beta: float  # a cell's likelihood is q to the power −beta
    even_misfit: float  # with this best q, a surveyed cell is as likely as an unsurveyed place
    steepness: float  # those odds fall with q to this power
    novel_misfit: float  # the best q at a novelty of 1
    # The best cell's mean error, where routes are not recognised and readings only resemble those nearby.
    vague_error_m: float | None = None

    def on_survey(self, best_misfit: float) -> float:
        return 1 / (1 + (best_misfit / self.even_misfit) ** self.steepness)


class CsiSettings(msgspec.Struct, frozen=True, kw_only=True):
    features: list[FeatureSettings]  # one for each link; network and arrays n belong to link n
    calibration: Calibration
    cell_width_m: float
    still_distance: float  # squared, in the embedding: readings of a standing body stay closer to their mean
    site: Bounds
    usual_speed: float  # m/s; stands in for odometry
    regression_scale_m: float | None  # None if regression did no better than the centre on places left out


def standardise(rows: np.ndarray, mean_and_gain: np.ndarray) -> np.ndarray:
    scaled = (rows - mean_and_gain[0]) * mean_and_gain[1]
    return np.minimum(np.maximum(scaled, _LOWEST, out=scaled), _HIGHEST, out=scaled)


@dataclass(frozen=True)
class Regression:
    """Kernel ridge regression from all links' features to a position. Unlike cells, it interpolates."""

    gains: np.ndarray  # (features,)
    support: np.ndarray  # (rows, features), with the gains applied
    coefficients: np.ndarray  # (rows, 2)
    offset: np.ndarray  # (2,)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        scaled = features * self.gains
        # exp(−|s|²) of each support row s is folded into its coefficients.
        return np.exp(2 * (self.support @ scaled) - scaled @ scaled) @ self.coefficients + self.offset
