"""Matching views, the shape of their likelihood, and what pixels alone tell."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from firmware_bridge.errors import UserError
from firmware_bridge.readings import Mount
from models.senses.camera.backbone import standardise
from models.senses.camera.detail import detail_of, differs, is_blank
from models.senses.camera.model import Geometry
from models.senses.camera.sightings import (
    MISLED,
    MOST_REACHES,
    NEARNESS_SPREAD,
    WITHIN_REACHES,
    Sighting,
    ViewMeasurement,
    likelihood_ratio,
    odds,
    table_of,
)
from models.senses.camera.views import INT8_SCALE, MAX_SHIFT, Matches, Views, best_matches, unit
from models.site.floors import Bounds
from models.site.poses import compose, wrap
from models.training.camera.calibration import Trials, similarity_levels

GEOMETRY = Geometry(sharpness=30, reach_m=0.7, column_rad=0.15, nearness=0.33, aim_rad=0.02)
NO_MEMORY = np.empty((0, 0))


def one_match(pose, shift=0.0):
    return Matches(np.array([pose], float), np.ones(1), np.array([shift]))


def textured(seed):
    return cv2.resize(np.random.default_rng(seed).integers(60, 160, (12, 16, 3), np.uint8), (160, 120))


@given(st.integers(-MAX_SHIFT, MAX_SHIFT), st.integers(0, 99))
def test_a_shifted_view_is_found_with_its_shift(shift, seed):
    rng = np.random.default_rng(seed)
    panoramas = unit(rng.standard_normal((30, 20, 48), np.float32))
    views = Views(np.rint(INT8_SCALE * panoramas[:, 5:15]).astype(np.int8), rng.random((30, 3)))
    matches = best_matches(views.compare(panoramas[7, 5 - shift : 15 - shift]), views.poses)
    best = matches.similarity.argmax()
    assert (matches.poses[best] == views.poses[7]).all()
    assert matches.shift[best] == pytest.approx(shift, abs=0.15)


@pytest.mark.parametrize("direction", [1.0, np.nan])
def test_the_ratio_averages_one_over_the_site(direction):
    rng, site = np.random.default_rng(0), Bounds(-6, -6, 6, 6)
    poses = rng.uniform((-6, -6, -np.pi), (6, 6, np.pi), (1_000_000, 3))
    ratio = Sighting(one_match([0, 0, direction]), GEOMETRY, Mount()).ratio(poses, site.area)
    assert ratio.mean() == pytest.approx(1, abs=0.08)
    assert ratio.min() >= MISLED


@given(st.integers(0, 99), st.sampled_from([(), (20,)]))
def test_the_ratio_is_a_mixture_of_students_distributions(seed, rows):
    rng = np.random.default_rng(seed)
    cameras, poses = rng.normal(0, (1, 1, 9), (20, 3)), rng.normal(size=(*rows, 5, 3))
    poses[..., 0, 2], poses[..., 0] = np.nan, np.sort(3 * poses[..., 0])
    matches = Matches(poses, 0.1 * rng.random((*rows, 5)), rng.normal(size=(*rows, 5)))
    east, north, turn = np.moveaxis(cameras[:, None] - poses, -1, 0)
    place = stats.multivariate_t([0, 0], GEOMETRY.reach_m**2, df=4).pdf(np.stack([east, north], -1))
    place *= (np.hypot(east, north) <= MOST_REACHES * GEOMETRY.reach_m) / WITHIN_REACHES
    parallax = GEOMETRY.nearness * (north * np.cos(poses[..., 2]) - east * np.sin(poses[..., 2]))
    miss = wrap(turn - GEOMETRY.column_rad * matches.shift + parallax)
    aim = 2 * np.pi * stats.t.pdf(miss, 4, scale=np.hypot(GEOMETRY.aim_rad, NEARNESS_SPREAD * parallax))
    mixture = (odds(matches, GEOMETRY) * 50 * place * np.nan_to_num(aim, nan=1)).sum(axis=-1)
    ratio = likelihood_ratio(cameras, table_of(matches, GEOMETRY), GEOMETRY, 50)
    np.testing.assert_allclose(ratio, MISLED + (1 - MISLED) * mixture)


def test_the_right_view_counts_though_hundreds_of_lookalikes_match_a_little_better():
    poses = np.column_stack([np.random.default_rng(0).permutation(5000), np.zeros((5000, 2))])
    similarities = np.zeros((2 * MAX_SHIFT + 1, len(poses)))
    similarities[MAX_SHIFT, :300], similarities[MAX_SHIFT, 300] = 0.72, 0.7
    ratio = Sighting(best_matches(similarities, poses), GEOMETRY, Mount()).ratio(poses, 5000)
    assert ratio[300] > 0.25 * np.median(ratio[:300]) > 100 * np.median(ratio)


def test_a_site_of_lookalikes_does_not_expect_more_of_a_later_day_than_of_its_own():
    own = [one_match([0, 0, 0])._replace(similarity=np.array([s])) for s in np.linspace(0.7, 0.9, 30)]
    trials = Trials(np.zeros((30, 3)), own, np.linspace(0.68, 0.88, 30).tolist(), [])
    for visits, most in ((1, 0.6), (2, 0.75)):
        familiar, strange = similarity_levels(trials, visits)
        assert strange < familiar < most


def test_four_mounted_cameras_place_a_body_beside_the_surveyed_route():
    body, sightings = np.array([0.3, -0.2, 0.1]), []
    for yaw in np.arange(4) * np.pi / 2:
        mount = np.array([0.4 * np.cos(yaw), 0.4 * np.sin(yaw), yaw])
        east, north, turn = compose(body, mount) - mount  # it was surveyed with the body at the origin
        left_m = north * np.cos(yaw) - east * np.sin(yaw)
        shift = (turn + GEOMETRY.nearness * left_m) / GEOMETRY.column_rad
        sightings.append(Sighting(one_match(mount, shift), GEOMETRY, Mount(*mount)))
    measurement = ViewMeasurement(sightings, 100.0)
    proposed = measurement.propose(20_000, np.random.default_rng(0))
    proposed[:, 2] = wrap(proposed[:, 2])
    weight = np.exp(measurement.log_likelihood(proposed, NO_MEMORY, 1.0)) / measurement.proposal_density(
        proposed
    )
    median = np.quantile(proposed, 0.5, axis=0, weights=weight, method="inverted_cdf")
    assert median == pytest.approx(body, abs=0.05)
    here, on_route = measurement.log_likelihood(np.array([body, [0, 0, 0.1]]), NO_MEMORY, 1.0)
    assert here > on_route + 5


def test_covers_and_darkness_are_blank():
    noise = np.random.default_rng(0).normal(0, 6, (120, 160, 3))
    glow = np.linspace(40, 200, 160)[None, :, None] * (1, 0.3, 0.2)
    for picture in (0 * noise, 255 + 0 * noise, 12 + noise, glow + noise):
        rgb = picture.clip(0, 255).astype(np.uint8)
        assert is_blank(detail_of(rgb))
        assert np.isfinite(standardise(rgb)).all()
    assert not is_blank(detail_of(textured(0)))


def test_exposure_is_no_change_but_a_small_turn_is():
    rgb = textured(0)
    assert not differs(detail_of((rgb * 1.4).astype(np.uint8)), detail_of(rgb))
    assert differs(detail_of(np.roll(rgb, 3, axis=1)), detail_of(rgb))


def test_the_colour_and_strength_of_light_do_not_reach_the_backbone():
    rgb = textured(0)
    assert np.abs(standardise((rgb * (1.5, 1.0, 0.7)).astype(np.uint8)) - standardise(rgb)).max() < 0.15


def test_views_without_a_pose_each_are_refused():
    with pytest.raises(UserError, match="inconsistent"):
        Views(np.zeros((4, 10, 16), np.int8), np.zeros((1, 4, 3)))
