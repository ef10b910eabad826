"""One sensor on its own thread, so that its stall or failure never holds up another."""

import logging
import math
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from contextlib import closing
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from agent.config import Stream
from agent.runtime.beat import Beat
from agent.runtime.health import UNNAMED, Monitor, SensorHealth
from agent.runtime.playback import LogEnded, Playback
from firmware_bridge.device import MAX_CHUNK_SPAN_S, MAX_WAIT_S, Chunk, Queueing, Transport
from firmware_bridge.errors import UserError
from firmware_bridge.kinds import device_of
from firmware_bridge.origin import Named
from firmware_bridge.readings import Reading

log = logging.getLogger(__name__)

READ_TIMEOUT_S = 0.25
RECONNECT_AFTER_S, LONGEST_RECONNECT_S = 1.0, 30.0
# Attempts that give nothing, such as searches for a 5G cell, get this share of a core.
RECONNECT_CPU_SHARE = 0.1
MAX_WAITING_CHUNKS, MAX_WAITING_S = 2048, 12.0
OVERRUN = "not used in time"
# A fast stream is read once for each fix, this long before it. Its newest record is then taken to have just
# arrived, though it may be as old as the gap between two: 10 ms at 100 Hz.
READ_LEAD_S, FAST_HZ = 0.004, 40.0


class Arrival(NamedTuple):
    stream: Stream
    chunk: Chunk
    readings: list[Reading]


class Feed:
    """Connects, decodes and queues, and connects again after any failure."""

    def __init__(self, stream: Stream, connect: Callable[[], Transport]) -> None:
        self.stream, self._connect = stream, connect
        self._device = device_of(stream.kind)
        self.monitor = Monitor(self._device)
        self._decoder = self._device.decoder(stream.settings)
        self._transport_dropped: Counter[str] = Counter()
        self._waiting: deque[Arrival] = deque()
        self._dropped: Counter[str] = Counter()
        self._lock = threading.Lock()  # of the queue and the counters
        self._fruitless_from_cpu_s = math.inf
        self._beat: Beat | None = None
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name=str(stream), daemon=True)

    def warm_up(self) -> None:
        """Load the decoder's kernels, which can take seconds the first time."""
        self._device.warm_up()

    def start(self, beat: Beat | None = None) -> None:
        """Without the beat of the fixes, each record is read as it arrives."""
        self.warm_up()
        self._beat = beat and beat.divided(MAX_WAIT_S)
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()

    def join(self, timeout_s: float) -> None:
        if self._thread.is_alive():
            self._thread.join(timeout_s)

    def receive(self, chunk: Chunk, now: float) -> None:
        """What the feed's thread does with each chunk. A simulation on its own clock calls it instead."""
        readings = [reading for reading in self._decoder.decode(chunk) if len(reading)]
        self.monitor.note_drops(self._decoder.dropped, now)
        if not self.monitor.admit(readings, now):
            return
        with self._lock:
            waiting = self._waiting
            waiting.append(Arrival(self.stream, chunk, readings))
            while len(waiting) > MAX_WAITING_CHUNKS or chunk.t - waiting[0].chunk.t > MAX_WAITING_S:
                self._dropped[OVERRUN] += sum(map(len, waiting.popleft().readings))

    def take(self) -> list[Arrival]:
        with self._lock:
            arrivals = list(self._waiting)
            self._waiting.clear()
        return arrivals

    def count_dropped(self, reason: str, count: int) -> None:
        with self._lock:
            self._dropped[reason] += count

    def health(self, now: float | None = None) -> SensorHealth:
        with self._lock:  # the device's counters change without it, so each is copied in one step
            dropped = self._dropped + Counter(dict(self._transport_dropped))
            dropped += Counter(dict(self._decoder.dropped))
        return self.monitor.health(time.monotonic() if now is None else now, dict(dropped))

    def _run(self) -> None:
        while not self._stopping.is_set():
            self._fruitless_from_cpu_s = time.thread_time()
            try:
                self.monitor.opening(time.monotonic())
                with closing(self._connect()) as transport:
                    self._listen(transport)
            except LogEnded:
                self._stopping.wait(MAX_CHUNK_SPAN_S)
                self.monitor.has_ended = True
                return
            except (UserError, OSError) as error:
                self.monitor.failure = str(error)
            except Exception as error:  # one device's fault must not end the others' positions
                if self.monitor.failure != repr(error):
                    log.exception("%s failed", self.stream)
                self.monitor.failure = repr(error)
            rest_s = (time.thread_time() - self._fruitless_from_cpu_s) / RECONNECT_CPU_SHARE
            self._stopping.wait(min(max(rest_s, RECONNECT_AFTER_S), LONGEST_RECONNECT_S))

    def _listen(self, transport: Transport) -> None:
        """Until the feed is stopped, or the device has been silent or stuck for long."""
        with self._lock:
            self._dropped += self._transport_dropped + self._decoder.dropped
            self._transport_dropped = transport.dropped
            self._decoder = self._device.decoder(self.stream.settings)
        now = time.monotonic()
        self.monitor.opened(now, transport.origin if isinstance(transport, Named) else UNNAMED)
        is_log = isinstance(transport, Playback)  # opening it again would play it again
        beat = self._beat if isinstance(transport, Queueing) and transport.can_wait else None
        while not self._stopping.is_set() and (is_log or not self.monitor.needs_reopening(now)):
            chunk, now = transport.read(READ_TIMEOUT_S), time.monotonic()
            if chunk:
                self.receive(chunk, now)
                self._fruitless_from_cpu_s = math.inf
                if beat and self.monitor.steady_rate_hz >= FAST_HZ:
                    time.sleep(max(beat.after(now + READ_LEAD_S) - READ_LEAD_S - time.monotonic(), 0))


def feeds_for(streams: list[Stream]) -> list[Feed]:
    """A sensor with `file` plays that log; the others open their hardware."""
    epoch = cache(lambda: time.monotonic() + MAX_CHUNK_SPAN_S)  # the logs start together, with the first feed
    return [Feed(stream, _connector(stream, epoch)) for stream in streams]


def _connector(stream: Stream, epoch: Callable[[], float]) -> Callable[[], Transport]:
    if file := stream.settings.file:
        Playback(stream, Path(file), 0)  # a wrong file is refused now, not retried for ever
        return lambda: Playback(stream, Path(file), epoch())
    if (connect := device_of(stream.kind).connect) is None:
        raise UserError(f'The kind {stream.kind!r} is a file format, not a device. Give it file = "...".')
    return partial(connect, stream.settings)
