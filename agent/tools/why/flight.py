"""A recording, opened: the journal's entries, and the readings that the engine heard at each."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from agent.config import Stream
from agent.incidents.journal import Entry, Summary, read_entries
from agent.runtime.mqtt.messages import Status
from agent.survey.kept_takes import BROKER_ODOMETRY
from agent.survey.take import Take
from agent.tools.why.finding import Recording
from agent.tools.why.times import Span
from firmware_bridge.device import Chunk, Decoder
from firmware_bridge.errors import UserError
from firmware_bridge.kinds import device_of
from firmware_bridge.readings import Reading


@dataclass
class Flight:
    """Each of its arrays and lists has an item for each tick."""

    take: Take
    summary: Summary
    entries: list[Entry]
    heard: list[list[tuple[Stream, Reading]]]

    @classmethod
    def open(cls, recording: Recording) -> Self:
        take, entries = Take.open(recording.journal.with_suffix(".mcap")), read_entries(recording.journal)
        chunks = list(take.chunks())
        if not entries or len(chunks) != sum(len(entry.heard) for entry in entries):
            raise UserError(f"{take.path} does not fit its journal. Delete both.")
        decoders: dict[str, Decoder] = {}
        flight, waiting = cls(take, recording.summary, entries, []), iter(chunks)
        for entry in entries:
            flight.heard.append([])
            for heard, (stream, chunk) in zip(entry.heard, waiting, strict=False):
                if str(stream) not in decoders:
                    decoders[str(stream)] = device_of(stream.kind).decoder(stream.settings)
                readings = filter(len, decoders[str(stream)].decode(Chunk(heard.t, chunk.data)))
                if stream == BROKER_ODOMETRY:
                    readings = (replace(reading, name="") for reading in readings)  # type: ignore[assignment]
                # Of a flood, only the newest rows reached the engine.
                flight.heard[-1] += [
                    (stream, r[-rows:]) for r, rows in zip(readings, heard.rows, strict=False)
                ]
        return flight

    @cached_property
    def t(self) -> np.ndarray:
        """Unix seconds."""
        return np.array([entry.fix.t for entry in self.entries])

    @cached_property
    def now(self) -> np.ndarray:
        """On the readings' clock."""
        return np.array([entry.now for entry in self.entries])

    @cached_property
    def poses(self) -> np.ndarray:
        """x, y, heading and radius; NaN where unknown."""
        return np.array([(e.fix.x, e.fix.y, e.fix.heading, e.fix.radius95) for e in self.entries], float)

    @cached_property
    def floors(self) -> np.ndarray:
        return np.array([entry.fix.floor or "" for entry in self.entries])

    @cached_property
    def is_tracking(self) -> np.ndarray:
        return np.array([entry.fix.state == "tracking" for entry in self.entries])

    @cached_property
    def senses(self) -> dict[str, np.ndarray]:
        """Each one's statuses."""
        names = dict.fromkeys(name for entry in self.entries for name in entry.senses)
        return {name: np.array([e.senses.get(name, "silent") for e in self.entries]) for name in names}

    @cached_property
    def statuses(self) -> list[Status]:
        """The status message that stood, or the first one."""
        standing = next((entry.status for entry in self.entries if entry.status), Status(online=True))
        return [standing := entry.status or standing for entry in self.entries]

    def tick_at(self, t: float) -> int:
        return int(np.abs(self.t - t).argmin())

    def within(self, span: Span) -> np.ndarray:
        return (self.t >= span.start) & (self.t <= span.end)

    def spells(self, holds: np.ndarray, least_s: float = 0.0, bridged_s: float = 0.0) -> list[slice]:
        """The runs of ticks at which something holds, joined across short breaks."""
        (ticks,) = np.nonzero(holds)
        is_break = (np.diff(ticks) > 1) & (np.diff(self.now[ticks]) > bridged_s)
        runs = np.split(ticks, np.flatnonzero(is_break) + 1) if len(ticks) else []
        return [slice(r[0], r[-1] + 1) for r in runs if len(r) / self.summary.rate_hz >= least_s]

    def span(self, spell: slice) -> Span:
        return Span(float(self.t[spell][0]), float(self.t[spell][-1]))
