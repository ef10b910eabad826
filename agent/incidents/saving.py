"""Writing the ring to the disk, as a take and its journal."""

import time
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import msgspec

from agent.config import Config, Stream
from agent.incidents.journal import SUFFIX, Entry, Summary, write_journal
from agent.survey.kept_takes import begin_take, drop_oldest
from firmware_bridge.device import Chunk
from firmware_bridge.errors import UserError

_ENTRY, _DATA = msgspec.msgpack.Decoder(Entry), msgspec.msgpack.Decoder(list[bytes])


@dataclass(frozen=True)
class Incident:
    ticks: list[tuple[bytes, bytes]]
    streams: list[Stream]
    triggers: list[tuple[float, str]]
    simulated: bool
    lacks_pictures: bool


def save(incident: Incident, folder: Path, config: Config) -> Path:
    """Returns the take's path. After an error, nothing of it is left."""
    first, last = (_ENTRY.decode(incident.ticks[end][0]) for end in (0, -1))
    summary = Summary(
        start=first.fix.t,
        end=last.fix.t,
        triggers=incident.triggers,
        version=version("wayfix"),
        rate_hz=config.rate_hz,
        max_radius_m=config.max_radius_m,
        lacks_pictures=incident.lacks_pictures,
    )
    cap_bytes = round(config.recorder.disk_mb * 1e6)
    unpacked_bytes = sum(len(entry) + len(data) for entry, data in incident.ticks)
    if unpacked_bytes > cap_bytes:
        raise UserError(f"one takes {unpacked_bytes / 1e6:.1f} MB. Raise disk_mb in [recorder].")
    drop_oldest(folder, cap_bytes - unpacked_bytes)
    take = begin_take(folder, first.fix.t, incident.simulated)
    try:
        with take:
            for entry, data in incident.ticks:
                for heard, chunk in zip(_ENTRY.decode(entry).heard, _DATA.decode(data), strict=True):
                    take.write(incident.streams[heard.stream], Chunk(heard.t - first.now, chunk))
                time.sleep(0)  # lets a fix that is due have the interpreter
        write_journal(take.path.with_suffix(SUFFIX), summary, [entry for entry, _ in incident.ticks])
    except OSError:
        for path in take.path.parent.glob(f"{take.path.stem}.*"):
            with suppress(OSError):
                path.unlink()
        raise
    return take.path
