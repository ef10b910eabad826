import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import map_coordinates

from models.site.grid import Grid, draw_in_proportion, look_up


@given(st.integers(0, 2**32), st.integers(2, 9), st.integers(2, 9))
def test_look_up_equals_scipy_inside_and_outside(seed, columns, rows):
    rng = np.random.default_rng(seed)
    table, poses = rng.normal(size=(columns, rows, 2)), rng.uniform(-4, 6, (50, 3))
    at = ((poses[:, :2] - (-1, 0.5)) / 0.4).T
    twin = np.column_stack([map_coordinates(table[..., c], at, order=1, mode="nearest") for c in range(2)])
    np.testing.assert_allclose(look_up(table, (-1.0, 0.5, 0.4), poses), twin, atol=1e-9)


def test_look_up_stays_in_the_table_for_any_number():
    poses = np.array([[np.nan, np.inf, 0], [-np.inf, 1e300, 0]])
    assert (look_up(np.ones((3, 3, 1)), (0.0, 0.0, 1.0), poses) == 1).all()


def test_nodes_are_numbered_as_the_table_is_laid_out():
    grid = Grid.around(np.array([[0.0, 1.0], [2.0, 5.0]]), 0.5, 0.3)
    positions = grid.positions(np.arange(grid.size))
    assert (positions.max(axis=0) >= (2.5, 5.5)).all()
    table = positions.reshape(grid.columns, grid.rows, 2)
    np.testing.assert_allclose(look_up(table, grid.frame, np.array([[1.1, 3.7, 0]])), [[1.1, 3.7]])


@given(st.lists(st.floats(0, 10), min_size=1, max_size=20).filter(lambda weights: sum(weights) > 0.1))
def test_draws_follow_the_weights(weights):
    counts = np.bincount(
        draw_in_proportion(np.array(weights), 200, np.random.default_rng(0)), None, len(weights)
    )
    assert np.abs(counts - 200 * np.array(weights) / sum(weights)).max() <= 1 + 1e-6
