"""An agent with all its parts, driven round the demo's site on a simulated clock, while things go wrong."""

import datetime
import math
from dataclasses import replace
from functools import cache
from unittest import mock

import numpy as np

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
from firmware_bridge.simulator.paths import Trajectory
from firmware_bridge.simulator.rig import Rig
from firmware_bridge.simulator.routes import roam
from firmware_bridge.simulator.site import TEST_VISIT, Site
from models.bundle_file import load_bundle, pack
from tests.support.broker import free_port, write_config

SITE = Site(SITE_SEED)
KINDS = ("intel5300", "witmotion", "odometry")
SENSORS = {"intel5300": "csi", "witmotion": "magnetic", "camera": "camera", "rssi": "rssi"}
PERIOD_S, BOOTED_S = 0.1, 5000.0
START = datetime.datetime(2026, 3, 5, 14, 31, 50)  # on the wall clock
FAULT_S = 15.0  # when each fault begins


def route(seed=0):
    return roam(SITE, on_lanes=False, seed=seed)


def sent(path, seconds, kinds=KINDS, site=SITE):
    """For each tick, the streams and chunks that have arrived."""
    rig = Rig(site, TEST_VISIT, path, kinds)
    ticks = range(1, round(seconds / PERIOD_S) + 1)
    return [[(Stream(*stream), chunk) for stream, chunk in rig.advance(n * PERIOD_S)] for n in ticks]


def spoilt(ticks, kind, spoil, start=FAULT_S, end=math.inf):
    """`spoil(stream, chunk)` gives what arrives in a chunk's place, or None."""
    return [
        [
            (stream, arriving)
            for stream, chunk in tick
            if (arriving := spoil(stream, chunk) if stream.kind == kind and start < chunk.t < end else chunk)
        ]
        for tick in ticks
    ]


def stopped(seconds, kinds=KINDS, seed=0, kind="witmotion"):
    return spoilt(sent(route(seed), seconds, kinds), kind, lambda *_: None)


def magnet(seconds, kinds=KINDS, seed=0, strength_ut=40.0):
    def add_magnet(stream, chunk):
        field, inertial = device_of(stream.kind).decoder(stream.settings).decode(chunk)
        field_ut = field.field_ut + strength_ut * np.array([0.6, 0.0, 0.8])
        return Chunk(chunk.t, encode_records(field.t, field_ut, inertial.acceleration, inertial.rotation))

    return spoilt(sent(route(seed), seconds, kinds), "witmotion", add_magnet, end=FAULT_S + 10)


def with_wheels_of(ticks, other_ticks):
    pairs = zip(ticks, other_ticks, strict=True)
    return [[pair for pair in own if pair[0].kind != "odometry"] + wheels for own, wheels in pairs]


def slipping(seconds, kinds=KINDS, seed=0, grip=0.0, lasts_s=5.0):
    """For a while the wheels turn as before, and the body makes only this share of their way."""
    path = route(seed)
    t = np.arange(0, seconds + 1, 0.02)
    held_back_s = (1 - grip) * np.clip(t - FAULT_S, 0, lasts_s)
    body = np.array([np.interp(t - held_back_s, path.t, row) for row in path.body])
    steps = np.hypot(*np.diff(body[:2], prepend=body[:2, :1]))
    steps[(t > FAULT_S) & (t <= FAULT_S + lasts_s)] += (1 - grip) * 0.5 * 0.02
    counted = np.cumsum(steps * np.exp(1j * body[2]))
    wheels = Trajectory(t, body, np.array([counted.real, counted.imag, body[2]]))
    return with_wheels_of(
        sent(Trajectory(t, body, body), seconds, kinds), sent(wheels, seconds, ["odometry"])
    )


def late_clock(seconds, kinds=KINDS, seed=0, late_s=2.0):
    """Odometry's stamps are behind from the start."""
    ticks = sent(route(seed), seconds, kinds)
    return spoilt(ticks, "odometry", lambda _, chunk: Chunk(chunk.t - late_s, chunk.data), start=-1)


def carried(seconds, kinds=KINDS, seed=0, by_hand=True):
    """By hand, its wheels stand while it is taken 6 m on. Otherwise it is elsewhere in an instant."""
    path = route(seed)
    if not by_hand:
        return sent(path.until(FAULT_S).carried_to(route(seed + 1)), seconds, kinds)
    t = np.arange(0, seconds + 1, 0.02)
    lifted_s = np.clip(t - FAULT_S, 0, 6)
    body = np.array([np.interp(t + lifted_s, path.t, row) for row in path.body])
    is_rolling = (lifted_s == 0) | (lifted_s == 6)
    heading = np.cumsum(np.diff(body[2], prepend=body[2, 0]) * is_rolling)
    counted = np.cumsum(
        np.hypot(*np.diff(body[:2], prepend=body[:2, :1])) * is_rolling * np.exp(1j * heading)
    )
    wheels = Trajectory(t, body, np.array([counted.real, counted.imag, heading]))
    return with_wheels_of(
        sent(Trajectory(t, body, body), seconds, kinds), sent(wheels, seconds, ["odometry"])
    )


def other_building(seconds, kinds=KINDS, seed=0):
    """It drives on, and its other sensors read a room of another building."""
    ticks, other = sent(route(seed), seconds, kinds), Site(SITE_SEED + 1 + seed)
    elsewhere = sent(roam(other), seconds, kinds, other)
    first = round(FAULT_S / PERIOD_S)
    for n in range(first, len(ticks)):
        own = [pair for pair in ticks[n] if pair[0].kind == "odometry"]
        ticks[n] = own + [pair for pair in elsewhere[n] if pair[0].kind != "odometry"]
    return ticks


@cache
def _packed(sensors):
    bundle = load_bundle(BUNDLE)
    senses = [sense for sense in bundle.senses if sense.layout.keys() <= sensors]
    return pack(replace(bundle, senses=senses, baselines=[]))


class Outing:
    """Its `config_file` suits `wayfix why`. The wall clock reads START as it sets off."""

    def __init__(self, folder, ticks, tables="", keys="", bundle_file=None):
        streams = {str(stream): stream for tick in ticks[:50] for stream, _ in tick}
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

    def drive(self, until_s=math.inf):
        with mock.patch(
            "agent.runtime.agent.unix_from_monotonic", lambda t: t - BOOTED_S + START.timestamp()
        ):
            while len(self.fixes) < min(len(self._ticks), until_s / PERIOD_S):
                now = BOOTED_S + (len(self.fixes) + 1) * PERIOD_S
                for stream, chunk in self._ticks[len(self.fixes)]:
                    self._feeds[str(stream)].receive(Chunk(BOOTED_S + chunk.t, chunk.data), now)
                self.agent.tick(now)
                if self.recorder:
                    self.recorder.wait()
        return self

    def finish(self):
        self.drive()
        for part in self.agent.parts:
            part.close()
        return self
