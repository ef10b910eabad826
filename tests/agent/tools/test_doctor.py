import pytest

from agent.updates.bundles import Store
from tests.support.broker import RunningAgent, Subscriber, free_port, write_config
from tests.support.bundles import install, variant
from tests.support.command import wayfix
from tests.support.fake_witmotion import FakeWitMotion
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


def test_a_running_agent_is_asked_and_keeps_its_sensors(small_site, broker, tmp_path):
    with NexmonFirmware(tmp_path) as device, Subscriber(broker.port) as subscriber:
        with RunningAgent(write_config(tmp_path, broker.port, small_site.bundle, device.table)):
            subscriber.wait("status", lambda status: status["sensors"]["nexmon"]["state"] == "silent")
            found = doctor(tmp_path, broker.port, None, device.table, healthy=False)
        assert all(status["online"] for status in subscriber.json("status")[:-1])
    assert "It is running" in found["note  agent"]
    assert "makecsiparams" in found["FAIL  nexmon"]
    assert "bundle install" in found["note  bundle"]
