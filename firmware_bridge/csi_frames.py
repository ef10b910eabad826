"""The CSI frame, a small binary format for finished channel estimates. docs/devices/csi.md has its layout."""

import struct
from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from firmware_bridge.device import MAX_CHUNK_SPAN_S, Chunk, Settings
from firmware_bridge.readings import Csi

MAGIC = b"WCSI"
VERSION = 1
HEADER = struct.Struct("<4sBBHHBB")  # magic, version, name bytes, rows, subcarriers, rx, tx
MAX_ROWS = 65_535
MAX_SUBCARRIERS = 4096
MAX_ANTENNAS = 64
MAX_SECONDS = 1e30  # so that no difference of times overflows


class BadFrame(ValueError):
    """Its message is the reason under which the frame is counted as dropped."""


def encode(link: str, t: np.ndarray, h: np.ndarray, subcarrier_hz: np.ndarray) -> bytes:
    """One frame from times `t` (n) on the sender's clock and channels `h` (n, subcarriers, rx, tx)."""
    name = link.encode()
    if h.ndim != 4 or h.shape[:2] != (len(t), len(subcarrier_hz)):
        raise ValueError(f"h is {h.shape}, not ({len(t)}, {len(subcarrier_hz)}, rx, tx)")
    return b"".join(
        (
            HEADER.pack(MAGIC, VERSION, len(name), *h.shape),
            name,
            np.asarray(subcarrier_hz, "<f4").tobytes(),
            np.asarray(t, "<f8").tobytes(),
            np.asarray(h, "<c8").tobytes(),
        )
    )


def is_supported(subcarriers: int, rx: int, tx: int) -> bool:
    return 2 <= subcarriers <= MAX_SUBCARRIERS and 1 <= rx <= MAX_ANTENNAS and 1 <= tx <= MAX_ANTENNAS


def is_ascending(subcarrier_hz: np.ndarray) -> bool:
    return bool(np.isfinite(subcarrier_hz).all() and (subcarrier_hz[1:] > subcarrier_hz[:-1]).all())


def usable_rows(t: np.ndarray, h: np.ndarray, dropped: Counter[str]) -> np.ndarray:
    """A mask of the rows with a finite time and a power that float32 can hold. The others are counted."""
    with np.errstate(all="ignore"):
        power = np.square(np.abs(h), dtype=np.float32).sum(axis=(1, 2, 3))
        finite = (np.abs(t) < MAX_SECONDS) & np.isfinite(power)
    silent = finite & (power == 0)
    dropped += Counter({"non-finite CSI": int((~finite).sum()), "all-zero CSI": int(silent.sum())})
    return finite & ~silent


def split(data: bytes) -> Iterator[Csi]:
    """The frames that lie end to end in `data`, on their senders' clocks. Raises BadFrame at a bad one."""
    at = 0
    while at < len(data):
        if not data.startswith(MAGIC, at) or len(data) - at < HEADER.size:
            raise BadFrame("not a CSI frame")
        _, version, name_bytes, rows, subcarriers, rx, tx = HEADER.unpack_from(data, at)
        if version != VERSION:
            raise BadFrame("unknown frame version")
        if not is_supported(subcarriers, rx, tx):
            raise BadFrame("unsupported shape")
        name_at = at + HEADER.size
        offsets_at = name_at + name_bytes
        times_at = offsets_at + 4 * subcarriers
        values_at = times_at + 8 * rows
        values = rows * subcarriers * rx * tx
        at = values_at + 8 * values
        if at > len(data):
            raise BadFrame("frame cut short")
        subcarrier_hz = np.frombuffer(data, "<f4", subcarriers, offsets_at)
        if not is_ascending(subcarrier_hz):
            raise BadFrame("subcarriers not ascending")
        yield Csi(
            name=data[name_at:offsets_at].decode(errors="replace"),
            t=np.frombuffer(data, "<f8", rows, times_at),
            h=np.frombuffer(data, "<c8", values, values_at).reshape(rows, subcarriers, rx, tx),
            subcarrier_hz=subcarrier_hz.astype(float),
        )


class FrameDecoder:
    """Frames to one batch of CSI for each link, named `sensor/link`, or whichever of the two is given."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.dropped: Counter[str] = Counter()

    def decode(self, chunk: Chunk) -> list:
        by_source = defaultdict(list)
        try:
            for frame in split(chunk.data):
                by_source[frame.source].append(frame)
        except BadFrame as reason:
            self.dropped[str(reason)] += 1
        links = [link for frames in by_source.values() if len(link := self._clean(Csi.join(frames)))]
        newest = max((float(link.t[-1]) for link in links), default=0.0)
        for link in links:
            link.t = chunk.t - _ages(link.t, newest)
            link.name = "/".join(filter(None, (self.settings.name, link.name)))
            link.mount = self.settings.mount
        return links

    def _clean(self, link: Csi) -> Csi:
        rows = np.flatnonzero(usable_rows(link.t, link.h, self.dropped))
        return link[rows[np.argsort(link.t[rows], kind="stable")]]


def _ages(t: np.ndarray, newest: float) -> np.ndarray:
    """Seconds before the chunk's newest record. A longer step than a chunk can span is a change of clock."""
    steps = np.diff(t, append=newest)
    steps[steps > MAX_CHUNK_SPAN_S] = 0.0
    return np.cumsum(steps[::-1])[::-1]
