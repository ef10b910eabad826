"""The kNN baseline's CSI features: normalised amplitude, averaged over four packets."""

import msgspec
import numpy as np

from models.recording import Recording
from models.senses.csi.features import amplitude_and_power
from models.senses.csi.links import Link, packets_of
from models.senses.sense import SenseModel

WINDOW = 4
PERIOD_S = 0.05


def fingerprints(model: SenseModel, take: Recording) -> tuple[np.ndarray, np.ndarray]:
    links = msgspec.convert(model.settings["links"], list[Link])
    packets = packets_of(take, links)
    if not packets:
        return np.empty(0), np.empty((0, 0))
    first, last = min(t[0] for t, _ in packets.values()), max(t[-1] for t, _ in packets.values())
    times = np.arange(last, first - 1e-9, -max(PERIOD_S, 1 / max(link.rate_hz for link in links)))[::-1]
    columns = []
    for index, link in enumerate(links):
        size = link.shape.subcarriers * link.chains
        if index not in packets:
            columns.append(np.ones((len(times), size), np.float32))
            continue
        t, h = packets[index]
        amplitude, newest = amplitude_and_power(h)[:, :size], np.searchsorted(t, times, side="right") - 1
        columns.append(np.mean([amplitude[np.maximum(newest - age, 0)] for age in range(WINDOW)], axis=0))
    return times, np.hstack(columns)
