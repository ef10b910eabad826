"""deploy/relay, as a module and as a process. WAYFIX_RELAY_PYTHON names another interpreter for it."""

import os
import runpy
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

SCRIPT = Path(__file__).parents[2] / "deploy" / "relay" / "wayfix_relay.py"
COMMAND = [os.environ.get("WAYFIX_RELAY_PYTHON", sys.executable), "-I", "-S", SCRIPT]
Link = runpy.run_path(str(SCRIPT))["Link"]


@contextmanager
def running_relay(key_file, *arguments):
    """With its key on standard input, as the unit starts it."""
    with Path(key_file).open() as key:
        process = subprocess.Popen([*COMMAND, "--key-file", "-", *map(str, arguments)], stdin=key)
    try:
        yield process
    finally:
        process.kill()
        process.wait()
