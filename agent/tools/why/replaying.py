"""Running the engine on a recording as the agent did, and comparing its fixes with the live ones."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.metadata import version

import msgspec

from agent.estimator.engine import Engine
from agent.estimator.fix import Fix
from agent.incidents.checkpoint import restore
from agent.incidents.journal import Entry
from agent.runtime.layout import KINDS_OF
from agent.tools.why.flight import Flight
from models.bundle import Bundle


@dataclass
class Replay:
    fixes: int = 0
    identical: int = 0
    same_state: int = 0
    apart_m: list[float] = field(default_factory=list)  # wherever both were tracking
    handicap: str | None = None  # why it could not begin from the agent's own state

    def note(self, fix: Fix, live: Fix) -> None:
        self.fixes += 1
        fix = msgspec.structs.replace(fix, t=live.t, simulated=live.simulated)
        self.identical += fix == live
        self.same_state += fix.state == live.state
        if fix.state == live.state == "tracking" and fix.x is not None and live.x is not None:
            self.apart_m.append(math.dist((fix.x, fix.y or 0), (live.x, live.y or 0)))


def replay(flight: Flight, bundles: Mapping[str, Bundle], moment: int) -> Replay:
    """It goes on from the first checkpoint before the tick `moment`, or else from the first fix as a hint."""
    recorded_by = flight.summary.version
    if flight.summary.lacks_pictures:
        return _replay(flight, bundles, moment, "the recorder keeps no pictures")
    if recorded_by != version("wayfix"):
        return _replay(flight, bundles, moment, f"wayfix {recorded_by} recorded it")
    try:
        return _replay(flight, bundles, moment, None)
    except Exception as error:  # the state of another build of this version can fail anywhere
        return _replay(flight, bundles, moment, f"the filter's state cannot be restored ({error})")


def _replay(flight: Flight, bundles: Mapping[str, Bundle], moment: int, handicap: str | None) -> Replay:
    entries, result = flight.entries, Replay(handicap=handicap)
    first = next((n for n, entry in enumerate(entries[: moment + 1]) if entry.checkpoint), 0)
    engine: Engine | None = None
    for n in range(first, len(entries)):
        entry = entries[n]
        if engine and engine.bundle.id == entry.fix.bundle:
            result.note(_step(engine, flight, n), entry.fix)
        if (n == first or entry.has_new_engine) and n + 1 < len(entries):
            bundle = bundles.get(entries[n + 1].fix.bundle)
            engine = _engine_after(entry, bundle, flight, result) if bundle else None
    return result


def _engine_after(entry: Entry, bundle: Bundle, flight: Flight, result: Replay) -> Engine:
    summary, fix = flight.summary, entry.fix
    new = Engine(bundle, summary.rate_hz, max_radius_m=summary.max_radius_m)
    if entry.checkpoint and not result.handicap:
        return restore(entry.checkpoint, new)
    result.handicap = result.handicap or "the filter's state was too large to keep"
    if fix.x is not None and fix.y is not None and fix.radius95 and fix.frame == bundle.card.frame:
        new.hint(fix.x, fix.y, fix.heading, fix.radius95, fix.floor or None)
    return new


def _step(engine: Engine, flight: Flight, n: int) -> Fix:
    """In the order of `Agent.tick`."""
    entry, readings = flight.entries[n], flight.heard[n]
    if entry.ahead_t is not None:
        for stream, reading in readings:
            if stream.kind in KINDS_OF["camera"]:
                engine.hear(reading)
        engine.work_ahead(entry.ahead_t)
        readings = [pair for pair in readings if pair[0].kind not in KINDS_OF["camera"]]
    if entry.slept_s:
        engine.wake()
    for _, reading in readings:
        engine.hear(reading)
    for hint in entry.hints:
        engine.hint(hint.x, hint.y, hint.heading, hint.radius, hint.floor)
    return engine.fix(entry.now)
