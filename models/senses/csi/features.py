"""From one link's packets to conditioned features. Training and the agent share this code."""

import msgspec
import numba
import numpy as np

from models.conditioning import Conditioner, Conditioning
from models.kernels.phase import calibrate_phase
from models.senses.csi.links import Link


class FeatureSettings(msgspec.Struct, frozen=True):
    """A row holds normalised amplitudes, each antenna's power in dB, and calibrated phases if they helped."""

    link: Link
    conditioning: Conditioning
    phase_at_hz: list[float] = []  # the subcarriers' offsets; empty without phase

    @property
    def blocks(self) -> dict[str, slice]:
        amplitudes = self.link.shape.subcarriers * self.link.chains
        powers = amplitudes + len(self.link.shape.antennas)
        blocks = {"amplitude": slice(0, amplitudes), "power": slice(amplitudes, powers)}
        return blocks | {"phase": slice(powers, powers + amplitudes)} if self.phase_at_hz else blocks

    @property
    def size(self) -> int:
        return max(block.stop for block in self.blocks.values())


class FeatureStream:
    def __init__(self, settings: FeatureSettings) -> None:
        shape = settings.link.shape
        self._shape = (shape.subcarriers, len(shape.antennas), shape.streams)
        self._phase_at_hz = np.array(settings.phase_at_hz)
        self._condition = Conditioner(settings.conditioning, settings.size)
        self._delay_s = settings.conditioning.delay_packets / settings.link.rate_hz

    def __call__(self, t: np.ndarray, h: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A row for each packet, and the time that it describes once the filters' lag is allowed for."""
        if h.shape[1:] != self._shape:
            raise ValueError(f"expected packets of shape {self._shape}, not {h.shape[1:]}")
        rows = amplitude_and_power(h)
        if len(self._phase_at_hz):
            phase = calibrate_phase(h.reshape(*h.shape[:2], -1), self._phase_at_hz)
            return t - self._delay_s, self._condition(np.hstack([rows, phase.reshape(len(h), -1)]))
        self._condition.in_place(rows)
        return t - self._delay_s, rows


def amplitude_and_power(h: np.ndarray) -> np.ndarray:
    """Amplitude normalised over the whole packet, which gain errors leave alone, then absolute power."""
    return _amplitude_and_power(np.ascontiguousarray(h, np.complex64))


@numba.njit(cache=True, error_model="numpy")
def _amplitude_and_power(h: np.ndarray) -> np.ndarray:
    packets, subcarriers, antennas, streams = h.shape
    amplitudes = subcarriers * antennas * streams
    rows = np.empty((packets, amplitudes + antennas), np.float32)
    squared, power = np.empty(amplitudes), np.empty(antennas)
    for n in range(packets):
        total = 0.0
        for antenna in range(antennas):
            power[antenna] = 0.0
            for k in range(subcarriers):
                for stream in range(streams):
                    value = h[n, k, antenna, stream]
                    at = (k * antennas + antenna) * streams + stream
                    squared[at] = np.float64(value.real) ** 2 + np.float64(value.imag) ** 2
                    power[antenna] += squared[at]
            if not 0 < power[antenna] < np.inf:  # it would stay in the filters' state for good
                raise ValueError("every antenna must have a finite signal")
            total += power[antenna]
            rows[n, amplitudes + antenna] = 10 * np.log10(power[antenna] / subcarriers)
        for at in range(amplitudes):
            rows[n, at] = np.sqrt(squared[at] * (amplitudes / total))
    return rows
