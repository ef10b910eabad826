"""Bytes to readings, for any `Format`."""

from collections import Counter
from collections.abc import Callable
from functools import partial

import numpy as np
from numba import njit

from firmware_bridge.device import Chunk
from firmware_bridge.devices.packets.links import Links, LinkSettings
from firmware_bridge.devices.packets.table import (
    ADDRESS,
    FAULT,
    FAULTS,
    GOOD,
    LAYOUT,
    Format,
    Read,
    alike,
    read_with,
)
from firmware_bridge.readings import Csi, Reading


class PacketDecoder:
    """Gives one `Csi` for each link and layout in a chunk. A record may be split between chunks."""

    def __init__(self, form: Format, settings: LinkSettings) -> None:
        self.dropped: Counter[str] = Counter()
        self._format = form
        in_steps = partial(read_with.py_func, form.index, form.unpack)
        self._read: Callable[[bytes, float], Read] = form.read or in_steps
        self._links = Links(settings)
        self._mount = settings.mount
        self._tail = b""

    def decode(self, chunk: Chunk) -> list[Reading]:
        data, form, links = self._tail + chunk.data, self._format, self._links
        used, t, address, layout, h, table = self._read(data, chunk.t)
        self._tail = data[used:]
        if h is None:
            assert table is not None
            buffer = np.frombuffer(data, np.uint8)
            return [
                self._reading(name, layout, t[rows], form.unpack(buffer, table.take(rows, axis=0)))
                for (name, layout), rows in sort_by_link(table, links, self.dropped).items()
            ]
        if (name := links.hear(address, len(t))) is None:
            self.dropped[links.why_dropped(address)] += len(t)
            return []
        return [self._reading(name, layout, t, h)]

    def _reading(self, name: str, layout: int, t: np.ndarray, h: np.ndarray) -> Csi:
        return Csi(t=t, name=name, mount=self._mount, h=h, subcarrier_hz=self._format.subcarrier_hz(layout))


def sort_by_link(table: np.ndarray, links: Links, dropped: Counter[str]) -> dict[tuple[str, int], np.ndarray]:
    """The numbers of the good rows of each link and layout. All other rows are counted as dropped."""
    order, groups = np.empty(len(table), np.int64), np.empty((len(table), 5), np.int64)
    senders: dict[int, list[tuple[int, np.ndarray]]] = {}
    heard: dict[int, int] = {}
    for fault, layout, address, first, end in sorted(groups[: _group(table, order, groups)].tolist()):
        if fault == GOOD:
            senders.setdefault(address, []).append((layout, order[first:end]))
            heard[address] = heard.get(address, 0) + end - first
        else:
            dropped[FAULTS[fault]] += end - first
    busiest_first = sorted(zip(heard.values(), heard, strict=True), reverse=True)
    for count, address in busiest_first:
        links.hear(address, count)
    found: dict[tuple[str, int], np.ndarray] = {}
    for count, address in busiest_first:
        if (name := links.name(address)) is None:
            dropped[links.why_dropped(address)] += count
            continue
        for layout, rows in senders[address]:  # an only link also takes the records with no address
            found[name, layout] = np.union1d(found[name, layout], rows) if (name, layout) in found else rows
    return found


@njit(cache=True)
def _group(table: np.ndarray, order: np.ndarray, groups: np.ndarray) -> int:
    """Put the numbers of like rows side by side in `order`, and return how many groups that makes.

    Each gets a row of `groups`: its fault, layout and address, and where in `order` it starts and ends.
    """
    count = end = 0
    for first in range(len(table)):
        known = False
        for group in range(count):
            known |= alike(table, first, order[groups[group, 3]])
        if known:
            continue
        groups[count, 0], groups[count, 1] = table[first, FAULT], table[first, LAYOUT]
        groups[count, 2], groups[count, 3] = table[first, ADDRESS], end
        for row in range(first, len(table)):
            if alike(table, first, row):
                order[end] = row
                end += 1
        groups[count, 4] = end
        count += 1
    return count
