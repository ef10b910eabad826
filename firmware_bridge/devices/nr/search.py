"""Cell search: correlate with the three PSS at every candidate frequency, then confirm by SSS and DM-RS."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from firmware_bridge.devices.nr import sequences
from firmware_bridge.devices.nr.raster import FROM_CENTRE, MAX_ERROR_HZ, Carrier
from firmware_bridge.devices.nr.sequences import SECTORS, SYNC
from firmware_bridge.devices.nr.ssb import Read, Ssb, identify

WINDOW_S = 0.0205  # a period and an SSB, so that one lies wholly inside
BAND_SUBCARRIERS = 192  # the PSS fills 127; the rest keeps a peak between two samples from being missed
SEGMENT = 2048  # many short FFTs are several times faster than one long one
# The share of a symbol's energy that the PSS must explain. Noise gets there about once in a whole search.
MIN_PSS_SHARE = 0.09
MAX_PEAKS = 48  # for each search, the best first
SILENCE = 1e-6  # of the band's mean energy: below it is rounding error, which can resemble anything


class Peak(NamedTuple):
    share: float
    carrier: Carrier
    sector: int
    start: float
    error_hz: float


def search(
    read: Read, first: int, count: int, carriers: Sequence[Carrier], error_hz: float | None = None
) -> list[Ssb]:
    """The SSBs in a stretch of samples, the clearest first. A known `error_hz` saves trying them all."""
    samples = np.nan_to_num(read(first, count), posinf=0.0, neginf=0.0)
    largest = np.abs(samples.view(np.float32)).max(initial=0.0)
    if largest == 0 or count < min((carrier.length for carrier in carriers), default=0):
        return []
    spectrum = fft.fft(samples / largest, fft.next_fast_len(count, real=True))
    peaks = [peak for carrier in carriers for peak in _pss_peaks(spectrum, carrier, error_hz)]
    peaks.sort(key=lambda peak: -peak.share)
    return [
        ssb
        for peak in peaks[:MAX_PEAKS]
        for ssb in identify(read, peak.carrier, peak.sector, first + peak.start, peak.error_hz)
        if ssb.start + ssb.carrier.length <= first + count + ssb.carrier.prefix / 2
    ]


def _pss_peaks(spectrum: np.ndarray, carrier: Carrier, known_error_hz: float | None) -> Iterator[Peak]:
    band = _cut_band(spectrum, carrier, known_error_hz or 0.0)
    decimation = len(spectrum) / len(band)
    body = carrier.body / decimation
    half_steps = round(2 * MAX_ERROR_HZ / carrier.spacing_hz) if known_error_hz is None else 0
    errors, templates = _templates(body, half_steps)

    width = round(body)
    hop = SEGMENT - width
    rows = -(-len(band) // hop)
    band = np.pad(band, (0, rows * hop + width - len(band)))
    segments = fft.fft(sliding_window_view(band, SEGMENT)[::hop])
    running = np.concatenate([[0.0], np.cumsum(np.abs(band) ** 2, dtype=float)])
    energy = (running[width:] - running[:-width])[: rows * hop]
    amplitude = np.sqrt(energy + SILENCE * energy.mean()).astype(np.float32).reshape(rows, hop)

    for sector in range(SECTORS):
        match = np.stack(
            [np.abs(fft.ifft(segments * t, overwrite_x=True)[:, :hop]) for t in templates[sector]]
        )
        best = (match.max(axis=0) / amplitude).ravel()
        above = np.flatnonzero(best > MIN_PSS_SHARE**0.5)
        for run in np.split(above, np.flatnonzero(np.diff(above) > width // 2) + 1) if len(above) else ():
            at = int(run[best[run].argmax()])
            error = errors[match[:, at // hop, at % hop].argmax()]
            error_hz = (known_error_hz or 0.0) + float(error) * carrier.spacing_hz
            yield Peak(best[at] ** 2, carrier, sector, at * decimation - carrier.prefix, error_hz)


def _cut_band(spectrum: np.ndarray, carrier: Carrier, error_hz: float) -> np.ndarray:
    """The samples around the PSS's frequency, filtered and decimated."""
    size = fft.next_fast_len(round(len(spectrum) * BAND_SUBCARRIERS / carrier.body), real=True)
    centre = round((carrier.offset_hz + error_hz) / carrier.tuning.sample_rate_hz * len(spectrum))
    return fft.ifft(fft.ifftshift(spectrum.take(np.arange(size) + centre - size // 2, mode="wrap")))


@lru_cache(maxsize=8)
def _templates(body: float, half_steps: int) -> tuple[np.ndarray, np.ndarray]:
    """Frequency errors half a subcarrier apart, and matched filters (sectors, errors, SEGMENT) for them."""
    errors = np.arange(-half_steps, half_steps + 1) / 2
    turns = 2j * np.pi * np.arange(round(body)) / body
    tones = np.exp(FROM_CENTRE[SYNC, None] * turns)
    waves = np.array([sequences.pss(sector) @ tones for sector in range(SECTORS)])
    waves /= np.linalg.norm(waves, axis=1, keepdims=True)
    filters = fft.fft(waves[:, None] * np.exp(errors[:, None] * turns), SEGMENT).conj()
    return errors, filters.astype(np.complex64)
