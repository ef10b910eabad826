"""What every kind of device provides: settings, a pure decoder, and ways to get its bytes."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol, runtime_checkable

import msgspec

from firmware_bridge.readings import AT_ORIGIN, Mount, Reading

# A replay reads this far ahead, so no chunk may hold records further apart.
MAX_CHUNK_SPAN_S = 1.0
MAX_WAIT_S = 0.1


class Chunk(NamedTuple):
    """A device's own bytes, as a take stores them: already stripped of what positioning does not need."""

    t: float  # of the newest record: `time.monotonic()` when live, the take's clock in a log
    data: bytes


class Settings(msgspec.Struct, kw_only=True, frozen=True, forbid_unknown_fields=True):
    """The keys that every `[[sensor]]` table takes. Each device adds its own, all with defaults."""

    name: str = ""
    file: str | None = None  # replay this log in place of the hardware
    mount: Mount = AT_ORIGIN


class Decoder(Protocol):
    """Bytes to readings, with no clock or I/O. Bad bytes are counted, never raised or passed on."""

    dropped: Counter[str]  # records, by reason

    def decode(self, chunk: Chunk) -> list[Reading]:
        """Date the newest record at `chunk.t`, and the others back from it by the device's clock."""


class Transport(Protocol):
    """An open device. After a `UserError` the agent reports it, closes the device and connects again."""

    dropped: Counter[str]  # losses that the decoder cannot see, by reason

    def read(self, timeout_s: float) -> Chunk | None:
        """Everything that has arrived, or None if nothing did in time."""

    def close(self) -> None: ...


@runtime_checkable
class Queueing(Protocol):
    """A transport that may be read only now and then, which spares a wake-up for each record."""

    # Its records can wait `MAX_WAIT_S` in the kernel, and their own clock or rate still dates them.
    can_wait: bool


@dataclass(frozen=True)
class Access:
    """What a confined service must be granted to reach the device."""

    capabilities: tuple[str, ...] = ()
    address_families: tuple[str, ...] = ()  # beyond AF_UNIX, AF_INET and AF_INET6
    device_classes: tuple[str, ...] = ()  # as systemd's DeviceAllow names them
    groups: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()  # device nodes and sockets that no class covers
    credentials: tuple[tuple[str, str], ...] = ()  # the name and the path of each secret file
    polkit_actions: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Device:
    """One `kind` of a manifest or a configuration. Each callable is handed an instance of `settings`."""

    title: str  # as in "this looks like <title>"
    settings: type[Settings]
    decoder: Callable[[Any], Decoder]
    # (settings, file, start, dropped) -> chunks in time order, in constant memory.
    # `start` dates the first record.
    # None keeps the times of a file that is on the take's clock, and means 0 for a device's own clock.
    # Raises UserError if the file is not of this kind or holds no reading.
    read_log: Callable[[Any, Path, float | None, Counter[str]], Iterator[Chunk]] | None = None
    # Whether a file that starts with these bytes (at most 64 KiB) is such a log.
    recognises: Callable[[bytes], bool] = lambda head: False
    connect: Callable[[Any], Transport] | None = None
    # The `[[sensor]]` tables, without `kind`, of the devices of this kind that are attached.
    discover: Callable[[], list[dict[str, Any]]] = list
    warm_up: Callable[[], None] = lambda: None  # loads what the first live reading would wait for
    when_silent: str = ""  # likely causes and cures when it opens but gives no reading
    # In its place, while records do arrive and the decoder drops them for one of these reasons.
    when_dropped: Mapping[str, str] = field(default_factory=dict)
    min_rate_hz: float = 1.0  # fewer readings than this are a fault
    extras: tuple[type[Reading], ...] = ()  # come with its main readings, and are not counted again
    access: Callable[[Any], Access] = lambda settings: Access()
    encoding: str = ""  # the MCAP message encoding of its chunks, where a standard one fits
