"""Surveying with no poses: anchors while recording and afterwards, and the path that is shown meanwhile."""

import math
import os

import numpy as np
import pytest

from agent.config import Spot, Stream
from agent.survey.anchor_editing import add_anchor, remove_anchors
from agent.survey.anchors import Anchor
from agent.survey.listing import entry_of
from agent.survey.reckoning import DeadReckoning
from agent.survey.store import Survey
from agent.survey.take import TakeInfo
from firmware_bridge.device import Settings
from firmware_bridge.errors import UserError
from firmware_bridge.logs.tables import table_chunk
from firmware_bridge.readings import Inertial, Odometry
from tests.support.broker import Subscriber, free_port, write_config
from tests.support.command import wayfix
from tests.support.fake_witmotion import FakeWitMotion
from tests.support.trial import read_until, running

DOCK = '[[dock]]\nname = "charger"\nx = 4\ny = 5\nheading = 1.5\nfloor = 2\n'


def test_a_drive_with_no_poses_takes_anchors_from_the_terminal_and_the_robot(broker, tmp_path):
    keyboard, terminal = os.openpty()
    with FakeWitMotion(turn_rad_s=1.0) as imu, Subscriber(broker.port, "none") as robot:
        tables = f'[[sensor]]\nkind = "witmotion"\nport = "{imu.port}"\n{DOCK}'
        config = write_config(tmp_path, broker.port, tables=tables)
        with running(
            "survey", tmp_path / "lab", "drive", "--dock", "charger", "--config", config, stdin=terminal
        ) as drive:
            read_until(drive.stderr, "Recording with no poses")
            for typed, answer in [
                ("1,5 2", "(1.5, 2)"),
                ("9 9", "(9, 9)"),
                ("undo", "Removed"),
                ("charge", "'charger'?"),
            ]:
                os.write(keyboard, f"{typed}\n".encode())
                read_until(drive.stderr, answer)
            for message, answer in [
                ({"x": 80, "y": 0, "floor": "F3"}, "on floor F3"),
                ({"dock": "charger"}, "(4, 5)"),
                ({"dock": "sofa"}, "unknown dock"),
                ({"x": 1}, "malformed"),
            ]:
                robot.publish("wayfix/lab/robot1/anchor", message)
                read_until(drive.stderr, answer)
            read_until(drive.stderr, "4 anchors, the last")
            drive.terminate()
            assert drive.stdout.read().startswith("Take 1: 4 anchors on floors 2, F3")
    os.close(keyboard)
    os.close(terminal)
    recording = Survey.open(tmp_path / "lab").takes()[0].load()
    np.testing.assert_array_equal(
        recording.anchors.pose, [[4, 5, 1.5], [1.5, 2, np.nan], [80, 0, np.nan], [4, 5, 1.5]]
    )
    assert recording.anchors.floor.tolist() == ["2", "2", "F3", "2"] and recording.truth is None


def test_a_free_walk_needs_odometry_or_an_imu_but_no_broker(tmp_path):
    def walk(sensor, check):
        config = write_config(tmp_path, free_port(), tables=f"[[sensor]]\n{sensor}")
        options = ("--seconds", 2, "--wait", 30 if check else 0.5, "--config", config)
        return wayfix("survey", tmp_path / "lab", "walk", *options, input="", check=check)

    (tmp_path / "scans.csv").write_text("t,address,dbm\n0,a,-50\n9,a,-50")
    assert "No odometry or IMU" in walk('kind = "rssi"\nfile = "scans.csv"', False).stderr
    with FakeWitMotion(turn_rad_s=1.0) as imu:
        assert walk(f'kind = "witmotion"\nport = "{imu.port}"', True).stdout.startswith("Take 1: unlabelled")


@pytest.fixture
def survey(tmp_path):
    survey = Survey.create(tmp_path / "lab")
    for info in (TakeInfo("mon", "lap"), TakeInfo("mon", "desk", (1, 2))):
        with survey.write_take(info) as writer:
            for t in (100, 130):
                writer.write(Stream("rssi", Settings()), table_chunk(t=t, address=7, dbm=-50))
    return survey


def test_anchors_are_given_listed_and_removed_afterwards(survey):
    wayfix("survey", survey.folder, "anchor", 1, "--time", "end", "--at", 3, -4, "--heading", 1)
    for t, x in [(110, 9), (-math.inf, 0), (110, 2)]:  # the last corrects the first
        add_anchor(survey, 1, t, Spot(x=x, y=0))
    wayfix("survey", survey.folder, "unanchor", 1, 1)
    listed = wayfix("survey", survey.folder, "anchors").stdout.splitlines()[1:]
    assert [line.split() for line in listed] == [
        ["1", "1", "110.0", "2", "0"],
        ["1", "2", "130.0", "3", "-4", "1"],
    ]
    assert survey.takes()[0].load().span == (100, 130)


def test_an_anchor_that_cannot_be_right_is_refused(survey):
    add_anchor(survey, 1, 100, Spot(x=0, y=0))
    for number, t, floor, cause in [
        (1, 12, None, "runs from 100.0 to 130.0 s"),
        (1, math.nan, None, "runs from"),
        (2, 110, None, "stands still"),
        (1, 110, "F2", "relabel 1 --floor"),
    ]:
        with pytest.raises(UserError, match=cause):
            add_anchor(survey, number, t, Spot(x=1, y=1, floor=floor))
    with pytest.raises(UserError, match="has 1 anchor, and no number 2"):
        remove_anchors(survey, 1, [1, 2])
    assert entry_of(survey.take_files()[0]).anchors == [Anchor(100, 0, 0)]


@pytest.mark.parametrize(
    ("anchors", "start", "end"),
    [
        ([], 0, 10),
        ([Anchor(2, 5, 5, math.pi / 2)], 5 + 3j, 5 + 13j),
        ([Anchor(0, 0, 0), Anchor(5, -5.5, 0)], 0, -10.5),
        ([Anchor(0, 0, 0, 0, "F1"), Anchor(5, 50, 50, None, "F2")], 0, 55 + 50j),
    ],
)
def test_dead_reckoning_hangs_on_the_anchors(anchors, start, end):
    t, reckoning = np.arange(41) / 4, DeadReckoning()
    reckoning.hear(Odometry(t=t, pose=np.column_stack([0 * t + 7, t, 0 * t + math.pi / 2])))
    reckoning.hear(Odometry(t=np.array([10.25]), pose=np.array([[500.0, 0, 0]])))  # it was reset
    places = reckoning.sketch(anchors, None).places
    assert (places[0], places[-1], reckoning.travelled_m) == pytest.approx((start, end, 10))


def test_a_walk_is_sketched_from_its_steps_until_wheels_report():
    t, reckoning = np.arange(500) / 50, DeadReckoning()
    lift = 9.8 + 2.5 * np.sin(2 * np.pi * 1.8 * t)
    walk = Inertial(t=t, acceleration=np.outer(lift, (0, 0, 1)), rotation=np.zeros((len(t), 3)))
    for start in range(0, len(t), 10):
        reckoning.hear(walk[start : start + 10])
    assert 8 < reckoning.travelled_m < 14
    assert reckoning.sketch([], None).places[-1] == pytest.approx(reckoning.travelled_m)
    reckoning.hear(Odometry(t=np.array([11.0, 12.0]), pose=np.array([[0.0, 0, 0], [1, 0, 0]])))
    assert reckoning.travelled_m == 1
