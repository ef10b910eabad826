"""How much to claim: the state of a fix, its radius, and whether its heading is known."""

import math

from agent.estimator.estimate import Estimate
from agent.estimator.fix import State
from agent.estimator.motion import Drive, Walk
from models.bundle import Card

# To be `tracking`, one hypothesis must hold this much, within a radius that is small for the site,
MIN_PROBABILITY = 0.8
MAX_RADIUS_M, MAX_RADIUS_SHARE = 0.5, 0.2
# and must have done so for this long without a jump. Lookalikes seldom last.
SETTLE_S = 1.0
MIN_JUMP_M = 0.15
HOP_MEMORY_S = 2.0
DRIFT_PER_M = 0.5

MAX_HEADING_SPREAD_RAD = 0.35
# Odometry alone tells the heading after this much tracked travel.
HEADING_TRAVEL_M = 0.3
RADIUS95_PER_SIGMA = 2.448


class Verdict:
    def __init__(self, card: Card, period_s: float) -> None:
        self._card, self._period_s = card, period_s
        self._max_radius_m = max(MAX_RADIUS_M, MAX_RADIUS_SHARE * card.bounds.diagonal)
        self._last: Estimate | None = None
        self._settled_t = math.inf
        self._heading_travel_m = 0.0
        self._speed = self._floor_m = self._hop_m = 0.0
        self.is_concentrated = False

    def update(
        self,
        now: float,
        estimate: Estimate,
        motion: Drive | Walk | None,
        least_radius_m: float,
        saw_heading: bool,
    ) -> None:
        """`least_radius_m` is the best that any sense vouches for."""
        match motion:
            case Drive(step=step):
                travel_m = math.hypot(step[0], step[1])
                self._speed = travel_m / self._period_s
                self._heading_travel_m += travel_m
            case Walk(elapsed_s=elapsed_s, turn_rad=turn_rad):
                travel_m, self._speed = self._card.motion.top_speed * elapsed_s, self._card.motion.usual_speed
                if turn_rad is None and estimate.heading_spread > MAX_HEADING_SPREAD_RAD:
                    self._heading_travel_m = 0.0
            case None:
                travel_m = self._speed = 0.0
        last, self._last = self._last, estimate
        moved_m = math.hypot(estimate.x - last.x, estimate.y - last.y) - travel_m if last else 0.0
        has_jumped = last is not None and moved_m > max(MIN_JUMP_M, last.radius95)
        # A search that hops from one sharp guess to another is no surer than its hops are long.
        self._hop_m = max(self._hop_m * math.exp(-self._period_s / HOP_MEMORY_S), moved_m)
        # A settled track outlives the last sense that vouched for it, for as long as dead reckoning holds.
        drift_m = DRIFT_PER_M * travel_m if isinstance(motion, Drive) else travel_m
        self._floor_m = min(least_radius_m, self._floor_m + drift_m if now >= self._settled_t else math.inf)
        is_small = max(estimate.radius95, self._floor_m) <= self._max_radius_m
        self.is_concentrated = is_small and estimate.hypotheses[0].probability >= MIN_PROBABILITY
        if has_jumped or not self.is_concentrated:
            self._settled_t, self._heading_travel_m = math.inf, 0.0
        if self.is_concentrated:
            self._settled_t = min(self._settled_t, now + SETTLE_S)
        if saw_heading:
            self._heading_travel_m = math.inf

    def take_over(self, previous: "Verdict") -> None:
        self._last, self._settled_t = previous._last, previous._settled_t
        self._heading_travel_m, self.is_concentrated = previous._heading_travel_m, previous.is_concentrated
        self._floor_m, self._hop_m = previous._floor_m, previous._hop_m

    def lose(self) -> None:
        self._settled_t, self._heading_travel_m, self.is_concentrated = math.inf, 0.0, False

    def state(self, now: float, is_familiar: bool) -> State:
        return "tracking" if is_familiar and now >= self._settled_t else "searching"

    def heading(self, estimate: Estimate) -> float | None:
        is_known = (
            self._heading_travel_m >= HEADING_TRAVEL_M and estimate.heading_spread <= MAX_HEADING_SPREAD_RAD
        )
        return estimate.heading if is_known else None

    def radius95(self, estimate: Estimate, state: State, blind_s: float) -> float:
        """It must hold until the next fix, and cover whatever the body did while nothing watched it."""
        unseen_m = self._speed * self._period_s + self._card.motion.usual_speed * blind_s
        doubt_m = max(estimate.radius95, self._floor_m, self._hop_m if state == "searching" else 0)
        return doubt_m + self._card.radius_margin_m.get(state, 0.0) + unseen_m


def covariance_within(estimate: Estimate, radius95: float) -> tuple[float, float, float]:
    """The hypothesis's own shape, widened until it claims no more than the radius does."""
    xx, xy, yy = estimate.covariance
    widest = (xx + yy) / 2 + math.hypot((xx - yy) / 2, xy)
    missing = max((radius95 / RADIUS95_PER_SIGMA) ** 2 - widest, 0)
    return xx + missing, xy, yy + missing
