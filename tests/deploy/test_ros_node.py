"""The ROS 2 node, on real rclpy and mosquitto. Each test runs in a network namespace of its own."""

import itertools
import json
import threading
import time
from contextlib import contextmanager

import jsonschema
import numpy as np
import pytest

from models.site.poses import compose
from scripts.schemas import file_of
from tests.support import ros
from tests.support.broker import PATIENCE_S, Broker, Subscriber, wait_for
from tests.support.netlink import in_private_network

pytestmark = ros.needs_ros

OK, WARN, ERROR = range(3)
PACE = 0.5  # of the simulation
TOPIC = "wayfix/hall%2F2/7"
FIX = {"state": "tracking", "x": 5, "y": 6, "heading": 1, "heading_variance": 0.002, "floor": "F2"} | {
    "covariance": [[0.04, 0.01], [0.01, 0.02]]
}


def test_the_transform_puts_a_driving_robot_where_the_agent_does(request, small_site, tmp_path):
    if not in_private_network(request):
        return
    with Broker(tmp_path) as broker:
        drive = ros.drive_through_node(tmp_path, broker.port, small_site.bundle, fixes=20, imu_every=9)
    assert len(drive.agent_m) == 20 and np.median(drive.agent_m) < 0.3
    # A busy machine makes odometry late, and the node must then extend it. So the freshest five are judged.
    fresh = np.argsort(drive.odometry_age_s)[:5]
    assert np.median(np.abs(drive.node_m - drive.agent_m)[fresh]) < 0.005
    assert len(drive.every_transform_m) > 20
    assert np.sort(drive.every_transform_m)[10] < np.median(drive.agent_m) + 0.02
    assert drive.exit_status == 0 and "Traceback" not in drive.log


def wheels_at(ros_t):
    return np.array([1 + 0.5 * (ros_t - 100), 2, 0.5])


@contextmanager
def simulating(peer):
    """A slow simulation from 100 s on, in which the robot drives straight."""
    stop, began = threading.Event(), time.time()

    def run():
        while not stop.wait(0.02):
            t = 100 + PACE * (time.time() - began)
            peer.send("/clock", {"clock": ros.header(t, "")["stamp"]})
            peer.send("odom", ros.odometry_message(t, wheels_at(t)))
            peer.send("imu/data", ros.imu_message(t, [0.5, 0, 9.8], [0, 0, 0.2]))
            peer.send("imu/mag", ros.field_message(t, [20, 5, -40]))

    (thread := threading.Thread(target=run)).start()
    try:
        yield lambda unix_t: 100 + PACE * (unix_t - began)
    finally:
        stop.set()
        thread.join()


def test_in_a_namespace_and_on_simulated_time(request, tmp_path):
    if not in_private_network(request):
        return
    with (
        Broker(tmp_path) as broker,
        Subscriber(broker.port) as agent,
        ros.Node(
            tmp_path,
            {"site": "hall/2", "device": 7, "mqtt": {"port": broker.port}},
            namespace="/r7",
            use_sim_time="true",
        ) as node,
        ros.Peer(tmp_path, "/r7", ros.SENDS | {"/clock": "rosgraph_msgs/Clock"}) as peer,
    ):

        def reported(name, text, **fix):
            """The next diagnostic that holds the text, while the agent repeats a fix."""
            since = len(peer.heard["/diagnostics"])

            def found():
                if fix:
                    agent.publish(f"{TOPIC}/position", fix | {"t": time.time()})
                statuses = itertools.chain(*(array["status"] for array in peer.heard["/diagnostics"][since:]))
                return next(
                    (s for s in statuses if s["name"] == f"r7/wayfix: {name}" and text in s["message"]), None
                )

            return wait_for(found, explain=lambda: peer.heard["/diagnostics"][-1:])

        def odom_in_map():
            """The next transform that is certain to follow what has been reported."""
            after = ros_time(time.time())
            transform = peer.wait_next("tf", lambda transform: ros.stamp_of(transform) > after)
            assert (transform["header"]["frame_id"], transform["child_frame_id"]) == ("map", "odom")
            return ros.planar(transform)

        peer.wait("matched")
        with simulating(peer) as ros_time:
            assert reported("sensors", "tf_static does not tie it to base_link")["level"] == WARN
            peer.send("tf_static", ros.mount_message())
            assert reported("localization", "The agent is searching", state="searching")["level"] == ERROR
            assert not peer.heard["tf"]

            peer.send("initialpose", ros.pose_message(0, "odom", (9, 9, 0)))
            peer.send("initialpose", ros.pose_message(0, "map", (3, 4, -1), covariance=[0.25] * 36))
            assert agent.wait("hint") == pytest.approx({"x": 3, "y": 4, "heading": -1, "radius": 1.224})
            assert ros.planar(peer.wait("tf"))[2] == pytest.approx(-1.5)

            assert reported("localization", "Tracking.", **FIX)["level"] == OK
            pose = peer.wait("amcl_pose")
            stamp = ros.stamp_of(pose)
            assert 100 < stamp < ros_time(pose["arrived"]) + 0.1
            assert ros.planar(pose) == pytest.approx((5, 6, 1))
            covariance = np.reshape(pose["pose"]["covariance"], (6, 6))
            assert covariance[:2, :2].tolist() == FIX["covariance"] and covariance[5, 5] == 0.002
            transform = peer.wait("tf", lambda transform: ros.stamp_of(transform) == stamp)
            assert compose(np.array(ros.planar(transform)), wheels_at(stamp)) == pytest.approx([5, 6, 1])
            assert peer.wait("wayfix/floor")["data"] == "F2"

            guess = FIX | {"state": "searching", "x": 50, "floor": "F3"}
            assert (
                reported("localization", "Holding the last transform. The agent is searching", **guess)[
                    "level"
                ]
                == WARN
            )
            held, poses = odom_in_map(), len(peer.heard["amcl_pose"])
            agent.publish(f"{TOPIC}/status", {"online": True, "problems": ["csi is silent."]})
            agent.publish(f"{TOPIC}/position", b'{"t": NaN, "state": "tracking"}')
            reported("sensors", "csi is silent.")
            broker.stop()
            reported("localization", "cannot be reached")
            assert odom_in_map() == held and len(peer.heard["amcl_pose"]) == poses
            assert [floor["data"] for floor in peer.heard["wayfix/floor"]] == ["F2"]
            broker.start()
            agent.wait_next("odometry")
            reported("localization", "Tracking.", **FIX)
            assert odom_in_map() != held
        assert node.stop() == 0 and "Traceback" not in node.log

    for leaf in ("odometry", "imu", "magnetic", "hint"):
        jsonschema.validate(agent.json(f"{TOPIC}/{leaf}")[-1], json.loads(file_of(leaf).read_text()))
    imu, field = agent.json("imu")[-1], agent.json("magnetic")[-1]
    assert [imu[axis] for axis in ("ax", "ay", "az", "gx", "gy")] == pytest.approx(
        [0.5, 0, 9.8, 0, 0], abs=1e-9
    )
    # A busy machine slows the simulation further.
    assert 0.02 < np.median([imu["gz"] for imu in agent.json("imu")]) < 0.2 * (1 + PACE) / 2
    assert [field[axis] for axis in ("mx", "my", "mz")] == pytest.approx([20, 5, -40])
    assert field["t"] == pytest.approx(time.time(), abs=PATIENCE_S)

    with ros.Node(tmp_path, {"mqtt": {"username": "a", "password_file": "/nowhere"}}) as node:
        assert node.process.wait(PATIENCE_S) == 1
    assert "/nowhere" in node.log and len(node.log.splitlines()) == 1
