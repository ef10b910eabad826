"""Surveys that are flawed or very small."""

import re

import numpy as np
import pytest

from agent.estimator.places import with_made_up_points
from agent.mapping.training import train_recordings
from firmware_bridge.errors import UserError
from firmware_bridge.readings import Magnetic, Odometry, Rssi, Truth
from models.bundle_file import pack, unpack
from models.recording import Recording
from models.site.poses import step_between
from models.training.flaws import refuse_far_labels, without_flaws
from models.training.job import Job
from tests.support.small_survey import fixes_of
from tests.support.tagged import CIRCLE, T

ACCESS_POINTS = np.random.default_rng(0).uniform((-20, -20), (30, 20), (40, 2))


def scans(point, count=3, seed=0):
    rng = np.random.default_rng(seed)
    dbm = -35 - 35 * np.log10(1 + np.linalg.norm(ACCESS_POINTS - point, axis=1))
    dbm = np.round(dbm + rng.normal(0, 2, (count, len(dbm))))
    scan, heard = np.nonzero(dbm > -88)
    return Rssi(t=5.0 * scan, address=heard.astype(np.uint64), dbm=dbm[scan, heard])


def field(point, count=100):
    noise = np.random.default_rng(0).normal(0, 0.3, (count, 3))
    return Magnetic(t=np.arange(count) / 10, field_ut=noise + np.array([20 + point[0], 0, point[1] - 45]))


def trained(takes):
    takes = [without_flaws(take) for take in with_made_up_points(takes)]
    return unpack(pack(train_recordings(takes, "f", False, "wayfix", Job()).bundle))


def last_fix(bundle, *readings):
    return fixes_of(bundle, Recording("later", "take", list(readings)))[-1]


def drive():
    wheels = Odometry(t=T, pose=step_between(CIRCLE[0], CIRCLE))
    return Recording("monday", "loop", [wheels], truth=Truth(t=T, pose=CIRCLE.copy()))


def test_a_sound_take_is_left_as_it_is(caplog):
    take = drive()
    assert without_flaws(take) is take and not caplog.messages


def test_a_reset_of_odometry_is_bridged_and_named(caplog):
    take = drive()
    wheels = take.readings[0].pose
    wheels[150:] = step_between(wheels[150], wheels[150:])
    np.testing.assert_allclose(
        without_flaws(take).readings[0].pose[:, :2], drive().readings[0].pose[:, :2], atol=0.15
    )
    (message,) = caplog.messages
    assert re.match(r"monday/loop: odometry was reset at 15\.1 s", message)


@pytest.mark.parametrize("row", [0, 120, len(T) - 1])
def test_a_stray_label_is_set_aside_and_named(caplog, row):
    take = drive()
    take.truth.pose[row, 0] += 3
    assert without_flaws(take).truth.t.tolist() == np.delete(T, row).tolist()
    (message,) = caplog.messages
    assert message.startswith(f"monday/loop: its label at {T[row]:g} s")


@pytest.mark.parametrize("others", [1, 2, 5])
def test_a_point_far_from_all_others_is_refused_by_name(others):
    takes = [Recording("day", f"room{n}", [], point=(4.0 * n, 0.0)) for n in range(others)]
    with pytest.raises(UserError, match=r"day/typo has a label at \(1e\+06, 0\)"):
        refuse_far_labels([Recording("day", "typo", [], point=(1e6, 0.0)), *takes])


def test_one_far_label_of_a_route_is_refused_by_name_and_a_far_origin_is_not():
    take = drive()
    take.truth.pose[:, :2] += (5e5, 6e6)
    refuse_far_labels([take])
    take.truth.pose[7, 0] = 1e6
    with pytest.raises(UserError, match="monday/loop"):
        refuse_far_labels([take])


def named_rooms(count):
    rooms = {"kitchen": (0, 0), "study": (6, 0)}
    return [
        Recording("day", name, [scans(at, count, n)], place=name)
        for n, (name, at) in enumerate(rooms.items())
    ]


@pytest.mark.parametrize("count", [1, 3])
def test_two_rooms_with_one_short_take_each_are_told_apart(count):
    bundle = trained(named_rooms(count))
    assert [last_fix(bundle, scans(at, 2, 9)).place for at in ((0, 0), (6, 0))] == ["kitchen", "study"]


def test_an_unsurveyed_room_gets_no_place():
    bundle = trained(named_rooms(3))
    elsewhere = [(-10, 0), (16, 0), (0, 10), (6, -10), (3, 12), (25, 15)]
    fixes = [last_fix(bundle, scans(at, 4, 9)) for at in elsewhere]
    assert [fix.place for fix in fixes] == [None] * len(elsewhere)
    assert all(fix.state != "tracking" for fix in fixes)


POINTS = [(0.0, 0.0), (6.0, 0.0), (0.0, 6.0), (6.0, 6.0)]


def test_a_survey_of_one_take_a_room_says_that_its_error_is_unmeasured():
    bundle = trained([Recording("day", str(n), [scans(at, 8, n)], point=at) for n, at in enumerate(POINTS)])
    assert bundle.card.held_out is None and "unmeasured" in bundle.card.describe_held_out()
    fix = last_fix(bundle, scans(POINTS[1], 3, 9))
    assert np.hypot(fix.x - 6, fix.y) < fix.radius95 < np.hypot(6, 6)


def test_a_sensor_that_only_one_visit_has_is_used():
    takes = [
        Recording(visit, str(at), [scans(at, 3, seed), *[field(at)] * (visit == "b")], point=at)
        for seed, visit in enumerate("ab")
        for at in POINTS
    ]
    bundle = trained(takes)
    assert bundle.card.held_out.mean_m < 1.5
    assert set(last_fix(bundle, scans(POINTS[1], 3, 9), field(POINTS[1])).sensors) == {"rssi", "magnetic"}


@pytest.mark.parametrize("sensor", [scans, field])
def test_takes_of_one_reading_train(sensor):
    bundle = trained([Recording("day", str(at), [sensor(at, 1)], point=at) for at in POINTS])
    fix = last_fix(bundle, sensor(POINTS[3], 1))
    assert np.hypot(fix.x - 6, fix.y - 6) < fix.radius95


@pytest.mark.parametrize("are_swapped", [False, True])
def test_a_bundle_that_can_never_track_says_so(caplog, are_swapped):
    points = [(-15.0, -15.0), (25.0, -15.0), (-15.0, 15.0), (25.0, 15.0)]
    labels = [points] * 7 + [points[::-1] if are_swapped else points]
    takes = [
        Recording(f"day{day}", str(n), [scans(at, 8, 4 * day + n)], point=labels[day][n])
        for day in range(8)
        for n, at in enumerate(points)
    ]
    state = last_fix(trained(takes), scans(points[1], 8, 99)).state
    assert ("will never say `tracking`" in caplog.text) == are_swapped == (state != "tracking")
