"""The kNN baseline's features: each access point's strength, averaged over the last two seconds."""

import math
from itertools import pairwise

import numba
import numpy as np

from firmware_bridge.readings import Rssi
from models.recording import Recording
from models.senses.radio.addresses import Transmitters
from models.senses.sense import SenseModel

WINDOW_S = 2.0
SCAN_S = 6.0  # a scan visits the channels in turn, so its readings come over as long as this
UNHEARD_DBM = -95.0


def all_strengths(take: Recording) -> Rssi:
    """Those of every source, such as Wi-Fi and beacons, in time order."""
    joined = Rssi.join(take.of(Rssi))
    return joined[np.argsort(joined.t, kind="stable")]


def scan_ends(rssi: Rssi) -> np.ndarray:
    """A scan ends when a transmitter is heard again, or when it has lasted too long."""
    cuts = [0, *(np.flatnonzero(np.diff(rssi.t)) + 1).tolist(), len(rssi)]
    times, addresses = rssi.t.tolist(), rssi.address.tolist()
    ends: list[float] = []
    heard, start_t = set[int](), -math.inf
    for start, end in pairwise(cuts):
        if times[start] - start_t > SCAN_S or not heard.isdisjoint(addresses[start:end]):
            heard, start_t = set(), times[start]
            ends.append(start_t)
        heard.update(addresses[start:end])
        ends[-1] = times[start]
    return np.array(ends)


def fingerprints(model: SenseModel, take: Recording) -> tuple[np.ndarray, np.ndarray]:
    transmitters = Transmitters(model)
    if not take.of(Rssi):
        return np.empty(0), np.empty((0, len(transmitters)))
    rssi = all_strengths(take)
    times = scan_ends(rssi)
    return times, _means(rssi.t, transmitters.columns(rssi.address), rssi.dbm, times, len(transmitters))


@numba.njit(cache=True)
def _means(t: np.ndarray, columns: np.ndarray, dbm: np.ndarray, times: np.ndarray, width: int) -> np.ndarray:
    """A transmitter that the window missed keeps its newest strength, if that is of this scan."""
    rows = np.full((len(times), width), UNHEARD_DBM, np.float32)
    for row, now in enumerate(times):
        counts = np.zeros(width)
        for n in range(np.searchsorted(t, now, side="right") - 1, np.searchsorted(t, now - SCAN_S) - 1, -1):
            column = columns[n]
            if column >= 0 and (t[n] >= now - WINDOW_S or not counts[column]):
                counts[column] += 1
                rows[row, column] += (dbm[n] - rows[row, column]) / counts[column]
    return rows
