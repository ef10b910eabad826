"""The broker's faults, with Debian's mosquitto."""

import re
import time
import tracemalloc
from contextlib import closing

import pytest

from agent.config import Mqtt
from agent.runtime.mqtt.connection import MAX_QUEUED, Connection
from agent.runtime.mqtt.topics import device_topic
from tests.support.broker import Subscriber, wait_for
from tests.support.robot import running, wired_agent


def assert_all_is_fresh_soon(subscriber, returned):
    assert subscriber.wait("position", lambda fix: fix["t"] > returned)["t"] - returned < 5
    assert subscriber.wait("status", lambda status: status.get("t", 0) > returned)["t"] - returned < 5
    ages = [m.arrived - fix["t"] for m, fix in zip(subscriber.on("position"), subscriber.json("position"))]  # noqa: B905
    assert max(ages) < 1


@pytest.mark.parametrize("at_first", [False, True])
def test_a_broker_that_is_away_gets_no_old_position(at_first, small_site, broker):
    agent, _, _ = wired_agent(small_site.bundle, broker.port)
    fixes = []
    agent.on_fix.append(fixes.append)
    if at_first:
        broker.stop()
    with running(agent):
        if not at_first:
            wait_for(lambda: agent.connection.connections)
            broker.stop()
        count = len(fixes)
        wait_for(lambda: len(fixes) > count + 25)
        broker.start()
        returned = time.time()
        with Subscriber(broker.port) as subscriber:
            assert_all_is_fresh_soon(subscriber, returned)
        with Subscriber(broker.port) as late:
            assert late.wait("status")["online"]
            assert late.on("status")[0].retained


def test_a_stalled_broker_passes_on_no_old_position(small_site, broker):
    agent, _, _ = wired_agent(small_site.bundle, broker.port)
    with Subscriber(broker.port) as subscriber, running(agent):
        subscriber.wait("position", since=3)
        with broker.paused():
            wait_for(lambda: "stopped answering" in str(agent.connection.problem))
            time.sleep(2)
        assert_all_is_fresh_soon(subscriber, time.time())
        assert subscriber.wait_next("status")["online"]


def test_a_stalled_broker_costs_no_memory(broker):
    with closing(Connection(Mqtt(port=broker.port))) as connection:
        connection.start()
        wait_for(lambda: connection.connections)
        with broker.paused():
            tracemalloc.start()
            for _ in range(5000):
                connection.probe(0.1)
                connection.publish("position", bytes(10_000))
            held_bytes, _ = tracemalloc.get_traced_memory()
            tracemalloc.stop()
    assert held_bytes < 500_000


def test_messages_that_wait_for_the_broker_are_bounded(broker):
    with Subscriber(broker.port) as subscriber, closing(Connection(Mqtt(port=broker.port))) as connection:
        for _ in range(70_000):
            connection.publish("old/position", b"1")
            connection.publish("old/event", b"1", qos=1)
        connection.start()
        wait_for(lambda: len(subscriber.on("old/event")) == MAX_QUEUED)
        wait_for(lambda: connection.publish("new/event", b"1", qos=1) or subscriber.on("new/event"))
    assert len(subscriber.on("old/#")) == MAX_QUEUED


def test_a_callback_that_raises_does_not_end_the_connection(broker):
    heard = []

    def handler(message):
        heard.append(message.payload)
        raise RuntimeError

    with closing(Connection(Mqtt(port=broker.port))) as connection:
        connection.subscribe("echo", handler)
        connection._complain = lambda cause: 1 / 0  # which on_disconnect calls
        connection.start()
        wait_for(lambda: connection.publish("echo", b"before") or heard)
        broker.restart()
        wait_for(lambda: connection.publish("echo", b"after") or b"after" in heard)


def test_a_client_id_is_steady_distinct_and_one_that_every_broker_takes(broker):
    for device in ("robot1", "robot1", "a+b#c"):
        topic = device_topic("lab", device, "status")
        with closing(Connection(Mqtt(port=broker.port), (topic, b"{}"))) as connection:
            connection.start()
            wait_for(lambda: connection.connections)
    first, again, other = re.findall(r"New client connected from \S+ as (\S+)", broker.log.read_text())
    assert first == again != other
    assert all(re.fullmatch("[0-9a-zA-Z]{1,23}", one) for one in (first, other))
