"""Wi-Fi receivers: CSI from three transmitters, and scans of the access points."""

from abc import abstractmethod
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType

import msgspec
import numpy as np

from firmware_bridge.device import Chunk, Settings
from firmware_bridge.kinds import device_of
from firmware_bridge.logs.tables import table_chunk
from firmware_bridge.simulator.radio import Link, Transmitter, spread_over
from firmware_bridge.simulator.sensor import Outing, Sensor, complex_noise
from firmware_bridge.simulator.site import Site

TRANSMITTERS = ("00:16:ea:00:00:01", "00:16:ea:00:00:02", "00:16:ea:00:00:03")
PACKETS_HZ = 100.0  # of all transmitters together
CARRIER_HZ, LOW_BAND_HZ = 5.32e9, 2.437e9
POWER_DBM, NOISE_DBM = 12.0, -92.0
DISTORTION = 0.03  # noise that grows with the signal, as a share of its amplitude
MIN_SNR_DB = 4.0
LOSS = 0.02  # to collisions
MAX_BACKOFF_S = 1e-3
TIMING_ERROR_S, GAIN_ERROR_DB = 30e-9, 0.5  # of each packet
DAILY_POWER_ERROR_DB = 0.7
CHAIN_GAIN_DB, FILTER_DROOP = 1.0, 0.25  # fixed faults of each receive chain

ONE_ANTENNA_M = np.zeros((1, 2))
# kind -> its antennas in the body frame, and its band
RECEIVERS = {
    "intel5300": (np.array([[0.0, 0.028], [0.024, -0.014], [-0.024, -0.014]]), CARRIER_HZ),
    "feitcsi": (np.array([[0.0, 0.014], [0.0, -0.014]]), CARRIER_HZ),
    "nexmon": (ONE_ANTENNA_M, CARRIER_HZ),
    "esp32": (ONE_ANTENNA_M, LOW_BAND_HZ),
}

SCANS_HZ = 0.5
MIN_ACCESS_POINTS, M2_PER_ACCESS_POINT = 4, 50.0
FIRST_ACCESS_POINT = 0x02_00_00_00_00_01
BEACON_SUBCARRIER_HZ = np.linspace(-8e6, 8e6, 9)
RSSI_ERROR_DB, WEAKEST_DBM, MISSED_BEACONS = 2.0, -88.0, 0.08


def encoder_of(kind: str) -> ModuleType:
    return import_module(f"firmware_bridge.devices.{kind}.encode")


class CsiCard(Sensor):
    """A card in monitor mode: what it makes of the channels that packets come through."""

    def __init__(self, outing: Outing, kind: str, addresses: Sequence[str], rate_hz: float) -> None:
        prefix = "" if kind == "intel5300" else f"{kind}-"  # two cards must not share the names of links
        names = {address: f"{prefix}tx{number}" for number, address in enumerate(addresses, 1)}
        super().__init__(outing, kind, msgspec.convert({"links": names}, device_of(kind).settings), rate_hz)
        self._addresses = addresses
        self._encoder = encoder_of(kind)
        self._subcarrier_hz = self._encoder.subcarrier_hz()
        antennas = len(RECEIVERS[kind][0])
        gain_db, phase = outing.hardware("chains", kind).normal(0, [[CHAIN_GAIN_DB], [np.pi]], (2, antennas))
        droop = 1 - FILTER_DROOP * (self._subcarrier_hz / self._subcarrier_hz[-1]) ** 4
        self._chains = np.outer(droop, 10 ** (gain_db / 20) * np.exp(1j * phase))

    def _received(
        self, t: np.ndarray, h: np.ndarray, sender: np.ndarray, sequence: np.ndarray, chance: np.ndarray
    ) -> list[Chunk]:
        """Those of n packets that are heard, with the card's faults. `chance` is (2, n) uniform numbers."""
        phase, luck = chance
        normals = self.normal.standard_normal((len(t), 2 + 2 * self._chains.size))
        cycles = phase[:, None] + normals[:, :1] * TIMING_ERROR_S * self._subcarrier_hz
        h *= (10 ** (normals[:, 1:2] * GAIN_ERROR_DB / 20) * np.exp(2j * np.pi * cycles))[..., None]
        power_mw = np.mean(np.abs(h) ** 2, axis=1, keepdims=True)
        h += np.sqrt(10 ** (NOISE_DBM / 10) + DISTORTION**2 * power_mw) * complex_noise(
            normals[:, 2:], h.shape
        )
        h *= self._chains

        heard = np.flatnonzero(
            (luck > LOSS) & (power_mw.sum(axis=(1, 2)) > 10 ** ((NOISE_DBM + MIN_SNR_DB) / 10))
        )
        packets = [
            self._encoder.encode(
                h[row, ..., None], round(t[row] * 1e6), int(sequence[row]), self._addresses[sender[row]]
            )
            for row in heard
        ]
        return [Chunk(float(t[heard[-1]]), b"".join(packets))] if packets else []


class CsiReceiver(CsiCard):
    """A card in the offices, whose transmitters take turns."""

    def __init__(self, outing: Outing[Site], kind: str) -> None:
        super().__init__(outing, kind, TRANSMITTERS, PACKETS_HZ)
        antennas_m, carrier_hz = RECEIVERS[kind]
        site, visit = outing.site, outing.visit
        powers_dbm = site.rng("power", visit).normal(POWER_DBM, DAILY_POWER_ERROR_DB, len(TRANSMITTERS))
        places = site.transmitters(spread_over(site, len(TRANSMITTERS), "csi"), visit)
        self._links = [
            Link(site, visit, Transmitter(x, y, carrier_hz, power_dbm), antennas_m, self._subcarrier_hz)
            for (x, y), power_dbm in zip(places, powers_dbm, strict=True)
        ]

    def sample(self, ticks: np.ndarray) -> list[Chunk]:
        chance = self.uniform.random((len(ticks), 3)).T
        t = np.maximum(ticks / self.rate_hz - chance[0] * MAX_BACKOFF_S, 0)
        pose, sender = self.path.pose(t), ticks % len(self._links)
        h = np.empty((len(t), *self._chains.shape), complex)
        for index, link in enumerate(self._links):
            h[sender == index] = link.channel(t[sender == index], pose[sender == index])
        return self._received(t, h, sender, ticks, chance[1:])


class Scanner(Sensor):
    """One beacon from each access point in a scan, in whole dBm."""

    def __init__(self, outing: Outing) -> None:
        super().__init__(outing, "rssi", Settings(), SCANS_HZ)

    @abstractmethod
    def _power_mw(self, t: np.ndarray) -> np.ndarray:
        """(n, access points) received at n times."""

    def sample(self, ticks: np.ndarray) -> list[Chunk]:
        t = ticks / self.rate_hz
        power_mw = self._power_mw(t)
        dbm = np.round(10 * np.log10(power_mw) + self.normal.normal(0, RSSI_ERROR_DB, power_mw.shape))
        heard = (dbm >= WEAKEST_DBM) & (self.uniform.random(dbm.shape) > MISSED_BEACONS)
        addresses = FIRST_ACCESS_POINT + np.arange(dbm.shape[1])
        return [
            table_chunk(t=np.full(found.sum(), when), address=addresses[found], dbm=levels[found])
            for when, levels, found in zip(t, dbm, heard, strict=True)
            if found.any()
        ]


class OfficeScanner(Scanner):
    def __init__(self, outing: Outing[Site]) -> None:
        super().__init__(outing)
        site = outing.site
        count = max(MIN_ACCESS_POINTS, round(site.area_m2 / M2_PER_ACCESS_POINT))
        self._links = [
            Link(
                site,
                outing.visit,
                Transmitter(x, y, LOW_BAND_HZ, POWER_DBM),
                ONE_ANTENNA_M,
                BEACON_SUBCARRIER_HZ,
            )
            for x, y in site.transmitters(spread_over(site, count, "access points"), outing.visit)
        ]

    def _power_mw(self, t: np.ndarray) -> np.ndarray:
        pose = self.path.pose(t)
        return np.column_stack(
            [np.mean(np.abs(link.channel(t, pose)) ** 2, axis=(1, 2)) for link in self._links]
        )
