import numpy as np
import pytest

from agent.mapping.slam.least_squares import Factors, solve


def test_draws_give_a_random_walk_its_variance():
    steps = np.column_stack([np.arange(100), np.arange(1, 101)])
    factors = {
        "start": Factors(np.array([[0]]), lambda v: v / 1e-3),
        "steps": Factors(steps, lambda v: (np.diff(v) - 1) / 0.1),
    }
    solution = solve(factors, np.zeros(101), steps=3)
    assert solution.values[-1] == pytest.approx(100, abs=0.01)
    assert solution.draws[-1].std() == pytest.approx(1.0, rel=0.25)
    assert solution.redundancy["steps"].max() < 1e-3  # nothing checks a step


def test_an_outlier_is_outvoted():
    readings = np.array([[1.0], [1.1], [0.9], [1.0], [30.0]])
    factors = {"readings": Factors(np.zeros((5, 1), int), lambda v: (v - readings) / 0.1, outlier_at=2.0)}
    assert solve(factors, np.zeros(1), steps=20).values[0] == pytest.approx(1.0, abs=0.05)
