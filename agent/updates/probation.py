"""A new bundle's engine, run behind the one that it is to replace until it has earned its place or failed."""

import logging
import math
from collections.abc import Callable
from typing import Any, TypeVar

from agent.estimator.engine import Engine
from agent.estimator.fix import Fix
from agent.updates.judgement import Account, Judgement, account_of, agree
from firmware_bridge.readings import Reading

log = logging.getLogger(__name__)

T = TypeVar("T")

VERDICT_PERIOD_S = 0.5
LONGEST_DOUBT_S = 60.0  # of further tracking, while the evidence points to `worse` and does not prove it


class Probation:
    """Stands in for an engine. Both hear everything, and only the `serving` one is seen from outside.

    The new one passes by tracking for `probation_s` in all. Time in which neither tracks proves nothing.
    """

    def __init__(
        self, old: Engine | None, new: Engine, probation_s: float, frame_moved: bool = False
    ) -> None:
        self.old, self.new, self._probation_s, self._frame_moved = old, new, probation_s, frame_moved
        self.has_passed = False
        self.failure: str | None = None
        self.judgement = Judgement((old or new).bundle, new.bundle, new.period_s, frame_moved)
        self._alone_s, self._parked_s, self._verdict_t = 0.0, 0.0, -math.inf

    @property
    def serving(self) -> Engine:
        return self.new if self.has_passed or self.old is None else self.old

    def __getattr__(self, name: str) -> Any:
        return getattr(self.serving, name)

    def take_over(self, previous: "Engine | Probation") -> None:
        """The new engine gets the trusted track too: a parked body may have no other way to find it."""
        trusted = serving_of(previous)
        if self.old and self.old is not trusted:
            self.old.take_over(trusted)
        self.new.take_over(trusted)
        if self._frame_moved:
            self.new.wake()

    def hear(self, reading: Reading) -> None:
        self._ask_both(lambda engine: engine.hear(reading))

    def hint(
        self, x: float, y: float, heading: float | None, radius: float, floor: str | None = None
    ) -> None:
        def tell(engine: Engine) -> None:
            if engine is self.serving or self.judgement.same_frame:  # it is in the frame that is published
                engine.hint(x, y, heading, radius, floor)

        self._ask_both(tell)

    def wake(self) -> None:
        self._ask_both(lambda engine: engine.wake())

    def work_ahead(self, now: float) -> None:
        self._ask_both(lambda engine: engine.work_ahead(now))

    def fix(self, now: float) -> Fix:
        new, old = self._ask_both(lambda engine: account_of(engine, engine.fix(now)))
        if new and old:
            self._note(old, new)
        elif new and new.fix.state == "tracking":
            self._alone_s += self.period_s
        if new and not self.has_passed and now >= self._verdict_t:
            self._verdict_t = now + VERDICT_PERIOD_S
            self._judge()
        served = new if self.serving is self.new else old
        assert served is not None
        return served.fix

    def _note(self, old: Account, new: Account) -> None:
        """A body that stands may have nothing by which to find a track, or to doubt one that it was given."""
        is_afresh, is_standing = self._frame_moved or new.fix.frame != old.fix.frame, self.serving.is_standing
        if is_afresh and is_standing and new.fix.state == "searching":
            return
        self.judgement.note(old, new)
        is_unchecked = not (is_afresh or self.judgement.shares_marks)
        if is_unchecked and is_standing and old.reckoned is not None and agree(old.fix, new.fix):
            self._parked_s += self.period_s

    def _judge(self) -> None:
        verdict = self.judgement.verdict()
        if self.old and verdict.word == "worse":
            self.failure = verdict.reason
            return
        spare_s = self.judgement.earned_s + self._alone_s - self._parked_s - self._probation_s
        if spare_s >= (LONGEST_DOUBT_S if self.judgement.has_doubts else 0):
            self.has_passed, self.old = True, None

    def _ask_both(self, call: Callable[[Engine], T]) -> tuple[T | None, T | None]:
        """An engine that raises is left out from then on. If it was the only one left, the agent ends."""
        new = old = None
        if not self.failure:
            try:
                new = call(self.new)
            except Exception as error:
                if not self.has_passed:
                    self.failure = f"it crashed ({type(error).__name__}: {error})"
                if self.old is None:
                    raise
                log.exception("Bundle %s crashed.", self.new.bundle.id)
        if self.old:
            try:
                old = call(self.old)
            except Exception:
                if self.failure:
                    raise
                log.exception("The old bundle, %s, crashed. The new one goes on alone.", self.old.bundle.id)
                self.old = None
        return new, old


def serving_of(engine: Engine | Probation) -> Engine:
    return engine.serving if isinstance(engine, Probation) else engine
