"""Everything that is checked before a bundle is installed.

Networks and kernels are native code, which nonsense can crash or hang. So another process runs them first.
"""

import logging
import resource
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

from agent.config import Config
from agent.runtime.layout import check_layout
from firmware_bridge.errors import UserError
from models.bundle import Card
from models.bundle_file import unpack

log = logging.getLogger(__name__)

TIME_LIMIT_S = 300  # kernels may have to be compiled, on a small computer
MEMORY_LIMIT_BYTES = 2 << 30
_one_at_a_time = threading.Lock()  # each trial takes as much memory as an agent


def vet(data: bytes, config: Config | None) -> Card:
    bundle = unpack(data)
    _try_in_another_process(data)
    if config and config.sensor:
        for lack in check_layout(bundle, config.streams):
            log.warning("%s", lack)
    return bundle.card


def _try_in_another_process(data: bytes) -> None:
    try:
        with _one_at_a_time:
            trial = subprocess.run(
                [sys.executable, "-I" if sys.flags.isolated else "-P", "-m", __name__],
                input=data,
                capture_output=True,
                timeout=TIME_LIMIT_S,
            )
    except subprocess.TimeoutExpired:
        raise UserError(f"its trial run did not end within {TIME_LIMIT_S} s. Train it again.") from None
    if trial.returncode < 0:
        raise UserError(f"its trial run crashed ({signal.strsignal(-trial.returncode)}). Train it again.")
    if trial.returncode:
        last_words = (trial.stdout or trial.stderr).decode(errors="replace").strip()
        raise UserError(last_words.rpartition("\n")[2])


def _trial() -> None:
    """The other process: a bundle on stdin, and on stdout what is wrong with it."""
    from agent.runtime.rehearsal import rehearse

    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    if soft == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT_BYTES, hard))
    with suppress(OSError):  # when memory runs out, the kernel is to end this process and not the agent
        Path("/proc/self/oom_score_adj").write_text("1000")
    try:
        rehearse(unpack(sys.stdin.buffer.read(), self_test=True))
    except UserError as error:
        print(*str(error).split())
        sys.exit(1)


if __name__ == "__main__":
    _trial()
