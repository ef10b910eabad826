"""Two bundles side by side on the same takes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec

from agent.estimator.engine import RATE_HZ, Engine
from agent.estimator.replay import in_chunks, replay
from agent.mapping.evaluation.scoring import SETTLE_S, score
from agent.progress import progress
from agent.survey.store import Survey
from agent.updates.judgement import Account, Judgement, Mean, Record, Verdict, account_of
from firmware_bridge.errors import UserError
from models.bundle import TRAINED_ON, Bundle
from models.recording import Recording
from models.site.surveyed import digest

MOST_CONFLICTS = 5
CLEARLY_LARGER, ERROR_MARGIN_M = 1.5, 0.05  # of the mean error against labels


@dataclass
class Side:
    bundle: Bundle
    record: Record
    error_m: Mean = field(default_factory=Mean)
    trained_on: int = 0

    def follow(self, take: Recording) -> list[Account]:
        engine = Engine(self.bundle)
        accounts = [account_of(engine, fix) for fix in replay(engine, in_chunks(take.readings))]
        if take.is_labelled and self.bundle.card.has_coordinates:
            errors_m = score(take, (account.fix for account in accounts), self.bundle.card, SETTLE_S).error
            if len(errors_m):
                self.error_m.add(float(errors_m.mean()), len(errors_m))
        self.trained_on += digest(take) in self.bundle.arrays.get(TRAINED_ON, ())
        return accounts

    def errs_more_than(self, other: "Side") -> bool:
        return self.error_m.value > CLEARLY_LARGER * other.error_m.value + ERROR_MARGIN_M

    def figures(self, seconds: float) -> dict[str, float | None]:
        record = self.record
        figures = {
            "tracking": record.tracking_s / seconds,
            "explained": record.fit.explained.value,
            "novelty": record.fit.novelty,
            "radius95": record.radius_m.value,
            "odometry_mismatch": record.slip.value,
            "mean_error": self.error_m.value,
        }
        return {name: None if math.isnan(value) else round(value, 4) for name, value in figures.items()}


class Comparison:
    ROWS = (
        ("tracking", "tracking", "{:.0%}"),
        ("explained", "readings explained", "{:.0%}"),
        ("novelty", "novelty", "{:.2f}"),
        ("radius95", "mean radius", "{:.3f} m"),
        ("odometry_mismatch", "against odometry", "{:.1%}"),
        ("mean_error", "error against labels", "{:.3f} m"),
    )

    def __init__(self, old: Bundle, new: Bundle, frame_moved: bool = False) -> None:
        self.judgement = Judgement(old, new, 1 / RATE_HZ, frame_moved)
        self.old, self.new = Side(old, self.judgement.old), Side(new, self.judgement.new)
        self.simulated = False

    def add(self, take: Recording) -> None:
        olds = {account.fix.t: account for account in self.old.follow(take)}
        for new in self.new.follow(take):
            if old := olds.get(new.fix.t):
                self.judgement.note(old, new)
        self.judgement.end_take()

    @property
    def verdict(self) -> Verdict:
        """Labels never excuse a fault: they may be the very ones that misled the new bundle."""
        verdict = self.judgement.verdict()
        if verdict.word == "undecided" and not self.new.record.fit.explained.weight:
            needs = " or ".join(self.new.bundle.layout)
            return Verdict(
                "undecided", f"the takes have no {needs} readings that it can use{self.new.record.excuse}"
            )
        if verdict.word == "worse" or not self.judgement.same_frame:
            return verdict
        old_m, new_m = self.old.error_m.value, self.new.error_m.value
        errors = (
            f"its error against the labels is {new_m:.3f} m, and that of {self.old.bundle.id} {old_m:.3f} m"
        )
        if self.new.errs_more_than(self.old):
            return Verdict("worse", errors)
        if self.old.errs_more_than(self.new) and verdict.word == "same":
            return Verdict("better", errors)
        return verdict

    def as_json(self) -> dict[str, Any]:
        judgement, verdict = self.judgement, self.verdict
        sides = {
            name: {"bundle": side.bundle.id, **side.figures(judgement.seconds), "trained_on": side.trained_on}
            for name, side in (("old", self.old), ("new", self.new))
        }
        return {
            "verdict": verdict.word,
            "reason": verdict.reason,
            **sides,
            "simulated": self.simulated,
            "same_frame": judgement.same_frame,
            "seconds": round(judgement.seconds, 1),
            "both_tracking_s": round(judgement.both_tracking_s, 1),
            "contradicting_s": round(judgement.contradicting_s, 1),
            "moves": msgspec.to_builtins(judgement.moves()),
            "conflicts": msgspec.to_builtins(judgement.contradictions.conflicts()[:MOST_CONFLICTS]),
        }

    def __str__(self) -> str:
        verdict = self.verdict
        lines = [f"{verdict.word}: {verdict.reason}.", "", *self._table(), "", *self._remarks()]
        return "\n".join(lines)

    def _table(self) -> Iterator[str]:
        seconds, sides = self.judgement.seconds, (self.old, self.new)
        title = f"{seconds:.0f} s{', simulated' if self.simulated else ''}"
        yield f"{title:<22}{'old ' + self.old.bundle.id:>14}{'new ' + self.new.bundle.id:>14}"
        for key, name, form in self.ROWS:
            values = [side.figures(seconds)[key] for side in sides]
            if values != [None, None]:
                yield f"{name:<22}" + "".join(f"{'-' if v is None else form.format(v):>14}" for v in values)

    def _remarks(self) -> Iterator[str]:
        judgement = self.judgement
        if judgement.same_frame:
            yield (
                f"Both track for {judgement.both_tracking_s:.0f} s, "
                f"and contradict each other for {judgement.contradicting_s:.0f} s."
            )
        else:
            yield "The frame has moved, so their positions were not held against each other."
        for c in judgement.contradictions.conflicts()[:MOST_CONFLICTS]:
            where = f"x = {c.x:g}, y = {c.y:g}" + (f" on floor {c.floor}" if c.floor else "")
            how = (
                f"{c.distance_m:.2f} m apart"
                if c.floor == c.new_floor
                else f"the new one says floor {c.new_floor}"
            )
            yield f"  near {where}: {how}, for {c.seconds:g} s"
        for move in judgement.moves():
            yield f"The new track is {move}, with {move.scatter_m:.2f} m of scatter."
        if judgement.contradiction():
            yield "If the frame or the floors were changed on purpose, add --frame-moved."
        for name, side in (("old", self.old), ("new", self.new)):
            if side.trained_on:
                yield f"The {name} bundle was trained on {side.trained_on} of these takes, which flatters it."


def compare_bundles(old: Bundle, new: Bundle, survey: Survey, frame_moved: bool = False) -> Comparison:
    comparison = Comparison(old, new, frame_moved)
    for take in progress(survey.takes(), "comparing"):
        comparison.simulated |= take.info.simulated
        if (recording := take.load()).readings:
            comparison.add(recording)
    if not comparison.judgement.seconds:
        raise UserError(f"{survey.folder} has no readings to compare on. Record or collect some takes.")
    return comparison
