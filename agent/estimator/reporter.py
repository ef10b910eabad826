"""What the belief lets the engine say: a fix, and the status of each sensor."""

import math
from functools import partial
from typing import Any, Literal, get_args

from msgspec import UNSET
from msgspec.structs import replace

from agent.estimator.belief import Belief
from agent.estimator.constants import BELIEVED, LOST, SMOOTHED_RADIUS_SHARE
from agent.estimator.estimate import Estimate
from agent.estimator.estimate import estimate as estimate_of
from agent.estimator.filter import ParticleFilter
from agent.estimator.fix import Fix
from agent.estimator.integrity import MAX_HEADING_SPREAD_RAD, Integrity, claimed_covariance
from agent.estimator.motion import Move
from agent.estimator.places import PlaceFinder
from agent.estimator.pool import Pool
from models.bundle import Bundle
from models.senses.sense import ALIEN, UNFAMILIAR

SenseStatus = Literal["used", "unfamiliar", "set aside", "alien", "silent"]  # best first
STATUSES = get_args(SenseStatus)


class Reporter:
    def __init__(
        self, bundle: Bundle, pools: list[Pool], filter: ParticleFilter, integrity: Integrity
    ) -> None:
        self._bundle, self._pools, self._filter, self._integrity = bundle, pools, filter, integrity
        self._places = PlaceFinder(bundle.card.places) if bundle.card.places else None
        self.tells_position = bundle.card.has_coordinates
        self.is_contested = False  # one sensor contradicts a track that another supports

    def statuses(self, now: float) -> dict[str, SenseStatus]:
        """For each sensor, that of its best sense."""
        return self._statuses(now, self._working(now))

    def _statuses(self, now: float, working: dict[Pool, float]) -> dict[str, SenseStatus]:
        found: dict[str, SenseStatus] = {}
        for pool in self._pools:
            status: SenseStatus = "used"
            own, novelty = working.get(pool, 0.0), pool.sensor_novelty(now)
            if pool.is_silent(now):
                status = "silent"
            elif novelty > ALIEN:
                status = "alien"
            elif pool.sense.locates and own < 0.5 < max(working.values(), default=0.0):
                status = "set aside"
            elif novelty > UNFAMILIAR or (pool.sense.locates and own < 0.5):
                status = "unfamiliar"
            found[pool.name] = min(status, found.get(pool.name, status), key=STATUSES.index)
        return found

    def fix(
        self, now: float, seq: int, estimate: Estimate | None, move: Move | None, knows_stops: bool
    ) -> Fix:
        card, belief = self._bundle.card, self._filter.belief
        fix = partial(Fix, t=now, seq=seq, bundle=self._bundle.id, frame=card.frame)
        if self._places:
            fix = partial(fix, place=None, place_probability=None)
        informative = self._working(now)
        if estimate is None or not informative or belief.unsurveyed > LOST:
            self._integrity.lose()
            return fix(state="lost")
        statuses = self._statuses(now, informative)
        self.is_contested = "set aside" in statuses.values()
        used = [pool for pool in self._pools if statuses[pool.name] in ("used", "unfamiliar")]
        fix = partial(fix, sensors=tuple(dict.fromkeys(name for pool in used for name in pool.sense.sensors)))
        vouching = [p for pool, p in informative.items() if pool.sensor_novelty(now) <= UNFAMILIAR]
        familiar = (1 - belief.unsurveyed) * max(vouching, default=0.0)
        if self._places:
            place, probability = self._places.likeliest(belief, familiar)
            fix = partial(fix, place=place, place_probability=probability if place else None)
            if not self.tells_position:
                return fix(state="tracking" if probability >= BELIEVED else "searching")

        is_watched = move is not None or knows_stops
        blind_s = (
            0.0 if is_watched else max(min(now - pool.heard_t - pool.period_s for pool in informative) - 1, 0)
        )
        saw_heading = any(pool.measurement and pool.measurement.uses_heading for pool in informative)
        working = [pool for pool, p in informative.items() if p > 0.5] or list(informative)
        integrity, least_m = self._integrity, min(pool.sense.least_radius_m for pool in working)
        integrity.update(now, estimate, familiar, move, (blind_s, least_m), saw_heading)
        placed = self._position(estimate, integrity.radius95, integrity.knows_heading(estimate))
        return fix(state=integrity.state(now), **placed)

    @property
    def least_radius_m(self) -> float:
        return self._integrity.least_m

    def revised(self, fixes: list[Fix], belief: Belief, tracked: float, least_m: float) -> list[Fix]:
        """Fixes made at one place, as a smoothed belief has it. That share of it comes from a track."""
        last = fixes[-1]
        if last.state == "lost" or (found := estimate_of(belief, self._bundle.site)) is None:
            return fixes
        changes: dict[str, Any] = {
            "state": last.state,
            "place": last.place,
            "place_probability": last.place_probability,
        }
        if self.tells_position:
            radius95 = self._integrity.radius_of(found, least_m)
            if last.state == "tracking":
                radius95, tracked = max(radius95, SMOOTHED_RADIUS_SHARE * (last.radius95 or 0.0)), 1.0
            knows_heading = found.heading_spread <= MAX_HEADING_SPREAD_RAD and (
                last.heading is not None or (last.state != "tracking" and tracked >= BELIEVED)
            )
            changes |= self._position(found, radius95, knows_heading)
            is_believed = self._integrity.believes(radius95, tracked * found.floor_probability)
            changes["state"] = "tracking" if is_believed else "searching"
        return [fix if fix.state == "lost" else replace(fix, **changes) for fix in fixes]

    def _position(self, estimate: Estimate, radius95: float, knows_heading: bool) -> dict[str, Any]:
        """A fix's fields."""
        floor = self._bundle.site.atlas.floors[estimate.floor]
        xx, xy, yy = (round(v, 8) for v in claimed_covariance(estimate, radius95))
        return {
            "x": round(estimate.x - floor.shift[0], 4),
            "y": round(estimate.y - floor.shift[1], 4),
            "heading": math.trunc(estimate.heading * 1e4) / 1e4 if knows_heading else None,
            "heading_variance": round(estimate.heading_spread**2, 8) if knows_heading else None,
            "floor": floor.name or UNSET,
            "covariance": ((xx, xy), (xy, yy)),
            "radius95": math.floor(radius95 * 1e4) / 1e4,
        }

    def _working(self, now: float) -> dict[Pool, float]:
        """For each informative sense, the probability that it has not failed, if the body is on the site."""
        belief, columns = self._filter.belief, self._filter.columns.failed
        total, on_site = float(belief.weight.sum()), 1 - belief.unsurveyed + 1e-12
        return {
            pool: (total - float(belief.weight.dot(belief.particles[:, columns[pool.number]]))) / on_site
            for pool in self._pools
            if pool.is_informative(now)
        }
