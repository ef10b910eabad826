import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import multivariate_t

from models.senses.magnetic import matching
from models.senses.magnetic.field_map import density_facing_anywhere
from models.senses.magnetic.matching import FIRST_MEMORY, match
from models.training.magnetic.kernel import DEPTHS_M, TERMS, field_covariance
from models.training.smooth_map import LENGTHS_M, matern_covariance

seeds = st.integers(0, 2**32)


@given(seeds, st.integers(0, 2 * len(DEPTHS_M) - 1))
def test_a_layers_covariance_is_that_of_a_potentials_gradient(seed, term):
    a, b = np.random.default_rng(seed).uniform(-1, 1, (2, 1, 2))
    u, side, h = 2 * DEPTHS_M[term // 2], -1 if term % 2 else 1, 1e-4

    def potential(p, q):
        return u**3 / np.linalg.norm([*(a[0] + p[:2] - b[0] - q[:2]), u + side * (p[2] + q[2])])

    steps = h * np.eye(3)
    twin = [
        [
            (potential(p, q) - potential(p, -q) - potential(-p, q) + potential(-p, -q)) / (4 * h * h)
            for q in steps
        ]
        for p in steps
    ]
    np.testing.assert_allclose(field_covariance(a, b, np.eye(TERMS)[term]), twin, atol=1e-5)


@given(seeds)
def test_any_weights_give_a_covariance(seed):
    rng = np.random.default_rng(seed)
    positions = rng.uniform(0, 2, (15, 2))
    covariance = field_covariance(positions, positions, rng.random(TERMS) ** 4)
    np.testing.assert_allclose(covariance, covariance.T, atol=1e-12)
    assert np.linalg.eigvalsh(covariance).min() > -1e-9


@given(seeds)
def test_matern_equals_its_formula(seed):
    rng = np.random.default_rng(seed)
    a, b, weights = rng.uniform(0, 5, (4, 2)), rng.uniform(0, 5, (6, 2)), rng.random(len(LENGTHS_M))
    scaled = np.sqrt(3) * np.linalg.norm(a[:, None] - b, axis=2)[..., None] / LENGTHS_M
    np.testing.assert_allclose(
        matern_covariance(LENGTHS_M, a, b, weights), (1 + scaled) * np.exp(-scaled) @ weights
    )


def plain_log_likelihood(field, place, heading, unsurveyed, exponent, memory):
    level = complex(*place[:2]) * np.exp(-1j * heading)
    misfit, variance = field - (level.real, level.imag, place[2]), place[[3, 3, 4]] ** 2
    a, b = place[5:] if len(place) > 5 else (0, 0)
    turn = np.array([[np.cos(heading), np.sin(heading)], [-np.sin(heading), np.cos(heading)]])
    covariance = np.diag(variance)
    covariance[:2, :2] = variance[0] * turn @ [[1 + a, b], [b, 1 - a]] @ turn.T
    accounts = [
        (np.zeros(3), covariance),
        (memory[:3], covariance + np.diag(exponent * memory[[3, 3, 4]])),
        (memory[7:10], np.diag(variance + np.mean((matching.DISTURBANCE_STEP * memory[7:10]) ** 2))),
    ]
    density = np.array([multivariate_t(mean, shape, df=4).pdf(misfit) for mean, shape in accounts])
    density[2] *= matching.DISTURBED_FIT
    offset = memory[5] + exponent * matching.SWITCH * (1 - 2 * memory[5])
    begins, ends = matching.DISTURBANCE_BEGINS * (1 - memory[6]), matching.DISTURBANCE_ENDS * memory[6]
    disturbed = memory[6] + min(exponent, 1) * (begins - ends)
    prior = np.array([(1 - disturbed) * (1 - offset), (1 - disturbed) * offset, disturbed])
    return np.log(prior @ (density / unsurveyed) ** exponent) / exponent


@given(seeds, st.floats(0.001, 2), st.floats(1e-6, 0.1), st.sampled_from([0, 2]))
def test_matching_equals_its_plain_twin(seed, exponent, unsurveyed, skews):
    rng = np.random.default_rng(seed)
    field, heading = rng.normal(0, 3, 3), rng.uniform(-4, 4, 3)
    places = np.hstack(
        [rng.normal(0, 3, (3, 3)), rng.uniform(0.7, 4, (3, 2)), rng.uniform(-0.6, 0.6, (3, skews))]
    )
    memory = rng.random((3, len(FIRST_MEMORY)))
    twin = [
        plain_log_likelihood(field, *row, unsurveyed, exponent, m)
        for *row, m in zip(places, heading, memory, strict=True)
    ]
    np.testing.assert_allclose(
        match(field, places, heading, True, unsurveyed, exponent, memory), twin, atol=1e-9
    )


@pytest.mark.parametrize("has_headings", [True, False])
def test_the_offset_is_found_as_the_body_turns(has_headings):
    offset, memory = np.array([4.0, -3.0, 6.0]), FIRST_MEMORY[None].copy()
    for heading in np.arange(0, 300, 1.3):
        field = np.add((20 * np.cos(heading), -20 * np.sin(heading), -45), offset)
        match(
            field,
            np.array([[20.0, 0, -45, 1, 1]]),
            np.array([heading]),
            has_headings,
            1e-4,
            0.5,
            memory,
        )
    np.testing.assert_allclose(memory[0, :3], offset, atol=0.5)
    assert memory[0, matching.HAS_OFFSET] > 0.95


def test_matching_refuses_too_little_memory():
    with pytest.raises(ValueError, match="memory"):
        match(np.zeros(3), np.ones((2, 5)), np.zeros(2), True, 1.0, 1.0, np.zeros((2, 3)))


@pytest.mark.parametrize("has_headings", [True, False])
def test_the_density_over_all_readings_sums_to_one(has_headings):
    place, step = np.array([[25.0, 0, -40, 1.5, 2]]), 0.75
    total = sum(
        density_facing_anywhere(place, np.array([level, 0, z]), has_headings).sum()
        * (2 * np.pi * level if has_headings else 1)
        for level in np.arange(step / 2, 70, step)
        for z in np.arange(-85, 5, step)
    )
    assert total * step**2 == pytest.approx(1, abs=0.04)
