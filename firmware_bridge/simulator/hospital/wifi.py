"""Wi-Fi receivers in the hospital."""

import numpy as np

from firmware_bridge.device import Chunk
from firmware_bridge.simulator import wifi
from firmware_bridge.simulator.hospital.airwaves import Airwaves, Network
from firmware_bridge.simulator.hospital.journey import Errand
from firmware_bridge.simulator.hospital.people import Crowd

M2_PER_TRANSMITTER, M2_PER_ACCESS_POINT = 350.0, 150.0
USUALLY_HEARD = 10  # transmitters, which between them send `wifi.PACKETS_HZ`
BATCH_S = 0.5  # who is in range is decided once for each batch of packets
BEACON_POWER_DBM = -1.0  # gives the levels that phones record in real buildings


class HospitalCard(wifi.CsiCard):
    """Every transmitter sends at one rate, so the card hears more packets where more are in range."""

    first_s = BATCH_S - 1e-6  # a sample is the batch that ends then

    def __init__(self, errand: Errand, crowd: Crowd, kind: str) -> None:
        antennas_m, carrier_hz = wifi.RECEIVERS[kind]
        weakest_dbm = wifi.NOISE_DBM + wifi.MIN_SNR_DB - 10 * np.log10(len(antennas_m))
        network = Network(
            "csi",
            M2_PER_TRANSMITTER,
            wifi.POWER_DBM,
            weakest_dbm,
            carrier_hz,
            wifi.encoder_of(kind).subcarrier_hz(),
            antennas_m,
        )
        self._airwaves = Airwaves(errand, crowd, network)
        count = len(self._airwaves.places)
        addresses = [f"00:16:ea:00:{n >> 8:02x}:{n & 255:02x}" for n in range(1, count + 1)]
        super().__init__(errand, kind, addresses, 1 / BATCH_S)
        self._each = round(wifi.PACKETS_HZ * BATCH_S / min(count, USUALLY_HEARD))
        turns = np.arange(self._each) + self.uniform.uniform(0.05, 0.95, (count, 1))
        self._schedule_s = turns * BATCH_S / self._each  # by transmitter, from a batch's start

    def sample(self, ticks: np.ndarray) -> list[Chunk]:
        return [chunk for tick in ticks.tolist() for chunk in self._batch(tick)]

    def _batch(self, tick: int) -> list[Chunk]:
        t = (
            tick * BATCH_S
            + self._schedule_s
            - self.uniform.uniform(0, wifi.MAX_BACKOFF_S, self._schedule_s.shape)
        )
        channels = dict(self._airwaves.channels(t))
        if not channels:
            return []
        senders, h = list(channels), np.concatenate(list(channels.values()))
        order = np.argsort(t[senders], axis=None)
        rank, turn = np.divmod(order, self._each)
        sender = np.take(senders, rank)
        return self._received(
            t[sender, turn], h[order], sender, tick * self._each + turn, self.uniform.random((2, len(h)))
        )


class HospitalScanner(wifi.Scanner):
    def __init__(self, errand: Errand, crowd: Crowd) -> None:
        super().__init__(errand)
        network = Network(
            "access points",
            M2_PER_ACCESS_POINT,
            BEACON_POWER_DBM,
            wifi.WEAKEST_DBM,
            wifi.LOW_BAND_HZ,
            wifi.BEACON_SUBCARRIER_HZ,
            wifi.ONE_ANTENNA_M,
        )
        self._airwaves = Airwaves(errand, crowd, network)

    def _power_mw(self, t: np.ndarray) -> np.ndarray:
        power_mw = np.full((len(t), len(self._airwaves.places)), 1e-30)
        for scan, when in zip(power_mw, t, strict=True):
            for sender, h in self._airwaves.channels(np.full((len(scan), 1), when)):
                scan[sender] = np.mean(np.abs(h) ** 2)
        return power_mw
