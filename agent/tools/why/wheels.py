"""The wheels' own account of a flight, against the fixes."""

import math
from itertools import product

import numpy as np

from agent.tools.why.flight import Flight
from firmware_bridge.readings import Odometry
from models.motion.path import Path
from models.site.poses import wrap

DRIFT = 0.1  # of the travel: sound wheels, and a heading that is a little off, miss by less
LEAST_DRIFT, LEAST_TRAVEL_M = 0.05, 2.0
STANDING_M_S = 0.02
# A slip is sought as a stretch of time in which the body made only some share of what the wheels counted.
SHARES = (0.0, 0.2, 0.4, 0.6, 0.8, 1.3, 1.6, 2.0)
MOST_STRETCHES = 24
HEADING_LEVER_M = 2.0  # a miss in heading counts as one at this distance


class Wheels:
    """Positions are complex numbers here, and `a` and `b` are ticks."""

    def __init__(self, flight: Flight, lever_m: tuple[float, float]) -> None:
        self._flight, path = flight, Path(lever_m, math.inf)
        late_s = flight.entries[-1].wheels_late_s
        for _, reading in (pair for tick in flight.heard for pair in tick):
            if isinstance(reading, Odometry):
                path.hear(reading)
        t, (x, y, heading) = np.array(path.t or [-math.inf]) + late_s, np.array(path.poses or [(0, 0, 0)]).T
        x, y, self._heading = (np.interp(flight.now, t, values) for values in (x, y, heading))
        self._position = x + 1j * y
        self._fixed = flight.poses[:, 0] + 1j * flight.poses[:, 1]
        self.travel_m = np.append(0, np.cumsum(np.abs(np.diff(self._position))))
        after = np.searchsorted(t, flight.now).clip(0, len(t) - 1)
        self.are_heard = np.minimum(np.abs(t[after] - flight.now), np.abs(t[after - 1] - flight.now)) < 1

    def reckoned(self, a: int, b: int | slice) -> np.ndarray:
        """Where the wheels lead from the fix at `a`; NaN if that has no heading."""
        turn = np.exp(1j * (self._flight.poses[a, 2] - self._heading[a]))
        return self._fixed[a] + turn * (self._position[b] - self._position[a])

    def miss_m(self, a: int, b: int) -> float:
        """How far that is from the fix at `b`. Without a heading, the least that it can be."""
        if math.isnan(self._flight.poses[a, 2]):
            return abs(abs(self._fixed[b] - self._fixed[a]) - abs(self._position[b] - self._position[a]))
        return float(abs(self.reckoned(a, b) - self._fixed[b]))

    def miss_rad(self, a: int, b: int) -> float:
        """Of the heading, likewise; 0 if either fix has none."""
        turn = self._flight.poses[b, 2] - self._flight.poses[a, 2] - (self._heading[b] - self._heading[a])
        return 0.0 if math.isnan(turn) else abs(math.remainder(turn, math.tau))

    def drift_rad(self, a: int, b: int) -> float:
        return DRIFT * float(np.abs(np.diff(self._heading[a : b + 1])).sum())

    def counted_m(self, a: int, b: int) -> float:
        return float(self.travel_m[b] - self.travel_m[a])

    def drift_within(self, stretches: list[slice], ticks: int) -> float:
        """The share of the travel to allow for, from how these wheels did where all was well."""
        spans = [(b - ticks, b) for stretch in stretches for b in range(stretch.start + ticks, stretch.stop)]
        shares = [self.miss_m(*s) / self.counted_m(*s) for s in spans if self.counted_m(*s) > LEAST_TRAVEL_M]
        return float(np.clip(2 * np.median(shares), LEAST_DRIFT, DRIFT)) if shares else DRIFT

    def stood_s(self, a: int, b: int) -> float:
        elapsed_s = np.diff(self._flight.now[a : b + 1])
        return float(elapsed_s @ (np.diff(self.travel_m[a : b + 1]) < STANDING_M_S * elapsed_s))

    def best_slip(self, a: int, b: int, shares: tuple[float, ...]) -> tuple[float, float, float]:
        """The miss that is left by the likeliest slip, the metres counted in it, and those really made."""
        ticks = np.unique(np.linspace(a, b, MOST_STRETCHES + 1).round().astype(int))
        steps = np.diff(self._position[ticks]) * np.exp(-1j * self._heading[ticks[:-1]])
        turns, (first, last) = np.diff(self._heading[ticks]), np.triu_indices(len(steps))
        slips = (first[:, None] <= np.arange(len(steps))) & (np.arange(len(steps)) <= last[:, None])
        start, end = self._flight.poses[[a, b], 2]
        best = (math.inf, 0.0, 0.0)
        for share, do_turns_slip in product(shares, (False, True)):
            scale = np.where(slips, share, 1.0)
            own_turns = turns * scale**do_turns_slip
            heading = start + own_turns.cumsum(axis=1)
            moved = (steps * scale * np.exp(1j * (heading - own_turns))).sum(axis=1)
            miss_m = np.abs(self._fixed[a] + moved - self._fixed[b])
            miss_m = np.hypot(miss_m, np.nan_to_num(HEADING_LEVER_M * wrap(heading[:, -1] - end)))
            counted_m = float(np.abs(steps) @ slips[miss_m.argmin()])
            best = min(best, (float(miss_m.min()), counted_m, share * counted_m))
        return best
