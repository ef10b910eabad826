"""Whether a new bundle is worse than an old one, from their engines' fixes on the same readings.

It needs no labels. `compare` and probation both ask it.
"""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

from agent.estimator.engine import Engine
from agent.estimator.fix import Fix
from agent.updates.displacement import Displacement, FrameMove, Spot
from agent.updates.relabelling import relabelling, shared_marks, shifted_routes
from models.bundle import Bundle

Word = Literal["better", "same", "worse", "undecided"]

ENOUGH_S = 5.0  # of tracking, for any verdict; of contradiction, for it to count
CONTRADICTING_SHARE = 0.05  # of the time in which both track
# How long, net, one bundle may be like this while the other tracks. A long trial allows a share of its time.
LOST_PATIENCE_S, SEARCHING_PATIENCE_S, SEARCHING_SHARE = 5.0, 30.0, 0.5
# What is clearly better: a larger share of the readings explained, and a smaller novelty or radius.
FIT_MARGIN, CLEARLY_SMALLER = 0.1, 0.8
STRETCH_M, FEWEST_STRETCHES, SLIP_MARGIN = 2.0, 10, 0.1
CONFLICT_CELL_M = 2.0


class Verdict(NamedTuple):
    word: Word
    reason: str


class Account(NamedTuple):
    """What one engine made of one moment."""

    fix: Fix
    fit: float | None  # the share of its speaking sensors that its track explains; None if none speaks
    novelty: float  # of the strangest sensor
    reckoned: complex | None  # where wheels or steps put the body, in their own frame
    sensors: frozenset[str]  # that it can locate by
    misses_a_sensor: bool
    misfit: str | None  # why it cannot use some readings


def account_of(engine: Engine, fix: Fix) -> Account:
    now, reckoning, statuses = fix.t, engine.dead_reckoning, engine.statuses(fix.t)
    pools = [pool for pool in engine.pools if pool.sense.locates]
    speaking = {pool.name: pool for pool in pools if not pool.is_silent(now)}
    used = sum(statuses[name] == "used" for name in speaking)
    path = reckoning.steps if reckoning.is_on_foot(now) else reckoning.wheels
    misfit = next(iter(engine.misfits.values()), None)
    return Account(
        fix,
        (1 - engine.filter.belief.unsurveyed) * used / len(speaking) if speaking else None,
        max((pool.sensor_novelty(now) for pool in speaking.values()), default=0.0),
        complex(*path.pose_at(now)[:2]) if path.is_fresh(now) else None,
        frozenset(sensor for pool in pools for sensor in pool.sense.sensors),
        any(pool.name not in speaking for pool in pools) and not misfit,
        misfit,
    )


def spot_of(fix: Fix) -> Spot | None:
    return None if fix.x is None or fix.y is None else Spot(fix.floor or None, complex(fix.x, fix.y))


def agree(old: Fix, new: Fix) -> bool:
    """Whether both track, and one's radius holds the other."""
    radius_m = max(old.radius95 or 0.0, new.radius95 or 0.0)
    return old.state == new.state == "tracking" and _apart_m(old, new) <= radius_m


def _apart_m(old: Fix, new: Fix) -> float:
    was, now = spot_of(old), spot_of(new)
    if was is None or now is None:  # bundles of named places
        return math.inf if old.place and new.place and old.place != new.place else 0.0
    return abs(now.point - was.point) if was.shares_floor(now) else math.inf


@dataclass
class Mean:
    weight: float = 0.0
    total: float = 0.0

    def add(self, value: float, weight: float = 1.0) -> None:
        self.weight, self.total = self.weight + weight, self.total + weight * value

    @property
    def value(self) -> float:
        return self.total / self.weight if self.weight else math.nan


class Fit:
    """How well a bundle explains the readings. With none, it is neither better nor worse than another."""

    def __init__(self) -> None:
        self.explained, self._log_novelty = Mean(), Mean()

    def note(self, account: Account, period_s: float) -> None:
        if account.fit is not None:
            self.explained.add(account.fit, period_s)
            self._log_novelty.add(math.log(max(account.novelty, 0.05)), period_s)

    @property
    def novelty(self) -> float:
        return math.exp(self._log_novelty.value)

    def beats(self, other: "Fit") -> bool:
        lead = self.explained.value - other.explained.value
        return lead > FIT_MARGIN or (lead > -FIT_MARGIN and self.novelty < CLEARLY_SMALLER * other.novelty)


class Record:
    """How one bundle has done."""

    def __init__(self, bundle_id: str) -> None:
        self.id = bundle_id
        self.tracking_s = 0.0
        self.lost_s = self.searching_s = 0.0  # while the other tracked
        self.fit, self.fit_in_conflict = Fit(), Fit()
        self.radius_m = Mean()  # while both tracked
        self.slip = Mean()  # the track's length against dead reckoning's, as a share of each stretch
        self.misfit: str | None = None
        self._stretch_from: tuple[Spot, complex] | None = None

    @property
    def behind_s(self) -> float:
        """Time lost counts as more than time searching."""
        return self.searching_s + self.lost_s * SEARCHING_PATIENCE_S / LOST_PATIENCE_S

    @property
    def excuse(self) -> str:
        """To follow a reason."""
        return f". {self.misfit.rstrip('.')}" if self.misfit else ""

    def note(self, own: Account, other: Account, period_s: float) -> None:
        self.misfit = own.misfit or self.misfit
        self.fit.note(own, period_s)
        self._follow_stretch(own)
        # It is not a bundle's fault if its sensor is silent, while the other lives on one that it cannot use.
        is_excused = own.misses_a_sensor and not own.sensors.issuperset(other.fix.sensors)
        if own.fix.state == "tracking":
            self.tracking_s += period_s
        elif other.fix.state == "tracking" and not is_excused:
            # A guess from readings unlike its survey, as in another room, is no better than being lost.
            if own.fix.state == "lost" or not own.fit:
                self.lost_s += period_s
            else:
                self.searching_s += period_s

    def end_stretch(self) -> None:
        self._stretch_from = None

    def _follow_stretch(self, account: Account) -> None:
        here, reckoned = spot_of(account.fix), account.reckoned
        if account.fix.state != "tracking" or here is None or reckoned is None:
            return self.end_stretch()
        if (start := self._stretch_from) and start[0].floor == here.floor:
            if (reckoned_m := abs(reckoned - start[1])) < STRETCH_M:
                return None
            self.slip.add(abs(abs(here.point - start[0].point) / reckoned_m - 1))
        self._stretch_from = here, reckoned
        return None


class Judgement:
    """Positions are held against each other unless the operator says that the frame has moved.

    The frames' names cannot say so: every import and every new survey draws one at random.
    """

    def __init__(self, old: Bundle, new: Bundle, period_s: float, frame_moved: bool = False) -> None:
        self._period_s, self.same_frame = period_s, not frame_moved
        marks = shared_marks(old, new) if self.same_frame else []
        self.shares_marks, self._relabelling = bool(marks), relabelling(marks, old.id)
        # Another lane may have been surveyed on purpose, so this counts only once the tracks bear it out.
        self._shifted_routes = shifted_routes(old, new) if self.same_frame and not marks else {}
        self.old, self.new = Record(old.id), Record(new.id)
        self.seconds = self.both_tracking_s = self.contradicting_s = self._on_other_floor_s = 0.0
        self.earned_s = 0.0  # in which the new one tracked, and the old one had no objection
        self.displacement, self.contradictions = Displacement(), Displacement(CONFLICT_CELL_M)

    def note(self, old: Account, new: Account) -> None:
        period_s = self._period_s
        self.seconds += period_s
        self.old.note(old, new, period_s)
        self.new.note(new, old, period_s)
        if new.fix.state != "tracking":
            return
        if old.fix.state == "tracking":
            self._note_both_tracking(old, new)
        if old.fix.state != "tracking" or not self.same_frame or agree(old.fix, new.fix):
            self.earned_s += period_s

    def end_take(self) -> None:
        self.old.end_stretch()
        self.new.end_stretch()

    def verdict(self) -> Verdict:
        old, new = self.old, self.new
        if fault := self.contradiction() or _shortfall(new, old):
            return Verdict("worse", fault)
        if new.tracking_s < ENOUGH_S:
            return Verdict("undecided", f"it tracked for only {new.tracking_s:.0f} s{new.excuse}")
        if _shortfall(old, new):
            return Verdict("better", f"it tracks more, or more steadily, than {old.id}")
        if new.fit.beats(old.fit):
            return Verdict("better", f"it explains the readings better than {old.id}")
        if self.both_tracking_s < ENOUGH_S or self.earned_s < new.tracking_s / 2:
            return Verdict("undecided", f"it seldom tracked in agreement with {old.id}")
        if new.radius_m.value < CLEARLY_SMALLER * old.radius_m.value and not old.fit.beats(new.fit):
            return Verdict("better", f"its radius is smaller than that of {old.id}")
        return Verdict("same", f"it does about as well as {old.id}")

    @property
    def has_doubts(self) -> bool:
        """Whether the evidence so far points to `worse`, though it may be too little to say so."""
        is_contradicted = self.contradicting_s > CONTRADICTING_SHARE * self.both_tracking_s
        return (
            is_contradicted
            or bool(self._shifted_routes)
            or any(move.is_suspected for move in self.moves())
            or self.old.fit.beats(self.new.fit)
        )

    def moves(self) -> list[FrameMove]:
        return self.displacement.moves()

    def _note_both_tracking(self, old: Account, new: Account) -> None:
        period_s, radii_m = self._period_s, (old.fix.radius95 or 0.0, new.fix.radius95 or 0.0)
        self.both_tracking_s += period_s
        if all(radii_m):
            self.old.radius_m.add(radii_m[0], period_s)
            self.new.radius_m.add(radii_m[1], period_s)
        if not self.same_frame:
            return
        was, now = spot_of(old.fix), spot_of(new.fix)
        if was and now and was.shares_floor(now):
            self.displacement.note(was, now, max(radii_m), period_s)
        elif was and now:
            self._on_other_floor_s += period_s
        if _apart_m(old.fix, new.fix) > sum(radii_m):
            self.contradicting_s += period_s
            if was and now:
                self.contradictions.note(was, now, seconds=period_s)
            self.old.fit_in_conflict.note(old, period_s)
            self.new.fit_in_conflict.note(new, period_s)

    def contradiction(self) -> str | None:
        """A better fit excuses a correction here and there, but not a frame that has moved as a whole."""
        if self._relabelling:
            return self._relabelling
        old, new = self.old, self.new
        for move in self.moves():
            if move.is_proven and (move.is_rigid or not new.fit.beats(old.fit)):
                return f"its track is {move} against that of {old.id}"
        for floor, shift in self._shifted_routes.items():
            if self.displacement.bears_out(floor, shift):
                return f"its routes and its track are shifted by {abs(shift):.1f} m against {old.id}'s"
        if self.contradicting_s < max(ENOUGH_S, CONTRADICTING_SHARE * self.both_tracking_s):
            return None
        # A bundle that explains the readings is not mistaken about its floor, however well another does.
        is_misnamed = self._on_other_floor_s > self.contradicting_s / 2
        is_sure = is_misnamed and old.fit_in_conflict.explained.value > 1 - FIT_MARGIN
        if new.fit_in_conflict.beats(old.fit_in_conflict) and not is_sure:
            return None
        conflict = next(iter(self.contradictions.conflicts()), None)
        if conflict is None:
            return f"it names another place than {old.id}, and fits the readings no better"
        if conflict.floor != conflict.new_floor and is_misnamed:
            return f"it is on floor {conflict.new_floor} where {old.id} tracks on floor {conflict.floor}"
        return (
            f"it is {conflict.distance_m:.2f} m from where {old.id} tracks, near x = {conflict.x:g}, "
            f"y = {conflict.y:g}, and fits the readings no better"
        )


def _shortfall(own: Record, other: Record) -> str | None:
    """In what one bundle does clearly worse than the other, whatever their frames."""
    if own.behind_s - other.behind_s >= max(SEARCHING_PATIENCE_S, SEARCHING_SHARE * other.tracking_s):
        fault = "it was lost" if own.behind_s > 2 * own.searching_s else "it did not find itself"
        return f"{fault} where {other.id} was tracking{own.excuse}"
    is_measured = min(own.slip.weight, other.slip.weight) >= FEWEST_STRETCHES
    if is_measured and own.slip.value > 2 * other.slip.value + SLIP_MARGIN:
        return (
            f"its track differs from odometry by {own.slip.value:.0%}, "
            f"and that of {other.id} by {other.slip.value:.0%}"
        )
    return None
