"""Scoring fixes against labels, as a subscriber would have seen them."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from agent.estimator.fix import Fix
from models.bundle import Card
from models.recording import Recording

SETTLE_S = 5.0
# A `tracking` fix is confidently wrong if it is off by more than both of these.
WRONG_RADII, WRONG_M = 2.0, 0.5


@dataclass(frozen=True)
class Scores:
    """One row for each instant judged."""

    take: np.ndarray  # "visit/name"
    truth: np.ndarray  # (n, 2)
    answer: np.ndarray  # (n, 2); the survey's centre where there was no position
    radius95: np.ndarray  # NaN where there was no position
    state: np.ndarray
    floor: np.ndarray  # the true one; "" if the take names none
    is_right_floor: np.ndarray  # so, too, if the take or the bundle names none
    answered_floor: np.ndarray  # "" where the fix had none

    @classmethod
    def empty(cls) -> Self:
        texts, points = np.empty(0, str), np.empty((0, 2))
        return cls(texts, points, points, np.empty(0), texts, texts, np.empty(0, bool), texts)

    @classmethod
    def join(cls, parts: Iterable[Self]) -> Self:
        parts = list(parts)
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    @property
    def right_floor(self) -> float:
        return float(self.is_right_floor.mean())

    @property
    def error(self) -> np.ndarray:
        return np.linalg.norm(self.answer - self.truth, axis=1)

    @property
    def is_confidently_wrong(self) -> np.ndarray:
        is_far = self.error > np.maximum(WRONG_RADII * self.radius95, WRONG_M)
        return (self.state == "tracking") & (is_far | ~self.is_right_floor)

    def summary(self) -> dict[str, Any]:
        error, has_radius = self.error, np.isfinite(self.radius95)
        return {
            "mean": float(error.mean()),
            "median": float(np.median(error)),
            "p90": float(np.quantile(error, 0.9)),
            "instants": len(error),
            "radius95_holds": float(np.mean(error <= self.radius95)),
            "radius95_median": float(np.median(self.radius95[has_radius])) if has_radius.any() else None,
            "states": {
                state: float(np.mean(self.state == state)) for state in ("tracking", "searching", "lost")
            },
            "confidently_wrong": float(self.is_confidently_wrong.mean()),
        }


def instants(take: Recording, settle_s: float) -> tuple[np.ndarray, np.ndarray]:
    """When a take is judged, and the truth then: a standing take at its end, a moving one at each label."""
    if take.truth is None:
        return np.full(len(take.positions), np.inf), take.positions
    settled = take.truth.t >= min(take.truth.t[0], take.span[0]) + settle_s - 1e-9
    return take.truth.t[settled], take.positions[settled]


def newest(times: np.ndarray, rows: np.ndarray, at: np.ndarray, before_any: Any) -> np.ndarray:
    """The newest row at or before each instant."""
    return np.concatenate([[before_any], rows])[np.searchsorted(times, at + 1e-9, side="right")]


def score(take: Recording, fixes: Iterable[Fix], card: Card, settle_s: float) -> Scores:
    at, truth = instants(take, settle_s)
    fixes = list(fixes)
    t, states = np.array([fix.t for fix in fixes]), np.array([fix.state for fix in fixes], str)
    rows = newest(
        t, np.array([(f.x, f.y, f.radius95) for f in fixes], float).reshape(-1, 3), at, [np.nan] * 3
    )
    answer = np.where(np.isnan(rows[:, :2]), card.centre, rows[:, :2])
    floors = take.floors[len(take.floors) - len(at) :]
    answered = newest(t, np.array([fix.floor or "" for fix in fixes], str), at, "")
    return Scores(
        np.full(len(at), str(take)),
        truth,
        answer,
        rows[:, 2],
        newest(t, states, at, "lost"),
        floors,
        (answered == floors) | (floors == "") | (not card.floors),
        answered,
    )
