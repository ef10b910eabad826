"""Push a bundle to a fleet of simulated robots on one loopback broker: python -m scripts.push_fleet

The agents are real, each with its own store, but they share a few processes and replay one simulated drive.
First a good bundle goes to all. Then one from another room must stop at the first few.
"""

import json
import logging
import multiprocessing
import os
import subprocess
import tempfile
import threading
import time
from collections import Counter
from itertools import pairwise
from multiprocessing.synchronize import Event
from pathlib import Path

import click

from agent.config import load_config
from agent.parts import parts_for
from agent.runtime.agent import Agent
from agent.runtime.feed import feeds_for
from agent.runtime.rehearsal import rehearse
from agent.updates import swap, vetting
from agent.updates.bundles import Store
from models.bundle_file import bundle_id, unpack
from tests.support.broker import Broker, Subscriber, wait_for, write_config
from tests.support.bundles import install, unlike_the_site, variant
from tests.support.command import WAYFIX, wayfix
from tests.support.robot import replayed_sensor, simulate_small_world

DRIVE_S = 1200
PATIENCE_S = 600
PROBATION_S = 10


def run_agents(config_files: list[Path], stop: Event) -> None:
    logging.basicConfig(filename=config_files[0].with_suffix(".log"))
    swap.SWITCH_INTERVAL_S = 0.05  # a robot has a GIL to itself; here a hundred threads would spin for one
    # Fifty robots have fifty processors to start a trial's process on. Here the same checks run without one.
    vetting._try_in_another_process = lambda data: rehearse(unpack(data, self_test=True))
    agents, stopping = [], threading.Event()
    for config in map(load_config, config_files):
        agents.append(agent := Agent(config, swap.starting_bundle(config), feeds_for(config.streams)))
        agent.parts += parts_for(agent)
        agent.warm_up()
    for agent in agents:
        threading.Thread(target=agent.run, args=[stopping]).start()
    stop.wait()
    stopping.set()


def push(data: bytes, folder: Path, subscriber: Subscriber, title: str) -> Counter[str]:
    (file := folder / "pushed.bundle").write_bytes(data)
    wayfix("bundle", "sign", file, "--key", folder / "operator.key", "--site", "lab")
    subscriber.messages.clear()
    start = time.monotonic()
    options = ["--all", "--json", "--timeout", str(PATIENCE_S), "--config", str(folder / "operator.toml")]
    pushed = subprocess.run([*WAYFIX, "bundle", "push", str(file), *options], stdout=subprocess.PIPE)
    results = Counter(row["result"] for row in json.loads(pushed.stdout))
    print(f"{title}, {len(data) / 1e6:.1f} MB: {dict(results)} in {time.monotonic() - start:.0f} s.")

    fixes: dict[str, list[dict]] = {}
    for message in subscriber.on("position"):
        fixes.setdefault(message.topic, []).append(json.loads(message.payload))
    gaps_s = sorted(b["t"] - a["t"] for own in fixes.values() for a, b in pairwise(own))
    switched = sum(own[-1]["bundle"] == bundle_id(data) for own in fixes.values())
    lost = sum(any(fix["x"] is None for fix in own) for own in fixes.values())
    print(
        f"  Exit status {pushed.returncode}. {switched} devices run it; {lost} were ever without a position. "
        f"Between fixes: 99% within {gaps_s[len(gaps_s) * 99 // 100]:.2f} s, at most {gaps_s[-1]:.2f} s."
    )
    return results


def have_tracked(subscriber: Subscriber) -> set[str]:
    time.sleep(1)  # the agents need the processors more
    return {message.topic for message in list(subscriber.messages) if b"tracking" in message.payload}


@click.command()
@click.option("--agents", default=50, show_default=True)
@click.option("--processes", default=5, show_default=True)
@click.option("--rate-hz", default=2.0, show_default=True, help="Low, so that two cores can run them all.")
@click.option(
    "--bundle", type=click.Path(exists=True, path_type=Path), help="Of the 30 m² site. Default: train."
)
def main(agents: int, processes: int, rate_hz: float, bundle: Path | None) -> None:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as name, Broker(folder := Path(name)) as broker:
        if bundle is None:
            simulate_small_world(folder)
            wayfix("train", folder / "survey", "-o", bundle := folder / "site.bundle")
        wayfix("bundle", "keygen", "-o", folder / "operator.key")
        write_config(folder, broker.port, device="operator")
        tables = f'[updates]\nkey_files = ["operator.key.pub"]\nprobation_s = {PROBATION_S}\n'
        tables += replayed_sensor(folder, DRIVE_S)
        files = []
        for device in (f"robot{number:02}" for number in range(agents)):
            install(Store(folder / device), variant(bundle), on_probation=False)
            keys = f'state_dir = "{device}"\nrate_hz = {rate_hz}'
            files.append(write_config(folder, broker.port, keys=keys, tables=tables, device=device))

        context = multiprocessing.get_context("spawn")
        stop = context.Event()
        workers = [
            context.Process(target=run_agents, args=(files[n::processes], stop)) for n in range(processes)
        ]
        with Subscriber(broker.port, "wayfix/+/+/position") as subscriber:
            for worker in workers:
                worker.start()
            try:
                wait_for(lambda: len(have_tracked(subscriber)) == agents, PATIENCE_S)
                print(f"{agents} simulated robots at {rate_hz:g} Hz; load {os.getloadavg()[0]:.1f}.")
                good = push(variant(bundle, seed=1), folder, subscriber, "A good bundle")
                wrong = push(unlike_the_site(bundle, frame="elsewhere"), folder, subscriber, "Another room's")
            finally:
                stop.set()
                for worker in workers:
                    worker.join()
    if good.keys() != {"good"} or wrong.keys() - {"rolled back", "not sent"}:
        raise click.ClickException("The fleet did not end as it should.")


if __name__ == "__main__":
    main()
