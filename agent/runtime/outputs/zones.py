"""Named zones: which the body is in, with events that do not flap at a border."""

import numpy as np

from agent.config import Zone
from agent.estimator.fix import Fix
from agent.runtime.mqtt.messages import ZoneEvent
from firmware_bridge.floors import floor_key

# The body enters a zone by staying inside for this long, and leaves it by staying clearly outside.
DWELL_S = 1.0
MIN_MARGIN_M = 0.25  # or the fix's radius, if that is larger


class Zones:
    """Only fixes that are `tracking` count. Through others, the body stays in the zones that it was in."""

    def __init__(self, zones: list[Zone]) -> None:
        self._names = [zone.name for zone in zones]
        self._floors = [zone.floor for zone in zones]
        self._floor_keys = np.array([floor_key(floor or "") for floor in self._floors])
        corners = [np.array([complex(x, y) for x, y in zone.polygon]) for zone in zones]
        self._starts = np.concatenate(corners)
        self._ends = np.concatenate([np.roll(polygon, -1) for polygon in corners])
        self._first_edges = np.cumsum([0, *map(len, corners[:-1])])
        self._changing_since = np.full(len(zones), np.inf)
        self._is_in = np.zeros(len(zones), bool)
        self.current: list[str] = []  # the last entered comes last

    def update(self, now: float, fix: Fix) -> list[ZoneEvent]:
        if fix.state != "tracking" or fix.x is None or fix.y is None:
            self._changing_since[:] = np.inf
            return []
        is_on_floor = (self._floor_keys == "") | (self._floor_keys == floor_key(fix.floor or ""))
        outside_m = np.where(is_on_floor, self.distances(fix.x, fix.y), np.inf)
        is_changing = np.where(self._is_in, outside_m > max(MIN_MARGIN_M, fix.radius95 or 0), outside_m == 0)
        self._changing_since = np.where(is_changing, np.minimum(self._changing_since, now), np.inf)
        changed = now - self._changing_since >= DWELL_S
        left = [self._names[n] for n in np.flatnonzero(changed & self._is_in)]
        entered = [self._names[n] for n in np.flatnonzero(changed & ~self._is_in)]
        self._is_in ^= changed
        self._changing_since[changed] = np.inf
        self.current = [name for name in self.current if name not in left] + entered
        return [ZoneEvent(fix.t, name, "leave") for name in left] + [
            ZoneEvent(fix.t, name, "enter") for name in entered
        ]

    def problems(self, floor_names: list[str]) -> list[str]:
        """Names the first zone on a floor that a bundle with these floors does not have."""
        strays = np.flatnonzero(~np.isin(self._floor_keys, ["", *map(floor_key, floor_names)]))
        known = f"has only {', '.join(floor_names)}" if floor_names else "has no floors"
        return [
            f"The zone {self._names[n]!r} is on floor {self._floors[n]}, but the bundle {known}. "
            "Correct the zone's floor, or remove that key."
            for n in strays[:1]
        ]

    def distances(self, x: float, y: float) -> np.ndarray:
        """From each zone; zero inside it."""
        to_point, edges = complex(x, y) - self._starts, self._ends - self._starts
        product = to_point * edges.conj()  # their dot and cross products
        along = np.clip(product.real / np.maximum(np.abs(edges) ** 2, 1e-12), 0, 1)
        to_border = np.minimum.reduceat(np.abs(to_point - along * edges), self._first_edges)
        # A ray from inside, along +x, crosses an odd number of edges.
        is_level = (self._starts.imag > y) != (self._ends.imag > y)
        crosses = is_level & ((product.imag > 0) == (edges.imag > 0))
        return np.where(np.logical_xor.reduceat(crosses, self._first_edges), 0, to_border)
