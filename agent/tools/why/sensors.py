"""Causes that the agent saw for itself: a sensor that stopped, a wrong clock, a suspend."""

from collections.abc import Iterator

import numpy as np

from agent.incidents.journal import CLOCK, WHEELS
from agent.survey.kept_takes import BROKER_ODOMETRY
from agent.tools.why import field
from agent.tools.why.cause import Cause
from agent.tools.why.flight import Flight
from agent.tools.why.times import Span
from firmware_bridge.devices.witmotion.decoder import SATURATED
from firmware_bridge.kinds import device_of

LEAST_SILENCE_S = 1.5
NOTICED_WITHIN_S = 3.0  # the agent's patience with a sensor, and the wait for the next status


def stopped_sensors(flight: Flight) -> Iterator[Cause]:
    names = dict.fromkeys(name for status in flight.statuses for name in status.sensors)
    for name in names:
        healths = [status.sensors.get(name) for status in flight.statuses]
        is_heard = _heard(flight, name)
        for spell in flight.spells(np.array([bool(health and health.problem) for health in healths])):
            first = next(health for health in healths[spell] if health)
            assert first.problem is not None
            earlier = np.flatnonzero(is_heard[: spell.start])
            began = earlier[-1] if len(earlier) and first.state != "slow" else spell.start
            span = flight.span(slice(began, spell.stop))
            if first.problem == device_of("witmotion").when_dropped[SATURATED]:
                evidence = f"A magnet saturated the sensor {name}, or it read zero, {_lasting(flight, span)}."
                yield Cause("magnet", flight.span(spell).widened(NOTICED_WITHIN_S, 0), evidence, field.CURE)
            else:
                what = (
                    "slowed down. It gave too few readings"
                    if first.state == "slow"
                    else "stopped. It gave no new readings"
                )
                yield Cause(
                    "stopped sensor",
                    span,
                    f"The sensor {name} {what} {_lasting(flight, span)}.",
                    first.problem,
                )
    is_heard = _heard(flight, str(BROKER_ODOMETRY))
    is_expected = np.array([WHEELS in entry.senses for entry in flight.entries])
    if WHEELS not in {name.split("/")[0] for name in names}:
        for spell in flight.spells(is_expected & ~is_heard, LEAST_SILENCE_S):
            evidence = f"Odometry stopped. None arrived {_lasting(flight, flight.span(spell))}."
            yield Cause(
                "stopped sensor", flight.span(spell), evidence, "Check its publisher, and the broker."
            )


def unusable_readings(flight: Flight) -> Iterator[Cause]:
    """Senses that fell silent, which matters if their sensors did not."""
    for name, statuses in flight.senses.items():
        has_spoken = np.logical_or.accumulate(statuses != "silent")
        for spell in flight.spells(has_spoken & (statuses == "silent") & (name != WHEELS), LEAST_SILENCE_S):
            span = flight.span(spell).widened(NOTICED_WITHIN_S, 0)
            evidence = f"The sense {name} got nothing that it could use {_lasting(flight, span)}."
            cures = [
                problem for problem in flight.statuses[spell.stop - 1].problems if name in problem.lower()
            ]
            covered = "See whether the cameras are covered, or in the dark." if name == "camera" else None
            yield Cause(
                "unusable readings", span, evidence, covered or " ".join(cures) or "Run `wayfix doctor`."
            )


def late_clocks(flight: Flight) -> Iterator[Cause]:
    problems = [next(filter(CLOCK.search, status.problems), "") for status in flight.statuses]
    for spell in flight.spells(np.array(problems) != "", bridged_s=NOTICED_WITHIN_S):
        problem = problems[spell.stop - 1].split(". ")[0].rstrip(".")
        is_early = "ahead" in problem or "future" in problem
        evidence = f"A clock was {'early' if is_early else 'late'}. {problem}."
        yield Cause("late clock", flight.span(spell), evidence, "Synchronise the clocks, as with chrony.")


def suspends(flight: Flight) -> Iterator[Cause]:
    for entry in flight.entries:
        if entry.slept_s:
            evidence = f"The machine was suspended for {entry.slept_s:.0f} s, so the search began again."
            yield Cause("suspend", Span(entry.fix.t - entry.slept_s, entry.fix.t), evidence, "")


def _heard(flight: Flight, stream: str) -> np.ndarray:
    return np.array([any(str(source) == stream for source, _ in heard) for heard in flight.heard])


def _lasting(flight: Flight, span: Span) -> str:
    is_cut = bool(span.end >= flight.t[-1] or span.start <= flight.t[0])
    return f"for {'at least ' * is_cut}{span.end - span.start:.0f} s"
