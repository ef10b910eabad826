"""What a device keeps between runs, where, and who may read it."""

import os
import re
import stat
from contextlib import suppress
from pathlib import Path

from agent.config import SYSTEM_CONFIG, Config, load_config
from firmware_bridge.errors import UserError

SYSTEM_STATE = Path("/var/lib/wayfix")
RECENT, INCIDENTS = "recent", "incidents"  # surveys in the state folder
OUR_NAMES = re.compile(
    rf"{RECENT}|{INCIDENTS}|position-\w+\.json|bundles\.json|[0-9a-f]{{64}}\.bundle|\.wayfix-.*"
)


def state_dir(config: Config | None) -> Path:
    """The folder may not exist yet."""
    if config and config.state_dir:
        return Path(config.state_dir)
    if from_systemd := os.environ.get("STATE_DIRECTORY"):
        return Path(from_systemd.split(":")[0])
    if _is_the_services(config):
        return SYSTEM_STATE
    if state_home := os.environ.get("XDG_STATE_HOME"):
        return Path(state_home) / "wayfix"
    return SYSTEM_STATE if os.geteuid() == 0 else Path.home() / ".local" / "state" / "wayfix"


def close_state(config: Config) -> None:
    """Keep other users out of the state, whoever made it. A `state_dir` with others' files stays open."""
    folder = state_dir(config)
    with suppress(OSError):  # whatever writes there will say what is wrong
        make_private_folder(folder)
        entries, owner = list(folder.iterdir()), folder.stat().st_uid
        ours = [path for path in entries if OUR_NAMES.fullmatch(path.name)]
        for path in ours:
            if not path.lstat().st_uid == 0 != owner:  # the service must read what root has installed
                keep_private(path)
        if ours == entries or not config.state_dir:
            _close(folder.resolve())


def make_private_folder(folder: Path) -> None:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)


def keep_private(path: Path) -> None:
    """Leave a file, or a folder and all in it, to its owner alone."""
    _close(path)
    if path.is_dir() and not path.is_symlink():
        for inner in path.iterdir():
            keep_private(inner)


def _close(path: Path) -> None:
    with suppress(PermissionError, FileNotFoundError):  # another's, on a disk without modes, or just gone
        mode = path.lstat().st_mode
        if mode & 0o077 and not stat.S_ISLNK(mode):
            path.chmod(stat.S_IMODE(mode) & ~0o077)


def _is_the_services(config: Config | None) -> bool:
    try:
        return config == load_config(SYSTEM_CONFIG)
    except (UserError, OSError):
        return False
