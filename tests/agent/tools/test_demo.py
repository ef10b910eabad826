import subprocess
import sys

import numpy as np

from tests.support.broker import Subscriber, free_port
from tests.support.command import wayfix

# The demo must run where the `train` extra is not installed.
WITHOUT_TENSORFLOW = "import sys; sys.modules.update(keras=None, tensorflow=None); import agent.__main__"


def test_any_client_can_follow_the_simulated_robot():
    port = free_port()
    command = [
        sys.executable,
        "-c",
        WITHOUT_TENSORFLOW,
        "demo",
        "--duration",
        "10",
        "--mqtt-port",
        str(port),
        "--no-browser",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as demo:
        assert "truth" in demo.stdout.readline()
        with Subscriber(port) as subscriber:
            lines = demo.stdout.read().splitlines()
    assert demo.returncode == 0 and len(lines) >= 8
    fixes, truth = subscriber.json("position"), {pose["t"]: pose for pose in subscriber.json("truth")}
    tracked = [fix for fix in fixes if fix["state"] == "tracking" and fix["t"] in truth]
    assert all(fix["simulated"] for fix in fixes) and len(tracked) > 20
    assert (
        np.median([np.hypot(*(fix[axis] - truth[fix["t"]][axis] for axis in "xy")) for fix in tracked]) < 0.3
    )
    assert set(max((fix["sensors"] for fix in tracked), key=len)) == {"csi", "magnetic", "camera", "rssi"}


def test_every_command_has_help_with_an_example_and_imports_nothing_heavy():
    script = """
import sys
from agent.cli import COMMANDS, main
from click.testing import CliRunner
for name in ["", *COMMANDS]:
    assert "Example" in CliRunner().invoke(main, [*name.split(), "--help"]).output, name
assert not {"numpy", "numba", "scipy", "cv2", "paho"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert "No such command" in wayfix("fly", check=False).stderr
