"""Measures `wayfix run` as a process: unshare -n python -m scripts.footprint BUNDLE [--area M2]

The bundle must be of the simulated site with seed 0. The simulator's bytes come through the real transports:
CSI a packet at a time over netlink, the magnetometer over a pty, odometry over MQTT, and cameras at OpenCV's
`VideoCapture`.
"""

import json
import os
import socket
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click
import cv2
import numpy as np

from firmware_bridge.devices.camera.pictures import decode_picture
from firmware_bridge.devices.camera.settings import YAW_BY_NAME
from firmware_bridge.kinds import device_of
from firmware_bridge.readings import Odometry
from firmware_bridge.simulator.rig import Rig
from firmware_bridge.simulator.routes import roam
from firmware_bridge.simulator.site import TEST_VISIT, Site
from models.bundle import Bundle
from models.bundle_file import load_bundle, pack
from tests.support import netlink
from tests.support.broker import Broker, RunningAgent, Subscriber, write_config
from tests.support.command import WAYFIX
from tests.support.fake_witmotion import FakeWitMotion
from tests.support.robot import links_of

KIND_OF = {"csi": "intel5300", "magnetic": "witmotion", "camera": "camera"}
STEP_S, SETTLE_S, PERIOD_S = 0.01, 10.0, 0.1
# `wayfix`, with cameras whose device is a file that holds the newest JPEG.
WITH_CAMERAS = """
import time, cv2, numpy
from agent.cli import main

class Capture:
    def __init__(self, path, api):
        self.isOpened = self.set = self.release = lambda *_: True
        self.get = lambda key: cv2.VideoWriter.fourcc(*"MJPG")
        self.grab = lambda: not time.sleep(1 / 15)
        self.retrieve = lambda: (True, numpy.fromfile(path, numpy.uint8))

cv2.VideoCapture = Capture
main()
"""

Event = tuple[float, str, str, bytes]  # time, kind, name, what to send


def events(site: Site, kinds: list[str], duration_s: float) -> Iterator[Event]:
    rig = Rig(site, TEST_VISIT, roam(site), [*kinds, "odometry"])
    for t in np.arange(STEP_S, duration_s, STEP_S).tolist():
        for (kind, settings), chunk in rig.advance(t):
            data = chunk.data
            if kind == "odometry":
                (reading,) = device_of(kind).decoder(settings).decode(chunk)
                assert isinstance(reading, Odometry)
                data = json.dumps(dict(zip(("x", "y", "heading"), reading.pose[-1], strict=True))).encode()
            elif kind == "camera" and (bgr := decode_picture(data)) is not None:
                data = cv2.imencode(".jpg", cv2.resize(bgr, (320, 240)))[1].tobytes()
            yield chunk.t, kind, settings.name, data


def cpu_s(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def measure(bundle: Bundle, sensors: list[str], drive: list[Event], folder: Path) -> dict[str, Any]:
    senses = [sense for sense in bundle.senses if sense.layout.keys() <= set(sensors)]
    (folder / "site.bundle").write_bytes(pack(replace(bundle, senses=senses)))
    kinds = {"odometry", *(KIND_OF[sensor] for sensor in sensors)}
    with ExitStack() as stack:
        tables = f'[[sensor]]\nkind = "intel5300"\n{links_of("intel5300")}\n'
        program = WAYFIX
        if "magnetic" in sensors:
            magnetometer = stack.enter_context(FakeWitMotion(baud=115200))
            tables += f'[[sensor]]\nkind = "witmotion"\nport = "{magnetometer.port}"\nbaud = 115200\n'
        if "camera" in sensors:
            program = [sys.executable, "-c", WITH_CAMERAS]
            for name in YAW_BY_NAME:
                (folder / name).touch()
                tables += f'[[sensor]]\nkind = "camera"\nname = "{name}"\npath = "{folder / name}"\n'
        broker = stack.enter_context(Broker(folder))
        subscriber = stack.enter_context(Subscriber(broker.port, "wayfix/+/+/position"))
        driver = stack.enter_context(netlink.Driver())
        started = time.time()
        agent = RunningAgent(write_config(folder, broker.port, folder / "site.bundle", tables), program)
        stack.callback(agent.stop)
        subscriber.wait("position")
        start_cpu_s, zero, settled = cpu_s(agent.process.pid), time.time(), None
        for due, kind, name, data in (event for event in drive if event[1] in kinds):
            time.sleep(max(zero + due - time.time(), 0))
            if kind == "intel5300":
                driver.send(data)
            elif kind == "odometry":
                subscriber.client.publish("wayfix/lab/robot1/odometry", data)
            elif kind == "witmotion":
                magnetometer._burst = partial(bytes, data)
            else:
                (folder / "picture").write_bytes(data)
                (folder / "picture").replace(folder / name)
            if due > SETTLE_S and not settled:
                settled = time.time(), cpu_s(agent.process.pid)
        assert settled is not None
        cpu_share = (cpu_s(agent.process.pid) - settled[1]) / (time.time() - settled[0])
        status = Path(f"/proc/{agent.process.pid}/status").read_text()
        messages, agent_log = subscriber.on("position"), agent.log
    fixes = [json.loads(message.payload) for message in messages]
    t, arrived = np.array([fix["t"] for fix in fixes]), np.array([message.arrived for message in messages])
    # A fix is dated when its tick began, and ticks are due a whole number of periods apart.
    phase = np.exp(2j * np.pi * t / PERIOD_S)
    lateness_s = np.angle(phase / phase.mean()) * PERIOD_S / (2 * np.pi)
    latency_ms = 1000 * (arrived - t + lateness_s - np.quantile(lateness_s, 0.05))[t > settled[0]]
    judged = [fix for fix in fixes if fix["t"] > settled[0]]
    if unused := set(sensors).difference(*(fix["sensors"] for fix in judged)):
        raise click.ClickException(f"No fix used {', '.join(unused)}. The agent said:\n{agent_log}")
    return {
        "sensors": sensors,
        "tracking": round(float(np.mean([fix["state"] == "tracking" for fix in judged])), 2),
        "cpu_percent": round(100 * cpu_share, 1),
        "peak_mb": round(int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6),
        "latency_ms_median": round(float(np.median(latency_ms)), 1),
        "latency_ms_p99": round(float(np.quantile(latency_ms, 0.99)), 1),
        "first_fix_s": round(messages[0].arrived - started, 2),
        "first_fix_cpu_s": round(start_cpu_s, 2),
    }


@click.command()
@click.argument("bundle_file", type=click.Path(exists=True, path_type=Path))
@click.option("--area", default=300.0, help="Of the simulated site, in m².")
@click.option("--duration", default=60.0, help="Seconds to measure each mix of sensors.")
@click.option("--mix", "mixes", multiple=True, default=["csi", "csi,magnetic", "csi,magnetic,camera"])
def main(bundle_file: Path, area: float, duration: float, mixes: tuple[str, ...]) -> None:
    """Print a line of JSON for each mix of sensors."""
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise click.UsageError(
            "It plays a driver, so it needs a network of its own: as root, use `unshare -n`."
        )
    os.environ[netlink.INSIDE] = "1"
    netlink.in_private_network(None)
    bundle = load_bundle(bundle_file)
    kinds = sorted({KIND_OF[sensor] for mix in mixes for sensor in mix.split(",")})
    drive = list(events(Site(0, area), kinds, SETTLE_S + duration))
    for mix in mixes:
        with tempfile.TemporaryDirectory() as folder:
            click.echo(json.dumps(measure(bundle, mix.split(","), drive, Path(folder))))


if __name__ == "__main__":
    main()
