"""The agent's loop: at each tick, hand the engine what has arrived and publish its fix."""

import logging
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from operator import itemgetter
from typing import Any, TypeVar

import msgspec
import numpy as np

from agent.config import Config
from agent.estimator.engine import Engine
from agent.estimator.fix import Fix
from agent.runtime.beat import Beat
from agent.runtime.clock import unix_from_monotonic
from agent.runtime.feed import READ_TIMEOUT_S, Arrival, Feed
from agent.runtime.layout import KINDS_OF
from agent.runtime.mqtt.connection import Connection
from agent.runtime.mqtt.inputs import Inputs
from agent.runtime.mqtt.messages import Hint, Status
from agent.runtime.mqtt.topics import device_topic
from agent.runtime.part import Part, Tick
from agent.runtime.rehearsal import rehearse
from agent.runtime.sensor_watch import SensorWatch
from agent.runtime.throttle import Throttle, most_packets_hz
from firmware_bridge.readings import Odometry, Reading
from firmware_bridge.suspend import SuspendWatch
from models.bundle import Bundle

log = logging.getLogger(__name__)

T = TypeVar("T")

STATUS_PERIOD_S = 1.0
HINT_REACH_M = 10.0  # beyond the surveyed area
# A picture takes milliseconds to describe, so that is done this long before the fix is due.
PICTURES_AHEAD_S = 0.05


class Agent:
    def __init__(self, config: Config, bundle: Bundle, feeds: list[Feed], simulated: bool = False) -> None:
        self.config, self.feeds, self.simulated = config, feeds, simulated or config.simulated
        self.engine = Engine(bundle, config.rate_hz, max_radius_m=config.max_radius_m)
        self.on_fix: list[Callable[[Fix], None]] = []
        self.parts: list[Part] = [SensorWatch(self)]
        self._cameras = [Throttle(feed) for feed in feeds if feed.stream.kind in KINDS_OF["camera"]]
        self._others = [Throttle(feed) for feed in feeds if feed.stream.kind not in KINDS_OF["camera"]]
        self.status: Status | None = None  # the last published
        self._pictures: list[Arrival] | None = None  # those heard ahead of the coming tick
        self._pictures_t = 0.0
        self._throttled_for: Bundle | None = None
        self._most_packets_hz = math.inf
        self._suspend = SuspendWatch()
        self._faults: dict[Part, str] = {}
        self.connection = Connection(
            config.mqtt, will=(self.topic("status"), msgspec.json.encode(Status(online=False)))
        )
        self._inputs = Inputs(config, self.connection, ("odometry", "hint"))
        self._status_due, self._announced = -math.inf, 0
        self._problems: set[str] = set()
        self._dropped_inputs: Counter[str] = Counter()

    def warm_up(self) -> None:
        """Load every kernel now, so that no reading waits for the compiler."""
        for feed in self.feeds:
            feed.warm_up()
        with suppress(Exception):  # a bundle's faults are left for the engine to meet, under probation
            rehearse(self.engine.bundle)

    def run(self, stop: threading.Event) -> None:
        with self._started() as beat:
            due = time.monotonic()
            while True:
                if self._cameras and not _wait_until(due - min(PICTURES_AHEAD_S, beat.period_s / 2), stop):
                    self._hear_pictures(time.monotonic())
                if _wait_until(due, stop):
                    return
                self.tick(time.monotonic())
                # After a stall, missed ticks are skipped: only the present is worth a fix.
                due = beat.after(time.monotonic())

    def tick(self, now: float) -> None:
        pictures, self._pictures = self._pictures, None
        arrivals = self._take_arrivals(now, self._others + (self._cameras if pictures is None else []))
        readings, hints = self._take_inputs()
        readings += _readings_of(arrivals)
        if slept_s := self._suspend.slept_s():
            log.info("The machine was suspended for %.0f s, so the search begins again.", slept_s)
            self.engine.wake()
        for reading in readings:
            self.engine.hear(reading)
        for hint in hints:
            self.engine.hint(hint.x, hint.y, hint.heading, hint.radius, hint.floor)
        fix = msgspec.structs.replace(
            self.engine.fix(now),
            t=round(unix_from_monotonic(now), 3),
            simulated=self.simulated or msgspec.UNSET,
        )
        self.connection.probe(self.engine.period_s)
        self.connection.publish(self.topic("position"), msgspec.json.encode(fix))
        for listener in self.on_fix:
            listener(fix)
        if self._announced != self.connection.connections:
            self._status_due, self._announced = now, self.connection.connections
            self._ask_parts(lambda part: part.connected())
        ahead_t, pictures = self._pictures_t if pictures else None, pictures or []
        tick = Tick(now, arrivals + pictures, readings + _readings_of(pictures), hints, fix, ahead_t, slept_s)
        self._ask_parts(lambda part: part.tick(tick))
        if now >= self._status_due:
            self._status_due = now + STATUS_PERIOD_S
            self._publish_status(now, fix)

    def _hear_pictures(self, now: float) -> None:
        self._pictures, self._pictures_t = self._take_arrivals(now, self._cameras), now
        if self._pictures:
            for reading in _readings_of(self._pictures):
                self.engine.hear(reading)
            self.engine.work_ahead(now)

    def _take_arrivals(self, now: float, throttles: list[Throttle]) -> list[Arrival]:
        if self._throttled_for is not self.engine.bundle:
            self._throttled_for = self.engine.bundle
            self._most_packets_hz = most_packets_hz(self.engine.bundle)
        most_hz, period_s = self._most_packets_hz, self.engine.period_s
        return [arrival for throttle in throttles for arrival in throttle.take(now, most_hz, period_s)]

    def _take_inputs(self) -> tuple[list[Reading], list[Hint]]:
        rows, hints = [], []
        atlas = self.engine.bundle.site.atlas
        for t, message in self._inputs.take():
            if not isinstance(message, Hint):
                rows.append((t, message.x, message.y, message.heading))
                continue
            floors = [
                f
                for n, f in enumerate(atlas.floors)
                if not message.floor or atlas.number_of(message.floor) == n
            ]
            if not any(floor.bounds.distance_to(message.x, message.y) <= HINT_REACH_M for floor in floors):
                self._inputs.dropped["hint: off the site"] += 1
            else:
                hints.append(message)
        rows.sort(key=itemgetter(0))
        times, poses = np.array([row[0] for row in rows]), np.array([row[1:] for row in rows])
        return [Odometry(t=times, pose=poses)] if rows else [], hints

    def _ask_parts(self, call: Callable[[Part], T]) -> list[T]:
        answers = []
        for part in self.parts:
            try:
                answers.append(call(part))
            except Exception as error:  # a part's fault must not end the positions
                if part not in self._faults:
                    log.exception("%s failed", type(part).__name__)
                self._faults[part] = f"{type(part).__name__} failed: {error}"
        return answers

    def _publish_status(self, now: float, fix: Fix) -> None:
        sensors = {str(feed.stream): feed.health(now) for feed in self.feeds}
        problems = [
            f"{name} is {health.state}: {health.problem}"
            for name, health in sensors.items()
            if health.problem
        ]
        dropped_inputs = Counter(dict(self._inputs.dropped))
        problems += [f"Dropping messages on {why}." for why in dropped_inputs - self._dropped_inputs]
        self._dropped_inputs = dropped_inputs
        problems += self._inputs.problems
        extras: dict[str, Any] = {}
        for fields in self._ask_parts(lambda part: part.status()):
            problems += fields.get("problems", [])
            extras |= {key: value for key, value in fields.items() if key != "problems"}
        problems += self._faults.values()
        for problem in problems:
            if problem not in self._problems:
                log.warning("%s", problem)
        for name, health in sensors.items():
            if health.state == "ok" and any(old.startswith(f"{name} is ") for old in self._problems):
                log.info("%s works again.", name)
        self._problems = set(problems)
        self.status = Status(
            online=True,
            t=fix.t,
            state=fix.state,
            bundle=fix.bundle,
            frame=fix.frame,
            simulated=self.simulated,
            sensors=sensors,
            senses=dict(self.engine.statuses(now)),
            problems=problems,
            dropped_inputs=dict(dropped_inputs),
            **extras,
        )
        self.connection.publish(self.topic("status"), msgspec.json.encode(self.status), retain=True)

    def topic(self, leaf: str) -> str:
        return device_topic(self.config.site, self.config.device, leaf)

    @contextmanager
    def _started(self) -> Iterator[Beat]:
        self.connection.start()
        try:
            self.warm_up()
            beat = Beat(time.monotonic(), self.engine.period_s)
            for feed in self.feeds:
                feed.start(beat)
            yield beat
        finally:
            for feed in self.feeds:
                feed.stop()
            self._ask_parts(lambda part: part.close())
            self.connection.close()
            for feed in self.feeds:
                feed.join(2 * READ_TIMEOUT_S)


def _readings_of(arrivals: list[Arrival]) -> list[Reading]:
    return [reading for arrival in arrivals for reading in arrival.readings]


def _wait_until(t: float, stop: threading.Event) -> bool:
    """Returns whether it was stopped."""
    return stop.wait(max(t - time.monotonic(), 0))
