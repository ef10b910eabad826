"""Running the engine on held-out takes: what each sense is worth, the radius, and the error."""

from dataclasses import dataclass, replace
from itertools import cycle

import numpy as np
from msgspec.structs import replace as replace_fields

from agent.estimator.engine import RATE_HZ
from agent.estimator.places import REACH_M
from agent.mapping.evaluation import Evaluation, knn_answers, score_take
from agent.mapping.evaluation.scoring import SETTLE_S, Scores
from agent.progress import progress
from models.bundle import Bundle, Card, HeldOut
from models.recording import Recording
from models.senses import start_sense
from models.senses.sense import SenseModel
from models.training.splits import SAME_POINT_M, Split

# Folds are tried until this much has been held out: a long survey needs only one.
ENOUGH_MOVING_S, ENOUGH_ON_FOOT_S, ENOUGH_STANDING_TAKES = 240.0, 1200.0, 160
MIN_COVERED_SHARE, MIN_INSTANTS = 0.25, 5
STANDING_S, PASSING_S = 30.0, 0.9  # of a standing take; more adds little
# Senses are weighed on this share of that, and a weight changes only if the error falls clearly.
WEIGHING_SHARE, WEIGHING_MOVING_S, WEIGHING_STANDING_S = 0.5, 40.0, 4.0
WEIGHING_ON_FOOT_HZ = 2.0  # the mean error hardly depends on it. The radius does, so `judge` does not use it
MIN_GAIN, MIN_GAIN_M = 0.03, 0.005
# Most weights do no good, so one is tried on a quarter of the trials at a time. It is given up when its gain
# so far, in standard errors, is under these: the rest would hardly ever lift it to the 1 that it needs.
FUTILE, FEWEST_TO_GIVE_UP = (-1.0, 0.0, 0.25, 1.0), 8
# Held-out takes keep to the survey's routes and later ones do not, so the radius shrinks only a little.
# A robot's survey keeps to its lanes so exactly that its radius does not shrink at all.
# Nor does that among a few points, where a radius either reaches the other point or misses it.
RADIUS_SCALES = np.geomspace(0.8, 4, 13)
UNMEASURED_RADIUS_SCALE = 1.3
RADIUS95_PER_SIGMA = 2.45  # of a round Gaussian


@dataclass(frozen=True)
class Trial:
    """A bundle, and a take that it never saw. The take's labels are in its floors' own frames."""

    bundle: Bundle
    take: Recording
    settle_s: float
    fold: int = 0

    def scores(self, track: bool = True, rate_hz: float = RATE_HZ) -> Scores:
        return score_take(self.bundle, self.take, self.settle_s, track, rate_hz)

    def weighted(self, weights: dict[str, float]) -> "Trial":
        return replace(self, bundle=self.bundle.with_senses(with_weights(self.bundle.senses, weights)))

    def shortened(self, moving_s: float, standing_s: float) -> "Trial":
        start, length_s = self.take.span[0], standing_s if self.take.point else self.settle_s + moving_s
        return replace(self, take=self.take.between(start, start + length_s))


def settling_s(take: Recording) -> float:
    """A long take may have a long search before it, which is not what the radius is calibrated on."""
    return min(max(SETTLE_S, take.duration_s / 6), 6 * SETTLE_S, max(take.duration_s / 3, 2.0))


def amount(takes: list[Recording], card: Card) -> float:
    """1 is enough to measure by. Errors on foot are larger and last longer, so they need more."""
    enough_s = ENOUGH_ON_FOOT_S if card.motion.is_walked else ENOUGH_MOVING_S
    return sum(1 / ENOUGH_STANDING_TAKES if take.point else take.duration_s / enough_s for take in takes)


def with_weights(senses: list[SenseModel], weights: dict[str, float]) -> list[SenseModel]:
    return [replace(model, weight=weights.get(model.kind, 1.0)) for model in senses]


def weigh_senses(trials: list[Trial], senses: list[SenseModel]) -> dict[str, float]:
    """Lower each sense's weight, down to nothing, or else double it, and keep what is clearly best.

    `senses` are those of the whole survey, which may recognise routes that a part of it does not.
    """
    kinds = list(dict.fromkeys(model.kind for trial in trials for model in trial.bundle.senses))
    weights, kinds = dict.fromkeys(kinds, 1.0), [kind for kind in kinds if kind != "pressure"]
    if len(kinds) < 2:
        return weights
    site, card = trials[0].bundle.site, trials[0].bundle.card
    # Held-out takes keep to the routes, and so cannot show what the last sense for between them is worth.
    has_routes = any(trial.take.truth for trial in trials)
    started = {model.kind: start_sense(model, site) for model in senses}
    covering = {kind: sense.sensors for kind, sense in started.items() if not has_routes or sense.covers_site}
    # Nor that senses of one sensor mislead together there, so those keep to their shares.
    sharing = {kind for kind, own in covering.items() if has_routes and [*covering.values()].count(own) > 1}
    if card.motion.is_walked:
        sample, rate_hz = trials, WEIGHING_ON_FOOT_HZ
    else:
        sample, rate_hz = (
            [trial.shortened(WEIGHING_MOVING_S, WEIGHING_STANDING_S) for trial in trials],
            RATE_HZ,
        )
        sample = sample[:: max(round(amount([trial.take for trial in sample], card) / WEIGHING_SHARE), 1)]

    def errors_m(tried: dict[str, float], part: slice) -> list[np.ndarray]:
        return [trial.weighted(tried).scores(rate_hz=rate_hz).error for trial in sample[part]]

    def shares_m(errors: list[np.ndarray]) -> np.ndarray:
        """What each trial adds to the mean error."""
        return np.array([np.minimum(own, cap_m).sum() for own in errors]) / max(sum(map(len, first)), 1)

    def gains_m(tried: dict[str, float]) -> np.ndarray:
        """By how much each trial's share falls; NaN for those left untried."""
        gains = np.full(len(sample), np.nan)
        for start, futile in enumerate(FUTILE):
            part = slice(start, None, len(FUTILE))
            gains[part] = least[part] - shares_m(errors_m(tried, part))
            # A standing take is right or wrong, so a gain comes from the odd one, which a part may lack.
            may_give_up = is_moving and np.isfinite(gains).sum() >= FEWEST_TO_GIVE_UP
            if may_give_up and np.nansum(gains) < futile * _chance(gains):
                break
        return gains

    first = errors_m(weights, slice(None))
    # The luck of one search must decide nothing. A standing take, though, is all search.
    is_moving = any(trial.take.truth for trial in sample) and any(map(len, first))
    cap_m = 5 * np.median(np.concatenate(first)) + MIN_GAIN_M if is_moving else np.inf
    least = shares_m(first)
    for kind in progress(kinds[::-1], "weighing senses", "sense"):
        is_last = not any(weights[other] for other in kinds if other != kind and other in covering)
        for steps in ((0.5,) if is_last else (0.3, 0.0), () if kind in sharing else (2.0,)):
            for weight in steps:
                gains = gains_m(weights | {kind: weight})
                gain_m, chance_m = np.nansum(gains), _chance(gains)
                if gain_m > max(MIN_GAIN * least.sum() + MIN_GAIN_M, chance_m):
                    least, weights[kind] = least - gains, weight
                elif gain_m < MIN_GAIN_M / 10 - chance_m / 2:
                    break
            if weights[kind] != 1:
                break
    return weights


def _chance(gains: np.ndarray) -> float:
    """The standard error of their sum."""
    return float(np.nanstd(gains) * np.sqrt(np.isfinite(gains).sum()))


def judge(
    trials: list[Trial], parts: Split, baselines: dict[int, list[SenseModel]], card: Card
) -> tuple[Evaluation, np.ndarray] | None:
    """The instants that the rest of the survey covers, with each one's distance from it. None if too few."""
    scored, knn, distances = [], [], []
    # Between a grid's points, a body is as likely to be passing as to stay.
    stays_s = cycle((STANDING_S, PASSING_S) if parts.covers_m > SAME_POINT_M else (STANDING_S,))
    for trial in progress([trial.shortened(np.inf, next(stays_s)) for trial in trials], "checking"):
        scores = trial.scores()
        distance_m = parts.distance_m(trial.fold, card.atlas.from_floors(scores.truth, scores.floor))
        covered = distance_m <= parts.covers_m
        answers = knn_answers(baselines.get(trial.fold, []), trial.take, card.centre, trial.settle_s)
        scored.append(scores[covered])
        knn.append({kind: rows[covered] for kind, rows in answers.items()})
        distances.append(distance_m[covered])
    if sum(map(len, distances)) < (MIN_INSTANTS if card.has_coordinates else 1):
        return None
    return Evaluation.beside_baselines(Scores.join(scored), knn, card.centre, card.simulated), np.concatenate(
        distances
    )


def calibrated(card: Card, evaluation: Evaluation, parts: Split) -> Card:
    """With the held-out figures, and the smallest radius that held the truth 95% of the time."""
    scores = evaluation.scores
    error, has_radius = scores.error, np.isfinite(scores.radius95)
    held_out = HeldOut(
        by=parts.by,
        mean_m=float(error.mean()),
        p90_m=float(np.quantile(error, 0.9)),
        centre_m=float(evaluation.baselines["centre"].mean()),
        right_place=None if card.has_coordinates else float(np.mean(error <= REACH_M)),
        right_floor=scores.right_floor if card.floors else None,
        covered=round(parts.covered_share(), 3),
        knn_m=float(evaluation.baselines["knn"].mean()),
    )
    if has_radius.sum() < MIN_INSTANTS:
        return replace_fields(card, held_out=held_out, radius_scale=UNMEASURED_RADIUS_SCALE)
    error, radius = error[has_radius], scores.radius95[has_radius]
    may_shrink = not card.motion.drives_forward and parts.covers_m > SAME_POINT_M
    scales = RADIUS_SCALES[(RADIUS_SCALES >= 1) | may_shrink]
    margins_m = np.quantile(error - scales[:, None] * radius, 0.95, axis=1).clip(0)
    best = np.argmin(scales * np.median(radius) + margins_m)
    scale, margin_m = round(scales[best].item(), 3), round(margins_m[best].item(), 4)
    return replace_fields(card, held_out=held_out, radius_scale=scale, radius_margin_m=margin_m)


def allowing_for_labels(card: Card, takes: list[Recording], held_out: Evaluation | None) -> Card:
    """Held-out takes share the errors of estimated paths, and so cannot show them. The radius adds them."""
    truths = [take.truth for take in takes if take.truth]
    squares = sum(np.sum(truth.sigma_m**2) for truth in truths if truth.sigma_m is not None)
    if not squares:
        return card
    labels_m = RADIUS95_PER_SIGMA * np.sqrt(squares / sum(map(len, truths)))
    radii = held_out.scores.radius95 if held_out else np.empty(0)
    usual_m = np.nanmedian(radii) if np.isfinite(radii).any() else 0.0
    margin_m = card.radius_margin_m + np.hypot(usual_m, labels_m) - usual_m
    return replace_fields(card, radius_margin_m=round(float(margin_m), 4))
