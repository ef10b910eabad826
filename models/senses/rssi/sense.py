"""The signal-strength sense, for anything from several scans a second to one a minute."""

import math
from dataclasses import replace

import numpy as np

from firmware_bridge.readings import AT_ORIGIN, Odometry, Reading, Rssi
from models.senses.rssi.addresses import UNKNOWN, AccessPoints
from models.senses.rssi.scans import SCAN_S, Pool, Scan, extend
from models.senses.rssi.signal_map import SignalMap
from models.senses.sense import Evidence, Focus, Sense, SenseModel
from models.senses.travel import Travel

# The map's errors are alike over this distance, so it takes that much travel to make one independent scan.
INDEPENDENT_M = 0.25
SHORTEST_WAIT_S = 0.9  # faster scans are averaged
POOL_MEMORY_S = 120.0
TELLING_M = 3.0  # a body that moves this far sees the strengths change
MISSED_SCANS = 3  # before the sense counts as silent
LONGEST_SCAN_PERIOD_S = 120.0


class RssiSense(Sense):
    sensors = ("rssi",)
    reads = (Rssi, Odometry)

    def __init__(self, model: SenseModel) -> None:
        self._map, self._access_points = SignalMap(model), AccessPoints(model)
        self._settings = self._map.settings
        self._travel, self._mount = Travel(self._settings.usual_speed), AT_ORIGIN
        self._before, self._scan = Scan(), Scan()
        self._is_news, self._spoke_t = False, -math.inf
        self._expect_scans(self._settings.scan_period_s)
        self._nothing = Pool.empty(len(self._access_points))
        # For a standing body. The scan in progress may still grow, so it joins only when the next one begins.
        self._pool, self._pool_t, self._moved_t = self._nothing, math.inf, -math.inf
        # For a moving body: what has not been multiplied in yet, and which of the scan in progress has.
        self._unspoken, self._unspoken_t, self._spoken = self._nothing, list[float](), set[int]()

    def hear(self, reading: Reading) -> None:
        if isinstance(reading, Odometry):
            self._travel.hear(reading)
            return
        assert isinstance(reading, Rssi)
        for scan in extend(self._scan, reading):
            if self._scan.dbm:
                self._finish_scan(min(abs(scan.start_t - self._scan.start_t), LONGEST_SCAN_PERIOD_S))
            self._before, self._scan, self._spoken = self._scan, scan, set()
        self._is_news, self._mount = True, reading.mount

    def has_changed(self) -> bool | None:
        """Rare scans cannot follow a walk. Then it does not vote, and each new place starts a new pool."""
        can_follow = self._settings.surveyed_moving and self._period_s <= SCAN_S
        if not self._is_news or not can_follow or self._is_cached:
            return None
        if self._as_pool(self._scan.dbm).differs_from(self._pool, self._settings.noise_db):
            return True
        return False if (self._scan.end_t - self._pool_t) * self._settings.usual_speed >= TELLING_M else None

    def empty_pool(self) -> None:
        self._pool, self._pool_t = self._nothing, math.inf
        if not self._is_news:
            self._moved_t = self._scan.end_t

    def observe(self, standing: bool, focus: Focus | None) -> Evidence | None:
        t, is_news, self._is_news = self._scan.end_t, self._is_news, False
        if not is_news or max(self._period_s, abs(t - self._spoke_t)) < SHORTEST_WAIT_S:
            return None
        self._travel.pass_time(t, standing)
        evidence = self._standing(t) if standing else self._moving(t)
        if evidence:
            self._unspoken, self._unspoken_t, self._spoke_t = self._nothing, [], t
        return evidence

    def _standing(self, t: float) -> Evidence:
        newest = self._as_pool(self._scan.dbm)
        if newest.differs_from(self._pool, self._settings.noise_db):
            self._pool, self._travel.metres = self._nothing, math.inf
        is_counted = self._is_cached and self._pool.counts.any()
        pool, share = self._pool if is_counted else self._pool + newest, self._travel.share_of(INDEPENDENT_M)
        return replace(self._map.evidence(t, pool, scatter=1.0), share=share, mount=self._mount)

    def _moving(self, t: float) -> Evidence | None:
        pool, times = self._unspoken + self._unspoken_part(), [*self._unspoken_t, t]
        # A few strengths would say little, since an unknown gain explains them away.
        if self._is_cached or 2 * pool.size < len(self._before.dbm):
            return None
        share, self._travel.metres, self._spoken = (
            self._travel.share_of(INDEPENDENT_M),
            0.0,
            set(self._scan.dbm),
        )
        evidence = self._map.evidence(sum(times) / len(times), pool, scatter=share)
        return replace(evidence, share=share, mount=self._mount)

    @property
    def _is_cached(self) -> bool:
        return self._scan.repeats(self._before)

    def _finish_scan(self, period_s: float) -> None:
        # It rises at once and falls slowly, so that the odd extra scan does not make the sense impatient.
        self._expect_scans(max(period_s, (self._period_s + period_s) / 2))
        if self._is_cached:
            return
        scan = self._scan
        if period_s < SHORTEST_WAIT_S and scan.dbm.keys() - self._spoken:
            self._unspoken += self._unspoken_part()
            self._unspoken_t.append(scan.end_t)
        if scan.end_t > self._moved_t:
            self._pool = self._pool.faded(math.exp(-period_s / POOL_MEMORY_S)) + self._as_pool(scan.dbm)
            self._pool_t = min(self._pool_t, scan.end_t)

    def _expect_scans(self, period_s: float) -> None:
        self._period_s, self.stale_after_s = period_s, max(Sense.stale_after_s, MISSED_SCANS * period_s)

    def _unspoken_part(self) -> Pool:
        return self._as_pool({key: dbm for key, dbm in self._scan.dbm.items() if key not in self._spoken})

    def _as_pool(self, dbm: dict[int, float]) -> Pool:
        columns = self._access_points.columns(dbm)
        is_known, pool = columns != UNKNOWN, Pool.empty(len(self._access_points))
        pool.sums[columns[is_known]] = np.array(list(dbm.values()))[is_known]
        pool.counts[columns[is_known]], pool.strangers = 1, len(columns) - is_known.sum()
        return pool
