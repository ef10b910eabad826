"""A simulated robot on `Site(0, 30)`, whose sensors' bytes reach an agent in real time."""

import os
import socket
import threading
import time
import tty
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache

import msgspec
import numpy as np

from agent.config import Config, Mqtt, Stream
from agent.runtime.agent import Agent
from agent.runtime.feed import Feed
from agent.survey.store import Survey
from agent.survey.take import TakeInfo
from agent.tools.demo.robot import Cable
from firmware_bridge.device import Chunk
from firmware_bridge.devices.feitcsi import encode as feitcsi
from firmware_bridge.devices.nexmon import encode as nexmon
from firmware_bridge.kinds import device_of
from firmware_bridge.simulator.paths import drive
from firmware_bridge.simulator.rig import Rig
from firmware_bridge.simulator.routes import OUTER_LANE_M
from firmware_bridge.simulator.site import SURVEY_VISITS, TEST_VISIT, Site
from firmware_bridge.simulator.wifi import TRANSMITTERS
from models.bundle_file import load_bundle
from tests.support.broker import free_port
from tests.support.command import wayfix

STEP_S = 0.04


@cache
def small_world():
    """One room, and a loop that the robot repeats exactly, as one that follows a line does."""
    site = Site(0, 30)
    corners = site.rooms[0].box.inset(OUTER_LANE_M).corners
    return site, drive([*corners, corners[0]], np.random.default_rng(0)).looped()


def small_rig(kinds):
    """Another round of the loop, with the furniture as on the survey's last day."""
    site, path = small_world()
    return Rig(site, SURVEY_VISITS[-1], path, kinds, take=1)


def simulate_small_world(folder, kinds=("intel5300", "odometry")):
    """As `wayfix simulate`, but the survey drives that loop, and the test has it as a last take, `loop`."""
    wayfix("simulate", "-o", folder, "--area", 30, "--sensors", ",".join(kinds))
    site, path = small_world()
    for take in folder.glob("survey/takes/*"):
        take.unlink()
    for visit in (*SURVEY_VISITS, TEST_VISIT):
        survey = Survey.open(folder / ("test" if visit == TEST_VISIT else "survey"))
        rig = Rig(site, visit, path, [*kinds, "truth"])
        with survey.write_take(TakeInfo(f"day{visit + 1}", "loop", simulated=True)) as writer:
            for stream, chunk in rig.advance(path.duration_s):
                writer.write(Stream(*stream), chunk)


def decoded(rig, seconds):
    decoders = {id(stream): device_of(stream[0]).decoder(stream[1]) for stream in rig.streams}
    for stream, chunk in rig.advance(seconds):
        yield from decoders[id(stream)].decode(chunk)


def links_of(kind):
    """The `links` line of a simulated receiver's table."""
    prefix = "" if kind == "intel5300" else f"{kind}-"
    names = ", ".join(f'"{address}" = "{prefix}tx{n}"' for n, address in enumerate(TRANSMITTERS, 1))
    return f"links = {{ {names} }}"


def replayed_sensor(folder, duration_s=150):
    """A `[[sensor]]` table that plays an Intel 5300's log of the drive."""
    log = folder / "drive.dat"
    log.write_bytes(b"".join(c.data for _, c in small_rig(["intel5300"]).advance(duration_s)))
    return f'[[sensor]]\nkind = "intel5300"\nfile = "{log}"\n{links_of("intel5300")}\n'


class Robot(AbstractContextManager):
    """`outlets` maps each kind to what takes its chunks. It drives from when it is entered."""

    def __init__(self, outlets):
        self._path, self._outlets, self._rig = small_world()[1], outlets, small_rig(list(outlets))
        self.streams = [Stream(*stream) for stream in self._rig.streams]
        list(self._rig.advance(STEP_S))  # compiles
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._drive)

    def __enter__(self):
        self._zero, self._unix_zero = time.monotonic(), time.time()
        self._thread.start()
        return self

    def __exit__(self, *exception):
        self._stop.set()
        self._thread.join()

    def error_m(self, fix):
        return np.hypot(*(self._path.pose(fix["t"] - self._unix_zero)[0, :2] - (fix["x"], fix["y"])))

    def is_tracked(self, fix):
        return fix["state"] == "tracking" and self.error_m(fix) < 0.5

    def _drive(self):
        while not self._stop.wait(STEP_S):
            for (kind, _), chunk in self._rig.advance(time.monotonic() - self._zero):
                self._outlets[kind].send(Chunk(self._zero + chunk.t, chunk.data))


class Wire(Cable):
    """An outlet that is also a transport, for an agent in this process."""

    copies = 1

    def send(self, chunk):
        for _ in range(self.copies):
            self.chunks.put(chunk)


class Esp32Board(AbstractContextManager):
    """A pty behind a name that stays the same, as udev's does."""

    def __init__(self, folder):
        self._name, self._lock = folder / "esp32", threading.Lock()
        self.table = f'[[sensor]]\nkind = "esp32"\nport = "{self._name}"\n{links_of("esp32")}\n'
        self.plug_in()

    def plug_in(self):
        master, slave = os.openpty()
        tty.setraw(slave)
        os.set_blocking(master, False)
        self._name.symlink_to(os.ttyname(slave))
        self._ends = [master, slave]

    def unplug(self):
        with self._lock:
            self._name.unlink(missing_ok=True)
            while self._ends:
                os.close(self._ends.pop())

    def send(self, chunk):
        with self._lock, suppress(BlockingIOError):  # nobody reads yet
            if self._ends:
                os.write(self._ends[0], chunk.data)

    def __exit__(self, *exception):
        self.unplug()


class NexmonFirmware(AbstractContextManager):
    def __init__(self, folder):
        self._socket, self.port = socket.socket(type=socket.SOCK_DGRAM), free_port(socket.SOCK_DGRAM)
        self.table = (
            f'[[sensor]]\nkind = "nexmon"\nhost = "127.0.0.1"\nport = {self.port}\n{links_of("nexmon")}\n'
        )

    def send(self, chunk):
        for datagram in nexmon.datagrams(chunk.data):
            self._socket.sendto(datagram, ("127.0.0.1", self.port))

    def __exit__(self, *exception):
        self._socket.close()


class FeitCsiServer(AbstractContextManager):
    """Sends to whoever last asked."""

    def __init__(self, folder):
        self._socket, self._client = socket.socket(type=socket.SOCK_DGRAM), None
        self._socket.bind(("127.0.0.1", 0))
        port = self._socket.getsockname()[1]
        self.table = f'[[sensor]]\nkind = "feitcsi"\nport = {port}\n{links_of("feitcsi")}\n'

    def send(self, chunk):
        with suppress(BlockingIOError):
            request, address = self._socket.recvfrom(1024, socket.MSG_DONTWAIT)
            self._client = address if b"measure" in request else None
        for datagram in feitcsi.datagrams(chunk.data) if self._client else ():
            self._socket.sendto(datagram, self._client)

    def __exit__(self, *exception):
        self._socket.close()


def wired_agent(bundle_file, port, kinds=("intel5300", "odometry"), **keys):
    """An agent in this process, a robot, and the wires between them by kind. Neither has started."""
    wires = {kind: Wire() for kind in kinds}
    robot = Robot(wires)
    config = msgspec.convert({"site": "lab", "device": "robot1", "mqtt": Mqtt(port=port)} | keys, Config)
    feeds = [Feed(stream, wires[stream.kind].connect) for stream in robot.streams]
    return Agent(config, load_bundle(bundle_file), feeds), robot, wires


@contextmanager
def running(agent):
    stop = threading.Event()
    thread = threading.Thread(target=agent.run, args=(stop,))
    thread.start()
    try:
        yield agent
        assert thread.is_alive()
    finally:
        stop.set()
        thread.join()
