"""What an import brought in and left out."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from agent.survey.labels import counted
from firmware_bridge.attitude import describe_tilts
from firmware_bridge.kinds import device_of
from firmware_bridge.readings import Reading, Truth


@dataclass
class Summary:
    takes: int = 0
    readings: int = 0
    dropped: Counter[str] = field(default_factory=Counter)
    bounds: list[float] | None = None  # of the labels: x0, y0, x1, y1
    floors: list[str] = field(default_factory=list)
    tilts_deg: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))  # by sensor and file

    def count(self, reading: Reading, kind: str) -> None:
        if isinstance(reading, Truth):
            self.cover(reading.pose[:, :2])
        elif not isinstance(reading, device_of(kind).extras):
            self.readings += len(reading)

    def cover(self, points: np.ndarray) -> None:
        if self.bounds:
            points = np.vstack([points, np.reshape(self.bounds, (2, 2))])
        self.bounds = [*points.min(axis=0).tolist(), *points.max(axis=0).tolist()]

    def as_json(self) -> dict[str, Any]:
        return {
            "takes": self.takes,
            "readings": self.readings,
            "dropped": dict(+self.dropped),
            "bounds": self.bounds,
        } | {key: value for key, value in (("floors", self.floors), ("attitudes", self.attitudes)) if value}

    @property
    def attitudes(self) -> dict[str, str]:
        return {sensor: describe_tilts(tilts) for sensor, tilts in self.tilts_deg.items()}

    def __str__(self) -> str:
        labels = (
            "x {0:.2f} to {2:.2f} m, y {1:.2f} to {3:.2f} m".format(*self.bounds)
            if self.bounds
            else "no coordinates"
        )
        losses = (f"dropped {count}: {reason}" for reason, count in (+self.dropped).most_common())
        totals = [counted(self.takes, "take"), counted(self.readings, "reading"), labels]
        floors = [f"floors: {', '.join(self.floors)}"] if self.floors else []
        attitudes = (f"{sensor} is {attitude}" for sensor, attitude in self.attitudes.items())
        return "\n".join([", ".join(totals), *floors, *attitudes, *losses])
