"""Files as real devices, apps and robots write them. Those in tests/inputs are made up."""

import struct
from pathlib import Path

import csiread
import numpy as np
import pytest

from agent.survey.importing import import_takes
from agent.survey.manifest import read_manifest
from agent.survey.plan_files import read_ros_map
from agent.survey.store import Survey
from agent.tools.inspection.identify import inspect_path
from firmware_bridge.errors import UserError
from firmware_bridge.readings import Csi, Inertial, Magnetic
from models.motion.inertial import InertialTracker, levelled_field

INPUTS = Path(__file__).parents[2] / "inputs"


@pytest.fixture
def imported(tmp_path):
    """A file as a take, and the import's summary. Its kind is what `inspect` says, unless it is given."""

    def imported(name, kind=None, **settings):
        kind = kind or inspect_path(INPUTS / name, None, settings).facts["format"]
        cells = {"kind": kind, "file": str(INPUTS / name)} | settings
        (tmp_path / "manifest.csv").write_text(f"{','.join(cells)}\n{','.join(cells.values())}\n")
        survey = Survey.create(tmp_path / "survey")
        summary = import_takes(read_manifest(tmp_path / "manifest.csv"), survey)
        assert not +summary.dropped
        return survey.takes()[0].load(), summary

    return imported


def turn_rad_s(take):
    path = InertialTracker(0.0).hear(take.of(Inertial)[0])
    return np.polyfit(path.t - path.t[0], path.pose[:, 2], 1)[0]


@pytest.mark.parametrize(
    ("name", "count"), [("c5-12bit-bytes", 26), ("c5-router-52", 26), ("radar-console", 52)]
)
def test_esp32_dialects(imported, name, count):
    (csi,) = imported(f"esp32-{name}.csv")[0].of(Csi)
    assert csi.h.shape == (20, count, 1, 1)
    assert np.diff(csi.t) == pytest.approx(0.01)
    assert np.abs(csi.h) == pytest.approx(10 ** (-55 / 20), rel=0.005)


@pytest.mark.parametrize(
    "name", ["witmotion-app.txt", "phyphox-Magnetometer.csv", "sensor-logger-Magnetometer.csv"]
)
def test_apps_tables(imported, name):
    (field,) = imported(name)[0].of(Magnetic)
    assert field.t - field.t[0] == pytest.approx(np.arange(50) / 10, abs=1e-6)
    assert field.field_ut[0].tolist() == [24, 18, -40]


def test_sensor_loggers_field_is_never_a_path(imported):
    with pytest.raises(UserError, match="use the kind 'magnetic'"):
        imported("sensor-logger-Magnetometer.csv", "truth")


def test_a_witmotion_log_names_its_magnetometer(imported):
    (field,) = imported("witmotion-type3.bin")[0].of(Magnetic)
    assert np.linalg.norm(field.field_ut, axis=1) == pytest.approx(50, abs=0.5)


def test_a_witmotion_upside_down(imported):
    take, summary = imported("witmotion-upside-down.bin")
    assert "witmotion is upside down" in str(summary)
    assert turn_rad_s(take) == pytest.approx(0.175, abs=0.001)
    assert levelled_field(take).field_ut[0] == pytest.approx([30, 0, -40], abs=0.01)


def test_witmotion_frames_of_28_bytes(imported, caplog):
    take, summary = imported("witmotion-28-byte.bin")
    (motion,) = take.readings
    assert motion.t == pytest.approx(np.arange(60) / 20, abs=1e-6)
    assert motion.acceleration[:, 2] == pytest.approx(9.81, abs=0.02)
    assert summary.readings == 60 and "holds no magnetic field" in caplog.text


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("bag-plain", {}),
        ("bag-namespaced", {}),
        ("bag-no-tf-static", {}),
        ("bag-field-in-counts", {"ut_per_count": "0.008333"}),
        ("ros1.bag", {}),
    ],
)
def test_bags(imported, name, settings):
    take, summary = imported(name, **settings)
    assert summary.bounds == (None if name == "ros1.bag" else pytest.approx([0, 0, 1.45, 0]))
    assert ("upside down" in str(summary)) == (name in ("bag-no-tf-static", "ros1.bag"))
    assert len(take.of(Inertial)[0]) == len(take.of(Magnetic)[0]) == 30
    assert turn_rad_s(take) == pytest.approx(0.2)
    assert levelled_field(take).field_ut[0] == pytest.approx([24, 18, -40], abs=0.01)


def test_a_field_in_counts_asks_for_its_scale(imported):
    with pytest.raises(UserError, match="for raw counts ut_per_count"):
        imported("bag-field-in-counts")


@pytest.mark.parametrize("name", ["humble", "nan-yaw", "robot-path"])
def test_ros_maps(name, caplog):
    plan = read_ros_map(INPUTS / f"map-{name}.yaml")
    assert plan.floor.sum() * plan.metres_per_pixel**2 == pytest.approx(4)
    assert plan.origin == (-2, -2, 0)
    assert ("yaw is not a number" in caplog.text) == (name == "nan-yaw")


def atheros_log(order):
    status = struct.pack(f"{order}QHH11BH", 5000, 140, 2437, 0, 0, 0x80, 0, 56, 1, 1, 40, 40, 128, 128, 30)
    return 3 * (struct.pack(f"{order}H", 195) + status + bytes(range(170)))


@pytest.mark.parametrize("order", ["little", "big"])
def test_the_made_up_atheros_log_is_one_to_csiread(tmp_path, order):
    (tmp_path / "log").write_bytes(atheros_log("<" if order == "little" else ">"))
    peer = csiread.Atheros(str(tmp_path / "log"), nrxnum=1, ntxnum=1, bufsize=3, if_report=False)
    peer.read(endian=order)
    assert peer.tx_channel.tolist() == [2437] * 3


@pytest.mark.parametrize(
    ("content", "title"),
    [
        (atheros_log("<"), "Atheros"),
        (b"\xff" + atheros_log(">"), "Atheros"),
        (3 * (struct.pack("<IIHB", 407, 0x20150315, 1, 4) + bytes(range(200)) * 2), "PicoScenes"),
        (b"MATLAB 5.0 MAT-file" + bytes(200), "MATLAB"),
        (b"PK\x03\x04" + bytes(26) + b"xl/workbook.xml\xff", "workbook"),
    ],
    ids=range(5),
)
@pytest.mark.parametrize("kind", [None, "intel5300", "feitcsi", "nexmon", "csi", "rssi"])
def test_a_format_that_is_not_read_is_named(tmp_path, content, title, kind):
    (tmp_path / "log.dat").write_bytes(content)
    with pytest.raises(UserError, match=f"{title}.*, which wayfix does not read"):
        inspect_path(tmp_path / "log.dat", kind, {})
