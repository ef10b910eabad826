"""Counting what each sensor of a recording gave, in constant memory. No transmitter's address is kept."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from agent.config import Stream
from firmware_bridge.attitude import describe_tilts, tilt_deg
from firmware_bridge.device import Chunk, Decoder
from firmware_bridge.kinds import device_of
from firmware_bridge.readings import Csi, Images, Inertial, Magnetic, Odometry, Pressure, Reading, Rssi, Truth

# How much of each source's start is kept, for its plot and its typical values.
SAMPLE_ROWS: dict[type[Reading], int] = {Csi: 2000, Images: 8}
OTHER_SAMPLE_ROWS = 100_000
MAX_SOURCES = 256


@dataclass
class Source:
    """One link, camera or other sensor."""

    kind: str
    sample: list[Reading] = field(default_factory=list)
    readings: int = 0
    instants: int = 0  # a scan gives several readings at once
    first_t: float = math.inf
    last_t: float = -math.inf
    longest_gap_s: float = 0.0
    layouts: Counter[str] = field(default_factory=Counter)  # packets with each count of antennas
    floors: set[str] = field(default_factory=set)  # that its labels name

    def hear(self, reading: Reading) -> None:
        if (room := SAMPLE_ROWS.get(type(reading), OTHER_SAMPLE_ROWS) - self.readings) > 0:
            self.sample.append(reading[:room])
        steps = np.diff(reading.t, prepend=self.last_t)
        self.readings, self.instants = self.readings + len(reading), self.instants + int((steps != 0).sum())
        self.longest_gap_s = float(steps[np.isfinite(steps)].max(initial=self.longest_gap_s))
        self.first_t, self.last_t = (
            min(self.first_t, float(reading.t[0])),
            max(self.last_t, float(reading.t[-1])),
        )
        if isinstance(reading, Truth) and reading.floor is not None:
            self.floors.update(filter(None, reading.floor.tolist()))
        if isinstance(reading, Csi):
            chains: Any = reading.h.any(axis=1)
            counts = zip(chains.any(axis=2).sum(axis=1), chains.any(axis=1).sum(axis=1), strict=True)
            self.layouts.update(f"{rx}x{tx}" for rx, tx in counts)

    @property
    def start(self) -> Reading:
        return self.sample[0].join(self.sample)

    @property
    def title(self) -> str:
        first = self.sample[0]
        holds = type(first).__name__.lower()
        return " ".join(filter(None, [self.kind, first.name, "" if holds == self.kind else f"({holds})"]))

    @property
    def rate_hz(self) -> float | None:
        return (self.instants - 1) / (self.last_t - self.first_t) if self.last_t > self.first_t else None

    def as_json(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "name": self.sample[0].name,
            "holds": type(self.sample[0]).__name__.lower(),
            "readings": self.readings,
            "start": self.first_t,
            "duration_s": self.last_t - self.first_t,
            "rate_hz": self.rate_hz,
            "longest_gap_s": self.longest_gap_s,
        } | self._details()[0]

    def __str__(self) -> str:
        rate = f" at {self.rate_hz:.4g} Hz, longest gap {self.longest_gap_s:.3g} s" if self.rate_hz else ""
        return f"{self.title}: {self.readings} readings{rate}{self._details()[1]}"

    def _details(self) -> tuple[dict[str, Any], str]:
        match start := self.start:
            case Csi():
                count, span_mhz = len(start.subcarrier_hz), float(np.ptp(start.subcarrier_hz)) / 1e6
                antennas = ", ".join(
                    f"{layout} in {packets}" for layout, packets in self.layouts.most_common()
                )
                facts = {"subcarriers": count, "span_mhz": span_mhz, "antennas": dict(self.layouts)}
                return facts, f"; {count} subcarriers over {span_mhz:.4g} MHz; antennas (rx x tx) {antennas}"
            case Magnetic():
                field_ut = float(np.median(np.linalg.norm(start.field_ut, axis=1)))
                return {"field_ut": field_ut}, f"; a field of {field_ut:.1f} µT"
            case Inertial():
                attitude = describe_tilts([tilt_deg(start.acceleration.mean(axis=0))])
                return {"attitude": attitude}, f"; {attitude}"
            case Pressure():
                hpa = float(np.median(start.hpa))
                return {"hpa": hpa}, f"; {hpa:.1f} hPa"
            case Rssi():
                count = len(np.unique(start.address))
                return {"access_points": count}, f"; {count} access points"
            case Images():
                return {"yaw": start.mount.yaw}, f"; yaw {math.degrees(start.mount.yaw):.0f}°"
            case Truth() | Odometry() if not np.isfinite(start.pose[:, 2]).any():
                return {"has_heading": False}, "; no heading"
        return {}, ""


@dataclass
class Contents:
    sources: list[Source]
    dropped: Counter[str]

    @property
    def duration_s(self) -> float:
        return (
            max(s.last_t for s in self.sources) - min(s.first_t for s in self.sources) if self.sources else 0
        )

    def as_json(self) -> dict[str, Any]:
        sources = [source.as_json() for source in self.sources]
        return {"duration_s": self.duration_s, "sources": sources, "dropped": dict(+self.dropped)}

    def lines(self) -> list[str]:
        losses = [f"dropped {count}: {reason}" for reason, count in (+self.dropped).most_common()]
        return [f"  {line}" for line in (*self.sources, *losses)]


def count_contents(chunks: Iterable[tuple[Stream, Chunk]], dropped: Counter[str]) -> Contents:
    """`dropped` is where the chunks' reader counts its own losses."""
    decoders: dict[str, Decoder] = {}
    sources: dict[tuple, Source] = {}
    for stream, chunk in chunks:
        if str(stream) not in decoders:
            decoders[str(stream)] = device_of(stream.kind).decoder(stream.settings)
        for reading in filter(len, decoders[str(stream)].decode(chunk)):
            key = (stream.kind, *reading.source)
            if key in sources or len(sources) < MAX_SOURCES:
                sources.setdefault(key, Source(stream.kind)).hear(reading)
            else:
                dropped[f"beyond {MAX_SOURCES} sources"] += len(reading)
    ordered = sorted(sources.values(), key=lambda source: source.title)
    return Contents(ordered, sum((decoder.dropped for decoder in decoders.values()), dropped))
