"""TLS, passwords and certificates, against the broker's configuration that we ship."""

import re
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from msgspec.structs import replace

from agent.config import Mqtt
from agent.runtime.mqtt.connection import Connection
from firmware_bridge.errors import UserError
from tests.support.broker import Broker, RunningAgent, Subscriber, wait_for, write_config
from tests.support.command import wayfix
from tests.support.robot import replayed_sensor

SHIPPED = Path(__file__).parents[3] / "deploy" / "mosquitto"
SECRET = "correct horse battery"


@pytest.fixture(scope="module")
def etc(tmp_path_factory):
    """What docs/mqtt.md puts in /etc/mosquitto, and the clients' files."""
    folder = tmp_path_factory.mktemp("mosquitto")
    (folder / "certs").mkdir()

    def certify(name, *options):
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", f"{name}.key"]
        command = ["openssl", "req", "-x509", *key, "-out", f"{name}.crt", "-subj", f"/CN={name}", *options]
        subprocess.run(command, cwd=folder / "certs", check=True, capture_output=True)

    signed = ["-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
    certify("ca")  # without keyUsage, as mosquitto's manual makes it
    certify("stranger")
    certify("broker", *signed, "-addext", "subjectAltName=IP:127.0.0.1")
    certify("robot1", *signed)
    (folder / "wayfix.acl").write_text((SHIPPED / "wayfix.acl").read_text())
    (passwords := folder / "wayfix.passwords").touch()
    for account in ("robot1", "robot2", "operator", "subscriber"):
        subprocess.run(["mosquitto_passwd", "-b", passwords, account, SECRET], check=True)
    (folder / "password").write_text(f"{SECRET}\n")
    return folder


def shipped_broker(etc, folder, with_certificates=False):
    config = (SHIPPED / "wayfix.conf").read_text().replace("/etc/mosquitto", str(etc))
    config = config.replace("listener 8883", "listener {port} 127.0.0.1")
    return Broker(folder, re.sub(r"(?m)^#(?=\w)", "", config) if with_certificates else config)


@pytest.fixture
def broker(etc, tmp_path):
    with shipped_broker(etc, tmp_path) as running:
        yield running


def client(account, etc, broker):
    def prepare(client):
        client.username_pw_set(account, SECRET)
        client.tls_set(etc / "certs/ca.crt")

    return Subscriber(broker.port, prepare=prepare)


def robot_settings(etc, broker, **changes):
    files = {"ca_file": str(etc / "certs/ca.crt"), "password_file": str(etc / "password")}
    return replace(Mqtt(port=broker.port, username="robot1", **files), **changes)


def problem_of(settings):
    with closing(Connection(settings)) as connection:
        connection.start()
        wait_for(lambda: connection.connections or connection.problem)
        return connection.problem


def test_an_agent_runs_under_the_shipped_rules_with_a_credential(etc, broker, small_site, tmp_path):
    (tmp_path / "mqtt-password").write_text(SECRET)
    mqtt = f'username = "robot1"\npassword_file = "only-root-reads-this"\nca_file = "{etc}/certs/ca.crt"'
    tables = f"{replayed_sensor(tmp_path, 60)}[vda5050]\n[ros2]\n[home_assistant]"
    config = write_config(tmp_path, broker.port, small_site.bundle, tables, mqtt=mqtt)
    with (
        client("subscriber", etc, broker) as subscriber,
        RunningAgent(config, CREDENTIALS_DIRECTORY=str(tmp_path)) as agent,
    ):
        for topic in ("position", "status", "summary", "ros2", "homeassistant/#", "uagv/#"):
            subscriber.wait(topic)
        assert agent.stop() == 0
        subscriber.wait("status", lambda status: not status["online"])
    assert SECRET not in agent.log + str(subscriber.messages)


def test_each_account_may_do_its_own_job_only(etc, broker):
    topics = [
        f"wayfix/lab/robot1/{leaf}" for leaf in ("position", "odometry", "hint", "anchor", "flash/offer")
    ]
    with (
        client("robot1", etc, broker) as robot,
        client("robot2", etc, broker) as other,
        client("operator", etc, broker) as operator,
        client("subscriber", etc, broker) as subscriber,
    ):
        for name, sender in {"other": other, "subscriber": subscriber, "operator": operator}.items():
            for topic in topics:
                sender.publish(topic, name)
        subscriber.publish("wayfix/lab/subscriber/status", {"online": True})
        for topic in ("wayfix/lab/robot1/flash/report", "wayfix/lab/robot1/position"):
            robot.publish(topic, "robot")
        other.publish("wayfix/lab/robot2/position", "other")
        for listener in (other, operator, subscriber):
            listener.wait("wayfix/lab/robot2/position")
        robot.wait("position")

    def heard(listener):
        return {(m.topic.split("/", 3)[3], m.payload.decode()[1:-1]) for m in listener.on("+/+/robot1/#")}

    allowed = {
        ("hint", "operator"),
        ("anchor", "operator"),
        ("flash/offer", "operator"),
        ("flash/report", "robot"),
        ("position", "robot"),
    }
    assert heard(robot) == heard(operator) == allowed
    assert heard(subscriber) == {("position", "robot")}
    assert heard(other) == set()
    assert operator.on("status") == []


def test_a_late_subscriber_gets_the_status_of_every_robot_of_a_large_fleet(etc, broker):
    with client("robot1", etc, broker) as robot:
        for site in range(500):
            robot.client.publish(f"wayfix/{site}/robot1/status", bytes(1000), retain=True)
        robot.publish("wayfix/lab/robot1/position", "all sent")
    with client("subscriber", etc, broker) as subscriber:
        wait_for(lambda: len(subscriber.on("status")) == 500, 10, lambda: len(subscriber.messages))


def test_each_refusal_names_its_cause(etc, broker):
    def problem(**changes):
        return problem_of(robot_settings(etc, broker, **changes))

    assert problem() is None
    assert "password_file" in problem(password_file=str(etc / "wayfix.acl"))
    assert "refuses us" in problem(username=None, password_file=None)
    assert "not to be trusted" in problem(ca_file=str(etc / "certs/stranger.crt"))
    assert "not to be trusted" in problem(ca_file=None, tls=True)
    assert "mismatch" in problem(host="localhost")
    assert "needs tls" in problem(ca_file=None)


def test_a_certificate_is_an_account(etc, tmp_path):
    def pair(name):
        return {"cert_file": str(etc / f"certs/{name}.crt"), "key_file": str(etc / f"certs/{name}.key")}

    with shipped_broker(etc, tmp_path, with_certificates=True) as broker:
        nameless = robot_settings(etc, broker, username=None, password_file=None)
        assert problem_of(replace(nameless, **pair("robot1"))) is None
        assert "cert_file" in problem_of(replace(nameless, **pair("stranger")))
        assert "cert_file" in problem_of(nameless)


def test_unusable_files_are_refused_at_once(etc):
    for keys, cause in [
        ({"username": "a", "password_file": str(etc / "gone")}, "No such file"),
        ({"username": "a", "password_file": "/dev/zero"}, "too long"),
        ({"ca_file": str(etc / "password")}, "PEM"),
        ({"cert_file": str(etc / "certs/robot1.crt"), "key_file": str(etc / "certs/ca.key")}, "pair"),
    ]:
        with pytest.raises(UserError, match=cause):
            Connection(Mqtt(**keys))


def test_doctor_finds_a_missing_access_rule(etc, broker, tmp_path):
    mqtt = f'username = "robot2"\npassword_file = "{etc}/password"\nca_file = "{etc}/certs/ca.crt"'
    config = write_config(tmp_path, broker.port, keys='state_dir = "state"', mqtt=mqtt)
    assert "read and write wayfix/lab/robot1/#" in wayfix("doctor", "--config", config, check=False).stdout
