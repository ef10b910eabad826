"""People who walk up and down the corridors."""

import numpy as np

from firmware_bridge.simulator.hospital.building import Floor
from firmware_bridge.simulator.hospital.journey import Errand

CORRIDOR_M_PER_PERSON = 20.0
WALKING_M_S = (0.8, 1.5)
FROM_MIDDLE_M = (0.3, 0.9)
PERSONAL_SPACE_M = 0.6  # they step round the robot


class Crowd:
    """The same people for every sensor of an errand, and others on the next."""

    def __init__(self, errand: Errand) -> None:
        self._walks = {
            floor: _walks(floor, floor.rng("people", errand.visit, errand.take))
            for floor in errand.site.floors
        }

    def places(self, floor: Floor, t: np.ndarray, pose: np.ndarray) -> np.ndarray:
        """(n, people, 2) where a floor's people are at n times, when the robot has these poses."""
        start, span, laps_per_s, first_lap = self._walks[floor]
        share = np.abs((first_lap + t[:, None] * laps_per_s) % 1 * 2 - 1)
        robot = pose[:, None, :2]
        away = start + share[..., None] * span - robot
        distance_m = np.linalg.norm(away, axis=2, keepdims=True) + 1e-9
        return robot + away * np.maximum(1, PERSONAL_SPACE_M / distance_m)


def _walks(floor: Floor, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each person's start, the way to where they turn, their laps a second and their head start."""
    starts, spans = [], []
    for box in floor.spaces:
        along = np.eye(2)[box.size.argmax()]
        length_m = box.size.max() - 1
        for _ in range(round(length_m / CORRIDOR_M_PER_PERSON)):
            aside_m = rng.choice([-1, 1]) * rng.uniform(*FROM_MIDDLE_M)
            starts.append(box.centre - along * length_m / 2 + aside_m * along[::-1])
            spans.append(along * length_m)
    laps_per_s = rng.uniform(*WALKING_M_S, len(spans)) / (2 * np.linalg.norm(spans, axis=1))
    return np.array(starts), np.array(spans), laps_per_s, rng.random(len(spans))
