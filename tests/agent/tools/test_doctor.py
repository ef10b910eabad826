import socket
import threading
import time
from contextlib import suppress
from types import SimpleNamespace

import pytest

from agent.config import Stream
from agent.tools import doctor as examination
from agent.updates.bundles import Store
from firmware_bridge.devices import nexmon
from firmware_bridge.devices.relay.settings import Relay
from tests.support.broker import RunningAgent, Subscriber, free_port, write_config
from tests.support.bundles import install, variant
from tests.support.command import wayfix
from tests.support.fake_witmotion import FakeWitMotion
from tests.support.relay import Link
from tests.support.robot import FeitCsiServer, NexmonFirmware, Robot, replayed_sensor


def doctor(folder, port, bundle, tables, healthy, state="state"):
    config = write_config(folder, port, bundle, tables, f'state_dir = "{state}"')
    lines = wayfix("doctor", "--config", config, check=healthy).stdout.splitlines()
    return {line.partition(":")[0]: line for line in lines}


def test_a_sound_set_up_passes(small_site, broker, tmp_path):
    install(Store(tmp_path / "state"), variant(small_site.bundle), on_probation=False)
    active = install(Store(tmp_path / "state"), variant(small_site.bundle, seed=1))
    with FakeWitMotion(turn_rad_s=0.5) as sensor:
        tables = f'{replayed_sensor(tmp_path, 30)}[[sensor]]\nkind = "witmotion"\nport = "{sensor.port}"'
        found = doctor(tmp_path, broker.port, None, tables, healthy=True)
    assert active in found["ok    bundle"]
    assert {
        f"ok    {name}" for name in ("broker", "state", "bundle", "intel5300", "witmotion")
    } <= found.keys()
    assert "It is level." in found["ok    witmotion's mount"]
    assert float(found["ok    intel5300"].split()[2]) == pytest.approx(100, rel=0.3)


def test_each_failure_gets_its_cure(small_site, tmp_path):
    (tmp_path / "file").touch()
    with (
        NexmonFirmware(tmp_path) as silent,
        FeitCsiServer(tmp_path) as misfit,
        FakeWitMotion() as stuck,
        Robot({"feitcsi": misfit}),
    ):
        tables = f"""{silent.table}{misfit.table}
            [[sensor]]\nkind = "witmotion"\nport = "{stuck.port}"
            [[sensor]]\nkind = "esp32"\nport = "{tmp_path}/unplugged"
            [[sensor]]\nkind = "intel5300"\nfile = "robot1.toml"
            [updates]\nkey_files = ["missing.pub"]
        """
        found = doctor(tmp_path, free_port(), small_site.bundle, tables, healthy=False, state="file/state")
    for subject, cure in {
        "broker": "Start the broker",
        "state": "set state_dir",
        "updates": "missing.pub",
        "nexmon": "makecsiparams",
        "witmotion": "repeats the same readings",
        "esp32": "Plug the device in",
        "intel5300": "robot1.toml",
        "bundle": "Name them as in the survey",
    }.items():
        assert cure in found[f"FAIL  {subject}"]
    assert "ok    feitcsi" in found
    assert f"UDP port {silent.port} of 127.0.0.1" in found["FAIL  nexmon"]


def test_a_relay_is_told_from_its_radio_and_its_clock_is_measured(tmp_path, monkeypatch):
    monkeypatch.setattr(examination, "PATIENCE_S", 2.0)
    (key := tmp_path / "relay.key").write_bytes(b"k" * 32)
    ports = {name: free_port(socket.SOCK_DGRAM) for name in ("heard", "absent")}
    streams = [
        Stream(
            "nexmon",
            nexmon.DEVICE.settings(name=name, relay=Relay(key_file=str(key), host="127.0.0.1", port=port)),
        )
        for name, port in ports.items()
    ]
    link, done = Link(key.read_bytes(), "nexmon"), threading.Event()

    def beat_an_hour_ahead():
        with socket.socket(type=socket.SOCK_DGRAM) as sock:
            sock.settimeout(0.5)
            while not done.wait(0.05):
                sock.sendto(
                    link.report(b"", round(1e6 * (time.time() + 3600))), ("127.0.0.1", ports["heard"])
                )
                with suppress(TimeoutError):
                    link.hear(sock.recv(99), round(1e6 * (time.time() + 3600)))

    threading.Thread(target=beat_an_hour_ahead, daemon=True).start()
    found = {
        finding.subject: finding.text for finding in examination._sensors(SimpleNamespace(streams=streams))
    }
    done.set()
    assert "behind the relay at 127.0.0.1" in found["nexmon/heard"] and "nexutil" in found["nexmon/heard"]
    assert float(found["nexmon/heard's relay"].split("off by ")[1].split()[0]) == pytest.approx(3600, abs=0.5)
    assert f"address and port {ports['absent']}" in found["nexmon/absent"]
    assert "nexutil" not in found["nexmon/absent"] and "nexmon/absent's relay" not in found


def test_a_running_agent_is_asked_and_keeps_its_sensors(small_site, broker, tmp_path):
    with NexmonFirmware(tmp_path) as device, Subscriber(broker.port) as subscriber:
        with RunningAgent(write_config(tmp_path, broker.port, small_site.bundle, device.table)):
            subscriber.wait("status", lambda status: status["sensors"]["nexmon"]["state"] == "silent")
            found = doctor(tmp_path, broker.port, None, device.table, healthy=False)
        assert all(status["online"] for status in subscriber.json("status")[:-1])
    assert "It is running" in found["note  agent"]
    assert "makecsiparams" in found["FAIL  nexmon"]
    assert "bundle install" in found["note  bundle"]
