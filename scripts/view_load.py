"""How far behind the view is with many devices, in Chromium: python -m scripts.view_load [--kbit N]"""

import math
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, closing
from pathlib import Path
from urllib.parse import urlsplit

import click
import msgspec
import numpy as np
from playwright.sync_api import sync_playwright

from agent.config import Mqtt
from agent.estimator.fix import Fix
from agent.runtime.mqtt.connection import Connection
from agent.runtime.mqtt.topics import device_topic
from tests.support.broker import Broker, write_config
from tests.support.proxy import Proxy

RATE_HZ = 10
FIX = Fix(t=0, seq=0, state="tracking", radius95=0.5, bundle="", frame="", simulated=True)
WARM_UP_S = 8  # until the trails are at full length
# At each frame: its time, and the age of the oldest fix on show.
WATCH = """async seconds => {
  const { devices } = await import("./app.js"), frames = [], end = performance.now() + 1000 * seconds;
  while (performance.now() < end) {
    await new Promise(requestAnimationFrame);
    const oldest = Math.min(...[...devices.all.values()].map(device => device.position.t));
    frames.push([performance.now() / 1000, Date.now() / 1000 - oldest]);
  }
  return [devices.all.size, frames];
}"""


def publish(port: int, devices: int, stop: threading.Event) -> None:
    with closing(Connection(Mqtt(port=port))) as connection:
        connection.start()
        while not stop.wait(-time.time() % (1 / RATE_HZ)):
            for number in range(devices):
                now = time.time()
                angle = now / 2 + number
                x, y = 5 * (number % 10) + 2 * math.cos(angle), 5 * (number // 10) + 2 * math.sin(angle)
                fix = msgspec.structs.replace(FIX, t=now, x=x, y=y, heading=angle + math.pi / 2)
                connection.publish(
                    device_topic("lab", f"robot{number}", "position"), msgspec.json.encode(fix)
                )


@click.command()
@click.option("--devices", default=50, show_default=True)
@click.option("--seconds", default=20, show_default=True)
@click.option("--kbit", type=int, help="Put a link of this many kbit/s before the page.")
def main(devices: int, seconds: int, kbit: int | None) -> None:
    stop = threading.Event()
    with tempfile.TemporaryDirectory() as folder, Broker(folder) as broker, sync_playwright() as driver:
        config = write_config(Path(folder), broker.port, keys='state_dir = "state"')
        command = [sys.executable, "-m", "agent", "view", "--config", config, "--port", "0", "--no-browser"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as view, ExitStack() as held:
            try:
                assert view.stdout
                page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
                port = urlsplit(view.stdout.readline()).port
                if kbit:
                    port = held.enter_context(Proxy(port, 1000 * kbit)).port
                page.goto(f"http://127.0.0.1:{port}/")
                threading.Thread(target=publish, args=(broker.port, devices, stop), daemon=True).start()
                time.sleep(WARM_UP_S)
                shown, frames = page.evaluate(WATCH, seconds)
            finally:
                stop.set()
                view.terminate()
    t, age_s = np.transpose(frames)
    click.echo(f"{shown} simulated devices at {RATE_HZ} Hz: {len(t) / seconds:.0f} frames a second")
    for name, values in [("time between frames", np.diff(t)), ("age of the oldest fix on show", age_s)]:
        median, high, worst = 1000 * np.quantile(values, [0.5, 0.99, 1])
        click.echo(f"{name}: median {median:.0f} ms, 99% {high:.0f} ms, worst {worst:.0f} ms")


if __name__ == "__main__":
    main()
