"""What varies slowly in CSI, and so holds between surveyed routes: which links are heard, and how."""

import math

import msgspec
import numba
import numpy as np

from firmware_bridge.readings import Csi, Reading
from models.senses.csi.links import Link, LinkSorter
from models.senses.radio.sense import Levels, RadioSense
from models.senses.sense import SenseModel
from models.site.prior import Site

# A link's quantities, in dB: its received power, and three measures of its delay spread.
POWER, INCOHERENCE, ROUGHNESS, RIPPLE = range(4)
QUANTITIES = 4
LAG = 2  # subcarriers


@numba.njit(cache=True)
def link_levels(
    link: int, t: np.ndarray, db: np.ndarray, zeros_db: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The columns of `Levels`, from `slow_features`."""
    times, quantity, above_db = np.empty(db.size), np.empty(db.size, np.int64), np.empty(db.size)
    for n in range(db.size):
        packet, own = divmod(n, QUANTITIES)
        times[n], quantity[n] = t[packet], QUANTITIES * link + own
        above_db[n] = max(db[packet, own] - zeros_db[own], 1.0)
    return times, quantity, above_db


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def slow_features(h: np.ndarray) -> np.ndarray:
    """None depends on a packet's phase or timing offsets. The spreads are of the first stream."""
    packets, subcarriers, antennas, _ = h.shape
    features, sizes = np.empty((packets, QUANTITIES)), np.empty(subcarriers)
    for n in range(packets):
        total = incoherence = roughness = ripple = 0.0
        for antenna in range(antennas):
            chain = h[n, :, antenna, 0]
            power, amplitude, steps, correlation = 1e-300, 0.0, 0.0, 0j
            for k in range(subcarriers):
                size = sizes[k] = math.sqrt(np.float64(chain[k].real) ** 2 + np.float64(chain[k].imag) ** 2)
                power, amplitude = power + size * size, amplitude + size
                if k >= LAG:
                    steps += (size - sizes[k - LAG]) ** 2
                    correlation += np.complex128(chain[k]) * np.complex128(chain[k - LAG]).conjugate()
            total += power
            incoherence += 1 - min(abs(correlation) * subcarriers / (max(subcarriers - LAG, 1) * power), 1.0)
            roughness += steps / power
            ripple += 1 - amplitude**2 / (subcarriers * power)
        features[n, POWER] = 10 * math.log10(total / subcarriers)
        for at, value in enumerate((incoherence, roughness, ripple)):
            features[n, 1 + at] = 10 * math.log10(max(value, 0.0) / antennas + 1e-3)
    return features


class LinkSense(RadioSense):
    sensors = ("csi",)
    reads = (Csi,)
    tracking_particles = 300
    least_radius_m = 1.0  # held-out routes share some fading with the survey's, and so make it look finer

    def __init__(self, model: SenseModel, site: Site) -> None:
        super().__init__(model, site)
        links = msgspec.convert(model.settings["links"], list[Link])
        self._sorter, self._zeros_db = LinkSorter(links), model.arrays["zeros_db"].reshape(QUANTITIES)
        if QUANTITIES * len(links) != self._size:
            raise ValueError("its links do not fit its map")

    def levels_of(self, reading: Reading) -> list[Levels]:
        assert isinstance(reading, Csi)
        return [
            Levels(*link_levels(link, t, slow_features(np.ascontiguousarray(h)), self._zeros_db))
            for link, t, h in self._sorter.sort(reading)
        ]
