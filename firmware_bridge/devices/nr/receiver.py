"""The SSB receiver: finds cells in a stream of IQ, then reads only the samples around each burst."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from firmware_bridge.devices.csi_frames import encode
from firmware_bridge.devices.nr.raster import PERIOD_S, Carrier, Tuning, carriers_in
from firmware_bridge.devices.nr.search import WINDOW_S, search
from firmware_bridge.devices.nr.ssb import Read, Ssb, measure
from firmware_bridge.devices.nr.tape import Tape

MAX_LINKS = 16
LOOK_BACK_S = 0.05  # how long before `end` the next call to `advance` may read
# Waits are counted in periods. All are odd, so that eight looks meet a cell that sends every 160 ms.
SEARCH_WAITS = (1,) * 7 + (9, 25, 57, 121, 249)  # between searches of the whole band; the last repeats
LOOK_FOR_MORE = 51  # between searches of the known carrier for more beams and cells
LOOK_FOR_LOST = 5  # the same, while nothing is heard
MAX_MISSES = 51  # a beam is forgotten after this
GIVE_UP_CARRIER = 151  # of silence, before the whole band is searched again
DRIFT_GAIN, FREQUENCY_GAIN = 0.05, 0.2


@dataclass
class Track:
    """When and where one beam's next SSB is expected."""

    carrier: Carrier
    pci: int
    beam: int
    start: float
    period: float  # in the receiver's samples, so it takes up the drift between the two clocks
    error_hz: float
    misses: int = 0

    @property
    def lost(self) -> bool:
        return self.misses > 1

    def hit(self, ssb: Ssb) -> None:
        self.period += DRIFT_GAIN * (ssb.start - self.start) / (self.misses + 1)
        self.start = ssb.start + self.period
        self.error_hz += FREQUENCY_GAIN * (ssb.error_hz - self.error_hz)
        self.misses = 0

    def miss(self) -> None:
        self.start += self.period
        self.misses += 1


class Receiver:
    """Follows every cell and beam on one carrier, or only cell `pci`. Its clock is the sample count."""

    def __init__(self, tuning: Tuning, read: Read, pci: int | None = None) -> None:
        self.last: Ssb | None = None
        self._read = read
        self._pci = pci
        self._carriers = carriers_in(tuning)
        self._period = round(PERIOD_S * tuning.sample_rate_hz)
        self._window = round(WINDOW_S * tuning.sample_rate_hz)
        self._tracks: dict[str, Track] = {}
        self._direct_current = np.complex64(0)
        self._looked_at = 0  # the first sample of the latest search
        self._band_search_at = 0
        self._band_searches = 0

    def advance(self, end: int, *, final: bool = False) -> list[Ssb]:
        """The SSBs before sample `end` that are not yet reported. `final` says that no samples follow."""
        heard = []
        with np.errstate(all="ignore"):  # broken samples fail the tests of coherence
            while True:
                look_at = self._next_look()
                due = min(self._tracks.values(), key=lambda track: track.start, default=None)
                if due and due.start + due.carrier.length <= min(end, look_at + self._window):
                    heard += self._follow(due)
                elif look_at + self._window <= end:
                    self._look(look_at, self._window)
                elif final and self.last is None:
                    self._band_search_at = max(0, end - self._window)
                    self._look(self._band_search_at, end - self._band_search_at)
                    final = False
                else:
                    return heard

    def _samples(self, first: int, count: int) -> np.ndarray:
        return self._read(first, count) - self._direct_current

    def _follow(self, track: Track) -> list[Ssb]:
        ssb = measure(self._samples, track.carrier, track.pci, track.start, track.error_hz)
        if ssb is None or ssb.beam != track.beam:
            track.miss()
            self._tracks = {link: kept for link, kept in self._tracks.items() if kept.misses <= MAX_MISSES}
            return []
        track.hit(ssb)
        self._band_search_at = round(ssb.start) + GIVE_UP_CARRIER * self._period
        self._band_searches = len(SEARCH_WAITS)  # this cell is likelier to return than another to appear
        if self.last and ssb.start < self.last.start - ssb.carrier.length:
            return []  # a beam that was found after later ones were reported
        self.last = ssb
        return [ssb]

    def _next_look(self) -> int:
        if self.last is None:
            return self._band_search_at
        if not all(track.lost for track in self._tracks.values()):
            return self._looked_at + LOOK_FOR_MORE * self._period
        return max(self._looked_at + LOOK_FOR_LOST * self._period, round(self.last.start) + self._period)

    def _look(self, first: int, count: int) -> None:
        self._looked_at = first
        if count == self._window:  # over less, the mean would hold some of the signal
            self._direct_current = np.nan_to_num(self._read(first, count).mean(), posinf=0.0, neginf=0.0)
        if self.last and first < self._band_search_at:
            found = search(self._samples, first, count, [self.last.carrier], self.last.error_hz)
        else:
            found = search(self._samples, first, count, self._carriers)
            wait = SEARCH_WAITS[min(self._band_searches, len(SEARCH_WAITS) - 1)]
            self._band_search_at = first + wait * self._period
            self._band_searches += 1
        self._adopt([ssb for ssb in found if self._pci in (None, ssb.pci)])

    def _adopt(self, found: list[Ssb]) -> None:
        """Tracks are long forgotten when the whole band is searched again, so all share one carrier."""
        for ssb in sorted(found, key=lambda ssb: ssb.start):
            known = self._tracks.get(ssb.link)
            wanted = known.lost if known else len(self._tracks) < MAX_LINKS
            if wanted and ssb.carrier == found[0].carrier:
                self._tracks[ssb.link] = Track(
                    ssb.carrier, ssb.pci, ssb.beam, ssb.start, self._period, ssb.error_hz
                )


def receive(iq: np.ndarray, tuning: Tuning, pci: int | None = None) -> list[Ssb]:
    """Every SSB in samples that are all at hand."""
    tape = Tape(keep=len(iq))
    tape.append(iq.astype(np.complex64, copy=False))
    return Receiver(tuning, tape.read, pci).advance(tape.end, final=True)


def seconds(ssb: Ssb) -> float:
    """Since the stream's first sample."""
    return ssb.start / ssb.carrier.tuning.sample_rate_hz


def as_frames(heard: Sequence[Ssb]) -> bytes:
    """One CSI frame for each link, on the stream's clock."""
    links: dict[tuple[str, float], list[Ssb]] = {}
    for ssb in heard:
        links.setdefault((ssb.link, ssb.carrier.spacing_hz), []).append(ssb)
    return b"".join(
        encode(
            link,
            np.array([seconds(ssb) for ssb in blocks]),
            np.array([ssb.h for ssb in blocks])[:, :, None, None],
            blocks[0].subcarrier_hz,
        )
        for (link, _), blocks in links.items()
    )
