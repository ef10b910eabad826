"""All that `why` finds out about one recording."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from agent.config import Config
from agent.runtime.state import state_dir
from agent.tools.why.cause import Cause
from agent.tools.why.diagnosis import causes_in
from agent.tools.why.field import Field, field_of
from agent.tools.why.finding import Recording
from agent.tools.why.flight import Flight
from agent.tools.why.replaying import Replay, replay
from agent.tools.why.times import Span
from agent.tools.why.track import Track
from agent.updates.bundles import Store
from firmware_bridge.errors import UserError
from models.bundle import Bundle
from models.bundle_file import load_bundle

RELATED_S = 20.0  # a cause that is further from the time asked for is told apart


@dataclass
class Inquiry:
    flight: Flight
    moment: int  # the tick that was asked about
    bundles: dict[str, Bundle]  # that ran, by id, unless they are gone
    track: Track
    field: Field | None
    causes: list[Cause]
    other_causes: list[Cause]  # elsewhere in the recording

    @property
    def t(self) -> float:
        return float(self.flight.t[self.moment])

    @property
    def bundle(self) -> Bundle | None:
        return self.bundles.get(self.flight.entries[self.moment].fix.bundle)

    @cached_property
    def replay(self) -> Replay:
        return replay(self.flight, self.bundles, self.moment)


def inquire(config: Config, recording: Recording, asked: Span, bundle_file: Path | None = None) -> Inquiry:
    flight = Flight.open(recording)
    bundles = _bundles(config, {entry.fix.bundle for entry in flight.entries}, bundle_file)
    trigger_t = min((t for t, _ in flight.summary.triggers), key=lambda t: asked.distance_to(Span(t, t)))
    is_triggered = asked.distance_to(Span(trigger_t, trigger_t)) <= RELATED_S
    moment = flight.tick_at(trigger_t if is_triggered else asked.start)
    bundle = bundles.get(flight.entries[moment].fix.bundle)
    track = Track(flight, bundle)
    field = field_of(flight, bundle, track.known)
    found, t = causes_in(flight, track, field), float(flight.t[moment])
    around = Span(min(asked.start, t), max(asked.end, t))
    related = [cause for cause in found if cause.span.distance_to(around) <= RELATED_S]
    others = [cause for cause in found if cause not in related]
    return Inquiry(flight, moment, bundles, track, field, related, others)


def _bundles(config: Config, ids: set[str], given: Path | None) -> dict[str, Bundle]:
    """Those of these that are still at hand."""
    store = Store(state_dir(config))
    paths = [store.path(entry) for entry in store.read().entries if entry.id in ids]
    if config.bundle and Path(config.bundle).is_file():
        paths.append(Path(config.bundle))
    bundles = [load_bundle(path) for path in paths]
    if given:
        bundles.append(load_bundle(given))
        if bundles[-1].id not in ids:
            raise UserError(f"{given} is bundle {bundles[-1].id}, but {' and '.join(sorted(ids))} ran then.")
    return {bundle.id: bundle for bundle in bundles if bundle.id in ids}
