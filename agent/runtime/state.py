"""What a device keeps between runs, and where."""

import os
from pathlib import Path

from agent.config import SYSTEM_CONFIG, Config, load_config
from firmware_bridge.errors import UserError

SYSTEM_STATE = Path("/var/lib/wayfix")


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


def _is_the_services(config: Config | None) -> bool:
    try:
        return config == load_config(SYSTEM_CONFIG)
    except (UserError, OSError):
        return False
