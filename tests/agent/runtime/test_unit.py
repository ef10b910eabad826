import logging
import os
import pwd
import re
import shutil
import subprocess
import sys

import pytest

from agent.runtime.systemd import journal
from agent.runtime.systemd.install import refuse_unreadable
from agent.runtime.systemd.journal import MAX_REPEATS, Priorities, Repeats
from firmware_bridge.errors import UserError
from tests.support.broker import write_config
from tests.support.command import wayfix

needs_systemd = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
WITMOTION = '[[sensor]]\nkind = "witmotion"\nport = "/dev/ttyUSB0"\n'
INTEL = '[[sensor]]\nkind = "intel5300"\n'


def unit_for(folder, tables, *options, **keys):
    return wayfix(
        "service", "unit", "--config", write_config(folder, 1883, None, tables, **keys), *options
    ).stdout


def values(unit, key):
    return " ".join(re.findall(f"(?m)^{key}=(.*)", unit)).split()


def analyse(unit, folder, *command):
    (path := folder / "wayfix.service").write_text(unit)
    result = subprocess.run(["systemd-analyze", *command, path], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout + result.stderr


@needs_systemd
def test_the_unit_for_all_sensors_is_clean_and_confined(tmp_path):
    if os.path.exists("/etc/wayfix/wayfix.toml"):  # noqa: PTH110
        pytest.skip("this machine has a configuration")
    unit = wayfix("service", "unit", env=os.environ | {"XDG_CONFIG_HOME": str(tmp_path)}).stdout
    assert values(unit, "ExecStart") == [sys.executable, "-I", "-m", "agent", "run"]
    assert values(unit, "AmbientCapabilities") == ["CAP_NET_ADMIN", "CAP_NET_RAW"]
    assert values(unit, "OOMPolicy") == ["continue"]  # or a bundle's trial could stop the service
    assert {"char-ttyUSB", "char-ttyACM", "char-video4linux"} <= set(values(unit, "DeviceAllow"))
    assert analyse(unit, tmp_path, "verify", "--recursive-errors=no") == ""
    report = analyse(unit, tmp_path, "security", "--offline=true")
    assert float(re.search(r"exposure level for \S+ ([\d.]+)", report)[1]) <= 2.5


def test_a_unit_grants_only_what_its_sensors_need(tmp_path):
    serial = unit_for(tmp_path, f'{WITMOTION}{INTEL}file = "log.dat"')
    assert values(serial, "CapabilityBoundingSet") == []
    assert values(serial, "SupplementaryGroups") == ["dialout"]
    assert "AF_NETLINK" not in serial
    assert "video" not in serial
    card = unit_for(tmp_path, INTEL)
    assert values(card, "CapabilityBoundingSet") == values(card, "AmbientCapabilities") == ["CAP_NET_ADMIN"]
    assert values(card, "DeviceAllow") == []


def board_on(port):
    return f'[[sensor]]\nkind = "esp32"\nname = "{port}"\nport = "{port}"\n'


@needs_systemd
def test_configured_ports_sockets_and_keys_are_within_reach(tmp_path):
    def radio(address):
        return f'[[sensor]]\nkind = "nr"\nname = "{address}"\nzmq = "{address}"\n'

    ports = ["/dev/ttyAMA0", "/dev/serial0", "/dev/serial/by-path/platform-xhci-usb-0:1:1.0", "/dev/ttyACM3"]
    others = [radio("ipc:///run/user/1000/iq"), radio("ipc://@iq"), radio("tcp://127.0.0.1:2000")]
    unit = unit_for(tmp_path, "".join([*map(board_on, ports), *others, INTEL, 'relay = { key_file = "k" }']))
    assert [word for word in values(unit, "DeviceAllow") if "/" in word] == ["/dev/serial0", "/dev/ttyAMA0"]
    assert "/run/user/1000" in values(unit, "BindReadOnlyPaths")
    assert values(unit, "LoadCredential") == [f"relay-key-5610:{tmp_path}/k"]
    assert (values(unit, "PrivateTmp"), values(unit, "CapabilityBoundingSet")) == (["yes"], [])
    assert (values(unit, "UMask"), values(unit, "StateDirectoryMode")) == (["0077"], ["0700"])
    assert analyse(unit, tmp_path, "verify", "--recursive-errors=no") == ""
    assert values(unit_for(tmp_path, radio("ipc:///tmp/iq")), "PrivateTmp") == ["no"]
    config = write_config(tmp_path, 1883, None, radio("ipc://iq"))
    assert "whole path" in wayfix("service", "unit", "--config", config, check=False).stderr


@needs_systemd
def test_paths_stay_text_and_secrets_become_credentials(tmp_path):
    (folder := tmp_path / "my 100% $HOME ; x").mkdir()
    unit = unit_for(
        folder, WITMOTION, keys='state_dir = "/srv/a b"', mqtt='username = "a"\npassword_file = "pw"'
    )
    assert f'--config "{tmp_path}/my 100%% $$HOME ; x/robot1.toml"\n' in unit
    assert f"LoadCredential=mqtt-password:{tmp_path}/my 100%% $HOME ; x/pw\n" in unit
    assert 'ReadWritePaths="/srv/a b"\n' in unit
    assert analyse(unit, tmp_path, "verify", "--recursive-errors=no") == ""
    config = write_config(tmp_path, 1883, keys=r'state_dir = "/srv/a\nUser=root"')
    assert "Rename it" in wayfix("service", "unit", "--config", config, check=False).stderr


@needs_systemd
@pytest.mark.skipif(os.geteuid() != 0, reason="creating a user needs root")
def test_install_into_an_image(tmp_path):
    (root := tmp_path / "image").mkdir()
    install = [
        "service",
        "install",
        "--root",
        root,
        "--config",
        write_config(tmp_path, 1883, None, WITMOTION),
    ]
    wayfix(*install)
    wayfix(*install)
    unit = root / "etc/systemd/system/wayfix.service"
    assert unit.read_text() == unit_for(tmp_path, WITMOTION)
    assert (unit.parent / "multi-user.target.wants/wayfix.service").is_symlink()
    assert "wayfix:" in (root / "etc/passwd").read_text()
    assert "dialout:" in (root / "etc/group").read_text()

    unit.write_text("# edited")
    assert "--force" in wayfix(*install, check=False).stderr
    assert unit.read_text() == "# edited"
    wayfix(*install, "--force")
    assert "Type=notify" in unit.read_text()

    for sensor, suffixes in (('[[sensor]]\nkind = "wifi"', [".pkla", ".rules"]), (WITMOTION, [])):
        write_config(tmp_path, 1883, None, sensor)
        wayfix(*install, "--force")
        rules = sorted(root.glob("etc/polkit-1/**/*wayfix*"))
        assert [rule.suffix for rule in rules] == suffixes
        assert all("org.freedesktop.NetworkManager.wifi.scan" in rule.read_text() for rule in rules)


@needs_systemd
def test_a_users_own_service(tmp_path):
    config = write_config(tmp_path, 1883, None, '[[sensor]]\nkind = "wifi"')
    install = ["service", "install", "--user", "--root", tmp_path, "--config", config]
    wayfix(*install, env=os.environ | {"XDG_CONFIG_HOME": "/home/me/.config"})
    unit = (tmp_path / "home/me/.config/systemd/user/wayfix.service").read_text()
    assert (values(unit, "User"), values(unit, "WantedBy")) == ([], ["default.target"])
    assert analyse(unit, tmp_path, "verify", "--recursive-errors=no") == ""
    write_config(tmp_path, 1883, None, INTEL)
    assert "CAP_NET_ADMIN" in wayfix(*install, check=False).stderr


def test_files_that_the_service_could_not_read_are_named(tmp_path, monkeypatch):
    monkeypatch.setattr("agent.runtime.systemd.unit.HIDDEN_FOLDERS", [tmp_path])
    stranger = pwd.struct_passwd(("stranger", "", 54321, 54321, "", "/", ""))
    (program := tmp_path / "home" / "venv").mkdir(parents=True)
    (config := program.with_name("wayfix.toml")).touch()
    for path, mode in [(program.parent, 0o750), (program, 0o755), (config, 0o600)]:
        path.chmod(mode)
    refuse_unreadable([program], stranger)  # systemd binds it under an open copy of its parents
    for closed in (program.parent, config):
        with pytest.raises(UserError, match=f"{closed} is closed"):
            refuse_unreadable([program, config], stranger)
        closed.chmod(0o755)
    refuse_unreadable([program, config], stranger)


def test_a_process_that_the_watchdog_aborts_shows_where_it_hung():
    script = (
        "from agent.runtime.systemd.journal import *\nlog_as_a_service()\ndef stuck(): os.abort()\nstuck()"
    )
    result = subprocess.run(["prlimit", "--core=0", sys.executable, "-c", script], capture_output=True)
    assert b"in stuck" in result.stderr


def record(message, level=logging.WARNING):
    return logging.makeLogRecord({"msg": "%s", "args": (message,), "levelno": level})


def test_the_log_does_not_repeat_itself(monkeypatch):
    repeats = Repeats()
    assert sum(repeats.filter(record("100% loose")) for _ in range(100)) == MAX_REPEATS
    assert repeats.filter(record("something else"))
    monkeypatch.setattr(journal, "WINDOW_S", 0)
    assert repeats.filter(record("100% loose"))


def test_each_line_has_its_priority():
    assert Priorities().format(record("one\ntwo", logging.ERROR)) == "<3>one\n<3>two"
