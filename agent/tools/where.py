"""One answer to "where am I": from the running agent if there is one, and otherwise from the sensors."""

import logging
import time
from contextlib import closing, suppress
from queue import Empty, SimpleQueue

import msgspec

from agent.config import Config
from agent.estimator.fix import Fix
from agent.runtime.mqtt.connection import Connection
from agent.runtime.mqtt.topics import device_topic

log = logging.getLogger(__name__)

AGENT_PATIENCE_S = 1.0


def ask_agent(config: Config) -> Fix | None:
    payloads: SimpleQueue[bytes | bytearray] = SimpleQueue()
    logging.getLogger(Connection.__module__).setLevel(logging.CRITICAL)  # a laptop may well have no broker
    with closing(Connection(config.mqtt)) as connection, suppress(Empty, msgspec.DecodeError):
        connection.subscribe(
            device_topic(config.site, config.device, "position"), lambda m: payloads.put(m.payload)
        )
        connection.start()
        return msgspec.json.decode(payloads.get(timeout=AGENT_PATIENCE_S + 1 / config.rate_hz), type=Fix)
    return None


def ask_sensors(config: Config, patience_s: float) -> Fix:
    """The first fix that is `tracking`, or the last one."""
    from agent.estimator.engine import Engine
    from agent.runtime.clock import unix_from_monotonic
    from agent.runtime.mqtt.sensors import sensor_feeds
    from agent.updates.swap import starting_bundle

    engine, feeds = (
        Engine(starting_bundle(config), config.rate_hz, max_radius_m=config.max_radius_m),
        sensor_feeds(config, config.streams),
    )
    for feed in feeds:
        feed.start()
    deadline = time.monotonic() + patience_s
    while True:
        time.sleep(engine.period_s)
        for reading in (reading for feed in feeds for arrival in feed.take() for reading in arrival.readings):
            engine.hear(reading)
        fix = engine.fix(time.monotonic())
        if fix.state == "tracking" or fix.t >= deadline:
            break
    for feed in feeds:
        feed.stop()
        if problem := feed.health().problem:
            log.warning("%s: %s", feed.stream, problem)
    for misfit in set(engine.misfits.values()):
        log.warning("%s", misfit)
    return msgspec.structs.replace(
        fix, t=unix_from_monotonic(fix.t), simulated=config.simulated or msgspec.UNSET
    )


def in_words(fix: Fix) -> str:
    parts = [f"{fix.place} ({fix.place_probability:.0%})"] if fix.place else []
    if fix.floor:
        parts.append(f"floor {fix.floor}")
    if fix.x is not None:
        parts.append(f"x {fix.x:.2f} m, y {fix.y:.2f} m, within {fix.radius95:.2f} m ({fix.state})")
    return ", ".join([*(parts or ["unknown"]), *["simulated"] * bool(fix.simulated)])
