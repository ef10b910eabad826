"""What the camera sense keeps in a bundle, beside its network and tables."""

import math

import msgspec

from models.senses.sense import UNFAMILIAR


class Geometry(msgspec.Struct, frozen=True, kw_only=True):
    """What a match with a surveyed view says about the camera's pose. Scales are those of Student's t."""

    sharpness: float  # a match's odds are exp(sharpness × similarity)
    reach_m: float  # how far from the surveyed view the camera may be
    column_rad: float  # the turn that shifts the scene by one column
    nearness: float  # 1/m: a step of 1 m to the side shifts the scene as a turn of this many radians does
    aim_rad: float  # the error of the direction, where the view was surveyed


class CameraSettings(msgspec.Struct, frozen=True, kw_only=True):
    geometry: Geometry
    familiar: float  # the best similarity of a surveyed place is seldom below this
    strange: float  # and at this, a view is no more like the survey than chance makes it
    # One visit does not show how alike a place stays. Then a match must also stand out by this much.
    least_contrast: float = 0.0

    def novelty(self, similarity: float) -> float:
        """1 at `familiar`, and 2 at `strange`."""
        return max(1 + (self.familiar - similarity) / (self.familiar - self.strange), 0.0)

    def dullness(self, contrast: float) -> float:
        """A novelty, too: matches that do not stand out are unfamiliar, but never alien."""
        return (
            UNFAMILIAR * math.exp(0.4 * (1 - contrast / self.least_contrast)) if self.least_contrast else 0.0
        )
