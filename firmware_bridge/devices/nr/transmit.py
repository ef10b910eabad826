"""The IQ that a receiver would hear from a cell's SSBs, for simulation and tests."""

from collections.abc import Mapping

import numpy as np
from scipy import fft

from firmware_bridge.devices.nr import sequences
from firmware_bridge.devices.nr.raster import FROM_CENTRE, PERIOD_S, Carrier
from firmware_bridge.devices.nr.sequences import PSS_SYMBOL, SECTORS, SSS_SYMBOL, SUBCARRIERS, SYMBOLS, SYNC

HALF_SUBFRAME_S = 0.5e-3
PREFIX_EXTENSION_S = 16 / 30.72e6  # of the first symbol in each half subframe


def bursts(
    carrier: Carrier,
    pci: int,
    channels: Mapping[int, np.ndarray],
    *,
    period_s: float = PERIOD_S,
    delay_s: float = 0.0,
    clock_error: float = 0.0,
) -> np.ndarray:
    """Noiseless IQ of n periods, from `channels`: beam -> complex gains (n, 240), a row for each period.

    The first burst's half frame begins at `delay_s`. The receiver's clock runs fast by `clock_error`.
    """
    rate_hz = carrier.tuning.sample_rate_hz
    periods = max(len(gains) for gains in channels.values())
    iq = np.zeros(round(periods * period_s * rate_hz), np.complex64)
    for beam, gains in channels.items():
        if not 0 <= beam < carrier.max_beams:
            raise ValueError(f"this carrier has beams 0 to {carrier.max_beams - 1}, not {beam}")
        for period, gain in enumerate(gains):
            half_frame = round(period * period_s / 5e-3) % 2
            variant = beam + 4 * half_frame if carrier.max_beams == 4 else beam
            start_s = (delay_s + period * period_s + beam_start_s(carrier, beam)) * (1 + clock_error)
            _add_ssb(iq, carrier, start_s * rate_hz, resource_grid(pci, variant) * gain)
    return iq


def impair(
    iq: np.ndarray, carrier: Carrier, rng: np.random.Generator, noise_power: float, error_hz: float = 0.0
) -> np.ndarray:
    """Add a frequency error, and noise with this power on each subcarrier: a gain of 1 has a power of 1."""
    turn = np.exp(2j * np.pi * error_hz / carrier.tuning.sample_rate_hz * np.arange(len(iq)))
    noise = rng.standard_normal(2 * len(iq), np.float32).view(np.complex64)
    return (iq * turn + noise * (noise_power * carrier.body / 2) ** 0.5).astype(np.complex64)


def beam_start_s(carrier: Carrier, beam: int) -> float:
    """From the start of the half frame, in cases A to C of TS 38.213, 4.1."""
    symbol = (4, 8, 16, 20)[beam] if carrier.is_case_b else 14 * (beam // 2) + (2, 8)[beam % 2]
    symbol_s = (carrier.prefix + carrier.body) / carrier.tuning.sample_rate_hz
    return symbol * symbol_s + (symbol // int(HALF_SUBFRAME_S / symbol_s) + 1) * PREFIX_EXTENSION_S


def resource_grid(pci: int, variant: int) -> np.ndarray:
    """(4, 240) values of one SSB. The broadcast channel carries random symbols, not a real message."""
    is_pbch = np.ones((SYMBOLS, SUBCARRIERS), bool)
    is_pbch[PSS_SYMBOL] = is_pbch[SSS_SYMBOL, 48:192] = False
    is_dmrs = np.zeros_like(is_pbch)
    is_dmrs[:, sequences.dmrs_subcarriers(pci)] = True
    quadrants = np.random.default_rng([pci, variant]).integers(4, size=is_pbch.shape)
    grid = is_pbch * np.exp(0.5j * np.pi * (quadrants + 0.5))
    grid[is_pbch & is_dmrs] = sequences.dmrs(pci)[variant]
    grid[PSS_SYMBOL, SYNC] = sequences.pss(pci % SECTORS)
    grid[SSS_SYMBOL, SYNC] = sequences.sss_of(pci)
    return grid


def _add_ssb(iq: np.ndarray, carrier: Carrier, start: float, grid: np.ndarray) -> None:
    size, bins = carrier.transform
    for values, body_start in zip(grid, start + carrier.body_starts, strict=True):
        first, end = np.ceil([body_start - carrier.prefix, body_start + carrier.body]).astype(int)
        n = np.arange(max(first, 0), min(end, len(iq)))
        spectrum = np.zeros(size, complex)
        spectrum[bins] = values * np.exp(2j * np.pi * FROM_CENTRE * (first - body_start) / carrier.body)
        # TS 38.211, 5.4: the radio carrier's phase starts afresh with each symbol.
        cycles = carrier.offset_hz * n - carrier.frequency_hz * body_start
        turn = np.exp(2j * np.pi * cycles / carrier.tuning.sample_rate_hz)
        iq[n] += fft.ifft(spectrum, norm="forward")[(n - first) % size] * turn
