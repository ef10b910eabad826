"""How much a fix may claim: its radius, whether it is `tracking`, and whether its heading is known."""

import math

from agent.estimator.constants import BELIEVED, LEAST_MAX_RADIUS_M, MAX_RADIUS_SHARE, SETTLE_S
from agent.estimator.estimate import Estimate
from agent.estimator.fix import State
from agent.estimator.motion import Carried, Move, Reckoned
from models.bundle import Card

MAX_HEADING_SPREAD_RAD = 0.35
HEADING_TRAVEL_M = 0.3  # dead reckoning alone tells the heading after this much tracked travel
RADIUS95_PER_SIGMA = 2.448
FADING_PER_M = 0.3  # odometry carries a fine track past the last fine reading, and loses this much of it


def widest_tracking_m(card: Card, max_radius_m: float) -> float:
    return min(max(LEAST_MAX_RADIUS_M, MAX_RADIUS_SHARE * card.diagonal), max_radius_m)


class Integrity:
    def __init__(self, card: Card, period_s: float, max_radius_m: float) -> None:
        self._card, self._period_s = card, period_s
        self._max_radius_m = widest_tracking_m(card, max_radius_m)
        self.radius95 = self.least_m = math.inf
        self._last: Estimate | None = None
        self._settled_t, self._heading_travel_m = math.inf, 0.0

    @property
    def is_concentrated(self) -> bool:
        return self._settled_t < math.inf

    def update(
        self,
        now: float,
        estimate: Estimate,
        familiar: float,
        move: Move | None,
        limits: tuple[float, float],
        saw_heading: bool,
    ) -> None:
        """`familiar` is the probability that the readings come from the survey.

        The `limits` are the time for which nothing has watched the body, and the senses' least radius.
        """
        blind_s, least_m = limits
        card, travel_m = self._card, move.travel_m if move else 0.0
        # The radius must hold until the next fix, too.
        unseen_m = card.motion.usual_speed * blind_s + (
            travel_m * self._period_s / move.elapsed_s if move else 0
        )
        if self.is_concentrated and isinstance(move, Reckoned):
            least_m = min(least_m, self.least_m + FADING_PER_M * travel_m)
        self.least_m = least_m
        self.radius95 = self.radius_of(estimate, least_m) + unseen_m
        last, self._last = self._last, estimate
        has_jumped = (
            last is not None
            and last.floor == estimate.floor
            and (
                math.hypot(estimate.x - last.x, estimate.y - last.y) - travel_m
                > max(last.radius95, LEAST_MAX_RADIUS_M / 3)
            )
        )
        is_believed = self.believes(self.radius95, familiar * estimate.floor_probability)
        if has_jumped or not is_believed:
            self.lose()
        if is_believed:
            self._settled_t = min(self._settled_t, now + SETTLE_S)
        if saw_heading:
            self._heading_travel_m = math.inf
        elif isinstance(move, Reckoned):
            self._heading_travel_m += travel_m
        elif isinstance(move, Carried) and estimate.heading_spread > MAX_HEADING_SPREAD_RAD:
            self._heading_travel_m = 0.0

    def radius_of(self, estimate: Estimate, least_m: float) -> float:
        return max(self._card.radius_scale * estimate.radius95 + self._card.radius_margin_m, least_m)

    def believes(self, radius95: float, probability: float) -> bool:
        return radius95 <= self._max_radius_m and probability >= BELIEVED

    def take_over(self, previous: "Integrity") -> None:
        self._settled_t, self._heading_travel_m = previous._settled_t, previous._heading_travel_m

    def lose(self) -> None:
        self._settled_t, self._heading_travel_m = math.inf, 0.0

    def state(self, now: float) -> State:
        return "tracking" if now >= self._settled_t else "searching"

    def knows_heading(self, estimate: Estimate) -> bool:
        return (
            self._heading_travel_m >= HEADING_TRAVEL_M and estimate.heading_spread <= MAX_HEADING_SPREAD_RAD
        )


def claimed_covariance(estimate: Estimate, radius95: float) -> tuple[float, float, float]:
    """The hypothesis's own shape, at the size that the radius claims."""
    xx, xy, yy = estimate.covariance
    widest, claimed = (xx + yy) / 2 + math.hypot((xx - yy) / 2, xy), (radius95 / RADIUS95_PER_SIGMA) ** 2
    if widest > claimed:
        return xx * claimed / widest, xy * claimed / widest, yy * claimed / widest
    return xx + claimed - widest, xy, yy + claimed - widest
