"""The fleet as Prometheus's metrics, made anew at each scrape, so that no label outlives its cause."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import accumulate

from prometheus_client import CollectorRegistry, Metric, start_http_server
from prometheus_client.registry import Collector

from agent.config import Mqtt
from agent.runtime.mqtt.connection import Connection
from agent.tools.metrics.fleet import DELAY_BUCKETS_S, STATES, Device, Fleet, Status
from firmware_bridge.errors import UserError

PREFIX = "wayfix_"
# name -> its type, and its help. Prometheus adds `_total` to a counter's name.
FAMILIES = {
    "broker_connected": ("gauge", "Whether the exporter is connected to the broker."),
    "refused_messages": ("counter", "Messages that the exporter could not use."),
    "online": ("gauge", "Whether the agent is connected to the broker."),
    "state": ("gauge", "1 for the state of the newest fix, and 0 for the others."),
    "radius95_meters": ("gauge", "The radius that should hold the truth 95% of the time."),
    "fixes": ("counter", "Fixes that reached the exporter."),
    "missed_fixes": ("counter", "Fixes that the agent made, but that did not reach the exporter."),
    "fix_age_seconds": ("gauge", "Time since a fix last reached the exporter."),
    "fix_delay_seconds": ("histogram", "Time between a fix's own time and its arrival at the exporter."),
    "drift_level": ("gauge", "How unlike the survey recent readings are. Held-out takes stay below 1."),
    "drift_advice": ("gauge", "1 for what the drift calls for."),
    "sensor_state": ("gauge", "1 for each sensor's state."),
    "sensor_rate_hertz": ("gauge", "Readings a second."),
    "sensor_dropped_readings": ("counter", "Readings that the agent dropped."),
    "sense_status": ("gauge", "1 for how the estimator treats each sense."),
    "dropped_inputs": ("counter", "Odometry and hints that the agent dropped."),
    "problems": ("gauge", "Problems in the agent's status."),
    "bundle_info": ("gauge", "1 for the bundle that is running."),
    "update_info": ("gauge", "1 for what became of the bundle that was installed last."),
}

Sample = tuple[str, dict[str, str], float]  # a name without the prefix, labels, and a value


class FleetCollector(Collector):
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet

    def collect(self) -> Iterator[Metric]:
        families = {name: Metric(PREFIX + name, text, kind) for name, (kind, text) in FAMILIES.items()}
        for name, labels, value in self._samples():
            family = families.get(name) or families[name.rpartition("_")[0]]
            family.add_sample(PREFIX + name, labels, value)
        yield from families.values()

    def _samples(self) -> Iterator[Sample]:
        yield "broker_connected", {}, self._fleet.connection.is_connected
        for reason, count in self._fleet.refused.items():
            yield "refused_messages_total", {"reason": reason}, count
        for (site, device_name), device in self._fleet.devices().items():
            for name, labels, value in (
                *_of_fixes(device),
                *(_of_status(device.status) if device.status else ()),
            ):
                yield name, {"site": site, "device": device_name} | labels, value


def _of_fixes(device: Device) -> Iterator[Sample]:
    for state in STATES:
        yield "fixes_total", {"state": state}, device.fixes[state]
    yield "missed_fixes_total", {}, device.missed
    yield "fix_age_seconds", {}, time.monotonic() - device.heard_t
    bounds = [*map(str, DELAY_BUCKETS_S), "+Inf"]
    for bound, count in zip(bounds, accumulate(device.delays[n] for n in range(len(bounds))), strict=True):
        yield "fix_delay_seconds_bucket", {"le": bound}, count
    yield "fix_delay_seconds_count", {}, device.delays.total()
    yield "fix_delay_seconds_sum", {}, device.delay_sum_s
    if position := device.position:
        for state in STATES:
            yield "state", {"state": state}, state == position.state
        if position.radius95 is not None:
            yield "radius95_meters", {}, position.radius95


def _of_status(status: Status) -> Iterator[Sample]:
    yield "online", {}, status.online
    if not status.online:
        return
    simulated = str(status.simulated).lower()
    yield "bundle_info", {"bundle": status.bundle, "frame": status.frame, "simulated": simulated}, 1
    yield "problems", {}, len(status.problems)
    yield "dropped_inputs_total", {}, sum(status.dropped_inputs.values())
    for name, sensor in status.sensors.items():
        yield "sensor_state", {"sensor": name, "state": sensor.state}, 1
        yield "sensor_rate_hertz", {"sensor": name}, sensor.rate_hz
        yield "sensor_dropped_readings_total", {"sensor": name}, sum(sensor.dropped.values())
    for name, treatment in status.senses.items():
        yield "sense_status", {"sense": name, "status": treatment}, 1
    if drift := status.drift:
        yield "drift_level", {}, drift.level
        yield "drift_advice", {"advice": drift.advice, "sense": drift.sense}, 1
    if update := status.update:
        yield "update_info", {"bundle": update.bundle, "state": update.state}, 1


@contextmanager
def serve_metrics(broker: Mqtt, host: str, port: int) -> Iterator[str]:
    """Yields the address to scrape."""
    with closing(Connection(broker)) as connection:
        registry = CollectorRegistry()
        registry.register(FleetCollector(Fleet(connection)))
        try:
            server, _ = start_http_server(port, host, registry)
        except (OSError, UnicodeError) as error:
            raise UserError(
                f"Cannot listen on {host}:{port}: {error}. Choose another --host or --port."
            ) from None
        with server:
            try:
                connection.start()
                yield f"http://{f'[{host}]' if ':' in host else host}:{server.server_port}/metrics"
            finally:
                server.shutdown()
