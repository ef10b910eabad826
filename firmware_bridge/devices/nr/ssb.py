"""One SSB whose place is roughly known: its cell, beam, timing, frequency and channel.

Symbols are never added coherently. Transmitters turn each by a phase that depends on their carrier frequency
and simulators often do not, so everything is measured within a symbol.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import fft

from firmware_bridge.devices.nr import sequences
from firmware_bridge.devices.nr.raster import FROM_CENTRE, Carrier
from firmware_bridge.devices.nr.sequences import DMRS_STEP, PSS_SYMBOL, SECTORS, SSS_SYMBOL, SYNC

# (first sample, count) -> complex64 samples, with zeros for those that the stream lacks
Read = Callable[[int, int], np.ndarray]

# Neighbouring channel values agree by SNR / (1 + SNR), and in noise by about 0.09.
MIN_COHERENCE = 0.25
# A wrong SSS scores 1 on average and passes with a chance of exp(-MIN_SSS_SCORE). The most is 127.
MIN_SSS_SCORE = 16.0
SMOOTHING = np.hanning(11)[1:-1]


@dataclass(frozen=True)
class Ssb:
    """One received block."""

    carrier: Carrier
    pci: int
    beam: int
    start: float  # the sample at which its first cyclic prefix begins, by the channel's mean delay
    error_hz: float  # how far above its nominal frequency it arrives
    h: np.ndarray  # (60,) the channel on the DM-RS of symbol 1, in the samples' unit

    @property
    def link(self) -> str:
        return f"pci{self.pci}-beam{self.beam}"

    @property
    def subcarrier_hz(self) -> np.ndarray:
        return FROM_CENTRE[sequences.dmrs_subcarriers(self.pci)] * self.carrier.spacing_hz


def demodulate(read: Read, carrier: Carrier, start: float, error_hz: float) -> np.ndarray:
    """The (4, 240) values of the SSB at `start`."""
    body_starts = start + carrier.body_starts
    # Opening the window in the middle of the prefix leaves room for early and late paths alike.
    firsts = np.round(body_starts - carrier.prefix / 2).astype(int)
    n = np.arange(round(carrier.body))
    samples = read(int(firsts[0]), int(firsts[-1] - firsts[0]) + len(n))
    cycles_per_sample = (carrier.offset_hz + error_hz) / carrier.tuning.sample_rate_hz
    to_centre = np.exp(-2j * np.pi * cycles_per_sample * n).astype(np.complex64)
    size, bins = carrier.transform
    values = fft.fft(samples[(firsts - firsts[0])[:, None] + n] * to_centre, size)[:, bins] / len(n)
    return values * _advance((body_starts - firsts)[:, None] / carrier.body)


def identify(read: Read, carrier: Carrier, sector: int, start: float, error_hz: float) -> list[Ssb]:
    """The SSBs that a likely PSS belongs to. Cells in step with each other can share one."""
    pss = sequences.pss(sector)
    grid = demodulate(read, carrier, start, error_hz)
    error_hz += _frequency_error(grid[PSS_SYMBOL, SYNC], pss) * carrier.spacing_hz
    grid = demodulate(read, carrier, start, error_hz)
    equalised = grid[SSS_SYMBOL, SYNC] * _smooth(grid[PSS_SYMBOL, SYNC] * pss).conj()
    scores = np.abs((sequences.sss(sector) * equalised).sum(axis=1)) ** 2 / _energy(equalised)
    found = []
    for group in np.flatnonzero(scores > MIN_SSS_SCORE):
        rough = measure(read, carrier, SECTORS * int(group) + sector, start, error_hz)
        if rough and (fine := measure(read, carrier, rough.pci, rough.start, rough.error_hz)):
            found.append(fine)
    return found


def measure(read: Read, carrier: Carrier, pci: int, start: float, error_hz: float) -> Ssb | None:
    """The cell's SSB within about a prefix of `start`, or None if it is not there."""
    grid = demodulate(read, carrier, start, error_hz)
    sss = sequences.sss_of(pci)
    on_sss = grid[SSS_SYMBOL, SYNC] * sss
    sss_step = np.vdot(on_sss[:-DMRS_STEP], on_sss[DMRS_STEP:])
    if not abs(sss_step) > MIN_COHERENCE * _energy(on_sss):
        return None

    # Only the right variant of the DM-RS gives a smooth channel, with the same slope of phase as the SSS.
    received = grid[1::2, sequences.dmrs_subcarriers(pci)]
    dmrs = sequences.dmrs(pci)
    on_dmrs = received * np.stack([dmrs[:, :60], dmrs[:, -60:]], axis=1).conj()  # (variants, 2, 60)
    dmrs_steps = (on_dmrs[..., :-1].conj() * on_dmrs[..., 1:]).sum(axis=(1, 2))
    agreement = (dmrs_steps * sss_step.conjugate()).real / abs(sss_step)
    variant = int(agreement.argmax())
    if not agreement[variant] > MIN_COHERENCE * _energy(received):
        return None

    delay = -float(np.angle(sss_step + dmrs_steps[variant])) / (2 * math.pi * DMRS_STEP)
    aligned = _advance(delay)
    return Ssb(
        carrier,
        pci,
        beam=variant % carrier.max_beams,  # with four beams, the top bit tells the half frame
        start=start + delay * carrier.body,
        error_hz=error_hz + _frequency_error((grid[SSS_SYMBOL] * aligned)[SYNC], sss) * carrier.spacing_hz,
        h=(on_dmrs[variant, 0] * aligned[sequences.dmrs_subcarriers(pci)]).astype(np.complex64),
    )


def _advance(bodies: float | np.ndarray) -> np.ndarray:
    """What undoes a delay, on each subcarrier."""
    return np.exp(2j * np.pi * bodies * FROM_CENTRE)


def _frequency_error(received: np.ndarray, sent: np.ndarray) -> float:
    """In subcarriers, from how far the symbol's second half has turned against its first."""
    heard, expected = fft.ifft([received, _smooth(received * sent) * sent], 128)
    first, second = (heard * expected.conj()).reshape(2, -1).sum(axis=1)
    return float(np.angle(second * first.conjugate())) / math.pi


def _smooth(channel: np.ndarray) -> np.ndarray:
    return np.convolve(channel, SMOOTHING, "same")


def _energy(values: np.ndarray) -> float:
    return float(np.vdot(values, values).real)
