"""Gathering readings into scans, and scans into a pool."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from firmware_bridge.readings import Rssi

SCAN_S = 6.0  # a scan visits the channels in turn, so its readings come over as long as this
MIN_REPEATS = 3  # so many strengths, all exactly as in the scan before, come from a cache
MAX_ACCESS_POINTS = 1024  # in a scan or a map
CHANGE_SIGMAS, OUTLIER_SIGMAS = 4.0, 4.0
STRANGERS_ELSEWHERE = 2  # a scan from another place may hear this many new access points for each old one


@dataclass
class Scan:
    start_t: float = -math.inf
    end_t: float = -math.inf
    dbm: dict[int, float] = field(default_factory=dict)  # by address

    def has_room_for(self, t: float, addresses: list[int]) -> bool:
        is_new = self.dbm.keys().isdisjoint(addresses)
        return is_new and abs(t - self.start_t) <= SCAN_S and len(self.dbm) < MAX_ACCESS_POINTS

    def repeats(self, earlier: "Scan") -> bool:
        return len(self.dbm) >= MIN_REPEATS and self.dbm.items() <= earlier.dbm.items()


def extend(scan: Scan, rssi: Rssi) -> Iterator[Scan]:
    """Add the readings to the scan in progress, and yield each scan that they begin."""
    cuts = [0, *(np.flatnonzero(np.diff(rssi.t)) + 1).tolist(), len(rssi)]
    times, addresses, dbm = rssi.t.tolist(), rssi.address.tolist(), rssi.dbm.tolist()
    for start, end in pairwise(cuts):
        if not scan.has_room_for(times[start], addresses[start:end]):
            scan = Scan(times[start])
            yield scan
        scan.dbm.update(zip(addresses[start:end], dbm[start:end], strict=True))
        scan.end_t = times[start]


def scan_ends(rssi: Rssi) -> np.ndarray:
    return np.array([scan.end_t for scan in list(extend(Scan(), rssi))])


class Pool:
    """The mean strength of each mapped access point over some scans."""

    def __init__(self, sums: np.ndarray, counts: np.ndarray, strangers: float = 0.0) -> None:
        self.sums, self.counts = sums, counts
        self.strangers = strangers  # readings of access points that the map lacks

    @classmethod
    def empty(cls, size: int) -> "Pool":
        return cls(np.zeros(size), np.zeros(size))

    def __add__(self, other: "Pool") -> "Pool":
        return Pool(self.sums + other.sums, self.counts + other.counts, self.strangers + other.strangers)

    def faded(self, share: float) -> "Pool":
        return Pool(share * self.sums, share * self.counts, share * self.strangers)

    @property
    def size(self) -> float:
        return float(self.counts.sum() + self.strangers)

    def differs_from(self, earlier: "Pool", noise_db: float) -> bool:
        """Whether this scan is from another place: its strengths differ, or mostly its access points do."""
        both = (self.counts > 0) & (earlier.counts > 0)
        counts, earlier_counts, shared = self.counts[both], earlier.counts[both], int(both.sum())
        if self.size - shared > STRANGERS_ELSEWHERE * (shared + 1) and earlier.counts.any():
            return True
        difference = self.sums[both] / counts - earlier.sums[both] / earlier_counts
        squared = difference**2 / (noise_db**2 * (1 / counts + 1 / earlier_counts))
        excess = np.minimum(squared, OUTLIER_SIGMAS**2).sum() - shared
        return bool(excess > CHANGE_SIGMAS * math.sqrt(2 * shared))
