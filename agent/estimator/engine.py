"""The engine: timestamped readings in, fixes out. It has no clock, socket or thread."""

import math
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from agent.config import MAX_RADIUS_M
from agent.estimator.belief import MOTION_COLUMNS, Belief
from agent.estimator.constants import (
    BELIEVED,
    CALMED_PER_S,
    COASTED_RADII,
    LONGEST_COASTED_M,
    MOST_SEARCHING,
    MOVED_IF_LASTING,
    NUDGE_M,
    NUDGED_PER_S,
    PASSES_PER_S,
    RIDES,
    SHORTEST_RIDE_S,
    TRAVEL_PER_RAD_M,
)
from agent.estimator.dead_reckoning import DeadReckoning
from agent.estimator.estimate import Estimate, estimate
from agent.estimator.filter import ParticleFilter
from agent.estimator.fix import Fix
from agent.estimator.inbox import Inbox
from agent.estimator.integrity import Integrity
from agent.estimator.modes import Look, Modes
from agent.estimator.motion import Carried, Move, Reckoned
from agent.estimator.pool import Observation, Pool
from agent.estimator.reporter import Reporter, SenseStatus
from firmware_bridge.errors import UserError
from firmware_bridge.readings import Inertial, Magnetic, Odometry, Reading
from models.bundle import Bundle
from models.senses import start_sense
from models.senses.sense import Focus
from models.senses.shapes import Spread

RATE_HZ = 10.0
FOCUS_MARGIN_M = 0.5
TURNING_RAD_PER_S = 0.1  # a gyroscope that reads more has seen a change
LONGEST_UNNOTICED_S = 30.0
# The pool of a long stop changes slowly, so the belief is refreshed ever less often.
REFRESH_SHARE, SHORTEST_REFRESH_ON_FOOT_S, LONGEST_REFRESH_S = 0.1, 0.5, 1.0
LONGEST_REFRESH_IN_LIFT_S = 0.2


@dataclass
class Stop:
    """While the body stands, every update starts again from the belief before, so no reading counts twice."""

    prior: Belief
    since_t: float
    moved: float = 0.0  # the probability that it has been moved meanwhile, after a sensor saw a change
    adrift_m: float = 0.0  # its usual travel, for as long as sensors saw changes that the wheels denied
    changed_t: float = -math.inf
    refresh_t: float = -math.inf
    observations: dict[int, Observation] = field(default_factory=dict)
    with_news: set[Pool] = field(default_factory=set)


def _seen_m(move: Move) -> float:
    return move.travel_m + TRAVEL_PER_RAD_M * abs(move.turn_rad)


class Engine:
    """With `track` off, each fix is the answer of the newest windows alone."""

    def __init__(
        self, bundle: Bundle, rate_hz: float = RATE_HZ, track: bool = True, max_radius_m: float = MAX_RADIUS_M
    ) -> None:
        card, site = bundle.card, bundle.site
        self.bundle, self.period_s, self._track = bundle, 1 / rate_hz, track
        self._models = [model for model in bundle.senses if model.weight]
        self.pools = [Pool(n, start_sense(model, site), model.weight) for n, model in enumerate(self._models)]
        for pool in self.pools:
            pool.siblings = [other for other in self.pools if other.name == pool.name]
        # The senses of one sensor see the same passer-by, so only the keenest looks for changes.
        by_keenness = sorted(self.pools, key=lambda pool: -pool.sense.telling_m)
        self._lookouts = list({pool.name: pool for pool in by_keenness}.values())
        self.filter = ParticleFilter(card.motion, site, [pool.sense for pool in self.pools])
        self.dead_reckoning, self._modes = DeadReckoning(card.motion), Modes(card.motion.usual_speed)
        self.estimate: Estimate | None = None
        self.move: Move | None = None  # that led to the last fix
        self.misfits: dict[tuple, str] = {}  # a reading's source -> why the bundle cannot use it
        self._inbox, self._integrity = Inbox(), Integrity(card, self.period_s, max_radius_m)
        self.reporter = Reporter(bundle, self.pools, self.filter, self._integrity)
        self._stop: Stop | None = None
        self._seq, self._travel_m, self._first_t, self._last_t = 0, 0.0, math.inf, math.inf
        self._is_weighted = False  # by a measurement, since the last resampling
        # Between measurements, the estimate follows dead reckoning alone, and the particles catch up later.
        self.may_coast = True
        self._coasted: Reckoned | None = None

    @property
    def is_standing(self) -> bool:
        return self._stop is not None

    @property
    def changed_t(self) -> float:
        """When a sensor last saw a change during this stop."""
        return self._stop.changed_t if self._stop else -math.inf

    @property
    def problems(self) -> list[str]:
        """Sentences for the status."""
        return [*dict.fromkeys(self.misfits.values()), *filter(None, [self.dead_reckoning.clock.problem])]

    def hear(self, reading: Reading) -> None:
        self._inbox.put(reading)

    def hint(
        self, x: float, y: float, heading: float | None, radius: float, floor: str | None = None
    ) -> None:
        """A guess that narrows the search. It takes readings to turn it into a fix."""
        atlas, scale_m = self.bundle.site.atlas, radius / Spread.RADIUS95_PER_SCALE
        number = None if floor is None else atlas.number_of(floor)
        shifts = atlas.shifts if number is None else atlas.shifts[number : number + 1]
        self._revise_prior(
            partial(
                self.filter.hint,
                [Spread(np.add(s, (x, y)), scale_m, self.bundle.site) for s in shifts],
                heading,
            )
        )

    def wake(self) -> None:
        """After a suspend: the body may be anywhere, and what the senses last said is old."""
        self._integrity.lose()
        for pool in self.pools:
            pool.forget()
        if self._stop:
            self._stop.prior, self._stop.moved = self.filter.belief, 0.0
            self._stop.observations.clear()
        self._revise_prior(lambda: self.filter.belief.carry_off(BELIEVED))

    def take_over(self, previous: "Engine") -> None:
        """Go on from another bundle's engine, which can still run. The track is kept if the frame is."""
        self._seq = previous._seq
        self._inbox.copy_from(previous._inbox)
        self.dead_reckoning.take_over(previous.dead_reckoning)
        if previous.bundle.card.frame != self.bundle.card.frame:
            return
        theirs, old_atlas = previous.filter.belief, previous.bundle.site.atlas
        particles = np.tile(self.filter.columns.first_row, (len(theirs), 1))
        particles[:, :MOTION_COLUMNS] = theirs.particles[:, :MOTION_COLUMNS]
        names = np.array(old_atlas.names)[old_atlas.floor_at(particles)]
        particles[:, :2] = self.bundle.site.atlas.from_floors(old_atlas.on_own_floor(particles), names)
        olds = {model.kind: pool for model, pool in zip(previous._models, previous.pools, strict=True)}
        for model, pool in zip(self._models, self.pools, strict=True):
            if old := olds.get(model.kind):
                ours, there = (
                    self.filter.columns.memory[pool.number],
                    previous.filter.columns.memory[old.number],
                )
                if pool.sense.locates:  # a barometer's offset holds only for one bundle's floors
                    particles[:, ours] = theirs.particles[:, there]
                pool.take_over(old)
        kept = np.isfinite(particles[:, 0])  # a floor that this bundle lacks is unsurveyed
        unsurveyed = theirs.unsurveyed + float(theirs.weight @ ~kept)
        self.filter.belief = Belief(particles[kept], theirs.weight[kept], theirs.anywhere, unsurveyed)
        self.estimate, self._modes = estimate(self.filter.belief, self.bundle.site), deepcopy(previous._modes)
        self._integrity.take_over(previous._integrity)
        self._coasted = previous._coasted

    def work_ahead(self, now: float) -> None:
        """Let the senses hear what is due, so that the next fix takes less time."""
        self._deliver(now)

    def fix(self, now: float) -> Fix:
        self._deliver(now)
        self._first_t = min(self._first_t, now)
        for pool in self.pools:
            pool.gather(now)
        # At the start, slower senses are still to come.
        speaking = [
            p for p in self.pools if not p.is_silent(now) or p.has_news or now - self._first_t < p.patience_s
        ]
        self.filter.speaking = [pool.sense for pool in speaking]
        move = None
        if not self._track:
            self._answer_windows(now)
        elif move := self._move(now):
            self._follow(now, move)
        else:
            self._stand(now)
        self._seq, self._last_t, self.move = self._seq + 1, now, move
        return self.reporter.fix(now, self._seq, self.estimate, move, self.dead_reckoning.knows_stops(now))

    def statuses(self, now: float) -> dict[str, SenseStatus]:
        return self.reporter.statuses(now)

    def _deliver(self, now: float) -> None:
        reckoning = self.dead_reckoning
        for reading in self._inbox.take(now, self.period_s, reckoning.clock.seconds):
            if isinstance(reading, Odometry):
                reckoning.hear_wheels(reading)
            elif isinstance(reading, Inertial):
                reckoning.hear_inertial(reading)
            elif isinstance(reading, Magnetic):
                reading = reckoning.level(reading)
            for pool in self.pools:
                if isinstance(reading, pool.sense.reads):
                    try:
                        pool.sense.hear(reading)
                        self.misfits.pop(reading.source, None)
                    except UserError as error:
                        self.misfits[reading.source] = str(error)

    def _move(self, now: float) -> Move | None:
        """How the body has moved since the last fix, if it has. It keeps the pools to match."""
        reckoning, card = self.dead_reckoning, self.bundle.card
        if (reckoned := reckoning.move(now)) and card.has_coordinates:
            self._modes.reckoned()
            for pool in self.pools:
                pool.empty()
            return reckoned
        self._catch_up()
        elapsed_s = max(now - self._last_t, 0.0) or self.period_s
        # A hand that sways turns a compass, and a walker cannot be carried off without taking steps.
        is_in_hand = reckoning.is_on_foot(now)
        lookouts = [
            p for p in self._lookouts if not (is_in_hand and p.measurement and p.measurement.uses_heading)
        ]
        looks = [look for pool in lookouts if (look := pool.look())]
        turn_rad = reckoning.gyroscope_turn(now - elapsed_s, now)
        if abs(turn_rad or 0.0) > TURNING_RAD_PER_S * elapsed_s and not is_in_hand:
            looks.append(Look("gyroscope", True, elapsed_s, math.inf))
        moved = self._modes.update(elapsed_s, looks, reckoning.knows_stops(now))
        changes = [look for look in looks if look.has_changed]
        # No walk leads from one made-up point to the next. In a lift, all changes though the wheels stand.
        is_carried = self._modes.is_carried and card.has_coordinates and not self._is_in_lift(now)
        if not is_carried and self._stop is None:
            self._stop = Stop(self.filter.belief, now)
            for pool in self.pools:
                pool.stop(self._travel_m)
        elif changes:
            for pool in self.pools:
                pool.renew()
                if any(look.sensor == pool.name for look in changes):
                    pool.empty()
            if self._stop:
                self._stop.moved, self._stop.refresh_t = max(self._stop.moved, moved), now
                self._stop.changed_t = now
            if self._stop and reckoning.knows_stops(now):
                seen_s = max((look.elapsed_s for look in changes if look.telling_m < math.inf), default=0.0)
                self._stop.adrift_m += card.motion.usual_speed * seen_s
        for pool in self.pools:
            pool.add_news()
        if not is_carried:
            return None
        if self._stop:  # it set off some time before a sensor could tell
            telling_m = min(pool.sense.telling_m for pool in self._lookouts)
            unnoticed_s = max([telling_m / card.motion.usual_speed, *(look.elapsed_s for look in looks)])
            elapsed_s = max(elapsed_s, min(unnoticed_s, now - self._stop.since_t, LONGEST_UNNOTICED_S))
        return Carried(card.motion, elapsed_s, reckoning.gyroscope_turn(now - elapsed_s, now))

    def _is_in_lift(self, now: float) -> bool:
        if not (self.estimate and self.bundle.site.passages and self.dead_reckoning.wheels.is_fresh(now)):
            return False
        return bool(self.bundle.site.at_passages(np.array([[self.estimate.x, self.estimate.y]])).any())

    def _follow(self, now: float, move: Move) -> None:
        self._stop = None
        self._travel_m += _seen_m(move)
        asking = now, self._travel_m, self._focus(), self.dead_reckoning.knows_turns(now)
        observations = [observation for pool in self.pools if (observation := pool.in_passing(*asking))]
        if isinstance(move, Reckoned) and self.estimate:
            step, move, self._coasted = move.step, move.after(self._coasted), None
            longest_m = min(COASTED_RADII * self.estimate.radius95, LONGEST_COASTED_M)
            if self.may_coast and not observations and _seen_m(move) < longest_m:
                self.estimate, self._coasted = self.estimate.after(step), move
                return
        self._predict(move)
        self._update(now, observations, move)

    def _predict(self, move: Move) -> None:
        if self.estimate and self._is_weighted:
            self.filter.resample(self.estimate)
        self.filter.predict(move)
        if self.reporter.is_contested:  # until a sense stops fitting, a bump would change nothing
            self.filter.nudge(-math.expm1(-NUDGED_PER_S * move.elapsed_s), NUDGE_M)

    def _catch_up(self) -> None:
        if move := self._coasted:
            self._coasted = None
            self._predict(move)
            self._update(self._last_t, [], move)

    def _stand(self, now: float) -> None:
        stop = self._stop
        assert stop is not None
        stop.with_news.update(pool for pool in self.pools if pool.has_news)
        is_first_word = any(pool.number not in stop.observations for pool in stop.with_news)
        if not stop.with_news or not (now >= stop.refresh_t or is_first_word):
            return
        asking = now, self._travel_m, self._focus(), self.dead_reckoning.knows_turns(now)
        for pool in self.pools:
            if pool in stop.with_news and (observation := pool.at_stop(*asking)):
                stop.observations[pool.number] = observation
        stop.with_news.clear()
        shortest_s = SHORTEST_REFRESH_ON_FOOT_S * self.dead_reckoning.is_on_foot(now)
        longest_s = LONGEST_REFRESH_IN_LIFT_S if self._is_in_lift(now) else LONGEST_REFRESH_S
        stop.refresh_t = now + min(max(REFRESH_SHARE * (now - stop.since_t), shortest_s), longest_s)
        self._weigh_stop(now, stop)

    def _weigh_stop(self, now: float, stop: Stop) -> None:
        # The same draws each time, so that only new readings move the estimate.
        moving_rng, self.filter.rng = self.filter.rng, np.random.default_rng(0)
        self.filter.belief = stop.prior.copy()
        is_in_lift = self._is_in_lift(now)
        if stop.moved or is_in_lift:
            # No sensor need notice a ride, and it may pass several floors.
            riding_s = max(now - stop.since_t - SHORTEST_RIDE_S, 0.0)
            rode = RIDES * -math.expm1(-PASSES_PER_S * riding_s) if is_in_lift else 0.5
            for further, _ in enumerate(self.bundle.site.atlas.floors[1:4]):
                self.filter.pass_floors(min(rode, 0.5) if further else rode)
        if stop.moved and not is_in_lift:
            if stop.adrift_m:
                self.filter.nudge(stop.moved, stop.adrift_m / 2)
            # A disturbance passes, so a change that lasts is ever likelier to have been a move.
            lasted = -math.expm1(-CALMED_PER_S * (now - stop.changed_t)) * MOVED_IF_LASTING
            self.filter.belief.carry_off(max(stop.moved / 2, lasted))
        self._update(now, [self.pools[n].as_new(o) for n, o in stop.observations.items()], None)
        self.filter.rng = moving_rng

    def _answer_windows(self, now: float) -> None:
        if not any(pool.has_news for pool in self.pools):
            return
        self._stop = self._stop or Stop(self.filter.belief, now)
        self._stop.refresh_t = now
        for pool in self.pools:
            if pool.has_news:
                pool.empty()
                pool.add_news()
            elif pool.is_silent(now):
                self._stop.observations.pop(pool.number, None)
        self._stand(now)
        measurement = self.pools[0].measurement
        if self.estimate and measurement and measurement.answer is not None:
            x, y = measurement.answer.tolist()
            floor = int(self.bundle.site.atlas.floor_at(measurement.answer[None])[0])
            self.estimate = replace(self.estimate, x=x, y=y, floor=floor)

    def _update(self, now: float, observations: list[Observation], move: Move | None) -> None:
        """The sense that searches best goes first. One that could not cover the site leaves that to it."""
        site = self.bundle.site
        needs = [sense.search_density for sense in self.filter.speaking if sense.locates]
        affordable = max(min(needs, default=math.inf), MOST_SEARCHING * 4 / site.area)
        compasses = (
            p.measurement for p in self.pools if p.measurement and now - p.heard_t < 2 * self.period_s
        )
        self.filter.compass = next((c for c in compasses if c.is_compass), None)
        for observation in sorted(observations, key=lambda o: self.pools[o.sense].sense.search_density):
            sense = self.pools[observation.sense].sense
            self.filter.update(observation, move, now, sense.locates and sense.search_density <= affordable)
        self._is_weighted = bool(observations)
        self.estimate = estimate(self.filter.belief, site)

    def _revise_prior(self, revise: Callable[[], None]) -> None:
        """Apply a change to the belief once, so at a stop to the belief before it."""
        self._catch_up()
        if self._stop:
            self.filter.belief = self._stop.prior
        revise()
        for pool in self.pools:
            pool.renew()
        if self._stop:
            self._weigh_stop(self._last_t, self._stop)
        else:
            self.estimate = estimate(self.filter.belief, self.bundle.site)

    def _focus(self) -> Focus | None:
        if self._track and self.estimate and self._integrity.is_concentrated:
            return Focus(self.estimate.x, self.estimate.y, self.estimate.radius95 + FOCUS_MARGIN_M)
        return None
