"""The simulated robot, driven in real time."""

import threading
import time
from collections import Counter
from contextlib import suppress
from queue import Empty, SimpleQueue

import numpy as np

from agent.config import Stream
from agent.runtime.feed import Feed
from agent.tools.demo import SITE_SEED
from firmware_bridge.device import Chunk
from firmware_bridge.simulator.rig import DEFAULT_KINDS, Rig
from firmware_bridge.simulator.routes import roam
from firmware_bridge.simulator.site import TEST_VISIT, Site

STEP_S = 0.05


class Cable:
    """A transport whose other end is a simulated sensor."""

    def __init__(self) -> None:
        self.dropped: Counter[str] = Counter()
        self.chunks: SimpleQueue[Chunk] = SimpleQueue()

    def read(self, timeout_s: float) -> Chunk | None:
        with suppress(Empty):
            return self.chunks.get(timeout=timeout_s)
        return None

    def close(self) -> None:
        pass

    def connect(self) -> "Cable":
        return self


class Robot:
    """It tours the site on a later day than the survey's, with other light and moved furniture."""

    def __init__(self) -> None:
        site = Site(SITE_SEED)
        self._path = roam(site)
        self._rig = Rig(site, TEST_VISIT, self._path, [kind for kind in DEFAULT_KINDS if kind != "truth"])
        streams = [Stream(*stream) for stream in self._rig.streams]
        self._cables = {str(stream): Cable() for stream in streams}
        self.feeds = [Feed(stream, self._cables[str(stream)].connect) for stream in streams]
        self._epoch = 0.0

    def warm_up(self) -> None:
        """Load the decoders' kernels, and the simulator's by driving the first second unheard."""
        for feed in self.feeds:
            feed.warm_up()
        for _ in self._rig.advance(1.0):
            pass

    def start(self, stop: threading.Event) -> None:
        self._epoch = time.monotonic() - self._rig.now_s
        threading.Thread(target=self._drive, args=(stop,), name="robot", daemon=True).start()

    def pose_at(self, now: float) -> np.ndarray:
        return self._path.pose([now - self._epoch])[0]

    def _drive(self, stop: threading.Event) -> None:
        while not stop.wait(STEP_S):
            for stream, chunk in self._rig.advance(time.monotonic() - self._epoch):
                self._cables[str(Stream(*stream))].chunks.put(Chunk(self._epoch + chunk.t, chunk.data))
