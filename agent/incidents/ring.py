"""The last two minutes, in memory."""

from collections import deque
from dataclasses import dataclass, field

SPAN_S = 120.0
STRETCH_S, FEWEST_STRETCHES = 20.0, 5
CHECKPOINT_SHARE = 0.4  # of the memory; the rest is for readings
TICK_OVERHEAD_BYTES = 150


@dataclass
class Stretch:
    """Ticks that are dropped together, so that a replay can begin at the first."""

    start: float
    checkpoint_bytes: int = 0
    size: int = 0
    # Each tick's journal entry and its chunks' data, both encoded: as objects they would take twice the room.
    ticks: list[tuple[bytes, bytes]] = field(default_factory=list)


class Ring:
    """It holds less than `SPAN_S` only if that would take more than `most_bytes`."""

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._stretches: deque[Stretch] = deque()

    @property
    def size(self) -> int:
        return sum(stretch.size for stretch in self._stretches)

    @property
    def checkpoint_room(self) -> int:
        taken = sum(stretch.checkpoint_bytes for stretch in self._stretches)
        return int(CHECKPOINT_SHARE * self._most_bytes) - taken

    def needs_stretch(self, now: float) -> bool:
        if not self._stretches:
            return True
        newest = self._stretches[-1]
        is_large = newest.size - newest.checkpoint_bytes > self._most_bytes / FEWEST_STRETCHES
        return is_large or now - newest.start >= STRETCH_S

    def begin_stretch(self, now: float) -> Stretch:
        self._stretches.append(stretch := Stretch(now))
        return stretch

    def add(self, entry: bytes, data: bytes) -> None:
        self._stretches[-1].ticks.append((entry, data))
        self._stretches[-1].size += len(entry) + len(data) + TICK_OVERHEAD_BYTES

    def surplus_until(self, now: float) -> float | None:
        """The end of the oldest stretch, if that has to go."""
        if len(self._stretches) < 2:
            return None
        end = self._stretches[1].start
        return end if now - end >= SPAN_S or self.size > self._most_bytes else None

    def drop_oldest(self) -> None:
        self._stretches.popleft()

    def ticks(self) -> list[tuple[bytes, bytes]]:
        return [tick for stretch in self._stretches for tick in stretch.ticks]
