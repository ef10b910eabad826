"""The journal beside an incident's take: what the agent did with each chunk, and what it made of it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple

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
ARRAY_32 = b"\xdd"  # MessagePack's mark, which the array's length follows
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


def write_journal(path: Path, summary: Summary, encoded_entries: list[bytes]) -> None:
    """A line of JSON, then the entries as a compressed MessagePack array. It appears whole or not at all."""
    draft, packer = path.with_suffix(".partial"), zstandard.ZstdCompressor(level=1, write_checksum=True)
    with draft.open("wb") as file:
        keep_private(draft)
        file.write(msgspec.json.encode(summary) + b"\n")
        with packer.stream_writer(file, closefd=False) as packed:  # piece by piece, so that no copy is made
            for piece in (ARRAY_32 + len(encoded_entries).to_bytes(4), *encoded_entries):
                packed.write(piece)
    sync(draft)  # a robot that is lost often has its power cut
    draft.replace(path)
    sync(path.parent)


def read_summary(path: Path) -> Summary:
    with _opened(path) as (summary, _):
        return summary


def read_entries(path: Path) -> list[Entry]:
    with _opened(path) as (_, file):
        return msgspec.msgpack.decode(zstandard.decompress(file.read(), MAX_BYTES), type=list[Entry])


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Summary, BinaryIO]]:
    try:
        with path.open("rb") as file:
            summary = msgspec.json.decode(file.readline(), type=Summary)
            if summary.format > FORMAT_VERSION:
                raise UserError(f"{path} is of a newer wayfix. Upgrade this one.")
            yield summary, file
    except (zstandard.ZstdError, msgspec.DecodeError, UnicodeDecodeError) as error:
        raise UserError(f"{path} is damaged ({error}). Delete it.") from None
