"""The engine: timestamped readings in, fixes out. It has no clock, socket or thread."""

import math
from bisect import bisect_right
from collections import defaultdict
from copy import deepcopy
from dataclasses import replace
from functools import partial

import numpy as np

from agent.estimator.filter import Clue, ParticleFilter
from agent.estimator.fix import Fix
from agent.estimator.motion import Drive, Walk
from agent.estimator.panel import Seat, review
from agent.estimator.places import PlaceFinder
from agent.estimator.stillness import Stillness
from agent.estimator.verdict import Verdict, covariance_within
from firmware_bridge.errors import UserError
from firmware_bridge.readings import Inertial, Odometry, Reading
from models.bundle import Bundle
from models.senses import start_sense
from models.senses.evidence import SpreadEvidence
from models.senses.sense import Focus, Sense
from models.site.plan import Plan

RATE_HZ = 10.0
MAX_LATENESS_S = 10.0
FOCUS_MARGIN_M = 0.5

# The prior chance, at each update, that the belief is wrong and the body may be anywhere.
WHILE_TRACKING = 1e-4
WHILE_SEARCHING = 2e-3
WHEN_DISTURBED = 0.3  # the wheels stand, yet the readings have changed
WHEN_UNSURE = 0.5  # after a hint, or at a stop during a search

# The pool of a long stop changes slowly, so the belief is refreshed ever less often.
REFRESH_SHARE, LONGEST_REFRESH_S = 0.1, 1.0
# Without odometry, a body from which nothing was heard for this long may have moved.
UNWATCHED_AFTER_S = 1.0


class Engine:
    """With `track` off, each fix is the answer of the newest windows alone."""

    def __init__(self, bundle: Bundle, rate_hz: float = RATE_HZ, track: bool = True) -> None:
        self.bundle, self.period_s, self._track = bundle, 1 / rate_hz, track
        self.seats = [Seat(n, start_sense(model), model.weight) for n, model in enumerate(bundle.senses)]
        self.misfits: dict[tuple, str] = {}  # a reading's source -> why the bundle cannot use it
        self.stillness = Stillness(bundle.card.motion)
        senses, plan = [seat.sense for seat in self.seats], Plan.from_arrays(bundle.arrays)
        self.filter = ParticleFilter(bundle.card.motion, bundle.card.bounds, senses, plan)
        self._verdict = Verdict(bundle.card, self.period_s)
        self._waiting: dict[tuple, list[Reading]] = defaultdict(list)
        self._hint: SpreadEvidence | None = None
        self._stopped_t: float | None = None
        self._refresh_t, self._carried_off_at_stop = -math.inf, WHEN_UNSURE
        self._is_stale = False
        self._seq = 0
        self._places = PlaceFinder(bundle.card.places) if bundle.card.places else None
        self.tells_position = bundle.card.has_coordinates

    @property
    def is_standing(self) -> bool:
        return self._stopped_t is not None

    def hear(self, reading: Reading) -> None:
        """Readings may come early, late or out of order. None is used before its time."""
        self._waiting[reading.source].append(reading)

    def hint(self, x: float, y: float, heading: float | None, radius: float) -> None:
        """A guess that narrows the search. It takes readings to turn it into a fix."""
        scale_m, area = radius / SpreadEvidence.RADIUS95_PER_SCALE, self.bundle.card.bounds.area
        facing = math.nan if heading is None else heading
        self._hint = SpreadEvidence(-math.inf, np.array([x, y]), scale_m, area, heading=facing)
        self._carried_off_at_stop, self._refresh_t = WHEN_UNSURE, -math.inf

    def take_over(self, previous: "Engine") -> None:
        """Go on from another bundle's engine, which can still run. The track is kept if the frame is."""
        self._seq = previous._seq
        self._waiting.update({source: list(batches) for source, batches in previous._waiting.items()})
        if previous.bundle.card.motion.lever_m == self.bundle.card.motion.lever_m:
            self.stillness = deepcopy(previous.stillness)
        if previous.bundle.card.frame != self.bundle.card.frame:
            return
        old_seats = {
            model.kind: seat for model, seat in zip(previous.bundle.senses, previous.seats, strict=True)
        }
        olds = [old_seats.get(model.kind) for model in self.bundle.senses]
        self.filter.take_over(previous.filter, [old.index if old else None for old in olds])
        self._verdict.take_over(previous._verdict)
        for seat, old in zip(self.seats, olds, strict=True):
            if old:  # until its own sense has something to say, the last word stands
                seat.evidence, seat.heard_t = old.evidence, old.heard_t

    def work_ahead(self, now: float) -> None:
        """Let the senses hear what is due, so that the next fix takes less time."""
        self._deliver(now)

    def fix(self, now: float) -> Fix:
        self._deliver(now)
        motion = None
        if self._track:
            motion = self._follow(now)
        else:
            self._answer_windows(now)
        self._seq += 1
        return self._report(now, motion)

    def _deliver(self, now: float) -> None:
        for source, batches in self._waiting.items():
            if not batches or min([batch.t.item(0) for batch in batches]) > now:
                continue
            reading = batches[0].join(batches)
            if len(batches) > 1 and (reading.t[1:] < reading.t[:-1]).any():
                reading = reading[np.argsort(reading.t, kind="stable")]
            t = reading.t.tolist()
            first, due = bisect_right(t, now - MAX_LATENESS_S - self.period_s), bisect_right(t, now)
            batches[:] = [reading[due:]] if due < len(t) else []
            if first < due:
                self._pass_on(source, reading if due - first == len(t) else reading[first:due])

    def _pass_on(self, source: tuple, reading: Reading) -> None:
        if isinstance(reading, Odometry):
            self.stillness.wheels.hear(reading)
            if self.stillness.is_carried:
                return
        elif isinstance(reading, Inertial):
            self.stillness.gyroscope.hear(reading)
        for seat in self.seats:
            if isinstance(reading, seat.sense.reads):
                try:
                    seat.sense.hear(reading)
                    self.misfits.pop(source, None)
                except UserError as error:
                    self.misfits[source] = str(error)

    def _follow(self, now: float) -> Drive | Walk | None:
        votes: dict[Seat, bool] = {}
        motion: Drive | Walk | None = self.stillness.drive(now)
        if motion is None:
            votes = {seat: vote for seat in self.seats if (vote := seat.sense.has_changed()) is not None}
            motion = self.stillness.walk(now, {s.index: (v, s.sense.stale_after_s) for s, v in votes.items()})
        has_moved = isinstance(motion, Drive) or (motion is not None and any(votes.values()))
        for seat in self.seats:
            if has_moved or votes.get(seat):
                seat.sense.empty_pool()
        heard = self._observe(now, standing=motion is None)
        is_starting = self._seq * self.period_s < Sense.stale_after_s  # slower senses are still to come
        self.filter.speaking = [s.sense for s in self.seats if is_starting or s.standing(now) != "silent"]
        if motion is None:
            self._stand(now, heard, is_disturbed=any(votes.values()))
        else:
            # Until it is clear that the body stands, a reading like the last is no news.
            self._move(now, motion, heard if has_moved else [seat for seat in heard if seat not in votes])
        review(self.seats, now)
        return motion

    def _observe(self, now: float, standing: bool) -> list[Seat]:
        focus, estimate = None, self.filter.estimate
        if self._track and estimate and self._verdict.is_concentrated:
            focus = Focus(estimate.x, estimate.y, estimate.radius95 + FOCUS_MARGIN_M)
        heard = []
        for seat in self.seats:
            if evidence := seat.sense.observe(standing, focus):
                seat.evidence, seat.heard_t = evidence, now
                heard.append(seat)
        return heard

    def _move(self, now: float, motion: Drive | Walk, heard: list[Seat]) -> None:
        carried_off = WHILE_TRACKING if self._verdict.is_concentrated else WHILE_SEARCHING
        if not self.bundle.card.has_coordinates:
            carried_off = WHEN_UNSURE  # no walk leads from one made-up point to the next
        if self._hint:
            self._hint.t, carried_off = now, WHEN_UNSURE
        self._stopped_t = None
        if self._apply(now, heard, partial(self.filter.move, motion, carried_off=carried_off), always=True):
            self._hint = None

    def _stand(self, now: float, heard: list[Seat], is_disturbed: bool) -> None:
        if self._stopped_t is None:
            self._stopped_t, self._refresh_t = now, now
            is_sure = self._verdict.is_concentrated and self.bundle.card.has_coordinates and not self._hint
            self._carried_off_at_stop = WHILE_TRACKING if is_sure else WHEN_UNSURE
            self.filter.stop()
            for seat in self.seats:
                seat.is_current = False
        if is_disturbed:
            self._stopped_t, self._refresh_t = now, now
            self._carried_off_at_stop = max(self._carried_off_at_stop, WHEN_DISTURBED)
        for seat in heard:
            if not seat.is_current:
                seat.is_current, self._refresh_t = True, now
        self._is_stale = self._is_stale or bool(heard)
        if self._is_stale and now >= self._refresh_t:
            current = [seat for seat in self.seats if seat.is_current]
            self._apply(now, current, partial(self.filter.stand, carried_off=self._carried_off_at_stop))
            self._is_stale = False
            self._refresh_t = now + min(REFRESH_SHARE * (now - self._stopped_t), LONGEST_REFRESH_S)

    def _answer_windows(self, now: float) -> None:
        for seat in self.seats:
            seat.sense.empty_pool()
        if self._observe(now, standing=True):
            fresh = [seat for seat in self.seats if seat.standing(now) != "silent"]
            self.filter.speaking = [seat.sense for seat in fresh]
            self._apply(now, fresh, partial(self.filter.stand, carried_off=WHEN_UNSURE))
            evidence, estimate = fresh[0].evidence, self.filter.estimate
            if estimate and evidence and evidence.answer is not None:
                x, y = evidence.answer.tolist()
                self.filter.estimate = replace(estimate, x=x, y=y)

    def _apply(
        self, now: float, seats: list[Seat], update: partial[list[float]], always: bool = False
    ) -> bool:
        """Run an update of the filter with these senses' evidence. Returns whether there was any."""
        clues = {seat: clue for seat in seats if (clue := seat.clue())}
        if clues or always:
            hints = [Clue(self._hint)] if self._hint and clues else []
            for seat, support in zip(clues, update([*clues.values(), *hints]), strict=False):
                seat.note_support(now, support)
        return bool(clues)

    def _report(self, now: float, motion: Drive | Walk | None) -> Fix:
        estimate, card = self.filter.estimate, self.bundle.card
        fix = partial(Fix, t=now, seq=self._seq, bundle=self.bundle.id, frame=card.frame)
        standings = {seat: seat.standing(now) for seat in self.seats}
        used = [seat for seat, standing in standings.items() if standing in ("used", "unfamiliar")]
        if self._places:
            fix = partial(fix, place=None, place_probability=None)
        if estimate is None or not used:
            self._verdict.lose()
            return fix(state="lost")
        clues = [(seat.evidence, self.filter.mean_memory(seat.index)) for seat in used if seat.evidence]
        least_radius_m = min(evidence.least_radius_m(memory) for evidence, memory in clues)
        self._verdict.update(now, estimate, motion, least_radius_m, any(e.uses_heading for e, _ in clues))
        state = self._verdict.state(now, is_familiar="used" in standings.values())
        fix = partial(fix, sensors=tuple(dict.fromkeys(name for seat in used for name in seat.sense.sensors)))
        if self._places and self.filter.cloud and "used" in standings.values():
            place, probability = self._places.likeliest(self.filter.cloud)
            fix = partial(fix, place=place, place_probability=probability if place else None)
        if not self.tells_position:
            return fix(state="tracking" if fix.keywords["place"] else "searching")
        is_watched = motion is not None or self.stillness.wheels.is_fresh(now)
        blind_s = 0 if is_watched else max(now - max(seat.heard_t for seat in used) - UNWATCHED_AFTER_S, 0)
        radius95, heading = self._verdict.radius95(estimate, state, blind_s), self._verdict.heading(estimate)
        xx, xy, yy = (round(value, 8) for value in covariance_within(estimate, radius95))
        return fix(
            state=state,
            x=round(estimate.x, 4),
            y=round(estimate.y, 4),
            heading=None if heading is None else math.trunc(heading * 1e4) / 1e4,
            covariance=((xx, xy), (xy, yy)),
            radius95=round(radius95, 4),
        )
