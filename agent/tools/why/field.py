"""The magnetic field that a flight read, against the bundle's map."""

from collections.abc import Iterator

import numpy as np

from agent.estimator.dead_reckoning import DeadReckoning
from agent.tools.why.cause import Cause
from agent.tools.why.flight import Flight
from firmware_bridge.readings import Inertial, Magnetic
from models.bundle import Bundle
from models.senses.magnetic.field_map import SPREADS, FieldMap
from models.senses.magnetic.fingerprints import strengths
from models.senses.sense import SenseModel

# Another robot's sensor, or a moved cabinet, stays within these.
LEAST_EXCESS_UT, LEAST_MISFIT_UT, MISFIT_SPREADS = 5.0, 8.0, 4.0
LEAST_STEP_UT, LEAST_UT_PER_S = 12.0, 100.0  # no drive past steel changes the field so suddenly
LEAST_S, BRIDGED_S = 1.5, 2.0
# The body may be at any of these, in radii from its fix.
AROUND = np.append(0, np.outer([0.5, 1.0], np.exp(2j * np.pi * np.arange(8) / 8))).view(float).reshape(-1, 2)
CURE = "Look there for a magnet, a motor or new steel. If it is on the robot, run `wayfix calibrate`."


class Field:
    """Each array has a row for each tick, which is NaN where it is unknown. So has `Track.known`."""

    def __init__(self, flight: Flight, bundle: Bundle, model: SenseModel, known: np.ndarray) -> None:
        self._flight, self._map, ticks = flight, FieldMap(model), len(flight.t)
        self.read_ut, self.mapped_ut = np.full((2, ticks, 2), np.nan)  # level and vertical strengths
        self._excess_ut, self._misfit_ut = np.full((2, ticks), np.nan)
        self._is_misfit = np.zeros(ticks, bool)
        self._read(DeadReckoning(bundle.card.motion))
        places = bundle.card.atlas.from_floors(known, flight.floors)
        for n in np.flatnonzero(np.isfinite(places + self.read_ut).all(axis=1)):
            mapped = self._map.at(places[n] + known[n, 2] * AROUND)
            self.mapped_ut[n] = strengths(mapped)[0]
            misfit_ut = np.hypot(*(strengths(mapped) - self.read_ut[n]).T)
            allowed_ut = np.maximum(MISFIT_SPREADS * np.hypot(*mapped[:, SPREADS].T), LEAST_MISFIT_UT)
            self._misfit_ut[n], self._is_misfit[n] = misfit_ut[0], (misfit_ut > allowed_ut).all()

    def _read(self, reckoning: DeadReckoning) -> None:
        for n, heard in enumerate(self._flight.heard):
            for _, reading in sorted(heard, key=lambda pair: not isinstance(pair[1], Inertial)):
                if isinstance(reading, Inertial):
                    reckoning.hear_inertial(reading)
                elif isinstance(reading, Magnetic):
                    field_ut = reckoning.level(reading).field_ut[-1] - self._map.settings.offset_ut
                    self.read_ut[n], self._excess_ut[n] = (
                        strengths(field_ut[None]),
                        self._map.excess_ut(field_ut),
                    )

    def causes(self) -> Iterator[Cause]:
        step_ut = self._steps()
        is_off = (self._excess_ut > LEAST_EXCESS_UT) | self._is_misfit | (step_ut > 0)
        for spell in self._flight.spells(is_off, bridged_s=BRIDGED_S):
            span = self._flight.span(spell)
            if (
                span.end - span.start < LEAST_S
                or is_off[spell].sum() < np.isfinite(self._excess_ut[spell]).sum() / 2
            ):
                continue
            if self._is_misfit[spell].any():
                how = f"was {np.nanmedian(self._misfit_ut[spell]):.0f} µT from the map at the body's place"
            elif step_ut[spell].any():
                how = f"stood {step_ut[spell].max():.0f} µT off, after a sudden step that it later took back"
            else:
                how = f"was {np.nanmedian(self._excess_ut[spell]):.0f} µT beyond anything in the survey"
            evidence = f"For {span.end - span.start:.0f} s the field {how}."
            yield Cause("magnet", span, f"A magnet or steel disturbed the magnetometer. {evidence}", CURE)

    def _steps(self) -> np.ndarray:
        """Between a sudden step and one back, as when a motor starts and stops: its size. Otherwise 0."""
        (ticks,) = np.isfinite(self._excess_ut).nonzero()
        steps, sizes = np.diff(self.read_ut[ticks], axis=0), np.zeros(len(self.read_ut))
        least_ut = np.maximum(LEAST_STEP_UT, LEAST_UT_PER_S * np.diff(self._flight.now[ticks]))
        sudden = np.flatnonzero(np.hypot(*steps.T) > least_ut).tolist()
        for on, off in zip(sudden[::2], sudden[1::2], strict=False):
            if steps[on] @ steps[off] < 0:
                sizes[ticks[on + 1] : ticks[off + 1]] = np.hypot(*steps[on])
        return sizes


def field_of(flight: Flight, bundle: Bundle | None, known: np.ndarray) -> Field | None:
    models = [model for model in bundle.senses if model.kind == "magnetic" and model.weight] if bundle else []
    return Field(flight, bundle, models[0], known) if bundle and models else None
