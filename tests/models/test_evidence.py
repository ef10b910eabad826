import numpy as np
import pytest
from models.senses.evidence import MIN_RATIO, ON_SURVEY, Bounds, CellEvidence, RouteEvidence, SpreadEvidence

SITE = Bounds(0, 0, 20, 20)
CELLS = np.array([[5.0, 5.0, 1.0], [15.0, 15.0, np.nan]])
NO_MEMORY = np.empty((0, 0))


def test_a_spread_is_a_ratio_against_anywhere_and_proposes_its_own_shape():
    rng, spread = np.random.default_rng(0), SpreadEvidence(0, np.array([10.0, 10.0]), 0.8, SITE.area)
    assert np.exp(spread.log_ratio(SITE.sample(200_000, rng), NO_MEMORY)).mean() == pytest.approx(1, abs=0.05)
    distance = np.linalg.norm(spread.propose(20_000, rng)[:, :2] - 10, axis=1)
    assert np.quantile(distance, 0.95) == pytest.approx(0.8 * SpreadEvidence.RADIUS95_PER_SCALE, rel=0.05)


def test_cells_agree_with_gaussian_bumps():
    evidence = CellEvidence(0, CELLS, np.array([0.6, 0.3]), 100, 0.1, SITE)
    poses = np.column_stack([np.linspace(4.5, 5.5, 101), np.full((101, 2), 5)])
    expected = 0.6 * 100 / ON_SURVEY * np.exp(-((poses[:, 0] - 5) ** 2) / 0.02) + 0.1 / (1 - ON_SURVEY)
    np.testing.assert_allclose(
        np.exp(evidence.log_ratio(poses, NO_MEMORY)), expected, atol=0.02 * expected.max()
    )


def test_cells_are_proposed_in_proportion_and_the_rest_anywhere():
    poses = CellEvidence(0, CELLS, np.array([0.6, 0.3]), 100, 0.01, SITE).propose(
        1000, np.random.default_rng(0)
    )
    assert [(np.abs(poses[:, :2] - cell[:2]) < 0.05).all(axis=1).sum() for cell in CELLS] == [600, 300]
    assert (poses[:, 2] == 1).sum() == 300


def test_certainty_about_one_cell_rules_no_pose_out():
    evidence = CellEvidence(0, CELLS, np.array([1.0, 0.0]), 100, 0.01, SITE)
    assert evidence.log_ratio(np.zeros((1, 3)), NO_MEMORY) == pytest.approx(np.log(MIN_RATIO))


def test_one_lucky_match_gains_little_between_routes():
    def evidence(on_survey):
        probability = np.array([on_survey, 0])
        return RouteEvidence(0, CELLS, probability, 1000, 0.01, SITE, on_survey=on_survey, elapsed_s=0.1)

    memory = np.tile(RouteEvidence.FIRST_MEMORY, (2, 1))
    for _ in range(20):
        evidence(0.05).log_ratio(np.zeros((1, 3)), memory[:1])
    between, on_route = evidence(0.8).log_ratio(CELLS[[0, 0]], memory.copy())
    assert between < on_route - 5
    assert evidence(0.8).least_radius_m(memory[0]) > 10 and evidence(0.8).least_radius_m(memory[1]) == 0
