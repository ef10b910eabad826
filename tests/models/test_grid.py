import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import map_coordinates

from firmware_bridge.errors import UserError
from models.site.grid import OUTSIDE, Grid, draw_in_proportion

seeds = st.integers(0, 2**32)
ORIGIN, STEP_M = (-1.0, 0.5), 0.4


def holed(rng, columns, rows):
    """A grid with some of a rectangle's nodes, in any order."""
    cells = rng.permutation(np.argwhere(np.ones((columns, rows))))
    return Grid(cells[: rng.integers(1, len(cells) + 1)], STEP_M, ORIGIN)


@given(seeds, st.integers(1, 20), st.integers(1, 20))
def test_look_up_equals_scipy_on_a_dense_table_inside_and_outside(seed, columns, rows):
    rng = np.random.default_rng(seed)
    grid, poses = holed(rng, columns, rows), rng.uniform(-3, 9, (300, 3))
    table = rng.normal(size=(len(grid) + 1, 2))
    dense = np.tile(table[OUTSIDE], (columns + 2, rows + 2, 1))
    dense[*(grid.cells + 1).T] = table[:-1]
    at = ((poses[:, :2] - ORIGIN) / STEP_M + 1).T
    twin = np.column_stack([map_coordinates(dense[..., c], at, order=1, mode="nearest") for c in range(2)])
    np.testing.assert_allclose(grid.look_up(table, poses), twin, atol=1e-9)


@given(seeds, st.integers(1, 20), st.integers(1, 20))
def test_the_nearest_node_is_that_of_a_dictionary_also_after_storing(seed, columns, rows):
    rng = np.random.default_rng(seed)
    grid, poses = holed(rng, columns, rows), rng.uniform(-3, 9, (300, 3))
    nodes = {tuple(cell): node for node, cell in enumerate(grid.cells.tolist())}
    twin = [nodes.get(tuple(cell), OUTSIDE) for cell in np.rint((poses[:, :2] - ORIGIN) / STEP_M).tolist()]
    assert grid.nearest(poses).tolist() == Grid.from_arrays(grid.as_arrays()).nearest(poses).tolist() == twin


def test_any_number_that_is_off_the_grid_is_outside():
    grid = Grid(np.argwhere(np.ones((3, 3))), 1.0)
    poses = np.array([[np.nan, np.inf, 0], [-np.inf, 1e300, 0], [1, 1e300, 0], [np.nan, 1, 0]])
    assert (grid.look_up(np.append(np.zeros(9), 7)[:, None], poses) == 7).all()
    assert (grid.nearest(poses) == OUTSIDE).all()


@given(seeds, st.integers(1, 6), st.floats(0.1, 3), st.floats(-1e4, 1e4))
def test_a_grid_has_just_the_nodes_within_reach_and_interpolates_there(seed, count, reach_m, offset):
    offsets = np.random.default_rng(seed).uniform(-8, 8, (count, 2))
    points = offsets + offset
    grid, distance_m = Grid.near(points, reach_m, STEP_M)
    cells = np.argwhere(np.ones((61, 61))) - 30 + round(offset / STEP_M)
    apart_m = np.linalg.norm(STEP_M * cells[:, None] - points, axis=2).min(axis=1)
    is_near = apart_m <= max(reach_m, np.sqrt(2) * STEP_M)
    assert sorted(grid.cells.tolist()) == cells[is_near].tolist()
    np.testing.assert_allclose(distance_m[np.lexsort(grid.cells.T[::-1])], apart_m[is_near], atol=1e-6)
    table = np.vstack([grid.positions, [np.nan] * 2])
    np.testing.assert_allclose(grid.look_up(table, points), points, atol=1e-6)


def test_a_grids_size_follows_the_survey_and_an_absurd_span_is_refused():
    grid, _ = Grid.near(np.array([[0.0, 0], [1500, 1500]]), 1.0, 0.25)
    assert len(grid) < 120 and grid.step_m == 0.25
    with pytest.raises(UserError, match="spans too much"):
        Grid(np.array([[0, 0], [10**6, 10**6]]), 0.25)


@given(seeds)
def test_poses_are_drawn_with_the_stated_density(seed):
    rng = np.random.default_rng(seed)
    grid = holed(rng, 10, 10)
    weights = rng.random(len(grid))
    counts = np.bincount(grid.nearest(grid.draw(weights, 5000, rng)), minlength=len(grid))
    np.testing.assert_allclose(counts, 5000 * STEP_M**2 * grid.density(weights, grid.positions), atol=1.001)
    assert grid.density(weights, np.array([[-9.0, 0, 0]])) == 0


@given(st.lists(st.floats(0, 10), min_size=1, max_size=20).filter(lambda weights: sum(weights) > 0.1))
def test_draws_follow_the_weights(weights):
    counts = np.bincount(
        draw_in_proportion(np.array(weights), 200, np.random.default_rng(0)), None, len(weights)
    )
    assert np.abs(counts - 200 * np.array(weights) / sum(weights)).max() <= 1 + 1e-6
