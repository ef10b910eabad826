import numpy as np
import pytest
from agent.estimator.cloud import Cloud
from agent.estimator.stillness import Stillness
from agent.estimator.wheels import Wheels

from agent.estimator.motion import Walk, any_velocity
from firmware_bridge.readings import Odometry, Truth
from models.motion import MotionModel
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


def test_a_body_that_drives_forward_walks_along_its_heading():
    model, rng = MotionModel(drives_forward=True), np.random.default_rng(0)
    cloud = Cloud(np.zeros((500, 3)), any_velocity(500, model, rng), np.zeros((500, 0)), np.ones(500))
    for _ in range(10):
        Walk(0.1, 0.0, 0.0).apply(cloud, model, rng)
    assert np.median(cloud.pose[:, 0]) > 0.3
    assert cloud.pose[:, 1].std() < 0.1
    assert np.hypot(*cloud.velocity.T).max() <= model.top_speed + 1e-9


def test_a_sharp_reversal_counts_and_a_reset_does_not():
    wheels = Wheels((0.0, 0.0))
    wheels.hear(Odometry(t=np.array([0.0, 0.1, 0.2]), pose=np.array([[5, 5, 0], [5, 5, 1.5], [0, 0, 0]])))
    np.testing.assert_allclose(wheels.pose_at(0.2), [0, 0, 1.5], atol=1e-9)


@pytest.mark.parametrize(
    ("later_votes", "walks_s"), [({}, 30), ({1: (False, 3.0)}, 2), ({0: (False, 3.0)}, 1)]
)
def test_a_slow_body_walks_on_until_a_sense_objects(later_votes, walks_s):
    stillness = Stillness(MotionModel(usual_speed=0.1))
    stillness.walk(0.0, {0: (True, 3.0)})
    walking = [t for t in np.arange(0.1, 40, 0.1) if stillness.walk(t, later_votes)]
    assert walking[-1] == pytest.approx(walks_s, abs=0.11)


def during(start_s, end_s, otherwise=False):
    return lambda now: True if start_s <= now < end_s else otherwise


@pytest.mark.parametrize(
    ("senses", "walks_s"),
    [
        ([during(2, 5), during(2, 5)], (3, 5.9)),
        ([during(2, 20)], None),
        ([during(2, 5), during(2, 5), during(0, 0)], None),
        ([during(2, 2.05, None), during(2, 2.05, None)], None),
        ([during(2, 20), during(2, 2.05, None)], None),
        ([during(2, 20), during(2, 5)], (3, 6.9)),
    ],
    ids=["carried", "one sense", "an objection", "a blip", "a crowd and a blip", "put down in a crowd"],
)
def test_standing_wheels_are_disbelieved_only_while_several_senses_keep_seeing_change(senses, walks_s):
    stillness, walking = Stillness(MotionModel()), []
    for now in (np.arange(150) / 10).tolist():
        stillness.wheels.hear(Odometry(t=np.array([now]), pose=np.zeros((1, 3))))
        assert stillness.drive(now) is None
        votes = {n: (vote(now), 3.0) for n, vote in enumerate(senses) if vote(now) is not None}
        walking += [now] * bool(stillness.walk(now, votes))
    assert not stillness.is_carried
    assert [walking[0], walking[-1]] == pytest.approx(walks_s, abs=0.11) if walks_s else not walking
