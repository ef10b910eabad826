"""A long run with random faults, on a simulated clock: python -m scripts.soak BUNDLE [--hours H]

The bundle must be of the simulated hospital with seed 0. The simulator's bytes pass through the decoders, the
health checks, the agent's own tick and its parts. There is no broker, so the messages are made and dropped.
"""

import json
import logging
import math
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import click
import numpy as np

from agent.config import Config, HomeAssistant, Ros2, Stream, Vda5050, Zone
from agent.estimator.fix import Fix
from agent.mapping.evaluation.scoring import WRONG_M, WRONG_RADII
from agent.parts import parts_for
from agent.runtime.agent import Agent
from agent.runtime.feed import Feed
from agent.tools.demo.robot import Cable
from firmware_bridge.device import Chunk
from firmware_bridge.logs.tables import table_chunk
from firmware_bridge.simulator.hospital.building import DEFAULT_AREA_M2, DEFAULT_FLOORS, Hospital
from firmware_bridge.simulator.hospital.journey import Journey
from firmware_bridge.simulator.hospital.rig import HospitalRig
from firmware_bridge.simulator.hospital.routes import later_routes
from firmware_bridge.simulator.site import TEST_VISIT
from models.bundle_file import load_bundle
from scripts.pages import PERFORMANCE, write_cells

KINDS = ("intel5300", "witmotion", "pressure", "odometry")
PERIOD_S = 0.1
# Simulating costs more than positioning, so two days' errands are recorded and played again in random order.
VISITS, STANDING_S = (TEST_VISIT, TEST_VISIT + 1), 60.0
FAULTS = ("unplugged", "stuck", "garbled", "lossy", "flooding", "late")
MEAN_FAULT_GAP_S, FAULT_S = 120.0, (2.0, 60.0)
JUST_CARRIED_S = 3.0  # it is put down elsewhere in no time, and readings take a while to show that

# The true position; its floor, or None during a ride; and what each stream sent.
Tick = tuple[np.ndarray, str | None, list[tuple[str, Chunk]]]


def with_a_stop(path: Journey) -> Journey:
    """Each errand ends with one, from which the robot is carried to the next."""
    poses = np.column_stack([path.body, path.body[:, -1]])
    t, storeys = np.append(path.t, path.t[-1] + STANDING_S), np.append(path.storeys, path.storeys[-1])
    return Journey(t, poses, poses, storeys=storeys, lift=path.lift)


def record(hospital: Hospital, visit: int, number: int, path: Journey) -> tuple[list[Stream], list[Tick]]:
    rig, ticks = HospitalRig(hospital, visit, path, KINDS, take=number), []
    for t in np.arange(PERIOD_S, path.duration_s, PERIOD_S).tolist():
        sent = [(str(Stream(*stream)), Chunk(chunk.t - t, chunk.data)) for stream, chunk in rig.advance(t)]
        floor = hospital.floors[round(float(path.storey(t)))]
        ticks.append((floor.in_own_frame(path.pose(t))[0, :2], None if path.riding(t) else floor.name, sent))
    return [Stream(*stream) for stream in rig.streams], ticks


@dataclass
class Fault:
    kind: str
    until: float
    stream: str
    held: list[Chunk] = field(default_factory=list)

    def spoil(self, chunk: Chunk, rng: np.random.Generator) -> list[Chunk]:
        match self.kind:
            case "stuck" if self.stream == "odometry":  # its publisher goes on stamping the last pose
                self.held = self.held or [chunk]
                t, frozen = json.loads(chunk.data)["t"], json.loads(self.held[0].data)
                poses = {axis: frozen[axis][-1:] * len(t) for axis in ("x", "y", "heading")}
                return [Chunk(chunk.t, table_chunk(t=t, **poses).data)]
            case "stuck":
                self.held = self.held or [chunk]
                return [Chunk(chunk.t, self.held[0].data)]
            case "garbled":
                data = np.frombuffer(chunk.data, np.uint8).copy()
                data[rng.integers(len(data), size=3)] = rng.integers(256, size=3)
                return [Chunk(chunk.t, data.tobytes())]
            case "lossy":
                return [chunk] if rng.random() < 0.3 else []
            case "flooding":
                return [chunk] * 10
            case "late":
                self.held.append(chunk)
                return [self.held.pop(0)] if chunk.t - self.held[0].t > 1 else []
        return []


def resident_mb() -> float:
    return int(Path("/proc/self/status").read_text().split("VmRSS:")[1].split()[0]) * 1024 / 1e6


def soak(
    agent: Agent, outings: list[list[Tick]], hours: float, rng: np.random.Generator
) -> Iterator[dict[str, Any]]:
    """The totals so far, each hour and at the end. Between two errands, the robot is carried off."""
    feeds = {str(feed.stream): feed for feed in agent.feeds}
    fixes: list[Fix] = []
    agent.on_fix.append(fixes.append)
    faults: dict[str, Fault] = {}
    counts: Counter[str] = Counter()
    ticks: Iterator[Tick] = iter(())
    total, error_sum_m, carried_t = round(hours * 3600 / PERIOD_S), 0.0, 0.0
    for number in range(1, total + 1):
        now = number * PERIOD_S
        if (tick := next(ticks, None)) is None:
            ticks = iter(outings[rng.integers(len(outings))])
            tick = next(ticks)
            counts["carried off"], carried_t = counts["carried off"] + 1, now
        if rng.random() < PERIOD_S / MEAN_FAULT_GAP_S:
            stream = rng.choice(list(feeds))
            faults[stream] = Fault(rng.choice(FAULTS), now + rng.uniform(*FAULT_S), stream)
            counts["faults"] += 1
        truth, floor, sent = tick
        for name, chunk in sent:
            dated, fault = Chunk(now + chunk.t, chunk.data), faults.get(name)
            for spoilt in fault.spoil(dated, rng) if fault and now < fault.until else [dated]:
                feeds[name].receive(spoilt, now)
        try:
            agent.tick(now)
        except Exception:
            logging.exception(
                "No fix at %.1f s, with %s", now, {n: f.kind for n, f in faults.items() if now < f.until}
            )
        if not fixes:
            counts["gaps"] += 1
        elif (
            (fix := fixes.pop()).state == "tracking"
            and floor
            and fix.x is not None
            and fix.y is not None
            and fix.radius95
        ):
            error_m = math.dist(truth, (fix.x, fix.y))
            error_sum_m += error_m
            counts["tracking"] += 1
            if error_m > max(WRONG_RADII * fix.radius95, WRONG_M) or fix.floor != floor:
                counts.update(["wrong", "just carried" if now - carried_t <= JUST_CARRIED_S else "otherwise"])
        if number % round(3600 / PERIOD_S) == 0 or number == total:
            yield {
                "hours": round(now / 3600, 2),
                "resident_mb": round(resident_mb(), 1),
                "gaps": counts["gaps"],
                "confidently_wrong_percent": round(100 * counts["wrong"] / number, 3),
                "otherwise_wrong_percent": round(100 * counts["otherwise"] / number, 3),
                "tracking_percent": round(100 * counts["tracking"] / number, 1),
                "tracking_error_m": round(error_sum_m / max(counts["tracking"], 1), 3),
                "faults": counts["faults"],
                "carried_off": counts["carried off"] - 1,
                "cpu_s": round(time.process_time()),
            }


def cells_of(hourly: list[dict[str, Any]]) -> list[str]:
    first, last = hourly[0], hourly[-1]
    return [
        *(str(last[count]) for count in ("faults", "carried_off", "gaps")),
        f"{first['resident_mb']:.0f} MB, {last['resident_mb']:.0f} MB",
        f"{last['tracking_percent']}%",
        f"{last['tracking_error_m']} m",
        f"{last['confidently_wrong_percent']:.2f}%",
        f"{last['otherwise_wrong_percent']:.2f}%",
    ]


@click.command()
@click.argument("bundle_file", type=click.Path(exists=True, path_type=Path))
@click.option("--hours", default=24.0)
@click.option("--area", default=DEFAULT_AREA_M2, help="Of each floor, in m².")
@click.option("--floors", default=DEFAULT_FLOORS)
@click.option("--seed", default=0, help="Of the faults.")
def main(bundle_file: Path, hours: float, area: float, floors: int, seed: int) -> None:
    """Print a line of JSON for each simulated hour, and write the row in docs/performance.md."""
    logging.basicConfig(level=logging.ERROR)
    bundle, hospital = load_bundle(bundle_file), Hospital(0, area, floors)
    recorded = [
        record(hospital, visit, number, with_a_stop(path))
        for visit in VISITS
        for number, path in enumerate(later_routes(hospital, visit).values())
    ]
    with tempfile.TemporaryDirectory() as state:
        config = Config(
            site="simulated",
            device="soak",
            bundle=str(bundle_file),
            state_dir=state,
            zone=[
                Zone(name="corner", floor=hospital.floors[0].name, polygon=[(0, 0), (4, 0), (4, 4), (0, 4)])
            ],
            vda5050=Vda5050(),
            ros2=Ros2(),
            home_assistant=HomeAssistant(),
        )
        agent = Agent(config, bundle, [Feed(stream, Cable) for stream in recorded[0][0]], simulated=True)
        agent.parts += parts_for(agent)
        hourly = []
        for totals in soak(agent, [ticks for _, ticks in recorded], hours, np.random.default_rng(seed)):
            click.echo(json.dumps(totals))
            hourly.append(totals)
        for part in agent.parts:  # they write in the state folder until then
            part.close()
    if (area, floors) == (DEFAULT_AREA_M2, DEFAULT_FLOORS):
        write_cells(PERFORMANCE, "The hospital", [f"{hours:g}", *cells_of(hourly)])


if __name__ == "__main__":
    main()
