"""An inquiry in plain words, and as JSON."""

import textwrap
from typing import Any

import numpy as np

from agent.estimator.replay import SENSOR_OF
from agent.incidents.chronicle import place_of
from agent.incidents.journal import WHEELS
from agent.tools.why.cause import Cause
from agent.tools.why.inquiry import Inquiry
from agent.tools.why.times import Span, clock, date_and_clock

WIDTH = 100
MOST_EVENTS, MOST_SPELLS = 15, 3
LEAST_SPELL_S, STARTING_S = 1.0, 5.0
DID = {
    "unfamiliar": "did not fit the survey",
    "set aside": "contradicted the track, and was set aside,",
    "alien": "was unlike anything in the survey",
    "silent": "was silent",
}
NO_CAUSE = "No cause was found: the sensors, the clocks, the wheels and the track show no fault."


def in_words(inquiry: Inquiry) -> str:
    flight = inquiry.flight
    sections = {
        "Why": [_told(cause) for cause in inquiry.causes] or [NO_CAUSE],
        "Elsewhere in this recording": [_told(cause) for cause in inquiry.other_causes],
        "What each sense saw": [f"{name}: {text}" for name, text in _senses(inquiry).items()],
        "What the agent logged": [f"{clock(t)}  {text}" for t, text in _events(inquiry)],
        "Replay": [_replay(inquiry)],
    }
    lines = [_headline(inquiry)]
    for title, items in sections.items():
        wrapped = [textwrap.fill(i, WIDTH, initial_indent="  ", subsequent_indent="    ") for i in items]
        lines += ["", title, *wrapped] if items else []
    lines += ["", f"The recording is {flight.take.path}, from {clock(flight.t[0])} to {clock(flight.t[-1])}."]
    # A device or a message may have put a terminal's escape codes into the log.
    return "".join(c if c.isprintable() or c == "\n" else "?" for c in "\n".join(lines))


def as_facts(inquiry: Inquiry) -> dict[str, Any]:
    replay = inquiry.replay
    return {
        "fix": inquiry.flight.entries[inquiry.moment].fix,
        "causes": [_facts_of(cause) for cause in inquiry.causes],
        "other_causes": [_facts_of(cause) for cause in inquiry.other_causes],
        "senses": _senses(inquiry),
        "events": [{"t": t, "text": text} for t, text in _events(inquiry)],
        "replay": {"fixes": replay.fixes, "identical": replay.identical, "handicap": replay.handicap},
        "take": str(inquiry.flight.take.path),
    }


def _facts_of(cause: Cause) -> dict[str, Any]:
    facts = cause._asdict()
    return facts.pop("span")._asdict() | facts


def _headline(inquiry: Inquiry) -> str:
    fix = inquiry.flight.entries[inquiry.moment].fix
    where = f", at {place_of(fix)}" if fix.x is not None or fix.place else ""
    within = f" within {fix.radius95:.2f} m" if fix.radius95 else ""
    simulated = " The readings were simulated." if fix.simulated else ""
    return f"At {date_and_clock(inquiry.t)} the state was {fix.state}{where}{within}.{simulated}"


def _told(cause: Cause) -> str:
    return f"{_between(cause.span).capitalize()}: {cause.evidence} {cause.cure}"


def _between(span: Span) -> str:
    return f"from {clock(span.start)} to {clock(span.end)}"


def _events(inquiry: Inquiry) -> list[tuple[float, str]]:
    """Those nearest to the moment, in their order."""
    events = [(entry.fix.t, event.text) for entry in inquiry.flight.entries for event in entry.events]
    nearest = sorted(events, key=lambda event: abs(event[0] - inquiry.t))[:MOST_EVENTS]
    return sorted(nearest, key=lambda event: event[0])


def _senses(inquiry: Inquiry) -> dict[str, str]:
    return {
        name: " ".join(filter(None, [_readings(inquiry, name), _standing(inquiry, name)]))
        for name in inquiry.flight.senses
    }


def _readings(inquiry: Inquiry, sense: str) -> str:
    flight, field = inquiry.flight, inquiry.field
    if sense == WHEELS:
        return f"The wheels counted {inquiry.track.wheels.travel_m[-1]:.1f} m."
    readings = [r for heard in flight.heard for _, r in heard if SENSOR_OF.get(type(r)) == sense]
    if not readings:
        return ""
    sources = len({reading.source for reading in readings})
    text = f"It gave {sum(map(len, readings)):,} readings{f' from {sources} sources' * (sources > 1)}."
    if sense == "magnetic" and field and np.isfinite(field.read_ut).any():
        strength_ut = np.hypot(*field.read_ut.T)
        text += f" The field was from {np.nanmin(strength_ut):.0f} to {np.nanmax(strength_ut):.0f} µT."
    return text


def _standing(inquiry: Inquiry, sense: str) -> str:
    flight, sentences = inquiry.flight, []
    statuses = flight.senses[sense]
    if (statuses == "silent").all():
        return "It was silent throughout."
    has_begun = np.logical_or.accumulate(statuses != "silent") | (flight.now > flight.now[0] + STARTING_S)
    for status, did in DID.items():
        if spells := flight.spells(has_begun & (statuses == status), LEAST_SPELL_S, LEAST_SPELL_S):
            spans = sorted(map(flight.span, spells), key=lambda span: span.start - span.end)
            when = " and ".join(map(_between, sorted(spans[:MOST_SPELLS])))
            sentences.append(f"It {did} {when}{', and at other times' * (len(spans) > MOST_SPELLS)}.")
    if sense == WHEELS:
        return " ".join(sentences)
    if not sentences:
        return "It fitted the survey throughout."
    return " ".join([*sentences, *["Otherwise it fitted the survey."] * bool((statuses == "used").any())])


def _replay(inquiry: Inquiry) -> str:
    replay, count = inquiry.replay, inquiry.replay.fixes
    if inquiry.bundle is None:
        return (
            f"Bundle {inquiry.flight.entries[inquiry.moment].fix.bundle} ran then, and is no longer here. "
            "Without it there is no replay and no check against the survey. Pass it with --bundle."
        )
    if not count:
        return "The recording is too short to replay."
    if replay.identical == count:
        return f"All {count:,} replayed fixes are identical to the live ones."
    text = f"It is not exact, because {replay.handicap or 'the software or the processor has changed'}."
    text += f" Of {count:,} replayed fixes, {replay.same_state / count:.0%} have the live state."
    if replay.apart_m:
        text += (
            f" Where both track, they are a median of {np.median(replay.apart_m):.2f} m from the live ones."
        )
    return text
