"""Signal strengths from whatever scans the machine makes, with a request for one when there is none."""

import logging
import math
import threading
import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from firmware_bridge.device import Chunk
from firmware_bridge.devices.wifi.interfaces import find_interface
from firmware_bridge.devices.wifi.network_manager import request_scan
from firmware_bridge.devices.wifi.nl80211 import AccessPoint, ScanCache
from firmware_bridge.devices.wifi.settings import WifiSettings
from firmware_bridge.errors import UserError
from firmware_bridge.logs.tables import table_chunks
from firmware_bridge.origin import Origin
from firmware_bridge.suspend import SuspendWatch

log = logging.getLogger(__name__)

POLL_S = 1.0
MAX_AGE_S = 5.0  # the kernel keeps an entry for 30 s, in which a laptop can cross the building
SAME_SCAN_S = 4.0  # an access point heard again this soon adds nothing
# For this long after a suspend the adapter may not be ready, so a scan is asked for at each poll.
WAKING_S = 15.0


class Sightings:
    """Picks from the cache what is fresh and has not been passed on."""

    def __init__(self, scan_interval_s: float) -> None:
        self.scanned_at = -math.inf  # by anyone
        self._scan_interval_s = scan_interval_s
        self._passed: dict[int, float] = {}

    def new_in(self, cache: list[AccessPoint], now: float) -> list[tuple[float, int, float | None]]:
        """Rows of time, address and dBm, oldest first."""
        self._passed = {
            key: t for key, t in self._passed.items() if now - t < self._scan_interval_s + MAX_AGE_S
        }
        fresh = {
            entry.address: entry  # of an address listed twice, the newer
            for entry in sorted(cache, key=lambda entry: -entry.age_s)
            if entry.age_s <= MAX_AGE_S
            and now - entry.age_s > self._passed.get(entry.address, -math.inf) + SAME_SCAN_S
        }
        if any(not entry.joined for entry in fresh.values()):
            self.scanned_at = now
        elif any(address in self._passed for address in fresh):
            return []  # alone, the joined access point would look like a scan that heard no other
        self._passed |= {address: now - entry.age_s for address, entry in fresh.items()}
        return sorted((self._passed[address], address, entry.dbm) for address, entry in fresh.items())


class Scanner:
    def __init__(self, settings: WifiSettings) -> None:
        self.dropped: Counter[str] = Counter()
        self._interface, index = find_interface(settings.interface)
        rescan = f"nmcli device wifi rescan ifname {self._interface}"
        self.origin = Origin(self._interface, f"Check that `{rescan}` works for this user.")
        with self._explained():
            self._cache = ScanCache(index)
        self._scan_interval_s = settings.scan_interval_s
        self._sightings = Sightings(settings.scan_interval_s)
        self._chunks: deque[Chunk] = deque()
        self._poll_at = time.monotonic()
        self._asked_at = -math.inf
        self._suspend, self._woke_at = SuspendWatch(), -math.inf
        self._warning = ""

    def read(self, timeout_s: float) -> Chunk | None:
        """A scan lasts longer than a chunk may, so it comes as several."""
        deadline = time.monotonic() + timeout_s
        while not self._chunks:
            time.sleep(max(0.0, min(self._poll_at, deadline) - time.monotonic()))
            if self._poll_at > deadline:
                return None
            self._poll()
        return self._chunks.popleft()

    def close(self) -> None:
        self._cache.close()

    def _poll(self) -> None:
        if self._suspend.slept_s():  # it may have been carried anywhere
            self._sightings, self._woke_at = Sightings(self._scan_interval_s), time.monotonic()
        with self._explained():
            cache = self._cache.access_points()
        now = time.monotonic()
        self._poll_at = now + POLL_S
        if cache and all(entry.dbm is None for entry in cache):
            raise UserError(
                f"The driver of {self._interface} gives no signal strength in dBm. Use another adapter."
            )
        # A driver's ages may leave out the time asleep.
        cache = [entry for entry in cache if now - entry.age_s > self._woke_at - POLL_S]
        if rows := self._sightings.new_in(cache, now):
            t, address, dbm = np.array(rows, float).T
            self._chunks.extend(table_chunks({"t": t, "address": address, "dbm": dbm}))
        is_waking = now - self._woke_at < WAKING_S and self._sightings.scanned_at < self._woke_at
        if is_waking or now - max(self._asked_at, self._sightings.scanned_at) >= self._scan_interval_s:
            self._asked_at = now
            threading.Thread(target=self._ask_for_scan, name="wifi scan", daemon=True).start()

    def _ask_for_scan(self) -> None:
        try:
            request_scan(self._interface)
        except UserError as error:
            if str(error) != self._warning:
                self._warning = str(error)
                log.warning("%s Until then, only the scans of other programs give readings.", error)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UserError(
                f"Cannot read the scans of {self._interface}: {error.strerror or error}. "
                "Check that the adapter is plugged in, and that a service may use AF_NETLINK."
            ) from None
