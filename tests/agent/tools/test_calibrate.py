import numpy as np
import pytest
from click.testing import CliRunner
from scipy.spatial.transform import Rotation

from agent.cli import main
from agent.config import load_config
from firmware_bridge.devices.witmotion.encode import encode_records
from tests.support.fake_witmotion import FakeWitMotion


@pytest.fixture
def config(tmp_path):
    return tmp_path / "wayfix.toml"


def calibrate(config, sensors, *options):
    config.write_text(f'site = "lab"\ndevice = "robot"\n{sensors}\n')
    return CliRunner().invoke(main, ["calibrate", "--config", str(config), *options])


def test_one_turn_gives_a_line_that_the_configuration_accepts(config):
    with FakeWitMotion(115200, turn_rad_s=-4) as fake:
        table = f'[[sensor]]\nkind = "witmotion"\nport = "{fake.port}"\nmount = {{ yaw = 1.0 }}\n'
        result = calibrate(config, table + "iron = { offset_ut = [50, 50] }")
    assert result.exit_code == 0, result.output
    config.write_text(f'site = "lab"\ndevice = "robot"\n{table}{result.stdout}')
    iron = load_config(config).streams[0].settings.iron
    np.testing.assert_allclose(iron.offset_ut, [200 * 0.013, -2400 * 0.013], atol=0.05)
    np.testing.assert_allclose(iron.matrix, np.eye(2), atol=0.01)


@pytest.mark.parametrize("roll_and_pitch", [(25, 12), (90, 0), (0, -90), (180, 0)])
def test_iron_is_taken_out_however_the_sensor_lies(config, roll_and_pitch):
    t, to_sensor = np.arange(700) / 100, Rotation.from_euler("xy", roll_and_pitch, degrees=True).inv().apply
    earth = np.column_stack([20 * np.cos(t), 20 * np.sin(t), 0 * t - 40])
    field, up = to_sensor(earth + np.array([9, -14, 0])), to_sensor(np.tile([0, 0, 9.8], (len(t), 1)))
    config.with_name("turn.bin").write_bytes(encode_records(t, field, up, up / 9.8))
    table = '[[sensor]]\nkind = "witmotion"\nfile = "turn.bin"\n'
    config.write_text(f'site = "lab"\ndevice = "robot"\n{table}{calibrate(config, table).stdout}')
    iron = load_config(config).streams[0].settings.iron
    np.testing.assert_allclose(iron.correct(field), to_sensor(earth), atol=0.1)


def test_half_a_turn_in_a_log_is_refused(config):
    t = np.arange(314) / 100
    field = np.column_stack([20 * np.cos(t), 20 * np.sin(t), 0 * t - 40])
    config.with_name("turn.bin").write_bytes(encode_records(t, field, 0 * field, 0 * field))
    result = calibrate(config, '[[sensor]]\nkind = "witmotion"\nfile = "turn.bin"')
    assert (result.exit_code, result.stdout) == (1, "")
    assert "turned too little" in result.stderr


@pytest.mark.parametrize(("names", "message"), [("", "no magnetometer"), ("ab", "--name: 'a', 'b'")])
def test_the_sensor_must_be_clear(config, names, message):
    result = calibrate(config, "".join(f'[[sensor]]\nkind = "witmotion"\nname = "{n}"\n' for n in names))
    assert result.exit_code == 1
    assert message in result.stderr
