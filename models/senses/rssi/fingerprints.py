"""The kNN baseline's features: each access point's strength, averaged over the last two seconds."""

import numpy as np

from firmware_bridge.readings import Rssi
from models.recording import Recording
from models.senses.rssi.addresses import UNHEARD_DBM, AccessPoints
from models.senses.rssi.scans import SCAN_S, scan_ends
from models.senses.sense import SenseModel

WINDOW_S = 2.0


def fingerprints(model: SenseModel, take: Recording) -> tuple[np.ndarray, np.ndarray]:
    access_points = AccessPoints(model)
    if not take.of(Rssi):
        return np.empty(0), np.empty((0, len(access_points)))
    rssi = take.of(Rssi)[0]
    columns = access_points.columns(rssi.address.tolist())
    times = scan_ends(rssi)
    rows = np.full((len(times), len(access_points)), UNHEARD_DBM, np.float32)
    for column in np.unique(columns[columns >= 0]):
        t, dbm = rssi.t[columns == column], rssi.dbm[columns == column]
        end, sums = t.searchsorted(times, side="right"), np.append(0, np.cumsum(dbm))
        is_fresh = (end > 0) & (times - t[end - 1] <= SCAN_S)
        start, end = np.minimum(t.searchsorted(times - WINDOW_S), end - 1)[is_fresh], end[is_fresh]
        rows[is_fresh, column] = (sums[end] - sums[start]) / (end - start)
    return times, rows
