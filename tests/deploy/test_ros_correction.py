"""The node's arithmetic, which needs no ROS."""

import ast
import json
import math
import sys
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from agent.estimator import fix as agents
from agent.runtime.mqtt.topics import level
from firmware_bridge.readings import Odometry
from models.motion.path import Path
from models.site.poses import compose, wrap
from tests.support.ros import PACKAGE

sys.path.append(str(PACKAGE))

from wayfix_ros.broker import _level
from wayfix_ros.correction import Correction, Fix
from wayfix_ros.geometry import Mounts, Pose
from wayfix_ros.history import History, Sample

poses = st.builds(Pose, st.floats(-99, 99), st.floats(-99, 99), st.floats(-3.14, 3.14))


def on_circle(t):
    """At 1 m/s. Its yaw wraps at 6.28 s."""
    return Pose(2 * math.sin(t / 2), 2 - 2 * math.cos(t / 2), wrap(t / 2))


def driven(until, correction=None, since=0.0, origin=(0, 0, 0)):
    correction = correction or Correction()
    for t in np.arange(since, until + 1e-6, 0.02).tolist():
        correction.hear_odometry(Sample(t, t, Pose(*origin).then(on_circle(t))))
    return correction


def fix_at(t, pose, **fields):
    return Fix(t, "tracking", *pose, covariance=[1, 0, 0, 1])._replace(**fields)


def assert_same(pose, other, tolerance=1e-6):
    assert math.dist(pose[:2], other[:2]) < tolerance and abs(wrap(pose[2] - other[2])) < tolerance


@given(poses, st.floats(-0.25, 0.05), st.floats(6, 6.6))
def test_the_transform_is_that_of_the_fixs_own_time(odom_in_map, lead_s, now):
    correction = driven(now)
    t = correction.odometry.newest.t + lead_s
    body = compose(np.array(odom_in_map), np.array(on_circle(t)))
    assert correction.hear_fix(fix_at(t, body), now).ros_t == pytest.approx(t)
    assert_same(correction.odom_in_map, odom_in_map, 0.003)
    assert correction.why_held(now) is None


@given(st.lists(st.floats(0.005, 0.3), min_size=1, max_size=20), st.floats(0, 1))
def test_odometry_is_read_as_the_agent_reads_it(steps_s, share):
    times, history, path = np.cumsum(steps_s), History(), Path()
    for t in times.tolist():
        history.add(Sample(t, t, on_circle(t)))
    path.hear(Odometry(t=times, pose=np.array([on_circle(t) for t in times])))
    t = times[0] + share * (times[-1] - times[0] + 0.2)
    assert_same(history.at(t).pose, on_circle(times[0]).then(Pose(*path.pose_at(t))))


@pytest.mark.parametrize(
    ("fields", "now", "cause"),
    [
        ({"state": "searching"}, 2, "is searching"),
        ({"covariance": None}, 2, "no coordinates"),
        ({"t": 0.5}, 0.5, "no odometry for the time"),
        ({"heading": None, "floor": "F2"}, 2, "heading is unknown"),
        ({"heading": None, "frame": "new"}, 2, "heading is unknown"),
    ],
)
def test_the_transform_is_held(fields, now, cause):
    correction = driven(2, since=1)
    correction.hear_fix(fix_at(2, (1, 2, 3)), 2)
    held = correction.odom_in_map
    assert correction.hear_fix(fix_at(2, (9, 9, 0))._replace(**fields), now) is None
    assert correction.odom_in_map == held and cause in correction.why_held(2)


def test_silence_and_another_clock_are_named():
    correction = driven(2)
    assert correction.hear_fix(fix_at(1, (0, 0, 0)), 2) is None
    assert "Synchronise" in correction.why_held(2)
    assert "No odometry" in correction.why_held(3.5)
    assert "No fixes" in correction.why_held(4.5)


def test_a_robot_that_has_not_moved_takes_its_heading_from_the_initial_pose():
    correction, headless = driven(1), fix_at(1, (5, 5, None))
    assert correction.hear_fix(headless, 1) is None and correction.odom_in_map is None
    correction.hint(Pose(4, 4, 2))
    assert_same(correction.odom_in_map.then(on_circle(1)), (4, 4, 2))
    assert_same(correction.hear_fix(headless, 1).pose, (5, 5, 2))
    correction.hint(Pose(9, 9, -1))  # only a fix moves a transform that exists
    assert_same(correction.odom_in_map.then(on_circle(1)), (5, 5, 2))
    assert_same(correction.hear_fix(headless, 1).pose, (5, 5, -1))


def test_a_reset_of_odometry_leaves_the_body_where_it_was():
    correction, origin = driven(2), Pose(30, -7, 1)
    correction.hear_fix(fix_at(2, on_circle(2)), 2)
    driven(3, correction, since=2.02, origin=origin)
    assert_same(correction.odom_in_map.then(origin.then(on_circle(3))), on_circle(3), 0.03)
    assert correction.odometry.at(2.01) is None


@given(st.integers(0, 1000))
def test_vectors_are_turned_through_any_tree_of_mounts(seed):
    turns, mounts = Rotation.random(3, seed), Mounts()
    for (parent, child), turn in zip([("/a", "base"), ("a", "b"), ("b", "/imu")], turns, strict=True):
        rotation = SimpleNamespace(**dict(zip("xyzw", turn.as_quat(), strict=True)))
        header, transform = SimpleNamespace(frame_id=parent), SimpleNamespace(rotation=rotation)
        mounts.hear(SimpleNamespace(header=header, child_frame_id=child, transform=transform))
    expected = (turns[0].inv() * turns[1] * turns[2]).apply([1, 2, 3])
    assert mounts.turned((1, 2, 3), "imu", "base") == pytest.approx(expected)
    assert mounts.turned((1, 2, 3), "loose", "base") is None


ANY_JSON = st.recursive(st.none() | st.floats() | st.integers() | st.text(), lambda inner: st.lists(inner))
SENT = agents.Fix(
    t=1, seq=1, state="tracking", x=2, y=3, covariance=((4, 5), (5, 6)), floor="F1", bundle="b", frame="f"
)


@given(st.sampled_from(Fix._fields), ANY_JSON)
def test_a_fix_is_whole_or_refused(key, value):
    fix = Fix.parse(json.dumps(msgspec.to_builtins(SENT) | {key: value}).encode())
    if fix and fix.covariance:
        assert np.isfinite([fix.t, fix.x, fix.y, fix.heading or 0, *fix.covariance]).all()


@given(st.text())
def test_it_speaks_as_the_agent_does(name):
    assert _level(name) == level(name)
    assert set(Fix._fields) <= set(agents.Fix.__struct_fields__)
    assert Fix.parse(msgspec.json.encode(SENT)) == (
        1,
        "tracking",
        2,
        3,
        None,
        None,
        [4, 5, 5, 6],
        None,
        "F1",
        "f",
        "b",
    )


def test_the_package_declares_what_it_imports_and_is_python_3_10():
    manifest = (PACKAGE / "package.xml").read_text().replace("python3-paho-mqtt", "paho")
    imported = set()
    for file in (PACKAGE / "wayfix_ros").glob("*.py"):
        for node in ast.walk(ast.parse(file.read_text(), feature_version=(3, 10))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                imported.add(getattr(node, "module", node.names[0].name).split(".")[0])
    assert "rclpy" in imported
    assert [name for name in imported - sys.stdlib_module_names if f">{name}<" not in manifest] == []


def test_a_simulations_pace_is_that_of_its_last_second():
    history = History()
    assert history.pace == 1
    for t in np.arange(0, 5, 0.02).tolist():
        history.add(Sample(t, 100 + min(t, 3) + 0.25 * max(t - 3, 0), Pose(0, 0, 0)))
    assert history.pace == pytest.approx(0.25)
