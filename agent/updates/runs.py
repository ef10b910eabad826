"""Telling, at a later start, that an agent died while it ran a bundle on probation."""

import os
from pathlib import Path

import msgspec

BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
# Robots are switched off at the mains, so one reboot proves nothing. But a bundle may cause one.
REBOOTS_TO_FAIL = 3


class Run(msgspec.Struct, frozen=True):
    """One process. Its id alone would not do, because ids are used again."""

    boot: str
    pid: int
    started: str | None

    @classmethod
    def of(cls, pid: int) -> "Run":
        try:
            state, *fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
            started = None if state == "Z" else fields[18]
        except OSError:
            started = None
        return cls(BOOT_ID.read_text().strip() if BOOT_ID.exists() else "", pid, started)


def this_run() -> Run:
    return Run.of(os.getpid())


def cause_of_death(unfinished: list[Run]) -> str | None:
    this_boot = [run for run in unfinished if run.boot == this_run().boot]
    if any(run != Run.of(run.pid) for run in this_boot):
        return "the agent died or hung while running it"
    if len(unfinished) - len(this_boot) >= REBOOTS_TO_FAIL:
        return f"the machine went down {REBOOTS_TO_FAIL} times while running it"
    return None
