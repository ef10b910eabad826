"""Measure `wayfix run` as a process, and write its rows in docs/performance.md.

    unshare -n python -m scripts.footprint WORK_FOLDER [ROW ...] [--bundle FILE]

It shares its work folder with scripts.accuracy, and simulates and trains what is not there yet.
"""

import json
import os
import socket
import tempfile
import time
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

from agent.runtime.layout import KINDS_OF
from firmware_bridge.simulator.hospital.building import DEFAULT_AREA_M2, DEFAULT_FLOORS, Hospital
from firmware_bridge.simulator.hospital.rig import HospitalRig
from firmware_bridge.simulator.hospital.routes import LATER_TAKE_S, later_routes
from firmware_bridge.simulator.rig import Rig
from firmware_bridge.simulator.routes import roam
from firmware_bridge.simulator.site import TEST_VISIT, Site
from models.bundle import Bundle
from models.bundle_file import load_bundle, pack
from scripts.accuracy import trained
from scripts.datasets import wayfix
from scripts.live_robot import PLUGS, WITH_CAMERAS, Event, Plug, cell_radio, odometry_events, record
from scripts.pages import PERFORMANCE, write_cells
from tests.support import netlink
from tests.support.broker import Broker, Message, RunningAgent, Subscriber, write_config
from tests.support.command import WAYFIX

SETTLE_S, PERIOD_S = 10.0, 0.1
ROOM_M2 = 30


@dataclass(frozen=True)
class Setup:
    kinds: tuple[str, ...]
    method: str = "wayfix"
    in_hospital: bool = False

    @property
    def sensors(self) -> set[str]:
        return {sensor for sensor, kinds in KINDS_OF.items() if set(kinds) & set(self.kinds)}


ROBOT = ("intel5300", "witmotion", "odometry")
SETUPS = {
    "hospital": Setup(ROBOT, in_hospital=True),
    "hospital-cameras": Setup((*ROBOT, "camera"), in_hospital=True),
    **{kind: Setup((kind, "odometry")) for kind in ("intel5300", "esp32", "nexmon", "feitcsi", "nr")},
    "rssi": Setup(("rssi",)),
    "dfloc": Setup(("intel5300", "odometry"), "dfloc"),
    "djmdan": Setup(("intel5300", "odometry"), "djmdan"),
    "awfloc": Setup(("intel5300", "camera", "odometry"), "awfloc"),
    "multicnn": Setup(("nr", "witmotion", "odometry"), "multicnn"),
}


class Usage(NamedTuple):
    """What a process has used up to the time `t`."""

    t: float
    cpu_s: float
    peak_mb: float

    @classmethod
    def of(cls, pid: int) -> "Usage":
        user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        peak_kib = Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]
        return cls(time.time(), (int(user) + int(system)) / os.sysconf("SC_CLK_TCK"), int(peak_kib) * 1024e-6)


def bundle_for(setup: Setup, work: Path) -> Path:
    if setup == SETUPS["hospital"]:
        return trained(work, "hospital/survey")
    site = ("--building", "hospital") if setup.in_hospital else ("--area", ROOM_M2)
    folder = work / "-".join(["hospital" if setup.in_hospital else "room", *setup.kinds])
    if not folder.exists():
        wayfix("simulate", "-o", folder, *site, "--sensors", ",".join(setup.kinds))
    if not (bundle := folder / f"{setup.method}.bundle").exists():
        wayfix("train", folder / "survey", "-o", bundle, "--method", setup.method, "--no-report")
    return bundle


def plug_in(
    setup: Setup, site: Site | Hospital, duration_s: float, folder: Path, stack: ExitStack, client: Subscriber
) -> tuple[str, list[Event]]:
    """The sensors' tables, and all that they send on a drive of the test day."""
    kinds = [kind for kind in setup.kinds if kind != "nr"]  # whose IQ is made as it is sent
    plugs: list[AbstractContextManager[Plug]] = []
    if isinstance(site, Hospital):
        streams = record(
            HospitalRig(site, TEST_VISIT, later_routes(site, TEST_VISIT)["errand1"], kinds), duration_s
        )
    else:
        streams = record(Rig(site, TEST_VISIT, roam(site), kinds), duration_s)
        plugs += [cell_radio(site, roam(site), duration_s)] if "nr" in setup.kinds else []
    publish = partial(client.client.publish, "wayfix/lab/robot1/odometry")
    events = [event for sent in streams.pop("odometry", []) for event in odometry_events(sent, publish)]
    plugs += [PLUGS[kind](folder, *sent) for kind, sent in streams.items()]
    plugged = [stack.enter_context(plug) for plug in plugs]
    events += [event for plug in plugged for event in plug.events]
    return "".join(plug.table for plug in plugged), events


def delays_ms(messages: list[Message]) -> np.ndarray:
    """A fix is dated when its tick began, and ticks are due a whole number of periods apart."""
    t = np.array([json.loads(message.payload)["t"] for message in messages])
    phase = np.exp(2j * np.pi * t / PERIOD_S)
    lateness_s = np.angle(phase / phase.mean()) * PERIOD_S / (2 * np.pi)
    return 1000 * ([message.arrived for message in messages] - t + lateness_s - np.quantile(lateness_s, 0.05))


def measure(setup: Setup, bundle: Bundle, site: Site | Hospital, duration_s: float) -> list[str]:
    senses = [sense for sense in bundle.senses if sense.layout.keys() <= setup.sensors]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "site.bundle").write_bytes(pack(replace(bundle, senses=senses)))
        broker = stack.enter_context(Broker(folder))
        subscriber = stack.enter_context(Subscriber(broker.port, "wayfix/+/+/position"))
        tables, events = plug_in(setup, site, SETTLE_S + duration_s, folder, stack, subscriber)
        config = write_config(folder, broker.port, folder / "site.bundle", tables)
        agent = RunningAgent(config, WITH_CAMERAS if "camera" in setup.kinds else WAYFIX)
        stack.callback(agent.stop)
        subscriber.wait("position")
        usages = [Usage.of(agent.process.pid)]
        notes: list[Event] = [
            (t, lambda: usages.append(Usage.of(agent.process.pid))) for t in (SETTLE_S, SETTLE_S + duration_s)
        ]
        for due, send in sorted(events + notes, key=lambda event: event[0]):
            time.sleep(max(usages[0].t + due - time.time(), 0))
            send()
        started, settled, ended = usages
        messages = [message for message in subscriber.on("position") if settled.t < message.arrived < ended.t]
        fixes = [json.loads(message.payload) for message in messages]
        if unused := setup.sensors.difference(*(fix["sensors"] for fix in fixes)):
            raise click.ClickException(f"No fix used {', '.join(unused)}. The agent said:\n{agent.log}")
    return [
        f"{len(fixes) / (ended.t - settled.t):.1f}",
        f"{np.mean([fix['state'] == 'tracking' for fix in fixes]):.0%}",
        f"{(ended.cpu_s - settled.cpu_s) / (ended.t - settled.t):.1%}",
        f"{ended.peak_mb:.0f} MB",
        *(f"{ms:.1f} ms" for ms in np.quantile(delays_ms(messages), [0.5, 0.99])),
        f"{started.cpu_s:.1f} s",
    ]


@click.command(help=__doc__)
@click.argument("work", type=click.Path(file_okay=False, path_type=Path))
@click.argument("names", nargs=-1, type=click.Choice(list(SETUPS)))
@click.option(
    "--bundle",
    "bundle_file",
    type=click.Path(exists=True, path_type=Path),
    help="Use this bundle, of the same simulated site, and train none. Senses that a row lacks are left out.",
)
@click.option("--area", default=DEFAULT_AREA_M2, help="Of a floor of that bundle's hospital, in m².")
@click.option("--floors", default=DEFAULT_FLOORS, help="Of that bundle's hospital.")
@click.option(
    "--duration",
    default=30.0,
    type=click.FloatRange(1, LATER_TAKE_S[0] - SETTLE_S),
    help="Seconds to measure each row.",
)
def main(
    work: Path, names: tuple[str, ...], bundle_file: Path | None, area: float, floors: int, duration: float
) -> None:
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise click.UsageError(
            "It plays a driver, so it needs a network of its own: as root, use `unshare -n`."
        )
    os.environ[netlink.INSIDE] = "1"
    netlink.in_private_network(None)
    for name in names or SETUPS:
        setup = SETUPS[name]
        site = Hospital(0, area, floors) if setup.in_hospital else Site(0, ROOM_M2)
        bundle = load_bundle(bundle_file or bundle_for(setup, work))
        if bundle.card.frame != site.frame:
            raise click.UsageError(f"The bundle is not of the site of `{name}`. Check --area and seed 0.")
        is_the_pages = (area, floors) == (DEFAULT_AREA_M2, DEFAULT_FLOORS)
        cells = measure(setup, bundle, site, duration)
        write_cells(PERFORMANCE, f"`{name}`" if is_the_pages else f"{name}, {floors} × {area:g} m²", cells)


if __name__ == "__main__":
    main()
