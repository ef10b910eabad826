import json
import math
import time
from contextlib import closing, contextmanager

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from agent.config import Config, Mqtt
from agent.runtime.mqtt.connection import Connection
from agent.runtime.mqtt.inputs import MAX_WAITING, Inputs
from agent.runtime.mqtt.messages import Field, Hint, Imu, Odometry
from agent.runtime.mqtt.ros_json import translated
from agent.runtime.mqtt.topics import device_topic
from tests.support.broker import Subscriber, wait_for
from tests.support.robot import running, wired_agent
from tests.support.ros_json import ros_json

POSE = {"x": 1, "y": 2, "heading": 0.5}


def test_bad_inputs_are_dropped_and_counted(small_site, broker):
    agent, _, _ = wired_agent(small_site.bundle, broker.port)
    with Subscriber(broker.port) as subscriber:
        subscriber.publish("wayfix/lab/robot1/hint", POSE, retain=True)  # of unknown age
        with running(agent):
            subscriber.wait("status")
            for leaf, message in [
                ("odometry", b"\xff{"),
                ("odometry", b"[" * 4000),
                ("odometry", b'{"x": NaN, "y": 0, "heading": 0}'),
                ("odometry", {"x": 1, "y": 2}),
                ("odometry", POSE | {"x": 1e300}),
                ("odometry", POSE | {"note": "x" * 5000}),
                ("odometry", POSE | {"t": time.time() - 60}),
                ("odometry", POSE | {"t": time.time() * 1000}),
                ("odometry", POSE),
                ("odometry", POSE | {"x": 5000}),
                ("odometry", POSE | {"x": 5000}),  # it was reset, and goes on from there
                ("hint", POSE),
                ("hint", POSE | {"radius": -1}),
                ("hint", POSE | {"radius": 1e-300}),  # whose square is zero
                ("hint", POSE | {"x": 900}),
            ]:
                subscriber.publish(f"wayfix/lab/robot1/{leaf}", message)
            status = subscriber.wait("status", lambda s: "hint: off the site" in s.get("dropped_inputs", {}))
    assert "Dropping messages on hint: off the site." in status["problems"]
    assert status["dropped_inputs"] == {
        "odometry: malformed": 5,
        "odometry: too large": 1,
        "odometry: stale": 1,
        "odometry: from the future": 1,
        "odometry: a jump": 1,
        "hint: stale": 1,
        "hint: malformed": 2,
        "hint: off the site": 1,
    }


@contextmanager
def listening(broker, leaf):
    config = Config(site="lab", device="robot1", mqtt=Mqtt(port=broker.port))
    with closing(Connection(config.mqtt)) as connection:
        inputs = Inputs(config, connection, (leaf,))
        connection.start()
        wait_for(lambda: connection.connections)
        yield (
            inputs,
            lambda message: connection.publish(f"wayfix/lab/robot1/{leaf}", json.dumps(message).encode()),
        )


def test_a_flood_pushes_out_the_oldest(broker):
    with listening(broker, "pose") as (inputs, publish):
        for number in range(MAX_WAITING + 10):
            publish({"x": 0, "y": 0, "heading": number})
        wait_for(lambda: inputs.dropped == {"pose: too many": 10})
    assert [pose.heading for _, pose in inputs.take()] == list(range(10, MAX_WAITING + 10))


@pytest.mark.parametrize("behind_s", [5.8, -5.8])
def test_odometry_on_another_clock_is_corrected_and_named(broker, behind_s):
    with listening(broker, "odometry") as (inputs, publish):

        def is_named():
            publish(POSE | {"t": time.time() - behind_s})
            return inputs.problems

        wait_for(is_named)
    assert "5.8 s" in inputs.problems[0] and not inputs.dropped
    assert inputs.clock_offset_s == pytest.approx(behind_s, abs=0.1)
    assert inputs.take()[-1][0] == pytest.approx(time.monotonic(), abs=1)


def test_a_pose_names_its_floor_and_may_jump_to_another(broker):
    with listening(broker, "pose") as (inputs, publish):
        for x, floor in [(0, None), (0, ""), (90, -1), (90, "−1.0"), (0, "F2"), (0, "\0")]:
            publish({"x": x, "y": 0, "floor": floor})
        wait_for(lambda: inputs.dropped == {"pose: malformed": 1})
    assert [pose.floor for _, pose in inputs.take()] == [None, None, "-1", "-1", "F2"]


def test_names_stay_one_level_of_a_topic():
    assert device_topic("hall/2", "#+ 100%", "status") == "wayfix/hall%2F2/%23%2B 100%25/status"


def ros_pose(x, y, heading, roll=0.0, pitch=0.0):
    quaternion = Rotation.from_euler("ZYX", [heading, pitch, roll]).as_quat().tolist()
    return {"position": {"x": x, "y": y}, "orientation": dict(zip("xyzw", quaternion, strict=True))}


@pytest.mark.parametrize(
    ("leaf", "ros_type"),
    [
        ("odometry", "nav_msgs/msg/Odometry"),
        ("pose", "nav_msgs/msg/Odometry"),
        ("pose", "geometry_msgs/msg/PoseStamped"),
        ("pose", "geometry_msgs/msg/PoseWithCovarianceStamped"),
        ("hint", "geometry_msgs/msg/PoseWithCovarianceStamped"),
        ("anchor", "geometry_msgs/msg/PoseStamped"),
    ],
)
def test_ros_json_is_taken_at_its_stamp(broker, leaf, ros_type):
    pose = ros_pose(1.5, -2.5, 2.0)
    if ros_type != "geometry_msgs/msg/PoseStamped":
        pose = {"pose": pose, "covariance": [0.25] * 35 + [math.nan]}
    with listening(broker, leaf) as (inputs, publish):
        publish(ros_json(ros_type, 12.0, pose=pose))  # simulated time
        publish(ros_json(ros_type, stamp := time.time(), pose=pose))
        publish(ros_json(ros_type, 0.0, pose=pose))
        taken = []
        wait_for(lambda: taken.extend(inputs.take()) or len(taken) == 2)
    assert inputs.dropped == {f"{leaf}: stale": 1}
    (_, stamped), (_, unstamped) = taken
    assert (stamped.x, stamped.y, stamped.heading) == pytest.approx((1.5, -2.5, 2.0))
    assert stamped.t == pytest.approx(stamp, abs=1e-6) and unstamped.t is None
    assert leaf != "hint" or stamped.radius == pytest.approx(1.224)


def from_ros(schema, ros_type, **fields):
    return translated(json.dumps(ros_json(ros_type, 5.5, **fields)).encode(), schema)


@given(st.floats(-3.1, 3.1), st.floats(-1, 1), st.floats(-1, 1))
def test_a_tilted_ros_pose_keeps_its_heading(heading, roll, pitch):
    pose = {"pose": ros_pose(0, 0, heading, roll, pitch)}
    assert from_ros(Odometry, "nav_msgs/msg/Odometry", pose=pose).heading == pytest.approx(heading, abs=1e-9)


def test_what_ros_never_set_is_not_believed():
    unset = {"pose": {"position": {"x": 1.0}}}
    assert from_ros(Odometry, "nav_msgs/msg/Odometry", pose=unset) is None
    hint = from_ros(Hint, "geometry_msgs/msg/PoseWithCovarianceStamped", pose=unset)
    assert hint == Hint(t=5.5, x=1, y=0, heading=None, radius=1)
    assert from_ros(Odometry, "nav_msgs/msg/Odometry", pose={"pose": ros_pose(math.nan, 0, 0)}) is None
    assert from_ros(Imu, "sensor_msgs/msg/Imu", angular_velocity_covariance=[-1.0] * 9) is None
    assert from_ros(Field, "sensor_msgs/msg/MagneticField", magnetic_field={"x": 45.0}) is None  # not tesla
    assert from_ros(Odometry, "sensor_msgs/msg/Imu") is None
