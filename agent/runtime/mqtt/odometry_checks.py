"""Two mistakes of an odometry's publisher that no single message shows: another clock, and degrees."""

import math
from collections import deque

import numpy as np

from agent.runtime.mqtt.messages import Odometry
from firmware_bridge.logs.unit_checks import follows_path
from firmware_bridge.logs.units import MAX_TURN_RAD_S, MAX_WRAPPED_RAD

# No transport delays every message by the first. Correction ends at the second, so that it does not flap.
OFFSET_S, SETTLED_S = 0.3, 0.2
SECONDS_KEPT, SECONDS_TO_BE_SURE = 10, 3

SAMPLE_PERIOD_S, SAMPLES_KEPT = 0.2, 100
MIN_WILD_TURNS = 3  # a reset makes one
FOLLOWS, CLEARLY_BETTER = 0.8, 0.3


class ClockOffset:
    """Arrival minus stamp is the clocks' offset plus a delay, and the least delay is close to nothing."""

    def __init__(self) -> None:
        self.seconds = 0.0  # by which the stamps are behind
        self._is_corrected = False
        self._named_s = 0.0
        # The least of each second that had messages, so the backlog after a stall fills only one entry.
        self._least_s: deque[float] = deque(maxlen=SECONDS_KEPT)
        self._second_ends = -math.inf

    def measure(self, stamp: float, now: float) -> None:
        if now >= self._second_ends:
            self._second_ends = now + 1
            self._least_s.append(math.inf)
        self._least_s[-1] = min(self._least_s[-1], now - stamp)
        self.seconds = sorted(self._least_s)[1 if self._is_sure else 0]  # one stray stamp must not set it
        self._is_corrected = abs(self.seconds) > (SETTLED_S if self._is_corrected else OFFSET_S)
        if abs(self.seconds - self._named_s) > 0.1:  # each new wording is logged
            self._named_s = self.seconds

    def corrected(self, stamp: float, now: float) -> float:
        t = stamp + self.seconds * self._is_corrected
        return (
            now if t > now + OFFSET_S else t
        )  # its clock has just stepped, and the measure has yet to follow

    @property
    def problem(self) -> str | None:
        if not (self._is_corrected and self._is_sure):
            return None
        return (
            f"Odometry's clock is {abs(self._named_s):.1f} s {'behind' if self._named_s > 0 else 'ahead of'} "
            "this machine's, so its times are being corrected. Synchronise the clocks, or leave `t` out."
        )

    @property
    def _is_sure(self) -> bool:
        return len(self._least_s) >= SECONDS_TO_BE_SURE


class HeadingUnit:
    """Radians that were never wrapped grow large too, so it takes a turn to tell. The verdict then stands."""

    def __init__(self) -> None:
        self._samples: deque[tuple[float, float, float, float]] = deque(maxlen=SAMPLES_KEPT)
        self._is_degrees = False

    def hear(self, t: float, odometry: Odometry) -> None:
        if self._samples and abs(t - self._samples[-1][0]) < SAMPLE_PERIOD_S:
            return
        self._samples.append((t, odometry.x, odometry.y, odometry.heading))
        if self._is_degrees or abs(odometry.heading) > MAX_WRAPPED_RAD:
            self._judge()

    @property
    def problem(self) -> str | None:
        return "Odometry's heading is in degrees. Publish it in radians." if self._is_degrees else None

    def _judge(self) -> None:
        rows = dict(zip(("t", "x", "y", "heading"), np.array(self._samples).T, strict=True))
        as_radians, as_degrees = follows_path(rows, 1), follows_path(rows, math.radians(1))
        wild_turns = np.sum(np.abs(np.diff(rows["heading"]) / np.diff(rows["t"])) > MAX_TURN_RAD_S)
        if as_radians >= max(FOLLOWS, as_degrees + CLEARLY_BETTER):
            self._is_degrees = False
        elif as_degrees >= max(FOLLOWS, as_radians + CLEARLY_BETTER) or wild_turns >= MIN_WILD_TURNS:
            self._is_degrees = True
