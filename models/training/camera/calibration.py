"""Measuring what a match is worth, by looking surveyed frames up as if they came from a later visit.

Each trial frame is given other light. Its own take is hidden from it if another take passed the same place.
So are the views within a random distance, since a later route runs beside the surveyed one. That also lets a
survey of one walk calibrate itself: a frame must be recognised by those before and after it.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace
from scipy.optimize import minimize

from models.senses.camera.model import Geometry
from models.senses.camera.sightings import likelihood_ratio, table_of
from models.senses.camera.views import Matches, Views, best_matches
from models.site.poses import wrap

MAX_DETOUR_M = 0.6
SAME_PLACE_M, SAME_DIRECTION_RAD = 0.75, 0.5
ELSEWHERE_M = 3.0
MIN_TRIALS, MIN_SHOWN, MATCHES = 20, 12, 256

# A webcam in a room. The fit starts here, and stays near wherever the survey says little.
USUAL = Geometry(sharpness=25.0, reach_m=0.5, column_rad=0.14, nearness=0.3, aim_rad=0.06)
PULL_TO_USUAL = 5.0
# Where views have directions, ridges place the camera, and what the survey's own routes suggest is too tight:
# a short reach pulls fixes onto those routes, and no mount's yaw is exact.
EXTRA_REACH_M, EXTRA_AIM_RAD = 0.7, 0.06
EXTRA_REACH_WITHOUT_DIRECTION_M = 0.3  # here the reach alone places it, so it grows less
USUAL_STRANGE = 0.3
MIN_CONTRAST = 0.1  # between familiar and strange
KEPT_BY_A_LATER_DAY = 0.65  # of the similarity that the frames of one visit have
LOW_QUANTILE = 0.1  # of single frames; novelty averages several


@dataclass(frozen=True)
class Trials:
    poses: np.ndarray  # (n, 3) the truth
    matches: list[Matches]
    elsewhere: list[float]  # the best similarity among far views
    chance_contrasts: list[float]  # by which that stands out among them


def run_trials(
    views: Views,
    takes: np.ndarray,
    queries: Iterable[tuple[np.ndarray, np.ndarray, int]],
    rng: np.random.Generator,
) -> Trials:
    """`takes` has each view's take. A query is a description, its true pose and its take."""
    poses, matches, elsewhere, contrasts = [], [], [], []
    for description, pose, take in queries:
        offset = views.poses - pose
        distance_m, is_other_take = np.hypot(offset[:, 0], offset[:, 1]), takes != take
        is_same_view = (distance_m < SAME_PLACE_M) & ~(np.abs(wrap(offset[:, 2])) > SAME_DIRECTION_RAD)
        shown = distance_m > rng.uniform(0, MAX_DETOUR_M)
        if (is_same_view & is_other_take).any():
            shown = is_other_take & (shown if (shown & is_same_view).any() else True)
        similarities = views.compare(description)
        if shown.sum() >= MIN_SHOWN and (shown & is_same_view).any():
            poses.append(pose)
            matches.append(best_matches(np.where(shown, similarities, -1), views.poses, most=MATCHES))
        if (is_far := distance_m > ELSEWHERE_M).any():
            elsewhere.append(float(similarities.max(axis=0)[is_far].max()))
            contrasts.append(best_matches(similarities[:, is_far], views.poses[is_far], most=1).contrast)
    return Trials(np.array(poses), matches, elsewhere, contrasts)


def fit_geometry(trials: Trials, area: float) -> Geometry:
    """The one under which the trials' true poses are likeliest, widened for other routes."""
    if len(trials.matches) < MIN_TRIALS:
        return USUAL
    poses, similarity, shift, *_ = map(np.array, zip(*trials.matches, strict=True))
    matches = Matches(poses, similarity, shift)

    def scaled(log_factors: np.ndarray) -> Geometry:
        factors = zip(USUAL.__struct_fields__, np.exp(log_factors).tolist(), strict=True)
        return Geometry(**{name: getattr(USUAL, name) * factor for name, factor in factors})

    def cost(log_factors: np.ndarray) -> float:
        geometry = scaled(log_factors)
        ratio = likelihood_ratio(trials.poses, table_of(matches, geometry), geometry, area)
        return PULL_TO_USUAL * log_factors @ log_factors - np.log(ratio).sum()

    start = np.zeros(len(USUAL.__struct_fields__))
    best = scaled(minimize(cost, start, method="Powell", bounds=[(-2, 2)] * len(start)).x)
    if np.isnan(trials.poses[:, 2]).all():
        return replace(best, reach_m=math.hypot(best.reach_m, EXTRA_REACH_WITHOUT_DIRECTION_M))
    return replace(
        best, reach_m=math.hypot(best.reach_m, EXTRA_REACH_M), aim_rad=math.hypot(best.aim_rad, EXTRA_AIM_RAD)
    )


def similarity_levels(trials: Trials, visits: int) -> tuple[float, float]:
    """`familiar` and `strange`."""
    low, chance = np.quantile(trials.elsewhere or [USUAL_STRANGE], [LOW_QUANTILE, 0.5]).tolist()
    best = [matches.similarity.max() for matches in trials.matches]
    if visits == 1:
        # Its frames are far more like each other than a later day's will be, so chance gives the measure.
        # Where corridors are alike, though, chance on the same day beats the right place on another.
        familiar = min(chance + MIN_CONTRAST, KEPT_BY_A_LATER_DAY * float(np.median(best or [1.0])))
        return familiar, min(low - MIN_CONTRAST, familiar / 2)
    usual = float(np.quantile(best or [0.0], LOW_QUANTILE))
    familiar = max(usual, min(chance + MIN_CONTRAST, float(np.median(best or [1.0])) - MIN_CONTRAST))
    return familiar, min(chance, familiar - MIN_CONTRAST)


def least_contrast(trials: Trials, visits: int) -> float:
    """Well above chance, unless the site's places are so alike that right matches hardly do better."""
    by_chance, when_right = (
        [contrast for contrast in contrasts if math.isfinite(contrast)]
        for contrasts in (trials.chance_contrasts, [matches.contrast for matches in trials.matches])
    )
    if visits > 1 or min(len(by_chance), len(when_right)) < MIN_TRIALS:
        return 0.0
    return float(min(2 * np.mean(by_chance), np.median(when_right) / 2))
