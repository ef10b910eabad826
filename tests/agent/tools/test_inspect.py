import json

import pytest
from PIL import Image

from agent.survey.store import Survey
from agent.tools.inspection.identify import inspect_path
from agent.tools.inspection.plot import plot_png
from firmware_bridge.devices.wifi.table import address_number
from firmware_bridge.errors import UserError
from models.bundle_file import load_bundle
from tests.support.command import wayfix
from tests.support.standing import address, write_scans
from tests.support.wifi_csi import NEIGHBOUR, channel, encoder


def test_a_setting_without_a_value_is_refused(tmp_path):
    assert "rate_hz=VALUE" in wayfix("inspect", tmp_path, "--option", "rate_hz", check=False).stderr


def test_a_log_gives_its_rate_antennas_losses_and_a_plot(tmp_path):
    encode = encoder("intel5300").encode
    packets = [encode(channel(30, 3, 1 + n % 2, n), 10_000 * n, n, NEIGHBOUR) for n in range(102) if n != 50]
    (tmp_path / "log").write_bytes(b"".join(packets)[:-9])
    result = wayfix("inspect", tmp_path / "log", "--json", "--plot", tmp_path / "log.png")
    facts = json.loads(result.stdout)
    (source,) = facts["sources"]
    assert (facts["format"], facts["dropped"]) == ("intel5300", {"cut short": 1})
    assert [source[key] for key in ("duration_s", "rate_hz", "longest_gap_s")] == pytest.approx([1, 99, 0.02])
    assert (source["subcarriers"], source["antennas"]) == (30, {"3x1": 50, "3x2": 50})
    assert NEIGHBOUR not in result.stdout + result.stderr
    assert Image.open(tmp_path / "log.png").size == (1300, 480)
    assert (
        "--force" in wayfix("inspect", tmp_path / "log", "--plot", tmp_path / "log.png", check=False).stderr
    )


def test_access_points_are_counted_and_never_named(tmp_path):
    found = inspect_path(write_scans(tmp_path / "scans.csv", (0, 0), seed=0), None, {})
    assert "24 readings at 1 Hz" in found.text and "4 access points" in found.text
    for spelling in (address(0), str(address_number(address(0)))):
        assert spelling not in found.text + json.dumps(found.facts)


def test_a_survey_and_its_takes_with_every_sensor(tmp_path):
    wayfix("simulate", "-o", tmp_path, "--area", 30)
    takes = Survey.open(tmp_path / "test").takes()
    survey, take = (inspect_path(path, None, {}) for path in (tmp_path / "test", takes[0].path))
    assert (survey.facts["format"], len(survey.facts["takes"])) == ("survey", len(takes))
    assert "known walls" in survey.text and "simulated" in take.text
    rates = {
        source["holds"]: source["rate_hz"] for source in take.facts["sources"] if source["holds"] != "csi"
    }
    expected = {"images": 2, "odometry": 20, "truth": 20, "rssi": 0.5, "magnetic": 100, "inertial": 100}
    assert rates == pytest.approx(expected, rel=0.01)
    assert plot_png(take.sources).startswith(b"\x89PNG")


def test_a_bundle_is_known_under_any_name(small_site, tmp_path):
    (tmp_path / "model").write_bytes(small_site.bundle.read_bytes())
    found = inspect_path(tmp_path / "model", None, {})
    assert found.facts["id"] == load_bundle(small_site.bundle).id
    assert list(found.facts["senses"][0]["layout"]["csi"]) == ["tx1", "tx2", "tx3"]
    assert "Simulated error" in found.text


@pytest.mark.parametrize(("content", "cause"), [(b"", "is empty"), (b"Dear diary", "--kind")])
def test_other_files_are_refused(tmp_path, content, cause):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(UserError, match=cause):
        inspect_path(tmp_path / "file", None, {})
