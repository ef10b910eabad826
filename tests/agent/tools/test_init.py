import re
import tomllib
from dataclasses import replace

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from agent.cli import main
from agent.config import load_config
from agent.toml_text import toml_line
from agent.tools import setup
from firmware_bridge.kinds import device_of
from tests.support.command import wayfix
from tests.support.trial import simulated_robot


@pytest.fixture
def init(monkeypatch, tmp_path):
    """Runs the command on a machine to which only the given sensors are attached."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))

    def run(*arguments, **attached):
        monkeypatch.setattr(
            setup, "device_of", lambda kind: replace(device_of(kind), discover=attached.get(kind, list))
        )
        return CliRunner().invoke(main, ["init", *arguments])

    return run


def test_it_writes_what_it_finds_where_the_other_commands_look(init):
    def broken():
        raise PermissionError("no access")

    boards = [{"port": "/dev/ttyACM0"}, {"port": "/dev/ttyACM1"}]
    name = 'x"\\ [[sensor]] # é/+'
    result = init("--site", name, intel5300=broken, esp32=lambda: boards, camera=lambda: [{"name": "front"}])
    config = load_config(None)
    assert (result.exit_code, config.site, config.simulated) == (0, name, False)
    assert list(map(str, config.streams)) == ["esp32/esp32-1", "esp32/esp32-2", "camera/front"]
    assert config.streams[1].settings.port == "/dev/ttyACM1"


def test_with_no_sensor_it_says_so_and_invents_none(init):
    assert "no sensor" in init().output
    assert load_config(None).sensor == []


def test_it_never_overwrites_unasked(init, tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text("mine")
    assert "--force" in init("-o", str(path)).output
    assert path.read_text() == "mine"
    assert init("-o", str(path), "--force").exit_code == 0


def test_every_commented_line_is_a_setting_that_works(init, tmp_path):
    path, kinds = tmp_path / "all.toml", setup.live_kinds()
    init("-o", str(path), *(f"--sensor={kind}" for kind in kinds))
    path.write_text(re.sub(r"^# (\w+ = )", r"\1", path.read_text(), flags=re.MULTILINE))
    streams = load_config(path).streams
    assert [stream.kind for stream in streams] == kinds
    assert all(stream.settings.mount.x for stream in streams)


@given(st.text(), st.text() | st.dictionaries(st.text(), st.lists(st.floats(-1e30, 1e30))))
def test_any_text_stays_text_in_toml(key, value):
    assert tomllib.loads(toml_line(key, value)) == {key: value}


def test_doctor_accepts_the_simulated_robot(tmp_path):
    with simulated_robot(tmp_path) as config:
        report = wayfix("doctor", "--config", config).stdout
    assert re.search(r"ok +nexmon", report) and re.search(r"ok +witmotion", report)
