"""Log files as streams of chunks. A device's log gives one stream, and a ROS bag several."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from agent.config import Stream
from firmware_bridge.device import Chunk
from firmware_bridge.devices import rosbag
from firmware_bridge.errors import UserError
from firmware_bridge.kinds import device_of, guess_kind, head_of

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LogFile:
    stream: Stream
    label: str  # the file, and a bag's topic
    start: float | None
    where: str  # the manifest's line
    read: Callable[[Counter[str]], Iterator[Chunk]]  # counts what it drops


def settings_type(kind: str) -> Any:
    if kind == rosbag.KIND:
        return rosbag.BagSettings
    if device_of(kind).read_log is None:
        raise UserError(f"The kind {kind!r} is a live device and has no log file.")
    return device_of(kind).settings


def open_log(kind: str, settings: Any, path: Path, start: float | None, where: str) -> list[LogFile]:
    if kind != rosbag.KIND:
        stream = Stream(kind, settings)
        return [LogFile(stream, str(path), start, where, partial(read_log, stream, path, start))]
    from firmware_bridge.devices.rosbag.streams import Bag

    files = [
        LogFile(Stream(part.kind, part.settings), f"{part.topic} in {path}", start, where, part.read)
        for part in Bag(path, settings).streams(start)
    ]
    for file in files:
        log.info("%s: %s", file.stream, file.label)
    return files


def read_log(stream: Stream, path: Path, start: float | None, dropped: Counter[str]) -> Iterator[Chunk]:
    """A log's chunks. If it is refused and seems to be of another kind, the error says which."""
    device = device_of(stream.kind)
    if device.read_log is None:
        raise UserError(f"The kind {stream.kind!r} is a live device and cannot replay {path}.")
    if rosbag.is_bag(path):
        raise UserError(f"{path} looks like {rosbag.TITLE}: import it with the kind {rosbag.KIND!r}.")
    if path.is_dir():
        raise UserError(f"{path} is a folder. Name the log file itself.")
    try:
        yield from device.read_log(stream.settings, path, start, dropped)
    except UserError as error:
        # Kinds overlap: a truth table with a heading is also a table of odometry.
        if not path.is_file() or device.recognises(head_of(path)) or not (seems := guess_kind(path)):
            raise
        if (title := device_of(seems).title) in str(error):
            raise
        raise UserError(f"{error}\nIt looks like {title}: use the kind {seems!r}.") from None
