"""A simulated robot whose sensors reach an agent in another process, in real time, by real transports."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import zmq

from firmware_bridge.device import Chunk
from firmware_bridge.devices.camera.pictures import decode_picture
from firmware_bridge.devices.camera.settings import YAW_BY_NAME
from firmware_bridge.devices.intel5300.encode import split_records
from firmware_bridge.devices.intel5300.records import TIMESTAMP
from firmware_bridge.devices.nr import transmit
from firmware_bridge.devices.nr.raster import FROM_CENTRE, PERIOD_S, Carrier, Tuning
from firmware_bridge.devices.witmotion.protocol import USUAL_MAGNETOMETER
from firmware_bridge.simulator import cell
from firmware_bridge.simulator.paths import Trajectory
from firmware_bridge.simulator.rig import Sensors
from firmware_bridge.simulator.site import TEST_VISIT, Site
from tests.support import netlink
from tests.support.fake_witmotion import FakeWitMotion
from tests.support.robot import Esp32Board, FeitCsiServer, NexmonFirmware

STEP_S = 0.01
TUNING = Tuning(3502.8e6, 23.04e6)
IQ_BLOCK_S = 0.001  # as srsRAN sends them
# `wayfix`, with cameras whose device is a file that holds the newest JPEG.
WITH_CAMERAS = [
    sys.executable,
    "-c",
    """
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
""",
]

Event = tuple[float, Callable[[], object]]  # when, and how to send what a sensor has then


class Plug(NamedTuple):
    """A sensor's side of its transport."""

    table: str  # for the agent's configuration
    events: list[Event]


class Sent(NamedTuple):
    settings: Any
    chunks: list[Chunk]


def record(rig: Sensors, duration_s: float) -> dict[str, list[Sent]]:
    """Each kind's streams. They are simulated beforehand, so that the simulator does not delay the agent."""
    streams = {(kind, settings.name): Sent(settings, []) for kind, settings in rig.streams}
    for t in np.arange(STEP_S, duration_s, STEP_S).tolist():
        for (kind, settings), chunk in rig.advance(t):
            streams[kind, settings.name].chunks.append(chunk)
    return {kind: [sent for (of, _), sent in streams.items() if of == kind] for kind, _ in streams}


def odometry_events(sent: Sent, publish: Callable[[str], object]) -> list[Event]:
    def message(chunk: Chunk) -> str:
        table = json.loads(chunk.data)
        return json.dumps({key: table[key][-1] for key in ("x", "y", "heading")})

    return [(chunk.t, partial(publish, message(chunk))) for chunk in sent.chunks]


@contextmanager
def _intel5300(folder: Path, sent: Sent) -> Iterator[Plug]:
    """A packet at a time, when the card's clock says: the hospital's simulator makes them in batches."""
    links = ", ".join(f'"{address}" = "{name}"' for address, name in sent.settings.links.items())
    records = split_records(b"".join(chunk.data for chunk in sent.chunks))
    with netlink.Driver() as driver:
        events: list[Event] = [
            (
                int.from_bytes(csi[TIMESTAMP : TIMESTAMP + 4], "little") / 1e6,
                partial(driver.send, frame + csi),
            )
            for frame, csi in zip(records[::2], records[1::2], strict=True)
        ]
        yield Plug(f'[[sensor]]\nkind = "intel5300"\nlinks = {{ {links} }}\n', events)


@contextmanager
def _receiver(stand_in: Callable, folder: Path, sent: Sent) -> Iterator[Plug]:
    with stand_in(folder) as device:
        yield Plug(device.table, [(chunk.t, partial(device.send, chunk)) for chunk in sent.chunks])


@contextmanager
def _witmotion(folder: Path, sent: Sent) -> Iterator[Plug]:
    def send(records: bytes) -> None:
        sensor._burst = bytes  # its own readings end; it still answers commands
        sensor._send(records)

    with FakeWitMotion(baud=115200, magnetometer=USUAL_MAGNETOMETER) as sensor:  # the simulator's
        table = f'[[sensor]]\nkind = "witmotion"\nport = "{sensor.port}"\nbaud = 115200\n'
        yield Plug(table, [(chunk.t, partial(send, chunk.data)) for chunk in sent.chunks])


@contextmanager
def _cameras(folder: Path, *cameras: Sent) -> Iterator[Plug]:
    def send(name: str, jpeg: bytes) -> None:
        (folder / "picture").write_bytes(jpeg)
        (folder / "picture").replace(folder / name)

    def as_streamed(chunk: Chunk) -> bytes:
        return cv2.imencode(".jpg", cv2.resize(np.asarray(decode_picture(chunk.data)), (320, 240)))[
            1
        ].tobytes()

    for name in YAW_BY_NAME:
        (folder / name).touch()
    yield Plug(
        "".join(f'[[sensor]]\nkind = "camera"\nname = "{n}"\npath = "{folder / n}"\n' for n in YAW_BY_NAME),
        [(c.t, partial(send, sent.settings.name, as_streamed(c))) for sent in cameras for c in sent.chunks],
    )


@contextmanager
def _scans(folder: Path, sent: Sent) -> Iterator[Plug]:
    """The agent plays these from a file, since no process can stand in for the kernel's nl80211."""
    lines = ["t,address,dbm"]
    for table in (json.loads(chunk.data) for chunk in sent.chunks):
        rows = zip(table["t"], table["address"], table["dbm"], strict=True)
        lines += [f"{t},{int(address).to_bytes(6).hex(':')},{dbm}" for t, address, dbm in rows]
    (folder / "scans.csv").write_text("\n".join(lines) + "\n")
    yield Plug(f'[[sensor]]\nkind = "rssi"\nfile = "{folder / "scans.csv"}"\n', [])


@contextmanager
def cell_radio(site: Site, path: Trajectory, duration_s: float) -> Iterator[Plug]:
    """The IQ of the site's 5G cell along the path, over ZeroMQ. Both beams lie in a period's first block."""
    carrier = Carrier(TUNING, cell.CARRIER_HZ, cell.SPACING_HZ)
    rng, noise_mw = np.random.default_rng(0), 10 ** (cell.NOISE_DBM / 10)
    t = np.arange(0, duration_s, PERIOD_S)
    beams = cell.beams(site, TEST_VISIT, FROM_CENTRE * cell.SPACING_HZ)
    gains = [beam.channel(t, path.pose(t))[..., 0] for beam in beams]
    silence = transmit.impair(np.zeros(round(PERIOD_S * TUNING.sample_rate_hz)), carrier, rng, noise_mw)
    blocks = np.split(silence, round(PERIOD_S / IQ_BLOCK_S))

    def send(period: int, block: int) -> None:
        iq = blocks[block]
        if block == 0:
            channels = {beam: gain[period, None] for beam, gain in enumerate(gains)}
            iq = blocks[period % len(blocks)] + transmit.bursts(
                carrier, cell.PCI, channels, period_s=IQ_BLOCK_S
            )
        publisher.send(iq.data, copy=False)

    context: zmq.Context = zmq.Context()
    with context, context.socket(zmq.PUB) as publisher:
        publisher.linger = 0
        table = (
            f'[[sensor]]\nkind = "nr"\nfrequency_hz = {TUNING.frequency_hz}\nzmq_socket = "sub"\n'
            f'zmq = "tcp://127.0.0.1:{publisher.bind_to_random_port("tcp://127.0.0.1")}"\n'
        )
        events: list[Event] = [
            (start + block * IQ_BLOCK_S, partial(send, period, block))
            for period, start in enumerate(t.tolist())
            for block in range(len(blocks))
        ]
        yield Plug(table, events)


# A kind -> what plugs its streams in, given a folder for its files.
PLUGS: dict[str, Callable[..., AbstractContextManager[Plug]]] = {
    "intel5300": _intel5300,
    "esp32": partial(_receiver, Esp32Board),
    "nexmon": partial(_receiver, NexmonFirmware),
    "feitcsi": partial(_receiver, FeitCsiServer),
    "witmotion": _witmotion,
    "camera": _cameras,
    "rssi": _scans,
}
