import re
import tomllib
from pathlib import Path

import msgspec
import pytest

from agent import config as module
from agent.config import load_config
from firmware_bridge.errors import UserError

MANUAL = (Path(__file__).parents[2] / "docs" / "configuration.md").read_text()
SQUARE = "polygon = [[0, 0], [1, 0], [1, 1], [0, 1]]"


def load(folder, text):
    (path := folder / "wayfix.toml").write_text(f'site = "lab"\ndevice = "robot1"\n{text}')
    return load_config(path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("bundel = 'a'", "Did you mean 'bundle'"),
        ("[mqtt]\npassword = 'hunter2'", "Did you mean 'password_file'"),
        ("[mqtt]\npassword_file = 'a'", "needs a username"),
        ("[mqtt]\nkey_file = 'a'", "needs a cert_file"),
        ("[mqtt]\nhost = 'a..b'", "not a host"),
        ("[mqtt]\nhost = 'mqtts://robot:hunter2@broker'", "not a host"),
        ("[mqtt]\nhost = 'broker:1883'", "own keys"),
        ("[mqtt]\nbundle = 'a'", "Move it to the top"),
        ("[[sensor]]\nkind = 'esp32'\nbundle = 'a'", "Move it to the top"),
        ("host = 'broker'", r"under \[mqtt\]"),
        ("[sensor]\nkind = 'esp32'", "two brackets"),
        ("[[sensor]]\nkind = 'esp32'\nmount = { x = nan }", "must be a number"),
        ("max_radius_m = 0", "max_radius_m"),
        ("max_radius_m = 16", "<= 15.*max_radius_m"),
        (f"[[zone]]\nname = 'a'\n{SQUARE}\nfloor = ' '", "Give the floor a name"),
        ("bundle = ''", "not a path"),
        ('state_dir = "a\\u0000"', "not a path"),
        ("bundle = “a”", "line 3.*\n.*straight quotes"),
        pytest.param("rate_hz = " + "1" * 5000, "not TOML", id="long"),
        ("[mqtt]\nport = 70000", "mqtt.port"),
        ("[homeassistant]", "Did you mean 'home_assistant'"),
        ("[home_assistant]\nprefix = 'a/#'", "prefix"),
        ("[vda5050]\nversion = '1.1.0'", "version"),
        ("[[sensor]]\nkind = 'intel5300'\nlink = {}", "Did you mean 'links'"),
        ("[[sensor]]\nkind = 'esp32'\n[[sensor]]\nkind = 'esp32'", "own name"),
        ("[[zone]]\nname = 'a'\npolygon = [[0, 0], [1, 1], [2, 2]]", "no area"),
        ("[[zone]]\nname = 'a'\npolygon = [[0, 0], [1, nan], [2, 0]]", "polygon"),
        (f"[[zone]]\nname = 'a'\n{SQUARE}\n[[zone]]\nname = 'a'\n{SQUARE}", "own name"),
        pytest.param("zone = " + "[" * 5000, "nested too deeply", id="deep"),
        ("rate_hz = ", "end of document"),
    ],
)
def test_a_mistake_is_named(text, cause, tmp_path):
    with pytest.raises(UserError, match=cause) as error:
        load(tmp_path, text)
    assert "hunter2" not in str(error.value)


def test_paths_are_relative_to_the_file(tmp_path):
    config = load(tmp_path, "bundle = 'lab.bundle'\n[mqtt]\nca_file = 'ca.crt'")
    assert (config.bundle, config.mqtt.ca_file) == (str(tmp_path / "lab.bundle"), str(tmp_path / "ca.crt"))


def test_what_is_unusual_but_right_is_taken(tmp_path):
    for host in ("::1", "fe80::1%wlan0", "büro.example", "my_broker."):
        assert load(tmp_path, f"[mqtt]\nhost = '{host}'").mqtt.host == host
    assert load(tmp_path, "bundle = '~no-such-user'").bundle == str(tmp_path / "~no-such-user")


def test_the_manual_has_every_key_and_its_example_loads(tmp_path):
    sections = [
        item for item in vars(module).values() if isinstance(item, type) and issubclass(item, module.Section)
    ]
    keys = {field.name for section in sections for field in msgspec.structs.fields(section)}
    assert [key for key in keys if not re.search(rf"`\[*{key}\]*`", MANUAL)] == []
    example = re.search(r"```toml\n(.*?)```", MANUAL, re.DOTALL)[1]
    (path := tmp_path / "wayfix.toml").write_text(example)
    assert len(load_config(path).streams) == len(tomllib.loads(example)["sensor"])
