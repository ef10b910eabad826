import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from models.site.poses import all_after, compose, cos_sin, interpolate, step_between, wrap

poses = st.tuples(*[st.floats(-100, 100)] * 3).map(np.array)


@given(poses, poses)
def test_the_step_between_two_poses_leads_from_one_to_the_other(start, end):
    miss = compose(start, step_between(start, end)) - end
    np.testing.assert_allclose([*miss[:2], wrap(miss[2])], 0, atol=1e-9)


def test_a_path_turns_the_short_way_and_is_unknown_in_gaps_and_outside():
    path = np.array([[0, 0, 3.1], [2, 0, -3.1], [9, 9, 0]])
    at = interpolate(
        np.array([0.0, 1.0, 9.0]), path, np.array([0.5, 1, 9, -1, 5, 10]), np.array([True, False])
    )
    np.testing.assert_allclose(at[:3], [[1, 0, np.pi], path[1], path[2]])
    assert np.isnan(at[3:]).all()


@given(st.lists(st.tuples(poses, poses), min_size=1, max_size=5))
def test_the_trackers_kernel_composes_as_numpy_does(pairs):
    starts, steps = map(np.array, zip(*pairs, strict=True))
    np.testing.assert_allclose(all_after(starts, steps[0]), compose(starts, steps[0]), atol=1e-9)


@given(st.floats(-1e4, 1e4))
def test_the_kernels_cosine_and_sine_are_numpys(angle):
    np.testing.assert_allclose(cos_sin(angle), (np.cos(angle), np.sin(angle)), atol=1e-11)
