import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from agent.estimator.belief import Belief
from agent.estimator.estimate import estimate
from tests.support.tagged import bundle

SITE = bundle().site


def belief_of(centres, shares, sigma=0.1, seed=0):
    rng = np.random.default_rng(seed)
    pose = np.concatenate([rng.normal([*centre, 1.0], sigma, (500, 3)) for centre in centres])
    weight = np.repeat(shares, 500) * rng.uniform(0.5, 1, len(pose))
    return Belief(pose, weight / weight.sum(), 0.0, 0.0)


def test_it_reports_the_strongest_room_and_never_their_average():
    result = estimate(belief_of([(0, 0), (8, 0), (4, 7)], [0.3, 0.4, 0.3]), SITE)
    assert (result.x, result.y) == pytest.approx((8, 0), abs=0.05)
    assert [hypothesis.probability for hypothesis in result.hypotheses] == pytest.approx(
        [0.4, 0.3, 0.3], abs=0.02
    )
    assert result.radius95 > 8 and result.covariance[0] < 0.02


@given(st.floats(0.01, 5), st.floats(-1e4, 1e4), st.integers(0, 99))
def test_one_hypothesis_agrees_with_the_plain_twin(sigma, offset, seed):
    belief = belief_of([(offset, -offset)] * 4, [1] * 4, sigma, seed)
    result, points = estimate(belief, SITE), belief.particles[:, :2] - (offset, -offset)
    median = minimize(lambda at: belief.weight @ np.linalg.norm(points - at, axis=1), [0, 0]).x
    assert np.hypot(result.x - offset - median[0], result.y + offset - median[1]) < 0.15 * sigma
    distance = np.hypot(belief.particles[:, 0] - result.x, belief.particles[:, 1] - result.y)
    assert result.radius95 == pytest.approx(
        np.quantile(distance, 0.95, weights=belief.weight, method="inverted_cdf"), rel=0.04
    )


def test_a_stray_particle_far_outside_the_grid_is_harmless():
    belief = belief_of([(1, 1)], [1])
    belief.particles[0, :2], belief.weight[0] = 1e6, 1e-18
    assert estimate(belief, SITE).x == pytest.approx(1, abs=0.05)


@given(st.floats(1e-12, 0.5))
def test_resampling_keeps_a_faint_stratum_and_its_weight(faint):
    belief = belief_of([(0, 0), (9, 9)], [1 - faint, faint])
    is_far = belief.particles[:, 0] > 4
    drawn = belief.copy()
    drawn.resample(~is_far, 80, 20, np.random.default_rng(0))
    assert (drawn.particles[:, 0] > 4).sum() == 20
    assert drawn.weight[80:].sum() == pytest.approx(belief.weight[is_far].sum())


@given(st.lists(st.floats(0, 1), min_size=2, max_size=30), st.integers(1, 50))
def test_each_particle_is_drawn_as_often_as_its_weight_says(weights, count):
    weight = np.array([*weights, 0.5])
    poses = np.arange(len(weight), dtype=float).repeat(3).reshape(-1, 3)
    drawn = Belief(poses, weight, 0.0, 0.0)
    drawn.resample(np.ones(len(weight), bool), count, 7, np.random.default_rng(0))
    copies = np.bincount(drawn.particles[:, 0].astype(int), minlength=len(weight))
    assert len(drawn) == count and np.abs(copies - count * weight / weight.sum()).max() < 1


def test_no_particle_gives_no_estimate_and_one_gives_its_place():
    assert estimate(Belief(np.empty((0, 3)), np.empty(0), 0.8, 0.2), SITE) is None
    assert estimate(Belief(np.ones((1, 3)), np.zeros(1), 0.8, 0.2), SITE) is None
    result = estimate(Belief(np.array([[3.0, 4, 1]]), np.ones(1), 0.0, 0.0), SITE)
    assert (result.x, result.y, result.heading, result.radius95) == pytest.approx((3, 4, 1, 0), abs=0.01)


@pytest.mark.parametrize("on_particles", [0.9, 1e-300])
def test_weight_that_lies_anywhere_widens_the_radius(on_particles):
    belief = belief_of([(10, 10)], [1])
    belief.scale(on_particles)
    belief.anywhere = 1 - on_particles
    result = estimate(belief, SITE)
    assert result.radius95 > 5 and (result.x, result.y) == pytest.approx((10, 10), abs=0.05)
