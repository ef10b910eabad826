"""The ROS 2 node on real rclpy and Fast DDS, with a peer that stands for the rest of the robot.

Use them only inside a network namespace, so that discovery reaches nothing outside.
"""

import json
import math
import os
import re
import signal
import subprocess
import sys
import threading
import time
from collections import defaultdict
from contextlib import AbstractContextManager
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml
from scipy.spatial.transform import Rotation

from agent.runtime.agent import Agent
from agent.runtime.mqtt.sensors import sensor_feeds
from firmware_bridge.kinds import device_of
from firmware_bridge.readings import Inertial, Magnetic, Odometry
from models.site.poses import compose, interpolate
from tests.support.broker import PATIENCE_S, wait_for
from tests.support.robot import Robot, running, wired_agent

PACKAGE = Path(__file__).parents[2] / "deploy" / "ros2" / "wayfix_ros"
ROS_SIDE = Path(__file__).with_name("ros_side")
PYTHON = Path(os.environ.get("WAYFIX_ROS_PYTHON") or Path(sys.prefix, "ros", "bin", "python"))
needs_ros = pytest.mark.skipif(not PYTHON.exists(), reason=f"no ROS environment at {PYTHON}")

TRANSFORM, POSE = "geometry_msgs/TransformStamped", "geometry_msgs/PoseWithCovarianceStamped"
SENDS = {
    "odom": "nav_msgs/Odometry",
    "imu/data": "sensor_msgs/Imu",
    "imu/mag": "sensor_msgs/MagneticField",
    "initialpose": POSE,
    "tf_static": TRANSFORM,
}
HEARS = {
    "tf": TRANSFORM,
    "amcl_pose": POSE,
    "wayfix/floor": "std_msgs/String",
    "/diagnostics": "diagnostic_msgs/DiagnosticArray",
}
IMU_IN_BODY = Rotation.from_euler("ZYX", [1.0, 0.3, 2.8])  # turned, and nearly upside down


def environment(folder):
    return {
        "PYTHONPATH": f"{PACKAGE}:{ROS_SIDE}",
        "ROS_HOME": str(folder),
        "FASTDDS_BUILTIN_TRANSPORTS": "UDPv4",  # shared memory would reach beyond the namespace
    }


def launch_arguments(**given):
    """What `ros2 launch` would make of the launch file. ROS's launcher has no wheel."""
    launch = ElementTree.parse(PACKAGE / "launch" / "wayfix.launch.xml").getroot()
    values = {arg.get("name"): arg.get("default") for arg in launch.iter("arg")}
    assert given.keys() <= values.keys()
    values |= given
    node = launch.find("node")
    words = ["-r", f"__node:={node.get('name')}", "-r", f"__ns:={node.get('namespace')}"]
    for tag in node:
        if tag.tag == "remap":
            words += ["-r", f"{tag.get('from')}:={tag.get('to')}"]
        elif tag.get("from"):
            words += ["--params-file", tag.get("from")]
        else:
            words += ["-p", f"{tag.get('name')}:={tag.get('value')}"]
    return [re.sub(r"\$\(var (\w+)\)", lambda found: str(values[found[1]]), word) for word in words]


class Node(AbstractContextManager):
    """The shipped parameters, with `parameters` on top. Keywords are the launch file's arguments."""

    def __init__(self, folder, parameters, **arguments):
        tables = yaml.safe_load((PACKAGE / "config" / "wayfix.yaml").read_text())
        tables["/**"]["ros__parameters"] |= parameters
        (file := folder / "wayfix.yaml").write_text(yaml.safe_dump(tables))
        self._log = folder / "node.log"
        command = [
            PYTHON,
            "-m",
            "wayfix_ros.node",
            "--ros-args",
            *launch_arguments(params_file=file, **arguments),
        ]
        with self._log.open("w") as log:
            self.process = subprocess.Popen(command, stderr=log, env=environment(folder))

    @property
    def log(self):
        return self._log.read_text()

    @property
    def cpu_s(self):
        ticks = Path(f"/proc/{self.process.pid}/stat").read_text().split()[13:15]
        return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")

    def stop(self):
        """As Ctrl-C does. Returns the exit status."""
        self.process.send_signal(signal.SIGINT)
        return self.process.wait(PATIENCE_S)

    def __exit__(self, *exception):
        self.process.kill()
        self.process.wait()
        print(self.log, file=sys.stderr)  # pytest shows it if the test failed


class Peer(AbstractContextManager):
    """`heard` holds each topic's messages, to which it adds the Unix time at which they `arrived`."""

    def __init__(self, folder, namespace="", sends=SENDS):
        self._names = {topic: topic if topic[0] == "/" else f"{namespace}/{topic}" for topic in sends | HEARS}
        topics = {
            way: {self._names[topic]: kind for topic, kind in kinds.items()}
            for way, kinds in (("sends", sends), ("hears", HEARS))
        }
        self.heard = defaultdict(list)
        self._process = subprocess.Popen(
            [PYTHON, ROS_SIDE / "peer.py", json.dumps(topics)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=environment(folder),
        )
        self._lock = threading.Lock()
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self):
        topics = {name: topic for topic, name in self._names.items()}
        for line in self._process.stdout:
            name, message, arrived = json.loads(line)
            self.heard[topics.get(name, name)].append((message or {}) | {"arrived": arrived})

    def send(self, topic, fields):
        with self._lock:
            print(json.dumps([self._names[topic], fields]), file=self._process.stdin, flush=True)

    def wait(self, topic, condition=lambda message: True, since=0):
        heard = self.heard[topic]
        return wait_for(lambda: next(filter(condition, heard[since:]), None), explain=lambda: heard[-1:])

    def wait_next(self, topic, condition=lambda message: True):
        return self.wait(topic, condition, since=len(self.heard[topic]))

    def __exit__(self, *exception):
        self._process.kill()
        self._process.wait()


def header(t, frame_id):
    return {"stamp": {"sec": int(t), "nanosec": int(t % 1 * 1e9)}, "frame_id": frame_id}


def named(values):
    return dict(zip("xyzw", map(float, values), strict=False))


def pose_message(t, frame_id, pose, **more):
    x, y, yaw = pose
    placed = {"position": named([x, y]), "orientation": named([0, 0, math.sin(yaw / 2), math.cos(yaw / 2)])}
    return {"header": header(t, frame_id), "pose": {"pose": placed, **more}}


def odometry_message(t, pose):
    return pose_message(t, "odom", pose) | {"child_frame_id": "base_link"}


def mount_message():
    rotation = {"rotation": named(IMU_IN_BODY.as_quat())}
    return {"header": header(0, "base_link"), "child_frame_id": "imu_link", "transform": rotation}


def imu_message(t, acceleration, rotation):
    """From vectors along the body's axes."""
    acceleration, rotation = IMU_IN_BODY.inv().apply([acceleration, rotation])
    return {
        "header": header(t, "imu_link"),
        "linear_acceleration": named(acceleration),
        "angular_velocity": named(rotation),
    }


def field_message(t, field_ut):
    return {"header": header(t, "imu_link"), "magnetic_field": named(IMU_IN_BODY.inv().apply(field_ut) / 1e6)}


def stamp_of(message):
    return message["header"]["stamp"]["sec"] + message["header"]["stamp"]["nanosec"] / 1e9


def planar(message):
    """x, y and yaw of a transform or a pose."""
    position, rotation = (message.get("transform") or message["pose"]["pose"]).values()
    return position["x"], position["y"], 2 * math.atan2(rotation["z"], rotation["w"])


class RosDriver:
    """An outlet of a `Robot`, which publishes a simulated device's readings as a ROS driver would."""

    def __init__(self, peer, kind, every=1):
        self._every = every
        self._peer, self._decoder = peer, device_of(kind).decoder(device_of(kind).settings())
        self.odometry = []  # rows of t, x, y and yaw

    def send(self, chunk):
        for reading in (whole[:: self._every] for whole in self._decoder.decode(chunk)):
            for n, t in enumerate((reading.t + time.time() - time.monotonic()).tolist()):
                if isinstance(reading, Odometry):
                    self.odometry.append((t, *reading.pose[n]))
                    self._peer.send("odom", odometry_message(t, reading.pose[n]))
                elif isinstance(reading, Magnetic):
                    self._peer.send("imu/mag", field_message(t, reading.field_ut[n]))
                elif isinstance(reading, Inertial):
                    self._peer.send("imu/data", imu_message(t, reading.acceleration[n], reading.rotation[n]))


def drive_through_node(folder, port, bundle, fixes, imu_every=1):
    """The simulated robot, until the node has passed on that many fixes. Only its CSI bypasses ROS."""
    sensors = [{"kind": "imu"}, {"kind": "magnetic"}]
    agent, _, wires = wired_agent(bundle, port, ["intel5300"], sensor=sensors)
    subscribed = sensor_feeds(agent.config, agent.config.streams)
    agent = Agent(agent.config, agent.engine.bundle, agent.feeds + subscribed)
    published = []
    agent.on_fix.append(lambda fix: published.append((fix, time.time())))
    with Node(folder, {"mqtt": {"port": port}}) as node, Peer(folder) as peer, running(agent):
        wheels = RosDriver(peer, "odometry")
        robot = Robot(wires | {"odometry": wheels, "witmotion": RosDriver(peer, "witmotion", imu_every)})
        peer.wait("matched")
        peer.send("tf_static", mount_message())
        wait_for(lambda: published)
        with robot:
            began, cpu_s = time.time(), node.cpu_s
            wait_for(lambda: len(peer.heard["amcl_pose"]) >= fixes, PATIENCE_S + fixes / 5, lambda: node.log)
            cpu_share = (node.cpu_s - cpu_s) / (time.time() - began)
            wait_for(lambda: all(feed.health().state == "ok" for feed in subscribed))
            health = {str(feed.stream): feed.health() for feed in agent.feeds}
            peer.wait_next(
                "tf", lambda transform: stamp_of(transform) > stamp_of(peer.heard["amcl_pose"][fixes - 1])
            )
        status = node.stop()
    by_stamp = {round(stamp_of(transform), 6): transform for transform in peer.heard["tf"]}
    stamps = {round(stamp_of(pose), 6) for pose in peer.heard["amcl_pose"][:fixes]}
    used = [(fix, sent, by_stamp[fix.t]) for fix, sent in published if fix.t in stamps]
    odometry = np.array(wheels.odometry)

    def errors_m(times, poses):
        return np.array(
            [robot.error_m({"t": t, "x": p[0], "y": p[1]}) for t, p in zip(times, poses, strict=True)]
        )

    def through_tf(transforms):
        """As a listener finds the body at their stamps."""
        t = np.array([stamp_of(transform) for transform in transforms])
        body = interpolate(odometry[:, 0], odometry[:, 1:], t, np.ones(len(odometry) - 1, bool))
        return errors_m(t, compose(np.array([planar(transform) for transform in transforms]), body))

    t = np.array([fix.t for fix, _, _ in used])
    repeats = [tf for stamp, tf in by_stamp.items() if stamp not in stamps]  # one for each odometry message
    odometry_t = [
        max((stamp_of(tf) for tf in repeats if tf["arrived"] < transform["arrived"]), default=0)
        for _, _, transform in used
    ]
    return SimpleNamespace(
        agent_m=errors_m(t, [(fix.x, fix.y) for fix, _, _ in used]),
        node_m=through_tf([transform for _, _, transform in used]),
        every_transform_m=through_tf([tf for stamp, tf in by_stamp.items() if t[0] <= stamp <= t[-1]]),
        added_s=np.array([transform["arrived"] - sent for _, sent, transform in used]),
        odometry_age_s=t - odometry_t,
        cpu_share=cpu_share,
        health=health,
        exit_status=status,
        log=node.log,
    )
