"""Whether a sensor is delivering, and the likely cause if it is not."""

import math
from collections import Counter
from typing import Literal

import msgspec
import numpy as np

from agent.runtime.strength import describe_signal
from firmware_bridge.device import Device
from firmware_bridge.origin import Origin, RelayClock
from firmware_bridge.readings import Csi, Images, Magnetic, Reading

SILENT_AFTER_S = 2.0
FIRST_READING_S = 3.0  # after opening: a camera first lets its exposure settle
OPENING_S = 10.0  # a search for the baud rate takes up to 6 s
STUCK_AFTER_S, COMPARE_EVERY_S = 3.0, 0.5
# Not sooner, because opening a serial port restarts some boards.
REOPEN_AFTER_S = 15.0
RATE_MEMORY_S = 3.0
# Noise keeps these from ever repeating. Odometry and signal strengths repeat whenever the body stands.
NOISY = (Csi, Magnetic, Images)
UNNAMED = Origin("the device")


class SensorHealth(msgspec.Struct, frozen=True):
    state: Literal["starting", "ok", "slow", "silent", "stuck", "failed", "ended"]
    rate_hz: float
    dropped: dict[str, int]
    problem: str | None = None  # the likely cause, and the cure
    signal: str | None = None  # its strength, for people to read
    relay: RelayClock | msgspec.UnsetType = msgspec.UNSET  # while a relay is heard


class Monitor:
    """A fault stands until good readings come, however often the device is opened again."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._origin = UNNAMED
        self.patience_s = max(SILENT_AFTER_S, 1 / device.min_rate_hz)
        self._memory_s = max(RATE_MEMORY_S, self.patience_s)
        self._newest: dict[tuple, tuple[float, Reading]] = {}
        self._last_values: dict[tuple, np.ndarray] = {}
        self._opened_t = self._heard_t = self._varied_t = self._flowing_t = -math.inf
        self._silent_t = math.inf
        self._count = 0.0
        self._is_stuck = False
        self._drops: Counter[str] = Counter()
        self._dropped_t: dict[str, float] = {}  # by the cure
        self.failure: str | None = None
        self.has_ended = False

    def opening(self, now: float) -> None:
        if self._silent_t == math.inf:
            self._silent_t = now + OPENING_S

    def opened(self, now: float, origin: Origin = UNNAMED) -> None:
        self._origin = origin
        if self._opened_t == -math.inf:
            self._silent_t = now + max(self.patience_s, FIRST_READING_S)
        self._opened_t = now

    def admit(self, readings: list[Reading], now: float) -> bool:
        """Note what was decoded. Returns False if it is a stuck sensor's, and must not be believed."""
        if rows := sum(len(reading) for reading in readings if not isinstance(reading, self._device.extras)):
            self._newest.update((reading.source, (now, reading)) for reading in readings)
            if now - self._heard_t > self.patience_s:
                self._flowing_t, self._count = now, 0.0
            self._count = self._count * math.exp((self._heard_t - now) / self._memory_s) + rows
            self._heard_t, self._silent_t, self.failure = now, now + self.patience_s, None
            if now - self._varied_t > COMPARE_EVERY_S:
                varied = [self._has_varied(reading) for reading in readings if isinstance(reading, NOISY)]
                if any(varied) or not varied:
                    self._varied_t, self._is_stuck = now, False
                elif now - self._varied_t >= STUCK_AFTER_S:
                    self._is_stuck = True
        return not self._is_stuck

    def note_drops(self, dropped: Counter[str], now: float) -> None:
        """The decoder's counts so far tell a device that sends what is useless from one that stopped."""
        for reason, cure in self._device.when_dropped.items():
            if dropped[reason] > self._drops[reason]:
                self._dropped_t[cure] = now
            self._drops[reason] = dropped[reason]

    def why_silent(self, now: float, symptom: str = "Nothing usable") -> str:
        cures = (cure for cure, t in list(self._dropped_t.items()) if now - t < self.patience_s)
        return self._origin.explain(symptom, next(cures, self._device.when_silent))

    @property
    def steady_rate_hz(self) -> float:
        """As of the last reading. It starts from zero after a silence."""
        return self._count / self._memory_s

    def _has_varied(self, reading: Reading) -> bool:
        """A stuck sensor repeats one value, or one buffer of them."""
        values = getattr(reading, reading.ROWS[0])
        last, self._last_values[reading.source] = self._last_values.get(reading.source), values
        if last is None or last.shape[1:] != values.shape[1:]:
            return True
        return bool((values != last[-1]).any()) and not np.array_equal(values, last)

    def needs_reopening(self, now: float) -> bool:
        return now - max(self._opened_t, self._varied_t) > max(REOPEN_AFTER_S, self.patience_s)

    def health(self, now: float, dropped: dict[str, int]) -> SensorHealth:
        return msgspec.structs.replace(self._judged(now, dropped), relay=self._origin.clock or msgspec.UNSET)

    def _judged(self, now: float, dropped: dict[str, int]) -> SensorHealth:
        if self.has_ended:
            return SensorHealth("ended", 0.0, dropped, "The log has been played to its end.")
        if self.failure:
            return SensorHealth("failed", 0.0, dropped, self.failure)
        if now > self._silent_t:
            return SensorHealth("silent", 0.0, dropped, self.why_silent(now))
        if not self._count:
            return SensorHealth("starting", 0.0, dropped)
        flowing_s, least_hz = now - self._flowing_t, self._device.min_rate_hz
        window_s = self._memory_s * (1 - math.exp(-max(flowing_s, 1) / self._memory_s))
        rate_hz = round(self._count * math.exp((self._heard_t - now) / self._memory_s) / window_s, 2)
        if self._is_stuck:
            stuck = "It repeats the same readings. Unplug it and plug it in again."
            return SensorHealth("stuck", rate_hz, dropped, stuck)
        if flowing_s > self._memory_s and rate_hz < least_hz:
            slow = f"It should give at least {least_hz:g} readings a second."
            return SensorHealth("slow", rate_hz, dropped, f"{slow} {self.why_silent(now, 'Too little')}")
        newest = [reading for t, reading in list(self._newest.values()) if now - t < self.patience_s]
        return SensorHealth("ok", rate_hz, dropped, signal=describe_signal(newest))
