"""A new bundle's engine, run beside the one that it replaces until it has proved itself or failed."""

import logging
from collections.abc import Callable
from typing import TypeVar

from agent.config import MAX_RADIUS_M
from agent.estimator.engine import Engine
from agent.estimator.fix import Fix
from agent.estimator.replay import SENSOR_OF
from firmware_bridge.readings import Reading
from models.bundle import Bundle

log = logging.getLogger(__name__)

T = TypeVar("T")

# How long, in all, the new engine may be like this while the old one tracks.
LOST_PATIENCE_S, SEARCHING_PATIENCE_S = 5.0, 30.0
DOUBT_PER_S = {"lost": 1 / LOST_PATIENCE_S, "searching": 1 / SEARCHING_PATIENCE_S, "tracking": 0.0}


class EngineOnProbation(Engine):
    """It passes by tracking for `probation_s` in all. Time in which neither engine tracks proves nothing."""

    def __init__(
        self, bundle: Bundle, rate_hz: float, probation_s: float, max_radius_m: float = MAX_RADIUS_M
    ) -> None:
        super().__init__(bundle, rate_hz, max_radius_m=max_radius_m)
        self.old: Engine | None = None
        self.is_old_serving = False  # the last fix was the old engine's
        self.has_passed = False
        self.failure: str | None = None
        self._left_s, self._doubt = probation_s, 0.0
        self._heard_t: dict[str, float] = {}  # by sensor

    def take_over(self, previous: Engine) -> None:
        super().take_over(previous)
        if self.old:
            self.old.take_over(getattr(previous, "old", None) or previous)

    def hear(self, reading: Reading) -> None:
        if sensor := SENSOR_OF.get(type(reading)):
            self._heard_t[sensor] = reading.t[-1]
        self._ask_both(lambda engine: Engine.hear(engine, reading))

    def hint(
        self, x: float, y: float, heading: float | None, radius: float, floor: str | None = None
    ) -> None:
        self._ask_both(lambda engine: Engine.hint(engine, x, y, heading, radius, floor))

    def wake(self) -> None:
        self._ask_both(Engine.wake)

    def work_ahead(self, now: float) -> None:
        self._ask_both(lambda engine: Engine.work_ahead(engine, now))

    def fix(self, now: float) -> Fix:
        new, old = self._ask_both(lambda engine: Engine.fix(engine, now))
        if new and not self.has_passed:
            self._judge(now, new, old)
        self.is_old_serving = bool(self.failure or (new and old and self._is_old_better(now, new, old)))
        fix = old if self.is_old_serving else new
        assert fix is not None
        return fix

    def _is_old_better(self, now: float, new: Fix, old: Fix) -> bool:
        """Subscribers are sent back to another frame only if no verdict would end their wait."""
        is_of_use = old.frame == new.frame or (new.state == "lost" and self._lacks_readings(now, old))
        return is_of_use and DOUBT_PER_S[old.state] < DOUBT_PER_S[new.state]

    def _ask_both(self, call: Callable[[Engine], T]) -> tuple[T | None, T | None]:
        """An engine that raises is left out from then on. If it was the only one left, the agent ends."""
        new = old = None
        if not self.failure:
            try:
                new = call(self)
            except Exception as error:
                if not self.has_passed:
                    self.failure = f"it crashed ({type(error).__name__}: {error})"
                if self.old is None:
                    raise
                log.exception("Bundle %s crashed.", self.bundle.id)
        if self.old:
            try:
                old = call(self.old)
            except Exception:
                if self.failure:
                    raise
                log.exception("The old bundle, %s, crashed. The new one goes on alone.", self.old.bundle.id)
                self.old = None
        return new, old

    def _judge(self, now: float, new: Fix, old: Fix | None) -> None:
        if new.state == "tracking":
            self._left_s -= self.period_s
            # Where the new one does better, it earns back what it lost elsewhere.
            self._doubt = max(self._doubt - DOUBT_PER_S[old.state if old else "lost"] * self.period_s, 0)
            if self._left_s <= 0:
                self.has_passed, self.old = True, None
        elif old and old.state == "tracking" and not self._lacks_readings(now, old):
            # A guess from readings unlike its survey, as in another room, is no better than being lost.
            is_lost = new.state == "lost" or "used" not in self.statuses(now).values()
            self._doubt += DOUBT_PER_S["lost" if is_lost else "searching"] * self.period_s
            if self._doubt >= 1:
                fault = "it was lost" if is_lost else "it did not find itself"
                hints = "".join(f". {misfit.rstrip('.')}" for misfit in list(self.misfits.values())[:1])
                self.failure = f"{fault} where {old.bundle} was tracking{hints}"

    def _lacks_readings(self, now: float, old: Fix) -> bool:
        """Whether a sensor that it needs is silent, while the old engine lives on one that it cannot use."""
        patience_s = {
            sensor: pool.patience_s
            for pool in self.pools
            if pool.sense.locates
            for sensor in pool.sense.sensors
        }
        is_silent = any(self._heard_t.get(sensor, -1e9) < now - limit for sensor, limit in patience_s.items())
        return is_silent and not set(old.sensors) <= patience_s.keys()
