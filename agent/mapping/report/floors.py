"""The report reasons in the atlas, where floors lie apart, and speaks in each floor's own frame."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.spatial import KDTree

from agent.mapping.evaluation.scoring import Scores
from agent.mapping.report.charts import round_number
from models.bundle import SURVEYED, Bundle
from models.site.floors import Atlas
from models.site.plan import Plan

GRID_STEPS = 40  # along a floor's longer side
MIN_REACH_M = 0.5


class Spot(NamedTuple):
    """In its floor's own frame."""

    x: float
    y: float
    floor: str = ""

    @classmethod
    def amid(cls, points_m: np.ndarray, atlas: Atlas) -> Self:
        """The mean of those points of the atlas that are on their most usual floor."""
        numbers = atlas.floor_at(points_m)
        usual = int(np.bincount(numbers).argmax())
        x, y = atlas.on_own_floor(points_m[numbers == usual]).mean(axis=0).tolist()
        return cls(x, y, atlas.names[usual])

    def distance_m(self, other: "Spot") -> float:
        return float(np.hypot(self.x - other.x, self.y - other.y)) if self.floor == other.floor else np.inf


@dataclass(frozen=True)
class FloorFindings:
    """In its own frame."""

    name: str
    plan: Plan | None
    surveyed_m: np.ndarray
    scores: Scores  # of the instants judged on it, which may be none

    @property
    def has_walls(self) -> bool:
        return self.plan is not None and self.plan.walls is not None

    @cached_property
    def step_m(self) -> float:
        known_m = np.concatenate([self.surveyed_m, self.scores.truth])
        return max(float(np.ptp(known_m, axis=0).max()) / GRID_STEPS, 0.01)

    @property
    def reach_m(self) -> float:
        """Points this near each other count as one place."""
        return max(round_number(self.step_m), MIN_REACH_M)

    @cached_property
    def is_judged(self) -> np.ndarray:
        """Whether an instant was judged at each surveyed place."""
        return KDTree(self.scores.truth).query(self.surveyed_m)[0] <= self.reach_m


def in_atlas(scores: Scores, atlas: Atlas) -> Scores:
    """Positions are NaN on a floor that the atlas lacks. A label with no floor is on the answered one."""
    if len(atlas) == 1:
        return scores
    true = np.where(scores.floor == "", scores.answered_floor, scores.floor)
    answered = np.where(scores.answered_floor == "", true, scores.answered_floor)
    return replace(
        scores, truth=atlas.from_floors(scores.truth, true), answer=atlas.from_floors(scores.answer, answered)
    )


def from_survey_m(scores: Scores, bundle: Bundle) -> np.ndarray:
    """How far each label is from anywhere that the bundle has seen; infinite on a floor that it lacks."""
    truth, distance_m = in_atlas(scores, bundle.card.atlas).truth, np.full(len(scores.take), np.inf)
    on_site = np.isfinite(truth[:, 0])
    distance_m[on_site] = KDTree(bundle.arrays[SURVEYED]).query(truth[on_site])[0]
    return distance_m


def by_floor(
    atlas: Atlas, plans: dict[str, Plan], surveyed_m: np.ndarray, scores: Scores
) -> list[FloorFindings]:
    """Lowest first. `surveyed_m` is in the atlas."""
    surveyed_on, truth = atlas.floor_at(surveyed_m), in_atlas(scores, atlas).truth
    judged_on = np.where(np.isfinite(truth[:, 0]), atlas.floor_at(truth), -1)
    own_m = atlas.on_own_floor(surveyed_m)
    return [
        FloorFindings(name, plans.get(name), own_m[surveyed_on == number], scores[judged_on == number])
        for number, name in enumerate(atlas.names)
    ]
