"""Keeping a running agent on the store's active bundle.

Its own thread does all that is slow: it watches the store, loads and warms bundles, and records verdicts.
The agent's thread only exchanges engines, between two ticks.
"""

import atexit
import logging
import sys
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from agent.config import Config
from agent.estimator.engine import Engine
from agent.runtime.layout import check_layout, is_fed
from agent.runtime.mqtt.messages import Update
from agent.runtime.part import Part, Tick
from agent.runtime.rehearsal import rehearse
from agent.runtime.state import state_dir
from agent.updates.bundles import Entry, Index, Store
from agent.updates.probation import Probation, serving_of
from agent.updates.runs import cause_of_death, this_run
from firmware_bridge.errors import UserError
from models.bundle import Bundle
from models.bundle_file import load_bundle

if TYPE_CHECKING:
    from agent.runtime.agent import Agent

log = logging.getLogger(__name__)

POLL_S = 0.25
CLOSE_TIMEOUT_S = 5.0
# A tick gives up the GIL at many NumPy calls, and waits this long each time if the loader is busy compiling.
SWITCH_INTERVAL_S = 0.0005


def active_bundle(config: Config) -> Bundle:
    """The one that the configuration names, or else the store's active one."""
    if config.bundle:
        return load_bundle(Path(config.bundle), to_run=True)
    store = Store(state_dir(config))
    if (active := store.read().active) is None:
        raise UserError(
            f"No bundle is installed in {store.folder}. "
            'Run `wayfix bundle install FILE`, or add bundle = "..." to the configuration.'
        )
    return store.load(active)


def starting_bundle(config: Config) -> Bundle:
    """Of installed bundles, the safest that loads. `Swapper` takes it from there."""
    if not config.bundle:
        store = Store(state_dir(config))
        index = store.read()
        proven = index.active if index.active and index.active.state == "good" else None
        for entry in filter(None, [proven, index.fallback, *index.usable]):
            with suppress(UserError, OSError):
                return store.load(entry)
    return active_bundle(config)


class Swapper(Part):
    def __init__(self, agent: "Agent") -> None:
        self._agent, self._store = agent, Store(state_dir(agent.config))
        self._index = Index()
        self._followed: Entry | None = None  # the last that was taken up, whatever came of it
        self._ready: deque[tuple[Entry, Engine]] = deque(maxlen=1)
        self._on_trial: tuple[Entry, Probation] | None = None
        self._unrecorded: deque[Callable[[Index], None]] = deque()
        self._problem: str | None = None
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="bundles", daemon=True)
        atexit.register(self.close)  # a start that fails for another cause is not the bundle's fault
        self._follow_store()
        self._exchange()

    def tick(self, tick: Tick) -> None:
        if self._thread.ident is None:
            sys.setswitchinterval(SWITCH_INTERVAL_S)
            self._thread.start()
        self._end_trial()
        self._exchange()

    def status(self) -> dict[str, Any]:
        newest = next(iter(self._index.entries), None)
        return {
            "update": newest and Update(newest.id, newest.state, newest.reason),
            "problems": [self._problem] if self._problem else [],
        }

    def close(self) -> None:
        atexit.unregister(self.close)
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join(CLOSE_TIMEOUT_S)
        self._end_trial()
        self._leave_followed()
        self._record()

    # On the agent's thread.

    def _end_trial(self) -> None:
        if self._on_trial is None:
            return
        entry, trial = self._on_trial
        if trial.failure:
            self._reject(entry, trial.failure, trial.old.bundle.id if trial.old else None)
        elif trial.has_passed:
            log.info("Bundle %s has passed its probation.", entry.id)
            self._unrecorded.append(partial(_approve, entry))
        else:
            return
        self._agent.engine, self._on_trial = trial.serving, None

    def _exchange(self) -> None:
        if not self._ready:
            return
        entry, new = self._ready.pop()
        trusted = serving_of(self._agent.engine)  # one unproven bundle is no yardstick for the next
        self._on_trial = None
        if entry.state == "probation":
            can_go_back = any(known.id == trusted.bundle.id != entry.id for known in self._index.usable)
            probation_s = self._agent.config.updates.probation_s
            trial = Probation(trusted if can_go_back else None, new, probation_s, entry.frame_moved)
            trial.take_over(trusted)
            self._agent.engine, self._on_trial = cast(Engine, trial), (entry, trial)
        else:
            new.take_over(trusted)
            left = [known for known in self._index.entries if known.id == trusted.bundle.id != entry.id]
            if any(known.frame_moved for known in (entry, *left)):
                new.wake()
            self._agent.engine = new
        log.info("Running bundle %s%s.", entry.id, " on probation" if self._on_trial else "")

    # On the watcher's thread, but for the first call.

    def _watch(self) -> None:
        while not self._stopping.wait(POLL_S):
            self._follow_store()

    def _follow_store(self) -> None:
        self._record()
        active = self._index.active
        while active and not (self._followed and _same(active, self._followed)):
            self._leave_followed()
            self._followed = active
            if failure := self._prepare(active):
                self._reject(active, failure)
            self._record()
            active = self._index.active

    def _prepare(self, entry: Entry) -> str | None:
        """Make the entry's engine ready, or return why it cannot be trusted."""
        config, running = self._agent.config, self._agent.engine
        if entry.state == "probation":
            if (death := cause_of_death(entry.unfinished_runs)) and self._index.fallback:
                return death
            self._unrecorded.append(partial(_begin_run, entry))
            self._record()
        elif running.bundle.id == entry.id and not (self._on_trial or self._ready):
            return None
        try:
            bundle = running.bundle if running.bundle.id == entry.id else self._store.load(entry)
            rehearse(bundle)
            # If the running bundle is not fed either, it is the configuration that is wrong.
            if entry.state == "probation" and is_fed(running.bundle, config.streams):
                check_layout(bundle, config.streams)
            engine = Engine(bundle, config.rate_hz, max_radius_m=config.max_radius_m)
        except Exception as error:  # the running bundle must outlive whatever is wrong with this one
            return f"it does not start: {error}".rstrip(".")
        self._ready.append((entry, engine))
        return None

    def _reject(self, entry: Entry, reason: str, rival: str | None = None) -> None:
        log.warning("Rolling back from bundle %s: %s.", entry.id, reason)
        self._unrecorded.append(partial(_roll_back, entry, reason, rival))

    def _leave_followed(self) -> None:
        if self._followed and self._followed.state == "probation":
            self._unrecorded.append(partial(_end_run, self._followed))

    def _record(self) -> None:
        """Write what is to be recorded, and read the store's news. A full disk only delays it."""
        try:
            self._index = self._store.read()
            if changes := list(self._unrecorded):
                with self._store.changing() as index:
                    for change in changes:
                        change(index)
                self._index = index
                for _ in changes:
                    self._unrecorded.popleft()
            self._problem = None
        except (UserError, OSError) as error:
            self._problem = f"The bundle store is out of order: {error}"


def _same(one: Entry, other: Entry) -> bool:
    """A bundle that is installed again starts afresh."""
    return (one.checksum, one.installed) == (other.checksum, other.installed)


def _begin_run(entry: Entry, index: Index) -> None:
    if (stored := index.find(entry.checksum)) and index.fallback:
        stored.unfinished_runs.append(this_run())


def _end_run(entry: Entry, index: Index) -> None:
    if (stored := index.find(entry.checksum)) and this_run() in stored.unfinished_runs:
        stored.unfinished_runs.remove(this_run())


def _approve(entry: Entry, index: Index) -> None:
    if (stored := index.find(entry.checksum)) and stored.state == "probation":
        stored.state, stored.unfinished_runs = "good", []


def _roll_back(entry: Entry, reason: str, rival: str | None, index: Index) -> None:
    if index.active and index.fallback and _same(index.active, entry):
        index.fall_back(next((e for e in index.usable[1:] if e.id == rival), index.fallback), reason)
    elif index.active and (stored := index.find(entry.checksum)) and not _same(index.active, stored):
        stored.state, stored.reason = "rolled back", reason  # another was installed meanwhile
