"""Remembering where the body was, as a hint for the next start."""

import hashlib
import math
import threading
from typing import Any

import msgspec

from agent.estimator.fix import Fix
from agent.files import write_atomically
from agent.runtime.agent import Agent
from agent.runtime.mqtt.payloads import BAD_JSON
from agent.runtime.part import Part, Tick
from agent.runtime.state import keep_private, make_private_folder, state_dir

SAVE_EVERY_S = 10.0
MOVED_M = 0.25  # a body that stands does not wear out the flash memory
HINT_RADIUS_M = 2.0  # it may have driven on since the last save


class LastPosition(Part):
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        device = hashlib.sha256(agent.topic("position").encode()).hexdigest()[:8]
        self._path = state_dir(agent.config) / f"position-{device}.json"
        self._newest: Fix | None = None
        self._saved_at: tuple[float, float] = (math.inf, math.inf)
        self._due = -math.inf
        self._writer: threading.Thread | None = None
        self._problems: list[str] = []

    def hint(self) -> None:
        """It only narrows the search: the robot may have been carried off while it was switched off."""
        try:
            last = msgspec.json.decode(self._path.read_bytes(), type=Fix)
        except (OSError, *BAD_JSON):
            return
        if last.frame == self._agent.engine.bundle.card.frame and last.x is not None and last.y is not None:
            self._agent.engine.hint(last.x, last.y, last.heading, HINT_RADIUS_M, last.floor or None)

    def tick(self, tick: Tick) -> None:
        fix = tick.fix
        if fix.state != "tracking" or fix.x is None or fix.y is None:
            return
        self._newest = fix
        is_idle = not (self._writer and self._writer.is_alive())
        if tick.now >= self._due and is_idle and math.dist(self._saved_at, (fix.x, fix.y)) > MOVED_M:
            self._due, self._saved_at = tick.now + SAVE_EVERY_S, (fix.x, fix.y)
            self._writer = threading.Thread(target=self._save, args=(fix,), name="last position", daemon=True)
            self._writer.start()

    def status(self) -> dict[str, Any]:
        return {"problems": self._problems}

    def close(self) -> None:
        if self._writer and self._newest:
            self._writer.join()
            self._save(self._newest)

    def _save(self, fix: Fix) -> None:
        try:
            make_private_folder(self._path.parent)
            write_atomically(self._path, msgspec.json.encode(fix))
            keep_private(self._path)
            self._problems = []
        except OSError as error:
            self._problems = [f"Cannot keep the last position in {self._path.parent}: {error.strerror}."]
