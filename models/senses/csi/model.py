"""What the CSI sense keeps in a bundle, beside its networks and tables."""

import msgspec
import numpy as np

from models.senses.csi.features import FeatureSettings

ON_SURVEY = 0.8  # before any reading, the chance that the body is on a surveyed route or point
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

    def likelihood_of_route(self, best_misfit: float) -> float:
        """Against that of any other place."""
        return (self.even_misfit / best_misfit) ** self.steepness * (1 - ON_SURVEY) / ON_SURVEY


class CsiSettings(msgspec.Struct, frozen=True, kw_only=True):
    features: list[FeatureSettings]  # one for each link; network and arrays n belong to link n
    calibration: Calibration
    cell_width_m: float
    still_distance: float  # squared, in the embedding: readings of a standing body stay closer to their mean
    has_every_link: bool = (
        True  # False if the cells cover part of a building, whose other links are no mistake
    )


def standardise(rows: np.ndarray, mean_and_gain: np.ndarray) -> np.ndarray:
    scaled = (rows - mean_and_gain[0]) * mean_and_gain[1]
    return np.minimum(np.maximum(scaled, _LOWEST, out=scaled), _HIGHEST, out=scaled)
