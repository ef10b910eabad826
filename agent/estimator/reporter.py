"""What the belief lets the engine say: a fix, and the status of each sensor."""

import math
from functools import partial
from typing import Literal, get_args

from msgspec import UNSET

from agent.estimator.constants import BELIEVED, LOST
from agent.estimator.estimate import Estimate
from agent.estimator.filter import ParticleFilter
from agent.estimator.fix import Fix
from agent.estimator.integrity import Integrity
from agent.estimator.motion import Move
from agent.estimator.places import PlaceFinder
from agent.estimator.pool import Pool
from models.bundle import Bundle
from models.senses.sense import ALIEN, UNFAMILIAR

SenseStatus = Literal["used", "unfamiliar", "set aside", "alien", "silent"]  # best first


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
        working = [self._working(pool) if pool.is_informative(now) else 0.0 for pool in self._pools]
        found: dict[str, SenseStatus] = {}
        for pool, own in zip(self._pools, working, strict=True):
            status: SenseStatus = "used"
            if pool.is_silent(now):
                status = "silent"
            elif pool.sensor_novelty(now) > ALIEN:
                status = "alien"
            elif pool.sense.locates and own < 0.5 < max(working):
                status = "set aside"
            elif pool.sensor_novelty(now) > UNFAMILIAR or (pool.sense.locates and own < 0.5):
                status = "unfamiliar"
            found[pool.name] = min(status, found.get(pool.name, status), key=get_args(SenseStatus).index)
        return found

    def fix(
        self, now: float, seq: int, estimate: Estimate | None, move: Move | None, knows_stops: bool
    ) -> Fix:
        card, belief = self._bundle.card, self._filter.belief
        fix = partial(Fix, t=now, seq=seq, bundle=self._bundle.id, frame=card.frame)
        if self._places:
            fix = partial(fix, place=None, place_probability=None)
        informative = [pool for pool in self._pools if pool.is_informative(now)]
        if estimate is None or not informative or belief.unsurveyed > LOST:
            self._integrity.lose()
            return fix(state="lost")
        statuses = self.statuses(now)
        self.is_contested = "set aside" in statuses.values()
        used = [pool for pool in self._pools if statuses[pool.name] in ("used", "unfamiliar")]
        fix = partial(fix, sensors=tuple(dict.fromkeys(name for pool in used for name in pool.sense.sensors)))
        vouching = [pool for pool in informative if pool.sensor_novelty(now) <= UNFAMILIAR]
        familiar = (1 - belief.unsurveyed) * max(map(self._working, vouching), default=0.0)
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
        integrity, floor = self._integrity, self._bundle.site.atlas.floors[estimate.floor]
        working = [pool for pool in informative if self._working(pool) > 0.5] or informative
        least_m = min(pool.sense.least_radius_m for pool in working)
        integrity.update(now, estimate, familiar, move, (blind_s, least_m), saw_heading)
        heading, (xx, xy, yy) = (
            integrity.heading(estimate),
            (round(v, 8) for v in integrity.covariance(estimate)),
        )
        return fix(
            state=integrity.state(now),
            x=round(estimate.x - floor.shift[0], 4),
            y=round(estimate.y - floor.shift[1], 4),
            heading=None if heading is None else math.trunc(heading * 1e4) / 1e4,
            heading_variance=None if heading is None else round(estimate.heading_spread**2, 8),
            floor=floor.name or UNSET,
            covariance=((xx, xy), (xy, yy)),
            radius95=math.floor(integrity.radius95 * 1e4) / 1e4,
        )

    def _working(self, pool: Pool) -> float:
        """The probability that a sense has not failed, if the body is on the site."""
        belief = self._filter.belief
        failed = float(belief.weight @ belief.particles[:, self._filter.columns.failed[pool.number]])
        return (float(belief.weight.sum()) - failed) / (1 - belief.unsurveyed + 1e-12)
