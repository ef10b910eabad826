"""Causes that show in the track: a carry, slipping wheels, and a place that the survey left out.

A track is calm while it is `tracking`, as sure as usual, and moves as the wheels say. Each upset between two
calm stretches is judged by where the wheels lead from the first, and where the second begins.
"""

import math

import numpy as np
from scipy.spatial import KDTree

from agent.incidents.journal import WHEELS
from agent.tools.why.cause import Cause
from agent.tools.why.flight import Flight
from agent.tools.why.times import Span
from agent.tools.why.wheels import DRIFT, SHARES, Wheels
from models.bundle import SURVEYED, Bundle
from models.motion import MotionModel

COMPARED_S, STEADY_S = 3.0, 10.0  # over which the track and the wheels are compared
CALM_S, LAST_CALM_S = 5.0, 2.0  # the recording's end may cut the last stretch short
UNSURE = 4.0  # times the flight's usual radius
LEAST_MISS_M, LEAST_MISS_RAD = 0.4, 0.8
LEAD_S = 4.0  # a track follows slipping wheels for a while, so the last good fix is taken this much earlier
SLIP_LEAVES = 0.25  # of the miss, at most
LIFTED_S = 2.0  # wheels that stood this long did not undercount
BEYOND_M, BEYOND_S = 1.5, 2.0  # from every surveyed point
BROKEN_SHARE = 0.25  # of the time; a track that is merely coarse stays whole
REFOUND_S = 15.0  # a body that is put down on the survey is mostly found within this time


class Track:
    def __init__(self, flight: Flight, bundle: Bundle | None) -> None:
        self._flight, self._bundle = flight, bundle
        self._motion = bundle.card.motion if bundle else MotionModel()
        self.wheels = Wheels(flight, self._motion.lever_m)
        self._radius_m = np.nan_to_num(flight.poses[:, 3])
        usual_m = np.quantile(self._radius_m[flight.is_tracking], 0.25) if flight.is_tracking.any() else 0.0
        self._is_sure = flight.is_tracking & (self._radius_m <= UNSURE * usual_m)
        self._is_broken = ~flight.is_tracking | self._parts_from_wheels()
        self.calm = self._calm_stretches()
        self._drift = self.wheels.drift_within(self.calm, self._ticks(STEADY_S))
        self.causes: list[Cause] = []
        # x, y and a radius, wherever the body's place is beyond doubt; otherwise NaN.
        self.known = np.full((len(flight.t), 3), np.nan)
        for stretch in self.calm:
            self.known[stretch] = flight.poses[stretch][:, [0, 1, 3]]
        self._judge_upsets()
        self._find_steady_slips()
        self.causes.sort(key=lambda cause: cause.span)

    def _calm_stretches(self) -> list[slice]:
        flight = self._flight
        stretches = [
            stretch
            for stretch in flight.spells(~self._is_broken, LAST_CALM_S)
            if stretch.stop - stretch.start >= self._ticks(CALM_S) or stretch.stop == len(flight.t)
        ]
        return [stretch for stretch in stretches if self._is_sure[stretch].mean() >= 0.5]

    def _judge_upsets(self) -> None:
        judged = 0
        for number, before in enumerate([slice(0, 0), *self.calm]):
            later = [self._surest(s.start, min(s.start + self._ticks(1), s.stop)) for s in self.calm[number:]]
            upset = slice(before.stop, later[0] if later else len(self._flight.t))
            if judged <= upset.start < upset.stop:
                lead = self._ticks(LEAD_S)
                last = max(before.stop - lead, before.start + 1)
                judged = self._judge(
                    self._surest(max(last - lead, before.start), last) if number else None, upset, later
                )

    def _judge(self, a: int | None, upset: slice, later: list[int]) -> int:
        """`a` is a good fix before the upset, and `later` has one of each calm stretch after it.

        Returns the tick up to which all is explained.
        """
        is_soon_over = bool(later) and upset.stop - upset.start < self._ticks(REFOUND_S)
        if a is not None:
            back = self._return_of(a, later)
            beyond = self._beyond_survey(a, upset.start)
            if beyond and (back or not is_soon_over):
                end = back or min((b for b in later if b >= beyond[0].stop), default=len(self.known) - 1)
                return self._note(self._drove_off(*beyond, end), a, end)
            if back:  # the wheels were right all along
                reckoned = self.wheels.reckoned(a, slice(a, back))
                radius_m = np.full(back - a, self._radius_m[a] + self.wheels.miss_m(a, back))
                self.known[a:back] = np.column_stack([reckoned.real, reckoned.imag, radius_m])
                return back
        if not is_soon_over and (
            cause := self._fits_nowhere(upset, is_found=bool(later) or self._is_sure[-1])
        ):
            return self._note(cause, upset.start, upset.stop)
        if a is not None and later and self._is_displaced(a, later[0], self._drift):
            return self._note(self._displacement(a, later[0], self._flight.span(upset)), a, later[0])
        return upset.stop

    def _note(self, cause: Cause, start: int, end: int) -> int:
        self.causes.append(cause)
        self.known[start:end] = np.nan
        return end

    def _return_of(self, a: int, later: list[int]) -> int | None:
        """The first later fix that is where the wheels lead, and not merely because they drift."""
        worst_m = 0.0
        for b in later:
            if not (self.wheels.are_heard[a : b + 1].all() and self._is_comparable(a, b)):
                return None
            miss_m = self.wheels.miss_m(a, b)
            if not self._is_displaced(a, b, self._drift) and (b == later[0] or miss_m < worst_m / 2):
                return b
            worst_m = max(worst_m, miss_m)
        return None

    def _find_steady_slips(self) -> None:
        """Those that the other senses keep correcting, so that the track stays calm."""
        flight, back = self._flight, self._ticks(STEADY_S)
        for stretch in self.calm:
            is_off = np.zeros(len(flight.t), bool)
            for b in range(stretch.start + back, stretch.stop):
                is_free = (
                    np.isfinite(self.known[[b - back, b]]).all() and self.wheels.are_heard[b - back : b].all()
                )
                is_off[b] = is_free and self._is_displaced(b - back, b)
            for spell in flight.spells(is_off, COMPARED_S, bridged_s=COMPARED_S):
                b = max(range(spell.start, spell.stop), key=lambda b: self.wheels.miss_m(b - back, b))
                start = spell.start - back // 2
                cause = self._displacement(b - back, b, flight.span(slice(start, spell.stop - back // 2)))
                if cause.kind == "slipping wheels":
                    self._note(cause, spell.start - back, spell.stop)

    def _surest(self, start: int, stop: int) -> int:
        """Of equals, the last; and one with a heading if there is any."""
        doubt = self._radius_m[start:stop] + np.isnan(self._flight.poses[start:stop, 2]) * 1e6
        return stop - 1 - int(doubt[::-1].argmin())

    def _is_comparable(self, a: int, b: int) -> bool:
        first, second = (self._flight.entries[n].fix for n in (a, b))
        return (first.floor, first.frame) == (second.floor, second.frame)

    def _parts_from_wheels(self) -> np.ndarray:
        back, parts = self._ticks(COMPARED_S), np.zeros(len(self._flight.t), bool)
        for b in np.flatnonzero(self._flight.is_tracking).tolist():
            a = max(b - back, 0)
            parts[b] = self._flight.is_tracking[a] and self._is_displaced(a, b, radii=0.5)
        return parts

    def _is_displaced(self, a: int, b: int, drift: float = DRIFT, radii: float = 1.0) -> bool:
        """Whether the fix at `b` is not where the body's own motion can have taken it from that at `a`."""
        flight, wheels = self._flight, self.wheels
        if not self._is_comparable(a, b):
            return False
        slack_m = LEAST_MISS_M + radii * min(self._radius_m[a], self._radius_m[b])
        if wheels.are_heard[a : b + 1].all():
            is_turned = wheels.miss_rad(a, b) > LEAST_MISS_RAD + wheels.drift_rad(a, b)
            return is_turned or wheels.miss_m(a, b) > slack_m + drift * wheels.counted_m(a, b)
        return self._apart_m(a, b) > slack_m + self._motion.top_speed * (flight.now[b] - flight.now[a])

    def _displacement(self, a: int, b: int, span: Span) -> Cause:
        wheels, (x, y) = self.wheels, self._flight.poses[b, :2]
        carried = "Drive it a few metres after putting it down, or send a hint."
        if not wheels.are_heard[a : b + 1].all():
            evidence = f"It was found {self._apart_m(a, b):.1f} m away, sooner than it can travel that far."
            return Cause("carry", span, f"The body was carried elsewhere. {evidence}", carried)
        miss_m, stood_s = wheels.miss_m(a, b), wheels.stood_s(a, b)
        shares = tuple(share for share in SHARES if share < 1 or stood_s < LIFTED_S)
        left_m, counted_m, made_m = wheels.best_slip(a, b, shares)
        if left_m < SLIP_LEAVES * miss_m + DRIFT / 2 * wheels.counted_m(a, b):
            return Cause(
                "slipping wheels",
                span,
                f"The wheels slipped. They counted {counted_m:.1f} m while the body made {made_m:.1f} m, "
                f"and so ended {miss_m:.1f} m from where the other senses found it, at ({x:.1f}, {y:.1f}).",
                "Look there for a wet floor or an obstacle, and check the tyres and the wheels' size.",
            )
        turn_rad = wheels.miss_rad(a, b)
        turned = f", and turned by {math.degrees(turn_rad):.0f}°" if turn_rad > LEAST_MISS_RAD else ""
        stood = f" The wheels stood still for {stood_s:.0f} s." if stood_s >= LIFTED_S else ""
        return Cause(
            "carry",
            span,
            f"The body was carried or pushed. It was found again at ({x:.1f}, {y:.1f}), "
            f"{miss_m:.1f} m from where its wheels had taken it{turned}.{stood}",
            carried,
        )

    def _beyond_survey(self, a: int, onset: int) -> tuple[slice, complex, float] | None:
        """If the wheels led off the survey as the upset began: when, the furthest point, and how far."""
        bundle, flight = self._bundle, self._flight
        if bundle is None or SURVEYED not in bundle.arrays or math.isnan(flight.poses[a, 2]):
            return None
        atlas, path = bundle.card.atlas, self.wheels.reckoned(a, slice(None))
        in_atlas = (
            np.column_stack([path.real, path.imag]) + atlas.shifts[atlas.number_of(flight.floors[a]) or 0]
        )
        distance_m = KDTree(bundle.arrays[SURVEYED]).query(in_atlas)[0]
        is_beyond = (distance_m > BEYOND_M + self._radius_m[a]) & self.wheels.are_heard
        for spell in flight.spells(is_beyond, BEYOND_S, bridged_s=BEYOND_S):
            if a <= spell.stop and spell.start <= onset + self._ticks(COMPARED_S):
                furthest = spell.start + int(distance_m[spell].argmax())
                return spell, complex(path[furthest]), float(distance_m[furthest])
        return None

    def _drove_off(self, spell: slice, furthest: complex, distance_m: float, end: int) -> Cause:
        return Cause(
            "unsurveyed place",
            Span(float(self._flight.t[spell.start]), float(self._flight.t[end])),
            "The body drove into an unsurveyed room or area. From the last good fix, its wheels lead to "
            f"({furthest.real:.1f}, {furthest.imag:.1f}), {distance_m:.1f} m from any surveyed point.",
            "Survey that place and train again, or keep the robot out of it.",
        )

    def _fits_nowhere(self, upset: slice, is_found: bool) -> Cause | None:
        """A sense that is silent proves nothing, and a strange field alone is likelier a magnet."""
        span = self._flight.span(upset)
        statuses = {
            name: words[upset]
            for name, words in self._flight.senses.items()
            if name not in (WHEELS, "pressure") and (words[upset] != "silent").mean() > 0.8
        }
        if not statuses or upset.stop - upset.start < self._ticks(REFOUND_S):
            return None
        is_strange = ~np.any([words == "used" for words in statuses.values()], axis=0)
        if is_strange.mean() > 0.5 and list(statuses) != ["magnetic"]:
            how = "were unlike the survey's"
        elif not is_found and self._is_broken[upset].mean() > BROKEN_SHARE:
            how = "fitted no surveyed path"
        else:
            return None
        return Cause(
            "unsurveyed place",
            span,
            "The body was probably in an unsurveyed room or area. "
            f"For {span.end - span.start:.0f} s, the readings of {' and '.join(statuses)} {how}.",
            "Survey that place and train again. If it was surveyed, it has changed: run `wayfix adapt`.",
            is_guess=True,
        )

    def _apart_m(self, a: int, b: int) -> float:
        return math.dist(*self._flight.poses[[a, b], :2])

    def _ticks(self, seconds: float) -> int:
        return max(round(seconds * self._flight.summary.rate_hz), 1)
