"""A log in place of the hardware, played in real time."""

import time
from collections import Counter
from pathlib import Path

from agent.config import Stream
from agent.runtime.logs import read_log
from firmware_bridge.device import MAX_CHUNK_SPAN_S, Chunk
from firmware_bridge.origin import Origin


class LogEnded(Exception):
    pass


class Playback:
    """A transport. `epoch` is the monotonic time of the log's first record."""

    def __init__(self, stream: Stream, file: Path, epoch: float) -> None:
        self.dropped: Counter[str] = Counter()
        self.origin = Origin(str(file), "The log was recorded so.", is_cut_off=True)
        self._chunks = read_log(stream, file, epoch, self.dropped)
        self._next = next(self._chunks, None)

    def read(self, timeout_s: float) -> Chunk | None:
        if self._next is None:
            raise LogEnded
        # A chunk goes out when its oldest record is due. The engine holds the others until their time.
        wait_s = self._next.t - MAX_CHUNK_SPAN_S - time.monotonic()
        time.sleep(min(max(wait_s, 0), timeout_s))
        if wait_s > timeout_s:
            return None
        chunk, self._next = self._next, next(self._chunks, None)
        return chunk

    def close(self) -> None:
        pass
