"""The journal beside an incident's take: what the agent did with each chunk, and what it made of it."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
import zstandard

from agent.estimator.fix import Fix
from agent.files import sync
from agent.runtime.mqtt.messages import Hint, Status
from agent.runtime.state import keep_private
from firmware_bridge.errors import UserError

SUFFIX = ".journal"
FORMAT_VERSION = 1
MAX_BYTES = 1 << 30  # unpacked
WHEELS = "odometry"  # is noted like a sense
CLOCK = re.compile(r"clock is [\d.]+ s |: (stale|from the future)\.$")  # among the status's problems


class Event(NamedTuple):
    kind: Literal["state", "sense", "problem", "request"]
    text: str
    is_incident: bool = False


class Heard(NamedTuple):
    """Stands for the take's next chunk."""

    stream: int  # in the order in which the recorder met them
    t: float  # to the last bit, which a take does not keep
    rows: list[int]  # of each reading that reached the engine


class Entry(msgspec.Struct, omit_defaults=True):
    """One tick. Times are on the agent's monotonic clock, but for the fix's own."""

    now: float
    fix: Fix
    senses: dict[str, str]  # each one's status
    heard: list[Heard] = []
    hints: list[Hint] = []
    ahead_t: float | None = None
    slept_s: float = 0.0
    wheels_late_s: float = 0.0  # by which the engine corrects odometry's times
    events: list[Event] = []
    status: Status | None = None
    has_new_engine: bool = False  # for the ticks after this one
    checkpoint: bytes | None = None  # of the engine after this tick


class Summary(msgspec.Struct, kw_only=True):
    """All that a list of incidents needs. Times are Unix seconds."""

    format: int = FORMAT_VERSION
    start: float
    end: float
    triggers: list[tuple[float, str]]
    version: str  # of wayfix: a checkpoint means nothing to another
    rate_hz: float
    max_radius_m: float
    lacks_pictures: bool


class _File(msgspec.Struct):
    summary: Summary
    entries: bytes


def write_journal(path: Path, summary: Summary, encoded_entries: list[bytes]) -> None:
    """It appears whole or not at all."""
    packer = zstandard.ZstdCompressor(level=1, write_checksum=True).compressobj()
    draft = path.with_suffix(".partial")
    packed = b"".join([*map(packer.compress, _as_list(encoded_entries)), packer.flush()])
    draft.write_bytes(msgspec.msgpack.encode(_File(summary, packed)))
    keep_private(draft)
    sync(draft)  # a robot that is lost often has its power cut
    draft.replace(path)
    sync(path.parent)


def _as_list(encoded: list[bytes]) -> Iterable[bytes]:
    """MessagePack's array of them, piece by piece, so that no copy of the whole is made."""
    return [b"\xdd" + len(encoded).to_bytes(4), *encoded]


def read_summary(path: Path) -> Summary:
    return _read(path).summary


def read_entries(path: Path) -> list[Entry]:
    try:
        unpacked = zstandard.decompress(_read(path).entries, MAX_BYTES)
        return msgspec.msgpack.decode(unpacked, type=list[Entry])
    except (zstandard.ZstdError, msgspec.DecodeError) as error:
        raise UserError(f"{path} is damaged ({error}). Delete it.") from None


def _read(path: Path) -> _File:
    try:
        file = msgspec.msgpack.decode(path.read_bytes(), type=_File)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise UserError(f"{path} is damaged ({error}). Delete it.") from None
    if file.summary.format > FORMAT_VERSION:
        raise UserError(f"{path} is of a newer wayfix. Upgrade this one.")
    return file
