"""All the causes in a flight, less those that are only another's effect."""

from collections.abc import Iterable

from agent.incidents.journal import WHEELS
from agent.tools.why import sensors
from agent.tools.why.cause import Cause
from agent.tools.why.field import Field
from agent.tools.why.flight import Flight
from agent.tools.why.track import Track

CLOCK_NOTICED_S = 30.0  # it takes a few turns to show that a clock is off
AFTERMATH_S = 3.0


def causes_in(flight: Flight, track: Track, field: Field | None) -> list[Cause]:
    clocks = list(sensors.late_clocks(flight))
    noticing = [clock.span._replace(end=clock.span.start).widened(CLOCK_NOTICED_S, 0) for clock in clocks]
    dropping = [clock for clock in clocks if "Dropping" in clock.evidence]
    stopped = [
        cause
        for cause in sensors.stopped_sensors(flight)
        if not (cause.evidence.startswith("Odometry") and _follows(cause, dropping))
    ]
    unusable = [cause for cause in sensors.unusable_readings(flight) if not _follows(cause, stopped)]
    suspends = list(sensors.suspends(flight))

    magnets = list(field.causes()) if field else []
    others = [words for name, words in flight.senses.items() if name not in ("magnetic", "pressure", WHEELS)]
    # Where the field alone places the body, a magnet throws the track off.
    alone = [m for m in magnets if all((words[flight.within(m.span)] == "silent").all() for words in others)]
    in_track = [
        cause
        for cause in track.causes
        if not _follows(cause, [*suspends, *alone])
        and not any(cause.span.distance_to(span) == 0 for span in noticing)
        and not (cause.is_guess and _follows(cause, [*stopped, *unusable, *clocks]))
    ]
    away = [cause for cause in in_track if cause.kind == "unsurveyed place" and not cause.is_guess]
    magnets = [magnet for magnet in magnets if not _follows(magnet, away)]
    causes = [*clocks, *stopped, *unusable, *suspends, *magnets, *in_track]
    return sorted(causes, key=lambda cause: cause.span)


def _follows(effect: Cause, causes: Iterable[Cause]) -> bool:
    """Whether it began during one of them."""
    began = effect.span._replace(end=effect.span.start)
    return any(cause.span.distance_to(began) <= AFTERMATH_S for cause in causes)
