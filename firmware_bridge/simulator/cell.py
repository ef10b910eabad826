"""One 5G cell, as the channel estimates that the SSB receiver would give."""

import numpy as np

from firmware_bridge.device import Chunk
from firmware_bridge.devices.csi_frames import encode
from firmware_bridge.devices.nr.raster import FROM_CENTRE, PERIOD_S
from firmware_bridge.devices.nr.sequences import dmrs_subcarriers
from firmware_bridge.devices.nr.settings import RadioSettings
from firmware_bridge.simulator.radio import Link, Transmitter, spread_over
from firmware_bridge.simulator.sensor import Outing, Sensor, complex_noise
from firmware_bridge.simulator.site import Site

PCI = 500
CARRIER_HZ, SPACING_HZ = 3499.68e6, 30e3  # on the synchronisation raster of band n78
SUBCARRIER_HZ = FROM_CENTRE[dmrs_subcarriers(PCI)] * SPACING_HZ
POWER_DBM, NOISE_DBM = -15.0, -120.0  # on one subcarrier
BEAM_BEARINGS_RAD = (-0.9, 0.9)  # from the direction of the site's centre
BEAM_DEPTH = 0.8
DISTORTION = 0.03
TIMING_ERROR_S, GAIN_ERROR_DB = 3e-9, 0.2
MIN_SNR_DB, LOSS = -3.0, 0.005


def beams(site: Site, visit: int, subcarrier_hz: np.ndarray) -> list[Link]:
    x, y = spread_over(site, 1, "cell")[0]
    to_centre = np.arctan2(site.bounds[3] / 2 - y, site.bounds[2] / 2 - x)
    aims = BEAM_DEPTH * np.exp(1j * (to_centre + np.array(BEAM_BEARINGS_RAD)))
    transmitters = [Transmitter(x, y, CARRIER_HZ, POWER_DBM, (aim.real, aim.imag)) for aim in aims]
    return [Link(site, visit, transmitter, np.zeros((1, 2)), subcarrier_hz) for transmitter in transmitters]


def timed_by_mean_delay(h: np.ndarray) -> np.ndarray:
    """The receiver knows no absolute time, so it takes the mean slope out of each block's phase."""
    step_rad = np.angle(np.sum(h[..., :-1].conj() * h[..., 1:], axis=-1, keepdims=True))
    return h * np.exp(-1j * step_rad * np.arange(h.shape[-1]))


class CellReceiver(Sensor):
    def __init__(self, outing: Outing[Site]) -> None:
        super().__init__(outing, "nr", RadioSettings(frequency_hz=CARRIER_HZ), 1 / PERIOD_S)
        self._beams = beams(outing.site, outing.visit, SUBCARRIER_HZ)

    def sample(self, ticks: np.ndarray) -> list[Chunk]:
        t = ticks / self.rate_hz
        pose = self.path.pose(t)
        h = np.array([beam.channel(t, pose)[..., 0] for beam in self._beams]).swapaxes(0, 1)  # (n, beams, 60)
        phase, luck = np.moveaxis(self.uniform.random((*h.shape[:2], 2)), 2, 0)
        normals = self.normal.standard_normal((*h.shape[:2], 2 + 2 * len(SUBCARRIER_HZ)))

        cycles = phase[..., None] + normals[..., :1] * TIMING_ERROR_S * SUBCARRIER_HZ
        gain = 10 ** (normals[..., 1:2] * GAIN_ERROR_DB / 20)
        h = timed_by_mean_delay(h) * gain * np.exp(2j * np.pi * cycles)
        power_mw = np.mean(np.abs(h) ** 2, axis=2, keepdims=True)
        h += np.sqrt(10 ** (NOISE_DBM / 10) + DISTORTION**2 * power_mw) * complex_noise(
            normals[..., 2:], h.shape
        )

        heard = (luck > LOSS) & (power_mw[..., 0] > 10 ** ((NOISE_DBM + MIN_SNR_DB) / 10))
        frames = [
            encode(f"pci{PCI}-beam{beam}", t[rows], h[rows, beam, :, None, None], SUBCARRIER_HZ)
            for beam, rows in enumerate(heard.T)
            if rows.any()
        ]
        return [Chunk(float(t[heard.any(axis=1)][-1]), b"".join(frames))] if frames else []
