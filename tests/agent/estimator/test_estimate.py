import numpy as np
import pytest
from agent.estimator.cloud import Cloud
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from agent.estimator.estimate import estimate


def cloud_of(centres, shares, sigma=0.1, seed=0):
    rng = np.random.default_rng(seed)
    pose = np.concatenate([rng.normal([*centre, 1.0], sigma, (500, 3)) for centre in centres])
    weight = np.repeat(shares, 500) * rng.uniform(0.5, 1, len(pose))
    return Cloud(pose, np.zeros((len(pose), 2)), np.zeros((len(pose), 0)), weight / weight.sum())


def test_it_reports_the_strongest_room_and_never_their_average():
    result = estimate(cloud_of([(0, 0), (8, 0), (4, 7)], [0.3, 0.4, 0.3]))
    assert (result.x, result.y) == pytest.approx((8, 0), abs=0.05)
    assert [hypothesis.probability for hypothesis in result.hypotheses] == pytest.approx(
        [0.4, 0.3, 0.3], abs=0.02
    )
    assert result.radius95 > 8 and result.covariance[0] < 0.02


@given(st.floats(0.01, 5), st.floats(-1e4, 1e4), st.integers(0, 99))
def test_one_hypothesis_agrees_with_the_plain_twin(sigma, offset, seed):
    cloud = cloud_of([(offset, -offset)] * 4, [1] * 4, sigma, seed)
    result, points = estimate(cloud), cloud.pose[:, :2] - (offset, -offset)
    median = minimize(lambda at: cloud.weight @ np.linalg.norm(points - at, axis=1), [0, 0]).x
    assert np.hypot(result.x - offset - median[0], result.y + offset - median[1]) < 0.15 * sigma
    distance = np.hypot(cloud.pose[:, 0] - result.x, cloud.pose[:, 1] - result.y)
    assert result.radius95 == pytest.approx(
        np.quantile(distance, 0.95, weights=cloud.weight, method="inverted_cdf"), rel=0.04
    )


def test_a_stray_particle_far_outside_the_grid_is_harmless():
    cloud = cloud_of([(1, 1)], [1])
    cloud.pose[0, :2], cloud.weight[0] = 1e6, 1e-18
    assert estimate(cloud).x == pytest.approx(1, abs=0.05)


@given(st.floats(1e-12, 0.5))
def test_resampling_keeps_a_faint_stratum_and_its_weight(faint):
    cloud = cloud_of([(0, 0), (9, 9)], [1 - faint, faint])
    is_far = cloud.pose[:, 0] > 4
    drawn = cloud.resampled(~is_far, 80, 20, np.random.default_rng(0))
    assert (drawn.pose[:, 0] > 4).sum() == 20
    assert drawn.weight[80:].sum() == pytest.approx(cloud.weight[is_far].sum())


@given(st.lists(st.floats(0, 1), min_size=2, max_size=30), st.integers(1, 50))
def test_each_particle_is_drawn_as_often_as_its_weight_says(weights, count):
    weight = np.array([*weights, 0.5])
    poses = np.arange(len(weight), dtype=float).repeat(3).reshape(-1, 3)
    cloud = Cloud(poses, poses[:, :2], poses[:, :0], weight)
    drawn = cloud.resampled(np.ones(len(weight), bool), count, 7, np.random.default_rng(0))
    copies = np.bincount(drawn.pose[:, 0].astype(int), minlength=len(weight))
    assert len(drawn) == count and np.abs(copies - count * weight / weight.sum()).max() < 1
