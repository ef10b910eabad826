import time
from contextlib import closing

from agent.config import Config, Mqtt
from agent.runtime.mqtt.connection import Connection
from agent.runtime.mqtt.inputs import MAX_WAITING, Inputs
from agent.runtime.mqtt.topics import device_topic
from tests.support.broker import Subscriber, wait_for
from tests.support.robot import running, wired_agent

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


def test_a_flood_pushes_out_the_oldest(broker):
    config = Config(site="lab", device="robot1", mqtt=Mqtt(port=broker.port))
    with closing(Connection(config.mqtt)) as connection:
        inputs = Inputs(config, connection, ("pose",))
        connection.start()
        wait_for(lambda: connection.connections)
        for number in range(MAX_WAITING + 10):
            connection.publish("wayfix/lab/robot1/pose", b'{"x": 0, "y": 0, "heading": %d}' % number)
        wait_for(lambda: inputs.dropped == {"pose: too many": 10})
    assert [pose.heading for _, pose in inputs.take()] == list(range(10, MAX_WAITING + 10))


def test_names_stay_one_level_of_a_topic():
    assert device_topic("hall/2", "#+ 100%", "status") == "wayfix/hall%2F2/%23%2B 100%25/status"
