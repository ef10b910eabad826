"""Signal strengths of access points and beacons, for anything from many a second to a scan a minute."""

import numpy as np

from firmware_bridge.readings import Reading, Rssi
from models.senses.radio.addresses import Transmitters
from models.senses.radio.sense import Levels, RadioSense
from models.senses.sense import SenseModel
from models.site.prior import Site

ZERO_DBM = -105.0


def scan_levels(transmitters: Transmitters, rssi: Rssi) -> Levels:
    return Levels(rssi.t, transmitters.columns(rssi.address), np.maximum(rssi.dbm - ZERO_DBM, 1.0))


class ScanSense(RadioSense):
    sensors = ("rssi",)
    reads = (Rssi,)
    longest_period_s = 120.0

    def __init__(self, model: SenseModel, site: Site) -> None:
        super().__init__(model, site)
        self._transmitters = Transmitters(model)
        if len(self._transmitters) != self._size:
            raise ValueError("its transmitters do not fit its map")

    def levels_of(self, reading: Reading) -> list[Levels]:
        assert isinstance(reading, Rssi)
        return [scan_levels(self._transmitters, reading)]
