"""Driving the engine from a recording, on the recording's own clock."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator

from agent.estimator.engine import Engine
from agent.estimator.fix import Fix
from firmware_bridge.device import MAX_CHUNK_SPAN_S
from firmware_bridge.errors import UserError
from firmware_bridge.readings import Csi, Images, Magnetic, Reading, Rssi, Truth
from models.bundle import Bundle

log = logging.getLogger(__name__)

SENSOR_OF: dict[type[Reading], str] = {Csi: "csi", Magnetic: "magnetic", Images: "camera", Rssi: "rssi"}
# This far into a gap between readings the engine is long lost, and the rest of the gap is skipped.
LONGEST_GAP_S = 600.0


def replay(engine: Engine, readings: Iterable[Reading]) -> Iterator[Fix]:
    """Fixes at whole multiples of the period, from the first reading until the last has been used.

    `readings` come in the order of their last rows. Labels among them never reach the engine.
    """
    tick: int | None = None
    has_started, last_t = False, -math.inf

    def fixes_before(end: float) -> Iterator[Fix]:
        nonlocal tick, has_started
        while tick is not None and (now := round(tick * engine.period_s, 6)) < end:
            has_started = True
            yield engine.fix(now)
            tick = tick + 1 if now < last_t + LONGEST_GAP_S else math.ceil(end / engine.period_s)

    for reading in readings:
        if isinstance(reading, Truth):
            continue
        if not has_started:
            first = math.ceil(reading.t[0] / engine.period_s - 1e-6)
            tick = first if tick is None else min(tick, first)
        engine.hear(reading)
        # Odometry whose stamps are ahead lies later in a recording than it arrived.
        yield from fixes_before(
            reading.t[-1] - MAX_CHUNK_SPAN_S + min(engine.dead_reckoning.clock.seconds, 0)
        )
        last_t = max(last_t, reading.t[-1])
    yield from fixes_before(last_t + engine.period_s)


def in_chunks(readings: Iterable[Reading]) -> list[Reading]:
    """Whole batches, cut and ordered as a take holds them."""
    chunks = []
    for reading in readings:
        cuts = [
            0,
            *(1 + (reading.t[1:] // MAX_CHUNK_SPAN_S != reading.t[:-1] // MAX_CHUNK_SPAN_S).nonzero()[0]),
        ]
        chunks += [reading[start:end] for start, end in zip(cuts, [*cuts[1:], len(reading)], strict=True)]
    return sorted(chunks, key=lambda chunk: chunk.t[-1])


class LayoutCheck:
    """Says where takes do not fit a bundle: an error if nothing fits, and otherwise a warning, once."""

    def __init__(self, strict: bool = False) -> None:
        """With `strict`, any reading that does not fit is an error."""
        self._strict = strict
        self._said: set[str] = set()

    def replay(
        self,
        engine: Engine,
        readings: Iterable[Reading],
        take: str,
        revise: Callable[[Engine, Iterator[Fix]], Iterator[Fix]] | None = None,
    ) -> Iterator[Fix]:
        """`revise` gets each fix as soon as it is made, as a smoother must."""
        fed: dict[str, set[str]] = {}
        problems: dict[str, None] = {}

        def noting(reading: Reading) -> Reading:
            if sensor := SENSOR_OF.get(type(reading)):
                fed.setdefault(sensor, set()).add(reading.name)
            return reading

        def fixes() -> Iterator[Fix]:
            for fix in replay(engine, map(noting, readings)):
                problems.update(dict.fromkeys(engine.misfits.values()))
                yield fix

        # Until something has fitted, fixes are held back: a refused take prints none.
        held: list[Fix] = []
        for fix in revise(engine, fixes()) if revise else fixes():
            held.append(fix)
            if any(pool.measurement for pool in engine.pools):
                yield from held
                held.clear()
        is_refused = bool(held or (self._strict and problems))
        problems = problems or dict.fromkeys(missing_sensors(engine.bundle, fed))
        if is_refused and problems:
            raise UserError(f"{take}: {next(iter(problems))}")
        yield from held
        problems |= dict.fromkeys(engine.problems)
        for problem in problems.keys() - self._said:
            log.warning("%s: %s Going on with the rest.", take, problem)
            self._said.add(problem)


def missing_sensors(bundle: Bundle, fed: dict[str, set[str]]) -> Iterator[str]:
    for sensor, sources in bundle.layout.items():
        if sensor not in fed:
            yield f"The bundle expects {sensor} readings, but gets {' and '.join(fed) or 'none'}."
        elif len(sources) > 1 and (
            absent := sorted(sources.keys() - fed[sensor] - set(bundle.card.local_links))
        ):
            expected = ", ".join(sources)
            yield f"The bundle expects {sensor} from {expected}, but gets none from {', '.join(absent)}."
