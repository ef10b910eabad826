"""Subscribers' formats, and the published schemas."""

import json
import math
import re
from datetime import datetime

import jinja2
import jsonschema
import numpy as np
import pytest
from msgspec.structs import replace
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_typestore

from agent.config import HomeAssistant, Vda5050
from agent.estimator.fix import Fix
from agent.parts import parts_for
from agent.runtime.outputs.home_assistant import Discovery
from agent.runtime.outputs.ros2 import pose_with_covariance
from agent.runtime.outputs.vda5050 import Visualization
from agent.runtime.part import Tick
from scripts.schemas import FOLDER, MESSAGES, file_of, schema_of
from tests.support.broker import Subscriber, wait_for
from tests.support.robot import running, wired_agent

LOST = Fix(t=1798790400.125, seq=1, state="lost", bundle="b", frame="f")
FIX = replace(LOST, state="tracking", x=3.0, y=7.0, heading=1.5, covariance=((4, 1), (1, 2)), radius95=0.3)


def rendered(subscriber):
    """What Home Assistant would show: each sensor's name, and its value."""

    def render(sensor, topic, template):
        return jinja2.Template(sensor[template]).render(value_json=subscriber.json(sensor[topic])[-1])

    return {
        sensor["name"]: render(sensor, "state_topic", "value_template")
        for sensor in subscriber.json("homeassistant/#")
    } | {
        "available": render(
            subscriber.json("homeassistant/#")[0], "availability_topic", "availability_template"
        )
    }


def test_the_published_schemas_are_current():
    published = {path: path.read_text() for path in FOLDER.iterdir()}
    assert published == {file_of(leaf): schema_of(leaf) for leaf in MESSAGES}, "Run scripts/schemas.py."


def test_every_message_of_a_run_fits_its_schema(small_site, broker, tmp_path):
    zone = {"name": "{{ floor }}", "polygon": [(-9, -9), (30, -9), (30, 30), (-9, 30)]}
    formats = {"vda5050": {"version": "3.0.0"}, "ros2": {}, "home_assistant": {}, "zone": [zone]}
    agent, robot, _ = wired_agent(small_site.bundle, broker.port, state_dir=str(tmp_path), **formats)
    agent.parts += parts_for(agent)
    vehicle = "vda5050/v3/wayfix/robot1"
    with Subscriber(broker.port) as subscriber:
        with running(agent):
            subscriber.wait("summary")
            assert rendered(subscriber)["X"] == "None"  # which Home Assistant shows as unknown
            with robot:
                assert subscriber.wait("zone")["event"] == "enter"
                summary = subscriber.wait("summary", lambda summary: summary["zone"])
                shown = rendered(subscriber)
                subscriber.publish(f"{vehicle}/state", b"{")
                subscriber.publish(f"{vehicle}/state", {"headerId": 41})
                subscriber.wait(f"{vehicle}/visualization", lambda m: m["referenceStateHeaderId"] == 41)
                subscriber.wait("status", lambda status: status.get("zones") == [zone["name"]])
        subscriber.wait("status", lambda status: not status["online"])
    assert (shown["Zone"], shown["available"]) == (zone["name"], "online")
    assert float(shown["X"]) == pytest.approx(summary["x"], abs=1)
    assert rendered(subscriber)["available"] == "offline"
    for message in subscriber.on("homeassistant/#"):
        assert re.fullmatch(r"homeassistant/sensor/robot1/[\w-]+/config", message.topic)

    leaves = {message.topic.split("/", 3)[3] for message in subscriber.on("wayfix/#")} - {"ros2"}
    assert leaves == {"position", "status", "zone", "summary", "hypotheses"}
    for leaf in leaves:
        validator = jsonschema.Draft202012Validator(json.loads(file_of(leaf).read_text()))
        for message in subscriber.json(leaf):
            validator.validate(message)
        assert not validator.is_valid({"t": "noon"})
    tracked = {fix["t"] for fix in subscriber.json("position") if fix["state"] == "tracking"}
    stamps = [message["header"]["stamp"] for message in subscriber.json("ros2")]
    assert {round(stamp["sec"] + stamp["nanosec"] / 1e9, 3) for stamp in stamps} == tracked


@pytest.mark.parametrize(
    ("version", "topic", "position", "flag"),
    [
        ("2.0.0", "uagv/v2/acme/a%2F7/visualization", "agvPosition", "positionInitialized"),
        ("3.0", "vda5050/v3/acme/a%2F7/visualization", "mobileRobotPosition", "localized"),
    ],
)
def test_vda5050_vouches_only_for_a_whole_tracked_pose(version, topic, position, flag, small_site, broker):
    agent = wired_agent(small_site.bundle, broker.port)[0]
    part = Visualization(agent, Vda5050(version=version, manufacturer="acme", serial_number="a/7"))
    with Subscriber(broker.port) as subscriber, running(agent):
        wait_for(lambda: agent.connection.connections)
        for fix in (LOST, FIX, replace(FIX, heading=None), replace(FIX, state="searching"), LOST):
            part.tick(Tick(0, [], [], [], fix))
        subscriber.wait(topic, since=4)
    first, *rest = messages = subscriber.json(topic)
    assert [message["headerId"] for message in messages] == [0, 1, 2, 3, 4]
    assert first == {
        "headerId": 0,
        "timestamp": "2027-01-01T08:00:00.125Z" if version == "3.0" else "2027-01-01T08:00:00.12Z",
        "version": f"{version[0]}.0.0",
        "manufacturer": "acme",
        "serialNumber": "a/7",
    } | ({"referenceStateHeaderId": 0} if version == "3.0" else {})
    assert datetime.fromisoformat(first["timestamp"]).timestamp() == pytest.approx(LOST.t, abs=0.01)
    assert rest[0][position] == {
        "x": 3,
        "y": 7,
        "theta": 1.5,
        "mapId": "lab",
        flag: True,
        "deviationRange": 0.3,
    }
    assert [message[position][flag] for message in rest] == [True, False, False, False]


def test_the_ros_message_mirrors_its_definition():
    definitions = get_typestore(Stores.ROS2_HUMBLE).fielddefs

    def check(value, name):
        fields = dict(definitions[name][1])
        assert value.keys() == fields.keys()
        for key, (node, detail) in fields.items():
            if node == Nodetype.NAME:
                check(value[key], detail)
            elif node == Nodetype.ARRAY:
                assert len(value[key]) == detail[1]

    message = pose_with_covariance(replace(FIX, heading_variance=0.003), "map")
    check(message, "geometry_msgs/msg/PoseWithCovarianceStamped")
    assert message["header"]["stamp"] == {"sec": 1798790400, "nanosec": 125_000_000}
    orientation = message["pose"]["pose"]["orientation"]
    assert 2 * math.atan2(orientation["z"], orientation["w"]) == pytest.approx(FIX.heading)
    covariance = np.reshape(message["pose"]["covariance"], (6, 6))
    assert covariance[:2, :2].tolist() == [[4, 1], [1, 2]]
    assert covariance[5, 5] == 0.003
    unknown = replace(FIX, heading=None, heading_variance=None)
    assert pose_with_covariance(unknown, "map")["pose"]["covariance"][35] == 1e6


def test_home_assistant_gets_the_place_and_hears_again_after_a_restart(small_site, broker):
    agent = wired_agent(small_site.bundle, broker.port)[0]
    agent.engine.bundle.card = replace(agent.engine.bundle.card, has_coordinates=False)
    agent.engine.fix = lambda now: replace(LOST, state="tracking", place="kitchen", place_probability=0.912)
    agent.parts.append(Discovery(agent, HomeAssistant(), None))
    with running(agent):
        for _ in range(2):
            with Subscriber(broker.port) as subscriber:
                subscriber.wait("status")
                subscriber.wait("summary")
                subscriber.wait("homeassistant/#", since=2)
            expected = {"State": "tracking", "Place": "kitchen", "Place probability": "0.91"}
            assert rendered(subscriber) == expected | {"available": "online"}
            broker.restart()


@pytest.mark.parametrize(
    ("floor", "map_id", "frame_id"), [("F2", "lab_F2", "up"), ("-1", "cellar", "map_-1")]
)
def test_each_floor_is_a_map_of_its_own(small_site, broker, tmp_path, floor, map_id, frame_id):
    formats = {
        "vda5050": {"map_ids": {"−1": "cellar"}},
        "ros2": {"frame_ids": {"f2": "up"}},
        "home_assistant": {},
    }
    agent = wired_agent(small_site.bundle, broker.port, state_dir=str(tmp_path), **formats)[0]
    agent.engine.fix = lambda now: replace(FIX, floor=floor)
    agent.parts += parts_for(agent)
    with Subscriber(broker.port) as subscriber, running(agent):
        assert subscriber.wait("uagv/v2/wayfix/robot1/visualization")["agvPosition"]["mapId"] == map_id
        assert subscriber.wait("ros2")["header"]["frame_id"] == frame_id
        subscriber.wait("status")
        subscriber.wait("summary")
        assert rendered(subscriber)["Floor"] == floor
