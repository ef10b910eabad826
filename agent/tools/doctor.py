"""Trying out everything that `run` needs, and naming the cure for each failure."""

import math
import os
import secrets
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
from paho.mqtt.client import MQTTMessage

from agent.config import Config
from agent.estimator.engine import Engine
from agent.estimator.replay import SENSOR_OF, missing_sensors
from agent.runtime.feed import READ_TIMEOUT_S, Feed
from agent.runtime.health import SensorHealth
from agent.runtime.mqtt.connection import CONNECT_TIMEOUT_S, Connection
from agent.runtime.mqtt.messages import Status
from agent.runtime.mqtt.payloads import decoded
from agent.runtime.mqtt.sensors import sensor_feeds
from agent.runtime.mqtt.topics import device_topic
from agent.runtime.state import SYSTEM_STATE, state_dir
from agent.updates.receiver import trusted_keys
from agent.updates.swap import active_bundle
from firmware_bridge.attitude import describe_tilts, tilt_deg
from firmware_bridge.errors import UserError
from firmware_bridge.readings import Inertial, Reading
from models.bundle import Bundle

MEASURE_S = 4.0  # long enough to find a sensor slow or stuck
# A silent device may yet say why: a camera gives up after 5 s, and a search for the baud rate after 6 s.
PATIENCE_S, LONGEST_PATIENCE_S = 8.0, 40.0  # the second is for Wi-Fi, whose next scan may be 30 s away
ECHO_S = 3.0
POLL_S = 0.05
KEPT_READINGS = 1000  # batches of each sensor, to try on the bundle
LOOPBACK = ("127.0.0.1", "::1", "localhost")


class Finding(NamedTuple):
    verdict: Literal["ok", "note", "FAIL"]
    subject: str
    text: str


def examine(config: Config) -> Iterator[Finding]:
    running = yield from _broker(config)
    yield _state_folder(state_dir(config))
    bundle = yield from _bundle(config)
    yield from _keys(config)
    if not config.sensor:
        yield Finding(
            "FAIL", "sensors", "There is no [[sensor]]. `wayfix init` finds those that are attached."
        )
    elif running:
        yield from _as_reported(running)
    else:
        readings = yield from _sensors(config)
        if bundle and readings:
            yield from _fit(bundle, readings)


def _broker(config: Config) -> Generator[Finding, None, Status | None]:
    """Returns the status of an agent that is running as this device."""
    try:
        connection = Connection(config.mqtt)
    except UserError as error:
        yield Finding("FAIL", "broker", str(error))
        return None
    topic, token = device_topic(config.site, config.device, "doctor"), secrets.token_bytes(8).hex().encode()
    echoed = threading.Event()
    statuses: list[MQTTMessage] = []
    connection.subscribe(topic, lambda message: echoed.set() if message.payload == token else None)
    connection.subscribe(device_topic(config.site, config.device, "status"), statuses.append)
    with closing(connection):
        connection.start()
        _wait(lambda: connection.connections or connection.problem, CONNECT_TIMEOUT_S + ECHO_S)
        where = f"{config.mqtt.host}:{config.mqtt.port}"
        if not connection.connections:
            unanswered = f"{where} does not answer as a broker. Check host, port and tls in [mqtt]."
            yield Finding("FAIL", "broker", connection.problem or unanswered)
            return None
        connection.publish(topic, token)
        if echoed.wait(ECHO_S):
            yield Finding("ok", "broker", f"{where}{', over TLS' * config.mqtt.uses_tls}")
        else:
            rules = f"Let this account read and write {device_topic(config.site, config.device, '#')}."
            yield Finding("FAIL", "broker", f"{where} takes no message from us. {rules}")
        if config.mqtt.username and not config.mqtt.uses_tls and config.mqtt.host not in LOOPBACK:
            yield Finding("note", "broker", "The password crosses the network in the clear. Set tls = true.")
        # A retained status may have outlived its agent, so only a fresh one counts.
        if any(_decoded(message.payload).online for message in statuses):
            _wait(lambda: not statuses[-1].retain, max(ECHO_S, 2 / config.rate_hz))
    fresh = [_decoded(message.payload) for message in statuses if not message.retain]
    return fresh[-1] if fresh and fresh[-1].online else None


def _decoded(payload: bytes | bytearray) -> Status:
    return decoded(payload, Status) or Status(online=False)


def _state_folder(folder: Path) -> Finding:
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if nearest.is_dir() and os.access(nearest, os.W_OK):
        return Finding("ok", "state", str(folder))
    if folder == SYSTEM_STATE:
        return Finding("note", "state", f"{folder} is the service's. Use sudo to install bundles.")
    return Finding("FAIL", "state", f"{folder} cannot be written. Change its owner, or set state_dir.")


def _bundle(config: Config) -> Generator[Finding, None, Bundle | None]:
    try:
        bundle = active_bundle(config)
    except (UserError, OSError) as error:
        # Sensors are checked before there is any survey, so it is no failure that nothing is installed yet.
        yield Finding("FAIL" if config.bundle else "note", "bundle", str(error))
        return None
    yield Finding("ok", "bundle", f"{bundle.id}, for {' and '.join(bundle.layout)}")
    return bundle


def _keys(config: Config) -> Iterator[Finding]:
    try:
        keys = trusted_keys(config)
    except UserError as error:
        yield Finding("FAIL", "updates", str(error))
        return
    if keys and config.bundle:
        yield Finding("note", "updates", "Pushes are refused, because the configuration names its bundle.")
    elif keys:
        yield Finding("ok", "updates", f"signed by {' or '.join(config.updates.key_files)}")


def _as_reported(status: Status) -> Iterator[Finding]:
    yield Finding(
        "note", "agent", f"It is running ({status.state}) and holds the sensors. This is its report."
    )
    for name, health in status.sensors.items():
        yield from _judge(name, health)
    for problem in status.problems:
        if not any(problem.startswith(f"{name} is ") for name in status.sensors):
            yield Finding("FAIL", "agent", problem)


def _sensors(config: Config) -> Generator[Finding, None, list[Reading]]:
    """All at once, as they will run: cameras that work alone may not share their USB bus."""
    feeds = []
    for stream in config.streams:
        try:
            feeds += sensor_feeds(config, [stream])
        except (UserError, OSError) as error:
            yield Finding("FAIL", str(stream), str(error))
    for feed in feeds:
        feed.warm_up()
    healths, readings = _listen(feeds)
    for feed in feeds:
        yield from _judge(str(feed.stream), healths[feed])
        if motion := [reading for reading in readings[feed] if isinstance(reading, Inertial)]:
            tilt = tilt_deg(Inertial.join(motion).acceleration.mean(axis=0))
            yield Finding(
                "note" if math.isnan(tilt) else "ok",
                f"{feed.stream}'s mount",
                f"It is {describe_tilts([tilt])}.",
            )
    return [reading for kept in readings.values() for reading in kept]


def _listen(feeds: list[Feed]) -> tuple[dict[Feed, SensorHealth], dict[Feed, deque[Reading]]]:
    healths: dict[Feed, SensorHealth] = {}
    heard_t: dict[Feed, float] = {}
    readings: dict[Feed, deque[Reading]] = {feed: deque(maxlen=KEPT_READINGS) for feed in feeds}
    for feed in feeds:
        feed.start()
    started = time.monotonic()
    try:
        while len(healths) < len(feeds):
            time.sleep(POLL_S)
            for feed in set(feeds) - healths.keys():
                now, health = time.monotonic(), feed.health()
                readings[feed] += [reading for arrival in feed.take() for reading in arrival.readings]
                if readings[feed]:
                    heard_t.setdefault(feed, now)
                patience_s = min(max(feed.monitor.patience_s, PATIENCE_S), LONGEST_PATIENCE_S)
                end = heard_t[feed] + MEASURE_S if feed in heard_t else started + patience_s
                if health.state in ("failed", "ended") or now > end:
                    if health.state == "starting":
                        health = msgspec.structs.replace(
                            health, state="silent", problem=feed.monitor.why_silent(now)
                        )
                    healths[feed] = health
    finally:
        for feed in feeds:
            feed.stop()
        for feed in feeds:
            feed.join(4 * READ_TIMEOUT_S)
    return healths, readings


def _judge(name: str, health: SensorHealth) -> Iterator[Finding]:
    if health.state == "ok":
        yield Finding("ok", name, f"{health.rate_hz:g} readings a second")
    elif health.state in ("ended", "starting"):
        yield Finding("note", name, health.problem or "It is being opened.")
    else:
        yield Finding("FAIL", name, f"{health.state.capitalize()}. {health.problem}")
    if health.relay:
        offset_s, round_trip_ms = health.relay.clock_offset_s, 1e3 * health.relay.round_trip_s
        clock = f"Its clock is off by {offset_s:+.3f} s, which is corrected."
        yield Finding("ok", f"{name}'s relay", f"It answers in {round_trip_ms:.1f} ms. {clock}")
    if health.dropped:
        yield Finding(
            "note", name, f"Dropped: {', '.join(f'{n} {why}' for why, n in health.dropped.items())}."
        )


def _fit(bundle: Bundle, readings: list[Reading]) -> Iterator[Finding]:
    engine = Engine(bundle)
    fed: dict[str, set[str]] = defaultdict(set)
    problems: dict[str, None] = {}
    for reading in sorted(readings, key=lambda reading: reading.t[-1]):
        engine.hear(reading)
        if sensor := SENSOR_OF.get(type(reading)):
            fed[sensor].add(reading.name)
    for second in sorted({math.ceil(reading.t[-1]) for reading in readings}):
        engine.fix(second)
        problems |= dict.fromkeys(engine.misfits.values())
    for problem in problems or missing_sensors(bundle, fed):
        yield Finding("FAIL", "bundle", problem)


def _wait(condition: Callable[[], object], timeout_s: float) -> None:
    deadline = time.monotonic() + timeout_s
    while not condition() and time.monotonic() < deadline:
        time.sleep(POLL_S)
