"""`wayfix run`: one agent after another, as the configuration is reloaded."""

import logging
import threading
import time
from pathlib import Path
from typing import Any

from agent.config import Config, load_config
from agent.parts import parts_for
from agent.runtime.agent import Agent
from agent.runtime.last_position import LastPosition
from agent.runtime.mqtt.sensors import sensor_feeds
from agent.runtime.part import Part, Tick
from agent.runtime.signals import Signals
from agent.runtime.state import close_state
from agent.runtime.systemd.notify import Heartbeat, notify
from agent.updates.receiver import trusted_keys
from agent.updates.swap import starting_bundle
from firmware_bridge.errors import UserError

log = logging.getLogger(__name__)


def serve(config_file: Path, signals: Signals) -> None:
    agent = _agent_for(load_config(config_file))
    agent.parts += parts_for(agent)
    LastPosition(agent).hint()
    reloader = Reloader(config_file, signals)
    while True:
        close_state(agent.config)
        agent.parts += [LastPosition(agent), Heartbeat(), reloader]
        agent.run(signals.interrupt)
        signals.interrupt.clear()
        if signals.stop.is_set():
            return notify("STOPPING=1")
        agent = reloader.replace(agent)


def _agent_for(config: Config) -> Agent:
    """Nothing is opened or written yet, so another agent may still be running."""
    if not config.sensor:
        raise UserError("The configuration has no [[sensor]]. `wayfix init` finds those that are attached.")
    trusted_keys(config)  # a wrong key is refused now, not at the first push
    return Agent(config, starting_bundle(config), sensor_feeds(config, config.streams))


class Reloader(Part):
    """After SIGHUP, readies the next agent on a thread. Only if that works is the old one stopped."""

    def __init__(self, config_file: Path, signals: Signals) -> None:
        self._config_file, self._signals = config_file, signals
        self._is_busy = False
        self._problems: list[str] = []
        self._next: Agent | None = None

    def tick(self, tick: Tick) -> None:
        if self._signals.reload.is_set() and not self._is_busy:
            self._signals.reload.clear()
            self._is_busy, self._problems = True, []
            notify("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")
            threading.Thread(target=self._prepare, name="reload", daemon=True).start()

    def status(self) -> dict[str, Any]:
        return {"problems": self._problems}

    def replace(self, old: Agent) -> Agent:
        """The agent that goes on from one that has stopped. Its first fix tells systemd that it is ready."""
        new, self._next, self._is_busy = self._next, None, False
        assert new is not None
        new.parts += parts_for(new)
        new.engine.take_over(old.engine)
        closed = {type(part): part for part in old.parts}
        for part in new.parts:
            if type(part) in closed:
                part.take_over(closed[type(part)])
        log.info("Reloaded %s.", self._config_file)
        return new

    def _prepare(self) -> None:
        try:
            self._next = _agent_for(load_config(self._config_file))
            self._next.warm_up()
            self._signals.interrupt.set()
        except Exception as error:  # the running agent must outlive whatever is wrong with the new files
            self._problems = [f"Not reloaded, so the old configuration stays: {error}"]
            notify("READY=1")
            self._is_busy = False
