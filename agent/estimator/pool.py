"""Pooling and tempering, for every sense alike.

A map's errors persist over some distance and time, so a reading is only partly new, and its likelihood is
raised to that share. While the body stands, nothing is new: readings are pooled into one measurement.
"""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from agent.estimator.constants import NOVELTY_MEMORY_S, POOL_MEMORY_S
from agent.estimator.modes import Look
from models.senses.sense import ALIEN, Focus, Measurement, Sense, Window

# On the move, a sense is asked again once this share of a reading is new, or after this long.
WORTH_ASKING, LONGEST_WAIT_S = 0.3, 0.5
MISSED_PERIODS = 3  # before a sense counts as silent


class Observation(NamedTuple):
    sense: int
    measurement: Measurement
    exponent: float
    t: float  # that it describes
    elapsed_s: float  # in which the sense may have failed or recovered


@dataclass(slots=True)
class Channel:
    t: np.ndarray  # of the rows that the next window may need
    rows: np.ndarray
    unpooled: int  # how many of them are new
    window: np.ndarray
    window_t: float = -math.inf
    pool: np.ndarray | None = None  # the mean since the body stopped, or since the sensor last saw a change
    pooled: float = 0.0  # rows
    is_asked: bool = False
    # What the filter counted last, and the body's travel and the time then.
    counted: np.ndarray | None = None
    counted_m: float = -math.inf
    counted_t: float = -math.inf


class Pool:
    def __init__(self, number: int, sense: Sense, weight: float) -> None:
        self.number, self.sense, self.weight = number, sense, weight
        self.name = "+".join(sense.sensors)
        self.measurement: Measurement | None = None  # the newest
        self.novelty, self.siblings = 0.0, [self]  # the pools of the same sensor
        self.heard_t, self.period_s = -math.inf, sense.period_s
        self._channels: dict[Hashable, Channel] = {}
        self._fresh: dict[Hashable, Channel] = {}  # with news at this fix
        self._gap_s, self._asked_t, self._stop_share = 0.0, -math.inf, 1.0
        self._unspent = 0.0  # of the last observation's share, which its incomplete readings left to the next

    @property
    def patience_s(self) -> float:
        return MISSED_PERIODS * max(self.period_s, Sense.period_s)

    def is_silent(self, now: float) -> bool:
        return self.measurement is None or now - self.heard_t > self.patience_s

    def sensor_novelty(self, now: float) -> float:
        """A sensor's senses read the same signals, so what is strange to one is so to all."""
        return max((pool.novelty for pool in self.siblings if not pool.is_silent(now)), default=0.0)

    def is_informative(self, now: float) -> bool:
        return self.sense.locates and not self.is_silent(now) and self.sensor_novelty(now) <= ALIEN

    @property
    def has_news(self) -> bool:
        return bool(self._fresh)

    def gather(self, now: float) -> None:
        """Take the sense's new features, and cut each channel's newest window."""
        heard, self._fresh = self.sense.take_features(now), {}
        if not heard:
            return
        self._gap_s, self.heard_t = min(now - self.heard_t, POOL_MEMORY_S), now
        if self.measurement and self.sense.longest_period_s:
            # It rises at once and falls slowly, so that the odd extra scan does not make the sense impatient.
            slow_s = self.period_s * math.exp(-self._gap_s / POOL_MEMORY_S)
            self.period_s = min(max(self._gap_s, slow_s), self.sense.longest_period_s)
        common_t = min(t.item(-1) for t, _ in heard.values())  # channels must describe one moment
        for key, (t, rows) in heard.items():
            if (channel := self._channels.get(key)) is None:
                channel = self._channels[key] = Channel(t, rows, len(t), rows[-1])
            elif self.sense.window_s:
                kept = np.abs(channel.t - t.item(-1)) <= self.sense.window_s
                channel.t, channel.rows = (
                    np.append(channel.t[kept], t),
                    np.concatenate([channel.rows[kept], rows]),
                )
            else:
                channel.t, channel.rows = t, rows
            channel.unpooled, channel.is_asked, self._fresh[key] = len(t), False, channel
            self._cut_window(channel, common_t)

    def _cut_window(self, channel: Channel, end_t: float) -> None:
        last = int(np.abs(channel.t - end_t).argmin()) if len(channel.t) > 1 else 0
        if self.sense.window_s:
            first = min(int(channel.t.searchsorted(end_t - self.sense.window_s)), last)
            rows = channel.rows[first : last + 1]
            # A stuck sensor is known by repeating itself exactly, which the rounding of a mean would hide.
            channel.window = rows[0] if (rows == rows[0]).all() else rows.sum(axis=0) / len(rows)
            channel.window_t = float(channel.t[first : last + 1].sum()) / len(rows)
        else:
            channel.window, channel.window_t = channel.rows[last], channel.t.item(last)

    def look(self) -> Look | None:
        """Whether the news differs from the pool, if there are both."""
        pooled = {key: channel.pool for key, channel in self._fresh.items() if channel.pool is not None}
        if not pooled:
            return None
        has_changed = self.sense.differ({key: self._fresh[key].window for key in pooled}, pooled)
        return Look(self.name, has_changed, self._gap_s, self.sense.telling_m)

    def empty(self) -> None:
        for channel in self._channels.values():
            channel.pool = None

    def add_news(self) -> None:
        """A pool starts with the newest window alone: the body was elsewhere for older rows."""
        fading = math.exp(-self._gap_s / POOL_MEMORY_S)
        for channel in self._fresh.values():
            if channel.pool is None:
                channel.pool, channel.pooled = channel.window, 1.0
            else:
                rows, channel.pooled = (
                    channel.rows[-channel.unpooled :],
                    fading * channel.pooled + channel.unpooled,
                )
                channel.pool = channel.pool + (rows.sum(axis=0) - len(rows) * channel.pool) / channel.pooled

    def in_passing(
        self, now: float, travel_m: float, focus: Focus | None, knows_turns: bool
    ) -> Observation | None:
        """The newest windows, if they have enough to add."""
        waiting = {
            key: channel
            for key, channel in self._channels.items()
            if not channel.is_asked and self.heard_t - channel.window_t <= 10 * self.patience_s
        }
        if not waiting:
            return None
        share = sum(self._new_share(c, travel_m, c.window_t) for c in waiting.values()) / len(waiting)
        if share < WORTH_ASKING and (now - self._asked_t < LONGEST_WAIT_S or not share):
            return None
        is_stuck = all(
            c.counted is not None and np.array_equal(c.window, c.counted) for c in waiting.values()
        )
        self._count(waiting, travel_m)
        if is_stuck:  # on the move, only a stuck sensor or a cached scan repeats itself exactly
            return None
        window = Window({key: channel.window for key, channel in waiting.items()}, focus, share, knows_turns)
        t = sum(channel.window_t for channel in waiting.values()) / len(waiting)
        observation = self._observe(now, window, share, t, min(now - self._asked_t, self.patience_s))
        # A sensor's senses mislead in the same places, so along a path they count as one.
        alike = sum(pool.sense.covers_site for pool in self.siblings) if self.sense.covers_site else 1
        return observation._replace(exponent=observation.exponent / alike)

    def stop(self, travel_m: float) -> None:
        """The stop's measurement will be as new as the travel since the last one makes it."""
        shares = [self._new_share(channel, travel_m, math.inf) for channel in self._channels.values()]
        self._stop_share = max(shares, default=1.0)
        self.empty()

    def renew(self) -> None:
        """The body may be somewhere else, where all is new."""
        self._stop_share = 1.0

    def as_new(self, observation: Observation) -> Observation:
        """An earlier observation of this stop, as new as the stop now counts."""
        return observation._replace(exponent=min(self.weight * self._stop_share, 1.0))

    def forget(self) -> None:
        self.measurement = None
        self._channels.clear()

    def take_over(self, previous: "Pool") -> None:
        """Until its own sense has something to say, the last word stands."""
        self.measurement, self.novelty = previous.measurement, previous.novelty
        self.heard_t, self.period_s = previous.heard_t, previous.period_s

    def at_stop(
        self, now: float, travel_m: float, focus: Focus | None, knows_turns: bool
    ) -> Observation | None:
        """All that was pooled. It takes the place of this stop's earlier observations."""
        newest_t = max((channel.window_t for channel in self._channels.values()), default=0.0)
        pooled = {
            key: channel.pool
            for key, channel in self._channels.items()
            if channel.pool is not None and newest_t - channel.window_t <= self.patience_s
        }
        if not pooled:
            return None
        self._count(self._channels, travel_m)
        self.measurement = None  # so that its novelty replaces the last, too
        return self._observe(now, Window(pooled, focus, 0.0, knows_turns), self._stop_share, now, 0.0)

    def _new_share(self, channel: Channel, travel_m: float, t: float) -> float:
        distance_m, time_s = self.sense.persistence
        by_travel = (travel_m - channel.counted_m) / distance_m if distance_m else 1.0
        by_time = (t - channel.counted_t) / time_s if time_s else 1.0
        return min(max(min(by_travel, by_time), 0.0) + self._unspent, 1.0)

    def _count(self, channels: dict[Hashable, Channel], travel_m: float) -> None:
        for channel in channels.values():
            channel.counted, channel.counted_m, channel.counted_t = channel.window, travel_m, channel.window_t
            channel.is_asked = True

    def _observe(self, now: float, window: Window, share: float, t: float, elapsed_s: float) -> Observation:
        measurement = self.sense.measure(window)
        kept = math.exp(-(now - self._asked_t) / NOVELTY_MEMORY_S) if self.measurement else 0.0
        self.novelty = self.novelty**kept * max(measurement.novelty, 0.05) ** (1 - kept)  # a geometric mean
        self.measurement, self._asked_t = measurement, now
        self._unspent = share * (1 - measurement.completeness)
        return Observation(self.number, measurement, min(self.weight * share, 1.0), t, elapsed_s)
