"""`import wayfix`, and the examples of its page."""

import re
import subprocess
import sys
from pathlib import Path

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wayfix
from firmware_bridge.reading_checks import checked
from tests.support import command
from tests.support.robot import replayed_sensor

PAGE = (Path(__file__).parents[2] / "docs" / "python.md").read_text()


@pytest.fixture(scope="module")
def bundle(small_site):
    return wayfix.open_bundle(small_site.bundle)


@pytest.fixture(scope="module")
def take(small_site):
    return list(wayfix.read_survey(small_site.test))[-1]


def test_the_examples_run(small_site, tmp_path, monkeypatch):
    replayed_sensor(tmp_path, duration_s=3)
    (tmp_path / "lab.bundle").symlink_to(small_site.bundle)
    (tmp_path / "test.survey").symlink_to(small_site.test)
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    assert len(examples) == 4
    exec("\n".join(examples), {})


def test_the_page_names_all_that_is_exported():
    assert [name for name in wayfix.__all__ if not re.search(rf"[`.]{name}\b", PAGE)] == []


def test_the_import_loads_nothing_until_a_name_is_used():
    script = "import sys, wayfix; assert not {'agent', 'numpy'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[2])
    assert dir(wayfix) == sorted(wayfix.__all__) and not hasattr(wayfix, "Engine")


def test_locate_and_a_locator_give_the_commands_fixes(small_site, bundle, take):
    lines = command.wayfix("locate", small_site.bundle, small_site.test, "--take", "loop").stdout.splitlines()
    fixes = wayfix.locate(bundle, [*take.readings, take.truth])
    printed = [msgspec.json.decode(line, type=wayfix.Fix) for line in lines]
    assert [msgspec.structs.replace(fix, simulated=True) for fix in fixes] == printed
    locator = wayfix.Locator(bundle)
    locator.feed(*(reading[::-1] for reading in take.readings))
    assert [locator.fix(fix.t) for fix in fixes] == fixes


def test_a_table_is_read_with_its_settings_and_its_losses_are_told(tmp_path, caplog):
    (file := tmp_path / "field.csv").write_text("t;mx;my;mz\n5;20;0;-40\n5,1;;0;-40\n5,2;21;0;-40\n")
    (field,) = wayfix.read_log(str(file), start=1, name="rear", mount={"yaw": np.pi / 2})
    assert field.name == "rear" and field.t == pytest.approx([1, 1.2])
    assert field.field_ut == pytest.approx(np.array([[0, 20, -40], [0, 21, -40]]))
    assert "dropped 1" in caplog.text
    for arguments, cure in [({"nmae": "a"}, "Did you mean 'name'"), ({"kind": "magnet"}, "'magnetic'")]:
        with pytest.raises(wayfix.UserError, match=cure):
            wayfix.read_log(file, **arguments)
    with pytest.raises(wayfix.UserError, match="name its kind"):
        wayfix.read_log(__file__)


@pytest.mark.parametrize(
    ("reading", "cause"),
    [
        (wayfix.Odometry(t=[0, 1], pose=[[0, 0, 0]]), r"shape \(2, 3\)"),
        (wayfix.Odometry(t=0.0, pose=[[0, 0, 0]]), r"Odometry.t must have the shape \(1,\)"),
        (wayfix.Odometry(t=[0], pose=[[0, np.nan, 0]]), "finite"),
        (wayfix.Odometry(t=[1.8e18], pose=[[0, 0, 0]]), "at most 1e"),
        (wayfix.Csi(t=[0], h=np.ones((1, 30, 3)), subcarrier_hz=np.arange(30)), "any, any, any"),
        (wayfix.Csi(t=[0], h=np.ones((1, 30, 3, 1)), subcarrier_hz=np.arange(29)), "subcarrier_hz"),
        (wayfix.Images(t=[0], rgb=np.ones((1, 120, 160, 3))), "must hold uint8"),
        (wayfix.Rssi(t=[0], address=["aa:bb"], dbm=[-50]), "must hold uint64"),
        ([], "Expected a reading"),
    ],
)
def test_a_reading_that_would_harm_the_engine_is_refused(bundle, reading, cause):
    with pytest.raises(wayfix.UserError, match=cause):
        wayfix.Locator(bundle).feed(reading)


@given(st.lists(st.floats(-1e3, 1e3), max_size=9))
def test_a_checked_reading_is_an_ordered_copy(times):
    t = np.array(times)
    given = wayfix.Inertial(t=t, acceleration=np.outer(t, [1, 2, 3]), rotation=np.full((len(t), 3), np.nan))
    copy = checked(given)
    given.acceleration[:] = 0
    assert copy.t.tolist() == copy.acceleration[:, 0].tolist() == sorted(times)


def test_mistakes_are_named(bundle):
    locator, field = wayfix.Locator(bundle), wayfix.Magnetic(t=[0, 9], field_ut=[[20, 0, -40]] * 2)
    assert locator.fix(1).state == "lost"
    for mistake, cause in [
        (lambda: locator.fix(1), "later than the last"),
        (lambda: locator.fix(np.nan), "later than the last"),
        (lambda: locator.hint(1, 1, radius=0), "radius"),
        (lambda: locator.hint(np.nan, 1), "must be a number"),
        (lambda: wayfix.Locator(bundle, rate_hz=0), "rate_hz"),
        (lambda: wayfix.locate(bundle, [field]), "expects csi readings"),
    ]:
        with pytest.raises(wayfix.UserError, match=cause):
            mistake()
