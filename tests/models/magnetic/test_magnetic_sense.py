"""A robot in a room with dipoles under its floor."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from agent.estimator.engine import Engine
from agent.estimator.pool import Pool
from agent.estimator.replay import in_chunks, replay
from agent.mapping.evaluation.scoring import score
from firmware_bridge.errors import UserError
from firmware_bridge.readings import Inertial, Magnetic, Odometry, Truth
from models.recording import Recording
from models.senses.magnetic.field_map import FieldMap
from models.senses.magnetic.matching import SKEW
from models.senses.magnetic.sense import MagneticSense
from models.senses.sense import ALIEN, Window
from models.site.poses import compose, step_between, wrap
from models.training import magnetic
from models.training.job import Job
from tests.support.small_survey import bundle_of, changed, fixes_of, scores_of

RATE_HZ = 20
FLOOR = np.hstack(
    [
        np.random.default_rng(1).uniform((-3, -3, -0.9), (3, 3, -0.55), (45, 3)),
        np.random.default_rng(2).normal(0, 20, (45, 3)),
    ]
)
TROLLEY = np.array([[0.3, 0.2, -0.45, 10, -10, 15]])
SURVEY_OFFSET_UT, SURVEY_LEVER_M = np.array([2.0, -1.5, 0]), np.array([0.04, 0, 0])


def field_at(positions, dipoles=FLOOR):
    away = np.column_stack([positions[:, :2], np.zeros(len(positions))])[:, None] - dipoles[:, :3]
    distance, moments = np.linalg.norm(away, axis=2, keepdims=True), dipoles[:, 3:]
    radial = 3 * (away * moments).sum(axis=2, keepdims=True) * away / distance**2
    return (18, 5, -45) + 0.1 * ((radial - moments) / distance**3).sum(axis=1)


def take_along(pose, dipoles=FLOOR, seed=0):
    rng, t = np.random.default_rng(seed), np.arange(len(pose)) / RATE_HZ
    field = field_at(compose(pose, SURVEY_LEVER_M), dipoles)
    level = (field[:, 0] + 1j * field[:, 1]) * np.exp(-1j * pose[:, 2])
    field = np.column_stack([level.real, level.imag, field[:, 2]]) + rng.normal(
        SURVEY_OFFSET_UT, 0.3, field.shape
    )
    steps, wheels = step_between(pose[:-1], pose[1:]), [np.zeros(3)]
    for step in steps:
        wheels.append(compose(wheels[-1], 1.02 * step + (0, 0, 0.01 * step[0])))
    rotation = np.outer(np.append(0, steps[:, 2]) * RATE_HZ, (0, 0, 1))
    readings = [
        Magnetic(t=t, field_ut=field),
        Odometry(t=t, pose=np.array(wheels)),
        Inertial(t=t, acceleration=0 * rotation, rotation=rotation),
    ]
    return Recording("day", f"take{seed}", readings, truth=Truth(t=t, pose=pose))


def roam(seconds, rates=(0.21, 0.16), phase=0.0):
    t = np.arange(seconds * RATE_HZ) / RATE_HZ
    path = 1.8 * (np.sin(rates[0] * t + phase) + 1j * np.sin(rates[1] * t + 1))
    return np.column_stack([path.real, path.imag, np.angle(np.gradient(path))])


@pytest.fixture(scope="module")
def survey():
    return [take_along(roam(200))]


@pytest.fixture(scope="module")
def bundle(survey):
    return bundle_of(survey, magnetic)


@pytest.fixture(scope="module")
def drive():
    return take_along(roam(40, (0.15, 0.24), 2.0), seed=1)


def test_the_map_holds_the_field_within_its_own_spread(bundle):
    poses = np.random.default_rng(0).uniform(-1.7, 1.7, (500, 3))
    mapped = FieldMap(bundle.senses[0]).at(poses)
    error = np.abs(mapped[:, :3] - field_at(poses))
    assert error.mean() < 0.1 * field_at(poses).std(axis=0).mean()
    assert np.mean(error < 2 * mapped[:, [3, 3, 4]]) > 0.95


def test_the_map_doubts_itself_away_from_the_survey(bundle):
    inside, outside = FieldMap(bundle.senses[0]).at(np.array([[0.0, 0, 0], [30, 0, 0]]))
    assert (outside[3:5] > 4 * inside[3:5]).all()


def test_the_surveys_own_offset_and_lever_are_found(bundle):
    np.testing.assert_allclose(bundle.senses[0].settings["offset_ut"], SURVEY_OFFSET_UT, atol=0.3)
    np.testing.assert_allclose(bundle.senses[0].settings["lever_m"], SURVEY_LEVER_M[:2], atol=0.01)


@pytest.mark.parametrize("offset_ut", [(0, 0, 0), (10, 0, 0), (-4, 7, 6), (0, 0, -10)])
def test_position_and_heading_are_found_whatever_the_offset(bundle, drive, offset_ut):
    take = changed(drive, Magnetic, lambda r: replace(r, field_ut=r.field_ut + offset_ut))
    summary = scores_of(bundle, take, 20).summary()
    assert summary["mean"] < 0.06
    assert summary["radius95_holds"] > 0.9
    assert abs(wrap(fixes_of(bundle, take)[-1].heading - take.truth.pose[-1, 2])) < 0.1


def test_a_parked_trolley_does_not_break_the_track(bundle):
    pose = roam(50, (0.15, 0.24), 2.0)
    trolley = TROLLEY + np.pad(pose[30 * RATE_HZ, :2], (0, 4))
    assert np.linalg.norm(field_at(pose, trolley) - (18, 5, -45), axis=1).max() > 15
    assert scores_of(bundle, take_along(pose, np.vstack([FLOOR, trolley])), 15).error.max() < 0.4


def test_the_gyroscope_can_stand_in_for_odometry(bundle, drive):
    take = replace(drive, readings=[r for r in drive.readings if not isinstance(r, Odometry)])
    assert scores_of(bundle, take, 20).error.mean() < 0.2


@pytest.mark.parametrize(("axis", "degrees"), [("y", 12), ("x", 25), ("x", 90), ("x", 180)])
def test_the_sensor_may_be_tilted_on_its_side_or_upside_down(bundle, drive, axis, degrees):
    turn = Rotation.from_euler(axis, degrees, degrees=True).as_matrix()
    take = changed(drive, Magnetic, lambda r: replace(r, field_ut=r.field_ut @ turn))
    gravity = np.tile([0, 0, 9.8], (len(drive.truth), 1))
    take = changed(
        take, Inertial, lambda r: replace(r, acceleration=gravity @ turn, rotation=r.rotation @ turn)
    )
    assert scores_of(bundle, take, 20).error.mean() < 0.06


def test_a_survey_without_headings_still_locates(survey, bundle, drive):
    blind = [
        replace(take, truth=replace(take.truth, pose=take.truth.pose * (1, 1, np.nan))) for take in survey
    ]
    bundle = bundle.with_senses(magnetic.fit(blind, Job()))
    assert not bundle.senses[0].settings["has_headings"]
    assert scores_of(bundle, drive, 25).error.mean() < 0.2


@pytest.mark.parametrize("kinds", [(Magnetic, Odometry), (Magnetic,)])
def test_standing_from_the_start_breeds_no_confidence(bundle, kinds):
    take = take_along(np.tile([0.5, -0.4, 1.0], (40 * RATE_HZ, 1)))
    fixes = fixes_of(bundle, replace(take, readings=[r for r in take.readings if isinstance(r, kinds)]))
    assert {fix.state for fix in fixes} == {"searching"}
    assert fixes[-1].radius95 > max(0.7 * fixes[0].radius95, 1)


def test_a_hint_is_believed_only_as_far_as_the_field_bears_it_out(bundle, drive):
    def scores_after(hinted):
        engine = Engine(bundle)
        engine.hint(*hinted, 0.1)
        return score(drive, replay(engine, in_chunks(drive.between(0, 20).readings)), bundle.card, 0)

    early, start = drive.truth.t < 19, drive.truth.pose[0]
    right = scores_after(start)
    assert right.error[early].max() < 0.2 and (right.state[early] == "tracking").mean() > 0.8
    for shift in ((-1.5, 0, 0), (0, -1.5, 0), (-1, -2, 2)):
        assert scores_after(start + shift).is_confidently_wrong[early].mean() < 0.02


@pytest.mark.parametrize("stuck", range(41, 51))  # each value rounds differently in a mean
def test_a_reading_that_repeats_exactly_on_the_move_is_no_evidence(bundle, drive, stuck):
    pool, (field,), spoke = Pool(0, MagneticSense(bundle.senses[0], bundle.site), 1.0), drive.of(Magnetic), []
    for n in range(0, 100, 10):
        pool.sense.hear(replace(field[n : n + 10], field_ut=field.field_ut[[min(n, stuck)] * 10]))
        pool.gather(now := field.t[n + 9])
        spoke.append(pool.in_passing(now, n / 50, None, True) is not None)
    assert spoke == [True] * 6 + [False] * 4


def test_a_stop_keeps_the_track_and_its_radius(bundle):
    pose = roam(20, (0.15, 0.24), 2.0)
    fixes = fixes_of(bundle, take_along(np.vstack([pose, np.tile(pose[-1], (40 * RATE_HZ, 1))])))[210:]
    assert all(fix.state == "tracking" and np.hypot(*(pose[-1, :2] - (fix.x, fix.y))) < 0.1 for fix in fixes)
    assert fixes[-1].radius95 > 0.8 * fixes[0].radius95


def test_standing_points_train(survey):
    points = np.random.default_rng(0).uniform(-2, 2, (6, 2))
    takes = [
        replace(take_along(np.tile([*point, n], (40, 1)), seed=n), truth=None, point=tuple(point))
        for n, point in enumerate(points)
    ]
    mapped = FieldMap(*magnetic.fit(takes, Job())).at(np.column_stack([points, np.zeros(6)]))
    assert (np.abs(mapped[:, 2] - field_at(points)[:, 2]) < 2 * mapped[:, 4]).all()


def test_proposals_fit_the_reading_and_a_magnet_is_alien(bundle, drive):
    sense, field_ut = MagneticSense(bundle.senses[0], bundle.site), drive.readings[0].field_ut[0]
    measurement, rng = (
        sense.measure(Window({0: field_ut - SURVEY_OFFSET_UT}, knows_turns=True)),
        np.random.default_rng(0),
    )
    proposed, anywhere = measurement.propose(500, rng), rng.uniform((-2, -2, -np.pi), (2, 2, np.pi), (500, 3))
    fits = [
        measurement.log_likelihood(poses, np.tile(sense.first_memory, (500, 1)), 1.0)
        for poses in (proposed, anywhere)
    ]
    assert np.median(fits[0]) > 1 > -1 > np.median(fits[1])
    assert measurement.novelty < 1
    assert sense.measure(Window({0: field_ut + 200})).novelty > ALIEN


def test_a_second_magnetometer_is_refused(bundle, drive):
    sense = MagneticSense(bundle.senses[0], bundle.site)
    sense.hear(drive.readings[0][:1])
    with pytest.raises(UserError, match="one magnetometer"):
        sense.hear(replace(drive.readings[0][1:2], name="rear"))


def test_readings_outside_the_labels_are_refused(drive):
    with pytest.raises(UserError, match="clocks"):
        magnetic.fit([changed(drive, Magnetic, lambda r: replace(r, t=r.t + 1000))], Job())


def test_beside_a_line_the_map_is_surer_along_it_than_across():
    x = np.linspace(-2.5, 2.5, 400)
    line = take_along(np.column_stack([x, 0 * x, 0 * x]))
    beside = FieldMap(*magnetic.fit([line], Job())).at(np.array([[0.0, 0.4, 0], [0.0, -0.4, 0]]))
    assert (beside[:, SKEW] < -0.1).all()
