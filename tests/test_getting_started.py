"""The walk-through runs as it is written."""

import math
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from urllib.request import urlopen

from agent.config import load_config
from agent.survey.store import Survey
from tests.support.broker import Subscriber, wait_for
from tests.support.trial import read_until

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", "docs/getting-started.md"]


def walk_through(page):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    (block,) = (block for block in blocks if "init --simulated" in block)
    return block


def test_from_init_to_a_live_position(tmp_path):
    (block,) = set(map(walk_through, PAGES))
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for desktop in ("DISPLAY", "WAYLAND_DISPLAY"):
        environment.pop(desktop, None)
    with subprocess.Popen(
        ["bash", "-ec", f"trap 'kill 0' ERR\n{block}"],  # a failed step must not leave the others running
        cwd=tmp_path,
        env=environment,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as shell:
        try:
            url = read_until(shell.stdout, "http://").split()[-1]
            assert urlopen(f"{url}plan0.png").read(4) == b"\x89PNG"
            with Subscriber(load_config(tmp_path / "trial.toml").mqtt.port, "wayfix/#") as heard:
                wait_for(lambda: len(tracked(heard)) >= 50, explain=lambda: heard.json("status")[-1:])
                fixes, truths = tracked(heard), heard.json("truth")
                assert heard.wait("hypotheses")["places"]
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)

    assert all(fix["simulated"] for fix in fixes)
    (take,) = Survey.open(tmp_path / "lab.survey").takes()
    assert take.info.simulated and not take.load().is_labelled
    errors_m = sorted(error_m(fix, truths) for fix in fixes)
    assert errors_m[len(errors_m) // 2] < 0.4  # the room's centre is 1.8 m off


def tracked(heard):
    return [fix for fix in heard.json("position") if fix["state"] == "tracking"]


def error_m(fix, truths):
    truth = min(truths, key=lambda truth: abs(truth["t"] - fix["t"]))
    return math.dist((fix["x"], fix["y"]), (truth["x"], truth["y"]))
