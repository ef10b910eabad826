"""Which CSI a bundle expects, and sorting packets into it."""

from collections import Counter, defaultdict
from functools import lru_cache
from typing import NamedTuple

import msgspec
import numba
import numpy as np

from firmware_bridge.errors import UserError
from firmware_bridge.readings import AT_ORIGIN, Csi, Mount
from models.recording import Recording

# A link's rarer packet shapes are left out.
MIN_SHAPE_SHARE = 0.15
# Cards drop an antenna or a stream now and then. Only this many such packets in a row are a wrong set-up.
MAX_MISFITS = 25
MAX_LINKS = 1024
MIN_RATE_HZ = 0.2
ALL = slice(None)


class Shape(NamedTuple):
    subcarriers: int
    span_hz: float
    antennas: tuple[int, ...]
    streams: int

    def __str__(self) -> str:
        antennas = "".join(chr(ord("A") + antenna) for antenna in self.antennas)
        return (
            f"{self.subcarriers} subcarriers over {self.span_hz / 1e6:.1f} MHz, "
            f"antennas {antennas}, {self.streams} stream{'s' * (self.streams > 1)}"
        )


class Link(msgspec.Struct, frozen=True):
    """One transmitter's packets of one shape. A channel looks different through another number of streams."""

    name: str
    shape: Shape
    rate_hz: float
    mount: Mount = AT_ORIGIN

    @property
    def chains(self) -> int:
        return len(self.shape.antennas) * self.shape.streams


def packets_by_shape(reading: Csi) -> dict[Shape, np.ndarray | slice]:
    packets, subcarriers, antennas, _ = reading.h.shape
    streams = np.empty((packets, antennas), np.uint8)
    _count_streams(np.ascontiguousarray(reading.h), streams)
    span_hz, patterns = (
        round(reading.subcarrier_hz.item(-1) - reading.subcarrier_hz.item(0)),
        streams.tobytes(),
    )
    if patterns == patterns[:antennas] * packets:
        return {_shape(subcarriers, span_hz, patterns[:antennas]): ALL}
    rows: dict[Shape, np.ndarray] = defaultdict(lambda: np.zeros(len(reading), bool))
    for pattern in np.unique(streams, axis=0):
        rows[_shape(subcarriers, span_hz, pattern.tobytes())] |= (streams == pattern).all(axis=1)
    return dict(rows)


@numba.njit(cache=True)
def _count_streams(h: np.ndarray, heard: np.ndarray) -> None:
    """For each packet and antenna, the number of the last stream that is not all zero, counted from 1."""
    packets, subcarriers, antennas, streams = h.shape
    for n in range(packets):
        for antenna in range(antennas):
            heard[n, antenna] = 0
            for stream in range(streams):
                for k in range(subcarriers):
                    if h[n, k, antenna, stream] != 0:
                        heard[n, antenna] = stream + 1
                        break


@lru_cache(maxsize=256)
def _shape(subcarriers: int, span_hz: int, streams: bytes) -> Shape:
    return Shape(subcarriers, span_hz, tuple(n for n, count in enumerate(streams) if count), max(streams))


def find_links(recordings: list[Recording]) -> list[Link]:
    """The links of a survey, by name, and those with more antennas first."""
    counts: dict[str, Counter[Shape]] = defaultdict(Counter)
    rates, mounts = defaultdict(list), {}
    for reading in (reading for take in recordings for reading in take.of(Csi)):
        mounts[reading.name] = reading.mount
        for shape, rows in packets_by_shape(reading).items():
            t = reading.t[rows]
            counts[reading.name][shape] += len(t)
            if t[-1] > t[0]:
                rates[reading.name, shape].append((len(t) - 1) / (t[-1] - t[0]))
    if len(counts) > MAX_LINKS:
        raise UserError(
            f"The survey has {len(counts)} CSI links, and a bundle holds {MAX_LINKS}. Leave some out."
        )
    return [
        Link(name, shape, max(float(np.median(rates[name, shape] or [0])), MIN_RATE_HZ), mounts[name])
        for name in sorted(counts)
        for shape, count in sorted(counts[name].items(), key=lambda item: -len(item[0].antennas))
        if count >= min(MIN_SHAPE_SHARE * counts[name].total(), max(counts[name].values()))
    ]


def describe(links: list[Link]) -> dict[str, str]:
    shapes = defaultdict(list)
    for link in links:
        shapes[link.name].append(str(link.shape))
    return {name: " or ".join(own) for name, own in shapes.items()}


class LinkSorter:
    def __init__(self, links: list[Link]) -> None:
        self._links = links
        self._names = describe(links)
        self._misfits: Counter[str] = Counter()
        self._link_for = lru_cache(maxsize=2 * MAX_LINKS)(self._find_link)

    def sort(self, reading: Csi) -> list[tuple[int, np.ndarray, np.ndarray]]:
        """(link's index, times, h) for each link that has packets here; h has that link's chains only."""
        name = self._own_name(reading.name)
        chosen: dict[int, np.ndarray | slice] = {}
        shapes = packets_by_shape(reading)
        for shape, rows in shapes.items():
            index = self._link_for(name, shape)
            if index is not None:
                chosen[index] = np.logical_or(chosen[index], rows) if index in chosen else rows  # type: ignore[arg-type]
        self._misfits[name] = 0 if chosen else self._misfits[name] + len(reading)
        if self._misfits[name] >= MAX_MISFITS:
            link = f" from {name!r}" if name else ""
            raise UserError(
                f"The bundle expects CSI{link} with {self._names[name]}, but gets {next(iter(shapes))}."
            )
        return [(n, reading.t[rows], self._chains(n, reading.h[rows])) for n, rows in chosen.items()]

    def _own_name(self, name: str) -> str:
        if name in self._names:
            return name
        if not name and len(self._names) == 1:
            return next(iter(self._names))
        expected = ", ".join(repr(own) if own else "one without a name" for own in self._names)
        fed = f"the link {name!r}" if name else "a link without a name"
        raise UserError(
            f"The bundle expects the CSI links {expected}, but gets {fed}. Name them as in the survey."
        )

    def _find_link(self, name: str, shape: Shape) -> int | None:
        for index, link in enumerate(self._links):
            same_signal = link.name == name and link.shape._replace(antennas=shape.antennas) == shape
            if same_signal and set(link.shape.antennas) <= set(shape.antennas):
                return index
        return None

    def _chains(self, index: int, h: np.ndarray) -> np.ndarray:
        shape = self._links[index].shape
        if len(shape.antennas) < h.shape[2]:
            h = h.take(shape.antennas, axis=2)
        return h[..., : shape.streams] if shape.streams < h.shape[3] else h


def packets_of(take: Recording, links: list[Link]) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """A whole take's times and h, by link. Whatever fits no link is left out."""
    sorter, packets = LinkSorter(links), {}
    for reading in take.of(Csi):
        try:
            packets.update({index: (t, h) for index, t, h in sorter.sort(reading)})
        except UserError:
            continue
    return packets
