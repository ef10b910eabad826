"""Which cameras are attached. A name under by-path stays with a USB socket, while /dev/videoN moves."""

import os
from pathlib import Path
from typing import Any

from firmware_bridge.devices.nodes import how_to_get_access
from firmware_bridge.errors import UserError

BY_PATH = Path("/dev/v4l/by-path")


def attached() -> list[Path]:
    """One path for each camera. Its other nodes carry metadata, and udev may link to a node twice."""
    links = sorted(BY_PATH.glob("*usb*-video-index0"), reverse=True)
    return sorted({link.resolve(): link for link in links}.values())


def discover() -> list[dict[str, Any]]:
    paths = attached()
    # Which of several cameras looks which way cannot be guessed.
    names = ["front"] if len(paths) == 1 else [f"camera{n + 1}" for n in range(len(paths))]
    return [{"name": name, "path": str(path)} for name, path in zip(names, paths, strict=True)]


def find_camera(configured: str | None) -> Path:
    paths = attached()
    choices = f"Set path to one of {', '.join(map(str, paths))}." if paths else "None is attached."
    if configured is None and len(paths) != 1:
        raise UserError(f"No camera path is configured. {choices}")
    path = Path(configured) if configured else paths[0]
    if not path.exists():
        raise UserError(f"No camera at {path}: it is unplugged, or in another USB socket. {choices}")
    if not os.access(path, os.R_OK | os.W_OK):
        raise UserError(f"No permission to open {path}. {how_to_get_access(path)}")
    return path


NO_FRAMES = (
    "Most likely the cameras need more USB bandwidth than their bus has: move one to another USB controller. "
    "Else use a powered hub, or close the program that holds the camera."
)
