"""Who may open a node under /dev."""

import stat
from contextlib import suppress
from pathlib import Path

READ_AND_WRITE = stat.S_IRGRP | stat.S_IWGRP


def how_to_get_access(node: Path) -> str:
    """Distributions differ in a node's group, and a login console keeps its serial port to itself."""
    with suppress(OSError, KeyError):
        if node.stat().st_mode & READ_AND_WRITE == READ_AND_WRITE and node.group() != "root":
            return f"Run `sudo usermod -aG {node.group()} $USER` and log in again."
    return "No group may use it. Switch off any login console on it, or give it a group with a udev rule."
