"""One continuous recording, stored as an MCAP file with a channel for each device."""

import fcntl
import logging
import os
import struct
from collections.abc import Callable, Container, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import takewhile
from pathlib import Path
from typing import Self, TypeVar

import msgspec
import numpy as np
from mcap.exceptions import McapError
from mcap.records import Channel, DataEnd, McapRecord, Message, Metadata
from mcap.stream_reader import StreamReader
from mcap.writer import Writer
from zstandard import ZstdError

from agent.config import Stream
from firmware_bridge.device import Chunk, Decoder
from firmware_bridge.errors import UserError
from firmware_bridge.kinds import KINDS, LABEL_KINDS, device_of
from firmware_bridge.logs.tables import FLOOR, respell_floors
from firmware_bridge.readings import Anchors, Reading, Truth, joined_by_source
from models.recording import Recording

log = logging.getLogger(__name__)

Labels = TypeVar("Labels", bound=Truth)

MAX_RECORD_BYTES = 256 << 20
WARNINGS = "wayfix.warnings"
MCAP_MAGIC = b"\x89MCAP0\r\n"


class TakeInfo(msgspec.Struct, frozen=True, omit_defaults=True):
    visit: str
    name: str
    point: tuple[float, float] | None = None  # labels a standing take
    place: str | None = None  # labels a standing take that has no coordinates
    simulated: bool = False
    first_t: float = 0.0  # MCAP times cannot be negative, so they count from here
    floor: str | None = None  # labels that name their own floors win over it


class TakeWriter(AbstractContextManager):
    """Writes chunks. A sensor's must come in time order to within a second; labels may come later."""

    def __init__(self, path: Path, info: TakeInfo, spell_floor: Callable[[str], str] = str) -> None:
        if info.floor:
            info = msgspec.structs.replace(info, floor=spell_floor(info.floor))
        self.path, self._spell_floor = path, cache(spell_floor)
        self._file = path.open("xb")
        fcntl.flock(self._file, fcntl.LOCK_EX)  # tells an editor that the take is still growing
        self._first_t = info.first_t
        self._channels: dict[str, int] = {}
        self._mcap = Writer(self._file, enable_data_crcs=True)  # a chunk's own checksum misses the labels
        self._mcap.start(library="wayfix")
        self._mcap.add_metadata("wayfix", {"take": msgspec.json.encode(info).decode()})

    def write(self, stream: Stream, chunk: Chunk) -> None:
        if stream.kind in LABEL_KINDS:
            chunk = respell_floors(chunk, self._spell_floor)
        topic = f"/{stream}"
        if topic not in self._channels:
            settings = msgspec.json.encode(msgspec.structs.replace(stream.settings, file=None)).decode()
            encoding = device_of(stream.kind).encoding or stream.kind
            metadata = {"kind": stream.kind, "settings": settings}
            schema = self._table_schema(stream.kind, chunk) if encoding == "json" else 0
            self._channels[topic] = self._mcap.register_channel(topic, encoding, schema, metadata)
        time_ns = max(0, round((chunk.t - self._first_t) * 1e9))
        self._mcap.add_message(self._channels[topic], time_ns, chunk.data, time_ns)

    def keep_warnings(self, warnings: list[str]) -> None:
        """What the surveyor was told about the take."""
        if warnings:
            self._mcap.add_metadata(WARNINGS, {str(n): text for n, text in enumerate(warnings, 1)})

    def _table_schema(self, kind: str, chunk: Chunk) -> int:
        """Viewers such as Foxglove offer only the fields that a schema names."""
        try:
            names = msgspec.json.decode(chunk.data, type=dict)
        except ValueError:  # it is kept as it came, and the decoder counts it
            names = {}
        columns = {
            name: {"type": "array", "items": {"type": "string" if name == FLOOR else "number"}}
            for name in names
        }
        schema = msgspec.json.encode({"type": "object", "properties": columns})
        return self._mcap.register_schema(f"wayfix.{kind}", "jsonschema", schema)

    def sync(self) -> None:
        """Make everything written so far survive a power cut."""
        self._mcap.flush()
        self._file.flush()
        os.fsync(self._file.fileno())

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._file:
            self._mcap.finish()
            self._file.flush()
            os.fsync(self._file.fileno())


@dataclass(frozen=True)
class Take:
    path: Path
    info: TakeInfo

    @classmethod
    def open(cls, path: Path) -> Self:
        for record in _records(path):
            if isinstance(record, Metadata) and record.name == "wayfix":
                with _sound(path):
                    return cls(path, msgspec.json.decode(record.metadata["take"], type=TakeInfo))
            if isinstance(record, Channel):
                break
        raise UserError(
            f"{path} is not a wayfix take. Move it out of the survey, or bring it in with `wayfix import`."
        )

    def __str__(self) -> str:
        return f"{self.info.visit}/{self.info.name}"

    def warnings(self) -> list[str]:
        records = (r for r in _records(self.path, skip_messages=True) if isinstance(r, Metadata))
        return [text for record in records if record.name == WARNINGS for text in record.metadata.values()]

    def chunks(self) -> Iterator[tuple[Stream, Chunk]]:
        streams: dict[int, Stream] = {}
        with _sound(self.path):
            for record in _records(self.path):
                if isinstance(record, Message):
                    t = record.log_time / 1e9 + self.info.first_t
                    yield streams[record.channel_id], Chunk(t, record.data)
                elif isinstance(record, Channel):
                    kind = record.metadata["kind"]
                    settings = msgspec.json.decode(record.metadata["settings"], type=device_of(kind).settings)
                    streams[record.id] = Stream(kind, settings)

    def decoded(self, kinds: Container[str] = KINDS) -> Iterator[tuple[Stream, Chunk, list[Reading]]]:
        decoders: dict[str, Decoder] = {}
        for stream, chunk in self.chunks():
            if stream.kind not in kinds:
                continue
            if str(stream) not in decoders:
                decoders[str(stream)] = device_of(stream.kind).decoder(stream.settings)
            yield stream, chunk, list(filter(len, decoders[str(stream)].decode(chunk)))

    def readings(self, kinds: Container[str] = KINDS) -> Iterator[Reading]:
        """Every batch, in the order of their last rows. A walk's labels follow the leg that they label."""
        for _, _, readings in self.decoded(kinds):
            yield from readings

    def joined_readings(self) -> list[Reading]:
        """One batch for each source, the labels' too."""
        return joined_by_source(self.readings())

    def load(self) -> Recording:
        readings = self.joined_readings()
        truth = next((reading for reading in readings if type(reading) is Truth), None)
        anchors = [reading for reading in readings if isinstance(reading, Anchors)]
        return Recording(
            visit=self.info.visit,
            name=self.info.name,
            readings=[reading for reading in readings if not isinstance(reading, Truth)],
            point=self.info.point,
            place=self.info.place,
            truth=None if truth is None else _with_whole_floors(truth, self.info.floor),
            floor=self.info.floor,
            anchors=joined_anchors(anchors, self.info.floor),
        )


def joined_anchors(batches: list[Anchors], takes_floor: str | None) -> Anchors | None:
    return _with_whole_floors(Anchors.join(batches).in_time_order(), takes_floor) if batches else None


def _with_whole_floors(truth: Labels, takes_floor: str | None) -> Labels:
    """Every row has a floor, or none has. A row that names none is on the take's, or else between floors."""
    if truth.floor is None or (truth.floor == "").all():
        return replace(truth, floor=None)
    floor = np.where(truth.floor == "", takes_floor or "", truth.floor)
    return replace(truth, floor=floor)[floor != ""]


def is_blank(path: Path) -> bool:
    """Whether a take was cut off before its first reading, as a crash in its first moments leaves it."""
    return not is_finished(path) and not any(isinstance(record, Message) for record in _records(path))


def is_finished(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(len(MCAP_MAGIC), path.stat().st_size - len(MCAP_MAGIC)))
        return file.read() == MCAP_MAGIC


def _records(path: Path, skip_messages: bool = False) -> Iterator[McapRecord]:
    """Those before the index, which only repeats them and is read with no checksum."""
    with path.open("rb") as file:
        try:
            records = StreamReader(
                file, emit_chunks=skip_messages, validate_crcs=True, record_size_limit=MAX_RECORD_BYTES
            ).records
            yield from takewhile(lambda record: not isinstance(record, DataEnd), records)
        # A damaged length asks for more memory than there is.
        except (McapError, ValueError, ZstdError, struct.error, MemoryError, OverflowError) as error:
            # A power cut leaves no end, or zeros for it. Damage anywhere else must not pass for that.
            if is_finished(path) or any(any(block) for block in iter(partial(file.read, 1 << 16), b"")):
                raise _damaged(path, error) from None
            _warn_once_of_cut(path)


@contextmanager
def _sound(path: Path) -> Iterator[None]:
    """Around the use of records that are whole, and may yet be damaged."""
    try:
        yield
    except (KeyError, msgspec.DecodeError) as error:
        raise _damaged(path, error) from None


def _damaged(path: Path, error: Exception) -> UserError:
    reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error) or type(error).__name__
    return UserError(f"{path} is damaged ({reason}). Copy it from a backup, or remove the take.")


@cache
def _warn_once_of_cut(path: Path) -> None:
    log.warning("%s was cut short; using what it holds.", path)
