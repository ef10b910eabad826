"""Keeps recent takes, unlabelled, for `adapt`."""

import math
import queue
import threading
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agent.config import Stream
from agent.runtime.clock import unix_from_monotonic
from agent.runtime.part import Part, Tick
from agent.survey.kept_takes import as_table, begin_take, drop_oldest, readings_from_broker
from firmware_bridge.device import Chunk
from firmware_bridge.errors import UserError

if TYPE_CHECKING:
    from agent.runtime.agent import Agent

LONGEST_TAKE_S = 300.0
TAKES_AT_LEAST = 8  # no take grows past this share of the cap, so that dropping one costs little
# After this long at one spot, recording pauses until the body moves: the dock would push everything else out.
LONGEST_STOP_S = 30.0
MAX_WAITING_TICKS = 600
RECORD_OVERHEAD_BYTES = 64

Batch = list[tuple[Stream, Chunk]]


class Keeper(Part):
    """Writes on a thread of its own, so that a slow disk never delays a fix."""

    def __init__(self, agent: "Agent", folder: Path, cap_bytes: int) -> None:
        self._agent, self._folder, self._cap_bytes = agent, folder, cap_bytes
        # An empty batch ends a take, and None the thread.
        self._waiting: queue.Queue[Batch | None] = queue.Queue(MAX_WAITING_TICKS)
        self._moved_t = math.inf
        self._is_recording = False
        self._problem: str | None = None
        self._thread = threading.Thread(target=self._write_takes, name="keeper", daemon=True)

    def tick(self, tick: Tick) -> None:
        if self._thread.ident is None:
            self._thread.start()
        self._moved_t = min(self._moved_t, tick.now) if self._agent.engine.is_standing else tick.now
        if tick.now - self._moved_t > LONGEST_STOP_S:
            if self._is_recording:
                self._is_recording = not self._offer([])
        elif batch := _chunks_of(tick):
            self._is_recording |= self._offer(batch)

    def status(self) -> dict[str, Any]:
        return {"problems": [self._problem]} if self._problem else {}

    def close(self) -> None:
        if self._thread.is_alive() and self._offer(None):
            self._thread.join(timeout=5)

    def _offer(self, batch: Batch | None) -> bool:
        try:
            self._waiting.put_nowait(batch)
        except queue.Full:
            self._problem = f"Recent takes have gaps: {self._folder} is too slow."
            return False
        return True

    def _write_takes(self) -> None:
        batches = iter(self._waiting.get, None)
        for first in filter(None, batches):
            try:
                self._write_take(chain([first], batches), first[0][1].t)
                self._problem = None
            except (OSError, UserError) as error:
                self._problem = f"Cannot keep recent takes in {self._folder}: {error}"

    def _write_take(self, batches: Iterator[Batch], zero: float) -> None:
        take_bytes = self._cap_bytes // TAKES_AT_LEAST
        drop_oldest(self._folder, self._cap_bytes - take_bytes)
        with begin_take(self._folder, unix_from_monotonic(zero), self._agent.simulated) as take:
            for batch in batches:
                take_bytes -= sum(len(chunk.data) + RECORD_OVERHEAD_BYTES for _, chunk in batch)
                if not batch or take_bytes < 0 or batch[0][1].t - zero > LONGEST_TAKE_S:
                    return
                for stream, chunk in batch:
                    take.write(stream, Chunk(chunk.t - zero, chunk.data))


def _chunks_of(tick: Tick) -> Batch:
    from_devices = [(arrival.stream, arrival.chunk) for arrival in tick.arrivals]
    return from_devices + [as_table(reading) for reading in readings_from_broker(tick)]
