"""A robot's own IMU and magnetometer, as sensors that come over MQTT."""

import threading
import time
from contextlib import closing, contextmanager

import numpy as np
import pytest

from agent.config import load_config
from agent.runtime.mqtt.sensors import Subscription
from agent.survey.store import Survey
from firmware_bridge.readings import Inertial, Magnetic
from tests.support.broker import RunningAgent, Subscriber, wait_for, write_config
from tests.support.command import wayfix
from tests.support.robot import replayed_sensor
from tests.support.ros_json import ros_json

TABLES = """
[[sensor]]
kind = "imu"

[[sensor]]
kind = "magnetic"
name = "rear"
mount = { x = -0.2, yaw = 1.5707963 }
"""
IMU, FIELD = "wayfix/lab/robot1/imu", "wayfix/lab/robot1/magnetic/rear"


@contextmanager
def publishing(robot):
    """The IMU in our JSON, and the field in ROS's, each 25 times a second."""
    stop, rng = threading.Event(), np.random.default_rng(0)

    def run():
        while not stop.wait(0.04):
            robot.publish(IMU, {"ax": 0, "ay": 0, "az": 9.8, "gx": 0, "gy": 0, "gz": 0.1})
            tesla = dict(zip("xyz", rng.normal([20, 0, -40], 0.1) / 1e6, strict=True))
            robot.publish(FIELD, ros_json("sensor_msgs/msg/MagneticField", time.time(), magnetic_field=tesla))

    (thread := threading.Thread(target=run)).start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def test_the_doctor_tries_them_and_a_survey_records_them(broker, tmp_path):
    config = write_config(tmp_path, broker.port, tables=TABLES, keys='state_dir = "state"')
    with Subscriber(broker.port, "none") as robot, publishing(robot):
        assert "ok    magnetic/rear" in wayfix("doctor", "--config", config).stdout
        wayfix("survey", tmp_path / "lab", "stand", "--at", 1, 2, "--seconds", 2, "--config", config)
    take = Survey.open(tmp_path / "lab").takes()[0].load()
    (field,), (motion,) = take.of(Magnetic), take.of(Inertial)
    assert (field.name, field.mount.x) == ("rear", -0.2)
    assert field.field_ut.mean(axis=0) == pytest.approx([0, 20, -40], abs=0.3)
    assert motion.rotation.mean(axis=0) == pytest.approx([0, 0, 0.1])


def test_the_agent_hears_them_and_names_a_silent_topic(small_site, broker, tmp_path):
    config = write_config(tmp_path, broker.port, small_site.bundle, replayed_sensor(tmp_path, 2) + TABLES)

    def status_when(state):
        return robot.wait_next(
            "status",
            lambda status: all(
                status.get("sensors", {}).get(name, {}).get("state") == state
                for name in ("imu", "magnetic/rear")
            ),
        )

    with Subscriber(broker.port, "wayfix/+/+/status") as robot, RunningAgent(config) as agent:
        with publishing(robot):
            status_when("ok")
        assert FIELD in status_when("silent")["sensors"]["magnetic/rear"]["problem"]
        assert agent.stop() == 0 and agent.log.count("Connected to the broker") == 1


def test_what_cannot_be_a_reading_is_dropped_and_counted(broker, tmp_path):
    config = load_config(write_config(tmp_path, broker.port, tables=TABLES))
    good = {"mx": 20, "my": 0, "mz": -40}
    with Subscriber(broker.port, "none") as robot, closing(Subscription(config, config.streams[1])) as sensor:
        wait_for(lambda: robot.publish(FIELD, good) or sensor.read(0.1))
        for message in (
            {"mx": 0.2, "my": 0, "mz": -0.4},  # gauss
            {"mx": 20, "my": 0},
            good | {"t": time.time() - 60},
            good | {"t": time.time() - 3},
        ):
            robot.publish(FIELD, message)
        wait_for(lambda: sensor.dropped.total() == 4)
    assert sensor.dropped.keys() == {"too weak for its unit", "malformed", "stale", "out of order"}
