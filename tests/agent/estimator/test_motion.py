import numpy as np
import pytest

from agent.estimator.belief import MOTION_COLUMNS, VELOCITY
from agent.estimator.motion import Carried, Reckoned, any_velocity
from firmware_bridge.readings import Odometry, Truth
from models.motion import MotionModel
from models.motion.path import Path
from models.recording import Recording
from models.training.motion import LONGEST_COURSE_S, fit_motion


def circling(turn_rate, heading_is_course=True):
    t = np.arange(0, 60, 0.1)
    course = turn_rate * t
    path = np.cumsum(0.03 * np.exp(1j * course))
    pose = np.column_stack([path.real, path.imag, course if heading_is_course else np.nan * t])
    return Recording("day", "take", [], truth=Truth(t=t, pose=pose))


def test_a_steady_survey_gives_a_steady_walk():
    assert fit_motion([circling(0.0)]).course_s == LONGEST_COURSE_S
    assert fit_motion([circling(0.6)]).course_s == MotionModel().course_s


def test_only_true_headings_show_that_the_body_drives_forward():
    assert fit_motion([circling(0.2)]).drives_forward
    assert not fit_motion([circling(0.2, heading_is_course=False)]).drives_forward


def at_the_origin(count, model, rng):
    particles = np.zeros((count, MOTION_COLUMNS))
    particles[:, VELOCITY] = any_velocity(count, model, rng)
    return particles


def test_a_body_that_drives_forward_is_carried_along_its_heading():
    model, rng = MotionModel(drives_forward=True), np.random.default_rng(0)
    particles = at_the_origin(500, model, rng)
    for _ in range(10):
        Carried(model, 0.1, 0.0).apply(particles, rng)
    assert np.median(particles[:, 0]) > 0.3
    assert particles[:, 1].std() < 0.1
    assert np.hypot(*particles[:, VELOCITY].T).max() <= model.top_speed + 1e-9


@pytest.mark.parametrize("drives_forward", [True, False])
@pytest.mark.parametrize(("seconds", "steps"), [(30, 300), (2, 100)])
def test_a_carried_body_spreads_alike_in_one_step_and_in_many(drives_forward, seconds, steps):
    model, rng, spreads = MotionModel(drives_forward=drives_forward), np.random.default_rng(0), []
    for count in (1, steps):
        particles = at_the_origin(3000, model, rng)
        for _ in range(count):
            Carried(model, seconds / count, None).apply(particles, rng)
        spreads.append([*np.quantile(np.hypot(*particles[:, :2].T), [0.5, 0.95]), particles[:, 2].std()])
    assert spreads[0] == pytest.approx(spreads[1], rel=0.1)


@pytest.mark.parametrize("is_on_foot", [True, False])
def test_a_measured_move_spreads_alike_in_few_steps_and_in_many(is_on_foot):
    model, rng, spreads = MotionModel(), np.random.default_rng(0), []
    for count in (16, 400):
        particles = at_the_origin(3000, model, rng)
        for _ in range(count):
            Reckoned(model, (4 / count, 0, 0), 8 / count, Path(), is_on_foot).apply(particles, rng)
        assert particles[:, 0].mean() == pytest.approx(4, abs=0.1)
        spreads.append(particles[:, :3].std(axis=0))
    assert spreads[0] == pytest.approx(spreads[1], rel=0.1)


def test_a_sharp_reversal_counts_and_a_reset_does_not():
    wheels = Path()
    wheels.hear(Odometry(t=np.array([0.0, 0.1, 0.2]), pose=np.array([[5, 5, 0], [5, 5, 1.5], [0, 0, 0]])))
    np.testing.assert_allclose(wheels.pose_at(0.2), [0, 0, 1.5], atol=1e-9)
