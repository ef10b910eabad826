"""An agent with all its parts, driven round a site on a simulated clock, while things go wrong."""

import datetime
import math
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from unittest import mock

import numpy as np
from paho.mqtt.client import MQTTMessage

from agent.config import Stream, load_config
from agent.incidents.recorder import FlightRecorder
from agent.parts import parts_for
from agent.runtime.agent import Agent
from agent.runtime.feed import Feed
from agent.tools.demo import BUNDLE, SITE_SEED
from agent.tools.demo.robot import Cable
from firmware_bridge.device import Chunk
from firmware_bridge.devices.witmotion.encode import encode_records
from firmware_bridge.kinds import device_of
from firmware_bridge.simulator.paths import SPEED_M_S, Trajectory
from firmware_bridge.simulator.rig import Rig
from firmware_bridge.simulator.routes import roam
from firmware_bridge.simulator.site import TEST_VISIT, Site
from models.bundle_file import load_bundle, pack
from tests.support.broker import free_port, write_config

DEMO_SITE = Site(SITE_SEED)
SENSORS = {"intel5300": "csi", "witmotion": "magnetic", "camera": "camera", "rssi": "rssi"}
PERIOD_S, BOOTED_S = 0.1, 5000.0
START = datetime.datetime(2026, 3, 5, 14, 31, 50)  # on the wall clock


@dataclass(frozen=True)
class Errand:
    """Each public method gives, for each tick, the streams and chunks that have arrived."""

    seconds: float
    kinds: tuple[str, ...] = ("intel5300", "witmotion", "odometry")
    seed: int = 0
    site: Site = DEMO_SITE
    fault_s: float = 20.0  # when the fault begins

    @property
    def path(self):
        return roam(self.site, on_lanes=False, seed=self.seed)

    def uneventful(self):
        return _uneventful(self)

    def stopped(self, kind="witmotion"):
        return self._spoilt(kind, lambda *_: None, self.fault_s)

    def magnet(self, offset_ut=(24.0, 0.0, 32.0), lasts_s=10.0):
        def add_magnet(stream, chunk):
            field, inertial = device_of(stream.kind).decoder(stream.settings).decode(chunk)
            field_ut = field.field_ut + np.array(offset_ut)
            return Chunk(chunk.t, encode_records(field.t, field_ut, inertial.acceleration, inertial.rotation))

        return self._spoilt("witmotion", add_magnet, self.fault_s, self.fault_s + lasts_s)

    def late_clock(self, late_s=2.0):
        """Odometry's stamps are behind from the start."""
        return self._spoilt("odometry", lambda _, chunk: Chunk(chunk.t - late_s, chunk.data), -math.inf)

    def slipping(self, grip=0.0, lasts_s=5.0):
        """For a while the wheels turn as before, and the body makes only this share of their way."""
        held_back_s = (1 - grip) * np.clip(self._t - self.fault_s, 0, lasts_s)
        body = self._body_at(self._t - held_back_s)
        return self._with_wheels(body, _steps(body) + SPEED_M_S * np.diff(held_back_s, prepend=0), body[2])

    def carried(self, lasts_s=6.0):
        """Its wheels stand while it is taken on, twice as fast as it drives."""
        lifted_s = np.clip(self._t - self.fault_s, 0, lasts_s)
        body, is_rolling = self._body_at(self._t + lifted_s), (lifted_s == 0) | (lifted_s == lasts_s)
        heading = np.cumsum(np.diff(body[2], prepend=body[2, 0]) * is_rolling)
        return self._with_wheels(body, _steps(body) * is_rolling, heading)

    def kidnapped(self):
        """It is elsewhere in an instant."""
        return self._sent(self.path.until(self.fault_s).carried_to(replace(self, seed=self.seed + 1).path))

    @property
    def _t(self):
        return np.arange(0, self.seconds + 1, 0.02)

    def _body_at(self, t):
        path = self.path
        return np.array([np.interp(t, path.t, row) for row in path.body])

    def _with_wheels(self, body, steps_m, heading):
        counted = np.cumsum(steps_m * np.exp(1j * heading))
        wheels = Trajectory(self._t, body, np.array([counted.real, counted.imag, heading]))
        of_wheels = replace(self, kinds=("odometry",))._sent(wheels)
        return _with_wheels_of(self._sent(Trajectory(self._t, body, body)), of_wheels)

    def _sent(self, path):
        rig, ticks = Rig(self.site, TEST_VISIT, path, self.kinds), range(round(self.seconds / PERIOD_S))
        return [
            [(Stream(*stream), chunk) for stream, chunk in rig.advance((n + 1) * PERIOD_S)] for n in ticks
        ]

    def _spoilt(self, kind, spoil, start, end=math.inf):
        """`spoil(stream, chunk)` gives what arrives in a chunk's place, or None."""

        def arriving(stream, chunk):
            return spoil(stream, chunk) if stream.kind == kind and start < chunk.t < end else chunk

        return [[(s, spoilt) for s, c in tick if (spoilt := arriving(s, c))] for tick in self.uneventful()]


@lru_cache(maxsize=1)
def _uneventful(errand):
    return errand._sent(errand.path)


def _steps(body):
    return np.hypot(*np.diff(body[:2], prepend=body[:2, :1]))


def _with_wheels_of(ticks, others):
    return [
        [pair for pair in own if pair[0].kind != "odometry"] + [p for p in other if p[0].kind == "odometry"]
        for own, other in zip(ticks, others, strict=True)
    ]


@cache
def _packed(sensors):
    bundle = load_bundle(BUNDLE)
    senses = [sense for sense in bundle.senses if sense.layout.keys() <= sensors]
    return pack(replace(bundle, senses=senses, baselines=[]))


class Outing:
    """Its `config_file` suits `wayfix why`. The wall clock reads START as it sets off."""

    def __init__(self, folder, ticks, tables="", keys="", bundle_file=None):
        streams = {str(stream): stream for tick in ticks for stream, _ in tick}
        if bundle_file is None:
            bundle_file = folder / "site.bundle"
            bundle_file.write_bytes(_packed(frozenset(SENSORS.get(s.kind) for s in streams.values())))
        self.config_file = write_config(
            folder, free_port(), bundle_file, tables, f'state_dir = "state"\n{keys}'
        )
        self._feeds = {name: Feed(stream, Cable) for name, stream in streams.items()}
        config, feeds = load_config(self.config_file), list(self._feeds.values())
        self.agent = Agent(config, load_bundle(bundle_file), feeds, simulated=True)
        self.agent.parts += parts_for(self.agent)
        self.recorder = next((part for part in self.agent.parts if isinstance(part, FlightRecorder)), None)
        self.incidents, self.fixes, self._ticks = folder / "state" / "incidents", [], ticks
        self.agent.on_fix.append(self.fixes.append)

    def drive(self, until_s=1e9):
        with mock.patch(
            "agent.runtime.agent.unix_from_monotonic", lambda t: t - BOOTED_S + START.timestamp()
        ):
            while len(self.fixes) < min(len(self._ticks), round(until_s / PERIOD_S)):
                now = BOOTED_S + (len(self.fixes) + 1) * PERIOD_S
                for stream, chunk in self._ticks[len(self.fixes)]:
                    self._feeds[str(stream)].receive(Chunk(BOOTED_S + chunk.t, chunk.data), now)
                self.agent.tick(now)
                if self.recorder:
                    self.recorder.wait()
        return self

    def ask(self, payload=b""):
        """As the broker would deliver a message on `record`."""
        message = MQTTMessage()
        message.payload = payload
        self.recorder._receive(message)
        return self

    def finish(self):
        self.drive()
        for part in self.agent.parts:
            part.close()
        return self
