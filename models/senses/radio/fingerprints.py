"""The kNN baseline's features: each access point's strength, averaged over the last two seconds."""

import math
from itertools import pairwise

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
    columns = transmitters.columns(rssi.address)
    times = scan_ends(rssi)
    rows = np.full((len(times), len(transmitters)), UNHEARD_DBM, np.float32)
    for column in np.unique(columns[columns >= 0]):
        t, dbm = rssi.t[columns == column], rssi.dbm[columns == column]
        end, sums = t.searchsorted(times, side="right"), np.append(0, np.cumsum(dbm))
        is_fresh = (end > 0) & (times - t[end - 1] <= SCAN_S)
        start, end = np.minimum(t.searchsorted(times - WINDOW_S), end - 1)[is_fresh], end[is_fresh]
        rows[is_fresh, column] = (sums[end] - sums[start]) / (end - start)
    return times, rows
