"""Logs each change of state with its cause."""

import logging
import math
from typing import TYPE_CHECKING

from agent.estimator.constants import BELIEVED
from agent.estimator.fix import Fix
from agent.incidents.journal import WHEELS, Event
from agent.runtime.part import Part, Tick

if TYPE_CHECKING:
    from agent.runtime.agent import Agent

log = logging.getLogger(__name__)

LASTING_S = 1.0  # a sense's status flickers, so a change counts once it has lasted this long
MISFIT_PATIENCE_S, SEARCH_PATIENCE_S = 4.0, 30.0
LEAST_JUMP_M = 1.0  # of a track that holds
STANDINGS = {
    "used": "is in use",
    "unfamiliar": "is in doubt: its readings do not fit the survey here",
    "set aside": "is set aside: it contradicts the track that the other senses support",
    "alien": "is set aside: its readings are unlike any in the survey",
    "silent": "is silent: it gives no readings that the bundle can use",
}
BRIEFLY = {
    "unfamiliar": "does not fit the survey here",
    "set aside": "contradicts the track",
    "alien": "is unlike the survey",
    "silent": "is silent",
}
OUT_OF_USE = ("set aside", "alien", "silent")


class Chronicle(Part):
    """`senses` and `events` are those of the newest tick."""

    def __init__(self, agent: "Agent") -> None:
        self._agent = agent
        self.senses: dict[str, str] = {}
        self.events: list[Event] = []
        self._last: Fix | None = None
        self._logged: dict[str, str] = {}  # each sense's status, from when it first spoke
        self._differs_t: dict[str, float] = {}
        self._misfit_t: dict[str, float] = {}  # since when; infinite once it has been logged
        self._overdue_t = math.inf  # by when the first search should have ended
        self._has_tracked = False

    def tick(self, tick: Tick) -> None:
        self.senses = self._look_at_senses(tick.now)
        self.events = self._changes_of_senses(tick.now) + self._lasting_misfits(tick.now)
        self.events += self._changes_of_state(tick)
        self._last = tick.fix
        for event in self.events:
            log.log(logging.WARNING if event.is_incident else logging.INFO, "%s", event.text)

    def _look_at_senses(self, now: float) -> dict[str, str]:
        engine = self._agent.engine
        senses: dict[str, str] = dict(engine.statuses(now))
        if (wheels_are_heard := engine.dead_reckoning.wheels.is_fresh(now)) or WHEELS in self.senses:
            senses[WHEELS] = "used" if wheels_are_heard else "silent"
        return senses

    def _changes_of_senses(self, now: float) -> list[Event]:
        events = []
        for name, status in self.senses.items():
            if status == self._logged.get(name, "silent"):
                self._differs_t.pop(name, None)
            elif name not in self._logged and status == "used":
                self._logged[name] = "used"
            elif now - self._differs_t.setdefault(name, now) >= LASTING_S:
                del self._differs_t[name]
                self._logged[name] = status
                text = f"The sense {name} {STANDINGS[status]}."
                events.append(Event("sense", text, self._has_tracked and status in OUT_OF_USE))
        return events

    def _lasting_misfits(self, now: float) -> list[Event]:
        """A passer-by sets a sense aside for a second or two. What lasts is another matter."""
        events = []
        for name, status in self.senses.items():
            if status in ("used", "silent") or not self._has_tracked:
                self._misfit_t.pop(name, None)
            elif now - self._misfit_t.setdefault(name, now) >= MISFIT_PATIENCE_S:
                self._misfit_t[name] = math.inf
                text = f"The sense {name} has not fitted the survey for {MISFIT_PATIENCE_S:.0f} s."
                events.append(Event("sense", text, True))
        return events

    def _changes_of_state(self, tick: Tick) -> list[Event]:
        fix, last = tick.fix, self._last
        if last is None:
            self._overdue_t = tick.now + SEARCH_PATIENCE_S
        if fix.state == "tracking":
            self._overdue_t, self._has_tracked = math.inf, True
        elif tick.now >= self._overdue_t:
            self._overdue_t = math.inf
            text = f"Still {fix.state} after {SEARCH_PATIENCE_S:.0f} s: {self._why_untracked(fix)}."
            return [Event("state", text, True)]
        if last is None:
            return []
        if fix.state == last.state:
            if fix.state == "tracking" and (jump_m := self._jump_m(last, fix)) > LEAST_JUMP_M:
                return [Event("state", f"The position jumped by {jump_m:.1f} m, to {place_of(fix)}.", True)]
            return []
        was_tracking = last.state == "tracking"
        if fix.state == "tracking":
            cause = f"the readings of {' and '.join(fix.sensors)} agree on {place_of(fix)}"
        elif was_tracking:
            cause = self._upset(tick, last) or self._why_untracked(fix)
        elif fix.state == "searching":
            cause = f"the readings of {' and '.join(fix.sensors) or 'a sense'} may come from the site"
        else:
            cause = self._why_untracked(fix)
        return [Event("state", f"Now {fix.state}, no longer {last.state}: {cause}.", was_tracking)]

    def _upset(self, tick: Tick, last: Fix) -> str | None:
        """Whatever sudden thing ended the track."""
        fix = tick.fix
        if tick.slept_s:
            return f"the machine was suspended for {tick.slept_s:.0f} s"
        if fix.bundle != last.bundle:
            return f"bundle {fix.bundle} took over"
        if tick.hints:
            return "a hint named another place"
        jump_m = self._jump_m(last, fix)
        return f"the position jumped by {jump_m:.1f} m" if jump_m else None

    def _jump_m(self, last: Fix, fix: Fix) -> float:
        """0, unless it is further than the body can go and than the surer of the two fixes allows."""
        if fix.x is None or fix.y is None or last.x is None or last.y is None or fix.floor != last.floor:
            return 0.0
        engine, step_m = self._agent.engine, math.dist((fix.x, fix.y), (last.x, last.y))
        allowed_m = engine.bundle.card.motion.top_speed * abs(fix.t - last.t)
        return step_m if step_m > allowed_m + min(fix.radius95 or 0, last.radius95 or 0) else 0.0

    def _why_untracked(self, fix: Fix) -> str:
        senses, estimate = self.senses, self._agent.engine.estimate
        faults = [f"{name} {BRIEFLY[status]}" for name, status in senses.items() if status in BRIEFLY]
        if not any(status == "used" for name, status in senses.items() if name != WHEELS):
            return ", and ".join(faults)
        if fix.state == "lost":
            doubt = "the readings are likelier somewhere unsurveyed"
        elif estimate and estimate.floor_probability < BELIEVED and fix.floor:
            doubt = "the floor is in doubt"
        elif fix.radius95 is None:
            doubt = "no place is likely enough"
        else:
            doubt = f"the readings leave the place in doubt, with a radius of {fix.radius95:.1f} m"
        return ", and ".join([doubt, *faults])


def place_of(fix: Fix) -> str:
    if fix.x is None:
        return repr(fix.place)
    return f"({fix.x:.1f}, {fix.y:.1f}){f' on floor {fix.floor}' if fix.floor else ''}"
