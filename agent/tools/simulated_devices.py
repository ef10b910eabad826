"""A robot to try wayfix on. It drives round a simulated room, and its sensors come in as real ones do."""

import logging
import os
import socket
import threading
import time
import tty
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from agent.config import Config
from agent.files import write_atomically
from agent.runtime.mqtt.connection import Connection
from agent.runtime.mqtt.embedded import LOOPBACK, embedded_broker, free_port
from agent.runtime.mqtt.messages import Pose
from agent.runtime.mqtt.topics import device_topic
from firmware_bridge.device import Chunk
from firmware_bridge.devices.nexmon.encode import datagrams
from firmware_bridge.devices.witmotion.protocol import USUAL_MAGNETOMETER, UT_PER_COUNT
from firmware_bridge.errors import UserError
from firmware_bridge.simulator.paths import Trajectory, drive
from firmware_bridge.simulator.plan import ros_map
from firmware_bridge.simulator.rig import Rig
from firmware_bridge.simulator.site import OUTER_LANE_M, SURVEY_VISITS, Site
from firmware_bridge.simulator.wifi import TRANSMITTERS

log = logging.getLogger(__name__)

FOLDER = "simulated-site"
SEED, AREA_M2 = 0, 30.0
LAPS = 9  # each a little different, before they repeat
ANCHOR_PERIOD_S = 15.0
STEP_S = 0.02
LONGEST_STEP_S = 0.1  # after a stall the robot is simply late, so its labels stay true to its packets

Sink = Callable[[Chunk], None]


def set_up(beside: Path) -> dict[str, Any]:
    """Write the room's plan, and return the configuration's keys."""
    folder = beside / FOLDER
    for name, content in ros_map(Site(SEED, AREA_M2)).items():
        write_atomically(folder / name, content)
    links = {address: f"tx{number}" for number, address in enumerate(TRANSMITTERS, 1)}
    return {
        "simulated": True,
        "state_dir": f"{FOLDER}/state",  # a simulated bundle must not become the machine's own
        "mqtt": {"host": LOOPBACK, "port": free_port()},
        "sensor": [
            {"kind": "nexmon", "host": LOOPBACK, "port": free_port(socket.SOCK_DGRAM), "links": links},
            {
                "kind": "witmotion",
                "port": str(folder / "tty"),
                "ut_per_count": UT_PER_COUNT[USUAL_MAGNETOMETER],
            },
        ],
    }


def run_devices(config: Config, stop: threading.Event, has_poses: bool = True) -> None:
    """Without poses, the robot reports an anchor now and then, as if it passed a marked spot."""
    sensors: dict[str, Any] = {stream.kind: stream.settings for stream in config.streams}
    hosts = {config.mqtt.host, *(settings.host for kind, settings in sensors.items() if kind == "nexmon")}
    if not config.simulated or hosts != {LOOPBACK} or not sensors.keys() <= {"nexmon", "witmotion"}:
        raise UserError(
            "This configuration is not for simulated devices. Write one with `wayfix init --simulated`."
        )
    with ExitStack() as stack:
        stack.enter_context(embedded_broker(config.mqtt.port))
        connection = stack.enter_context(closing(Connection(config.mqtt)))
        connection.start()
        sinks = {
            "odometry": _publisher(connection, config, {"odometry": 0.0}),
            "truth": _publisher(
                connection,
                config,
                {"truth": 0.0} | ({"pose": 0.0} if has_poses else {"anchor": ANCHOR_PERIOD_S}),
            ),
        }
        for kind, settings in sensors.items():
            transport = _udp(settings.port) if kind == "nexmon" else _serial_line(Path(settings.port))
            sinks[kind] = stack.enter_context(transport)
        site = Site(SEED, AREA_M2)
        rig = Rig(site, SURVEY_VISITS[0], _laps(site), sinks)
        log.info(
            "A simulated robot is driving, with a broker on port %d. Ctrl-C stops both.", config.mqtt.port
        )
        last_t = time.monotonic()
        while not stop.wait(STEP_S):
            before_t, last_t = last_t, time.monotonic()
            for (kind, _), chunk in rig.advance(rig.now_s + min(last_t - before_t, LONGEST_STEP_S)):
                sinks[kind](chunk)


def _laps(site: Site) -> Trajectory:
    """Round and round the room, so that any minute of it is a whole survey."""
    corners = list(site.rooms[0].box.inset(OUTER_LANE_M).corners)
    start = (corners[-1] + corners[0]) / 2
    return drive([start, *corners * LAPS, start], site.rng("laps")).looped()


def _publisher(connection: Connection, config: Config, periods_s: dict[str, float]) -> Sink:
    """`periods_s` has the least time between two messages on each topic."""
    due = dict.fromkeys(periods_s, 0.0)

    def publish(chunk: Chunk) -> None:
        rows = msgspec.json.decode(chunk.data)
        pose = Pose(t=time.time(), x=rows["x"][-1], y=rows["y"][-1], heading=rows["heading"][-1])
        for leaf, period_s in periods_s.items():
            if time.monotonic() >= due[leaf]:
                due[leaf] = time.monotonic() + period_s
                connection.publish(device_topic(config.site, config.device, leaf), msgspec.json.encode(pose))

    return publish


@contextmanager
def _udp(port: int) -> Iterator[Sink]:
    def send(chunk: Chunk) -> None:
        for datagram in datagrams(chunk.data):
            sock.sendto(datagram, (LOOPBACK, port))

    with socket.socket(type=socket.SOCK_DGRAM) as sock:
        yield send


@contextmanager
def _serial_line(link: Path) -> Iterator[Sink]:
    """A pty, under the name that the configuration gives it."""

    def send(chunk: Chunk) -> None:
        with suppress(BlockingIOError):  # nobody is reading
            os.write(ours, chunk.data)
        with suppress(BlockingIOError):  # it is set up already, so commands need no answer
            os.read(ours, 1024)

    if link.is_symlink() and link.readlink().is_relative_to("/dev/pts"):
        link.unlink()  # left by a simulator that was killed
    elif link.is_symlink() or link.exists():
        raise UserError(f"{link} exists, and is not the simulator's. Give the witmotion another `port`.")
    ours, theirs = os.openpty()
    try:
        tty.setraw(theirs)
        os.set_blocking(ours, False)
        link.symlink_to(os.ttyname(theirs))
        yield send
    finally:
        link.unlink(missing_ok=True)
        os.close(ours)
        os.close(theirs)
