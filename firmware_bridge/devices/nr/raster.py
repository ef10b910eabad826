"""Where an SSB can lie in frequency (3GPP TS 38.104, 5.4.3), and how long its symbols are."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np

from firmware_bridge.devices.nr.sequences import SUBCARRIERS, SYMBOLS
from firmware_bridge.errors import UserError

SPACINGS_HZ = (15e3, 30e3)
PERIOD_S = 0.02  # the period that phones assume; cells use 5 to 160 ms
MAX_ERROR_HZ = 30e3  # of the receiver's oscillator
PREFIX_SHARE = 144 / 2048
MIN_RATE_HZ, MAX_RATE_HZ = 3.84e6, 122.88e6
MIN_FREQUENCY_HZ, MAX_FREQUENCY_HZ = 400e6, 7.125e9
FROM_CENTRE = np.arange(SUBCARRIERS) - SUBCARRIERS // 2


@dataclass(frozen=True)
class Tuning:
    """The band that a stream of IQ covers."""

    frequency_hz: float
    sample_rate_hz: float

    def __post_init__(self) -> None:
        if not MIN_RATE_HZ <= self.sample_rate_hz <= MAX_RATE_HZ:
            raise UserError(
                f"A sample rate of {self.sample_rate_hz:g} Hz cannot be used for 5G. "
                f"Give it in Hz, from {MIN_RATE_HZ / 1e6:g}e6 to {MAX_RATE_HZ / 1e6:g}e6."
            )
        if not MIN_FREQUENCY_HZ <= self.frequency_hz <= MAX_FREQUENCY_HZ:
            raise UserError(
                f"A centre frequency of {self.frequency_hz:g} Hz is outside wayfix's 5G bands. "
                f"Give it in Hz, from {MIN_FREQUENCY_HZ / 1e6:g}e6 to {MAX_FREQUENCY_HZ / 1e6:g}e6."
            )

    def __str__(self) -> str:
        return f"{self.sample_rate_hz / 1e6:g} MS/s around {self.frequency_hz / 1e6:g} MHz"


@dataclass(frozen=True)
class Carrier:
    """An SSB's centre frequency and subcarrier spacing, as seen in one stream. Lengths are in samples."""

    tuning: Tuning
    frequency_hz: float
    spacing_hz: float

    @property
    def offset_hz(self) -> float:
        return self.frequency_hz - self.tuning.frequency_hz

    @cached_property
    def body(self) -> float:
        """A symbol without its cyclic prefix."""
        return self.tuning.sample_rate_hz / self.spacing_hz

    @cached_property
    def prefix(self) -> float:
        return self.body * PREFIX_SHARE

    @cached_property
    def length(self) -> int:
        return math.ceil(SYMBOLS * (self.prefix + self.body))

    @cached_property
    def body_starts(self) -> np.ndarray:
        """Of each symbol, from the start of the SSB."""
        return self.prefix + np.arange(SYMBOLS) * (self.prefix + self.body)

    @cached_property
    def transform(self) -> tuple[int, np.ndarray]:
        """An FFT size and the subcarriers' bins. Padding serves rates that are no multiple of the spacing."""
        body = Fraction(self.body).limit_denominator(8)
        return body.numerator, FROM_CENTRE * body.denominator

    @property
    def is_case_b(self) -> bool:
        """The paired bands that allow 30 kHz (n5, n24 and n66) send their beams back to back, in twos."""
        bands_hz = ((869e6, 894e6), (1525e6, 1559e6), (2110e6, 2200e6))
        return self.spacing_hz == 30e3 and any(low <= self.frequency_hz <= high for low, high in bands_hz)

    @property
    def max_beams(self) -> int:
        """TS 38.213, 4.1: eight above 3 GHz, and above 1.88 GHz in time-division bands at 30 kHz."""
        time_division = self.spacing_hz == 30e3 and self.frequency_hz > 1.88e9 and not self.is_case_b
        return 8 if self.frequency_hz > 3e9 or time_division else 4


def carriers_in(tuning: Tuning) -> list[Carrier]:
    """Every point of the synchronisation raster whose whole SSB is inside the band, at both spacings.

    A cell that phones reach only through LTE may lie off the raster. To hear it, tune to its SSB.
    """
    below_3_ghz = (np.arange(1, 2500)[:, None] * 1.2e6 + np.array([1, 3, 5]) * 50e3).ravel()
    raster_hz = np.concatenate([below_3_ghz, np.arange(3e9, MAX_FREQUENCY_HZ, 1.44e6)])
    if np.abs(raster_hz - tuning.frequency_hz).min() >= MAX_ERROR_HZ:
        raster_hz = np.append(raster_hz, tuning.frequency_hz)
    room_hz = tuning.sample_rate_hz - 2 * np.abs(raster_hz - tuning.frequency_hz)
    return [
        Carrier(tuning, float(frequency_hz), spacing_hz)
        for spacing_hz in SPACINGS_HZ
        for frequency_hz in raster_hz[room_hz >= SUBCARRIERS * spacing_hz]
    ]
