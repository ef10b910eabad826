"""What each sensor has given to a take, and whether that is enough."""

from collections import Counter

from agent.config import Stream
from firmware_bridge.kinds import device_of
from firmware_bridge.readings import Csi, Images, Magnetic, Reading, Rssi

# The least that describes a point, and what it is counted in.
ENOUGH: dict[type[Reading], tuple[int, str]] = {
    Csi: (20, "packets"),
    Magnetic: (10, "readings"),
    Images: (3, "frames"),
    Rssi: (3, "scans"),
}
SLOW_HZ = 0.2  # a sensor that may be slower than this, such as Wi-Fi scans, is worth a long wait


class Tally:
    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self._device = device_of(stream.kind)
        self.is_slow = self._device.min_rate_hz < SLOW_HZ
        self.needed, self.unit = 1, "readings"
        self._longest_gap_s = 0.0
        self._heard_s = 0.0
        self._counts: Counter[str | int] = Counter()  # by link, or by access point

    def hear(self, reading: Reading, now_s: float) -> None:
        if isinstance(reading, self._device.extras):
            return
        self.needed, self.unit = ENOUGH.get(type(reading), (self.needed, self.unit))
        self._longest_gap_s, self._heard_s = self.gap_s(now_s), now_s
        self._counts.update(
            reading.address.tolist() if isinstance(reading, Rssi) else {reading.name: len(reading)}
        )

    def gap_s(self, now_s: float) -> float:
        """The longest silence so far."""
        return max(self._longest_gap_s, now_s - self._heard_s)

    @property
    def count(self) -> int:
        """Of the busiest link. A scan hears each access point once, so the steadiest counts the scans."""
        return max(self._counts.values(), default=0)

    @property
    def has_enough(self) -> bool:
        return self.count >= self.needed

    @property
    def weak_links(self) -> list[str]:
        links = getattr(self.stream.settings, "links", {}).values()
        return [link for link in links if self._counts[link] < self.needed]

    def __str__(self) -> str:
        total = self.count if self.unit == "scans" else self._counts.total()
        return f"{self.stream} {total} {self.unit}"
