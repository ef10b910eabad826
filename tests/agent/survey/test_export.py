"""`export`, judged by what `import` makes of it."""

import csv
from dataclasses import replace

import msgspec
import numpy as np
import pytest
from PIL import Image

from agent.config import Stream
from agent.survey import reading_files
from agent.survey.exporting import export_survey
from agent.survey.importing import import_takes
from agent.survey.manifest import read_manifest
from agent.survey.plan_files import read_picture, read_ros_map
from agent.survey.plans import is_same_plan, load_plans, save_plan
from agent.survey.store import Survey, new_survey
from agent.survey.take import TakeInfo
from firmware_bridge.device import Settings
from firmware_bridge.devices.beacons.settings import BeaconSettings
from firmware_bridge.devices.wifi.table import address_number
from firmware_bridge.logs.tables import table_chunk
from firmware_bridge.readings import Csi, Mount, Rssi, Truth
from firmware_bridge.simulator import rig
from firmware_bridge.simulator.routes import routes_of
from firmware_bridge.simulator.site import Site
from tests.support.command import wayfix

ASKEW = Mount(0.2, -0.1, 0.7)
SCAN = Stream("rssi", Settings()), table_chunk(t=5, address=7, dbm=-50)


@pytest.fixture
def survey(tmp_path):
    return Survey.create(tmp_path / "lab")


def write(survey, info, *chunks):
    with survey.write_take(info) as writer:
        for stream, chunk in chunks:
            writer.write(stream, chunk)


def round_trip(survey):
    export_survey(survey, survey.folder.with_name("tables"))
    manifest = read_manifest(survey.folder.with_name("tables") / "manifest.csv")
    with new_survey(survey.folder.with_name("again"), frame=manifest.frame) as again:
        assert not +import_takes(manifest, again).dropped
    assert_same(survey, Survey.open(survey.folder.with_name("again")))


def assert_same(survey, again):
    assert (again.frame, set(again.floor_names())) == (survey.frame, set(survey.floor_names()))
    plans, plans_again = load_plans(survey.folder), load_plans(again.folder)
    assert plans.keys() == plans_again.keys()
    assert all(is_same_plan(plan, plans_again[floor]) for floor, plan in plans.items())
    for take, other in zip(survey.takes(), again.takes(), strict=True):
        for field in ("visit", "name", "point", "place", "floor", "simulated"):
            assert getattr(take.info, field) == getattr(other.info, field)
        ours, theirs = ({r.source: in_one_order(r) for r in t.joined_readings()} for t in (take, other))
        assert ours.keys() == theirs.keys()
        for source, reading in ours.items():
            assert reading.mount == theirs[source].mount
            np.testing.assert_allclose(theirs[source].t, reading.t, rtol=0, atol=1e-6)
            for field in reading.ROWS + ("subcarrier_hz",) * isinstance(reading, Csi):
                np.testing.assert_allclose(getattr(theirs[source], field), getattr(reading, field), 0, 1e-9)
            if isinstance(reading, Truth):
                np.testing.assert_array_equal(theirs[source].floor, reading.floor)


def in_one_order(reading):
    """The rows of one scan have none of their own."""
    return reading[np.lexsort([reading.t, reading.address])] if isinstance(reading, Rssi) else reading


def test_every_simulated_sensor_comes_back_with_its_mount(survey, monkeypatch):
    monkeypatch.setattr(reading_files, "MAX_UNPACKED_BYTES", 100_000)  # so that CSI needs several files
    site = Site(0, 30)
    for kind in rig.KINDS:
        chunks = list(rig.Rig(site, 0, routes_of(site, 0)[0], [kind]).advance(4.0 if kind == "rssi" else 1.1))
        for name, mount in (("plain", None), ("askew", ASKEW)):
            placed = [
                (Stream(k, msgspec.structs.replace(s, mount=mount or s.mount)), chunk)
                for (k, s), chunk in chunks
            ]
            write(survey, TakeInfo(name, kind, simulated=True), *placed, *[SCAN] * (kind == "truth"))
    round_trip(survey)


def test_odd_readings_and_labels_come_back(survey):
    def table(kind, settings=None, **columns):
        return Stream(kind, settings or Settings()), table_chunk(**columns)

    t, ones = np.arange(6) / 10, np.ones(6)
    write(
        survey,
        TakeInfo("1", "odd", first_t=-10, floor="F1"),
        table("pressure", t=[-3.5, -3.5, -3.5, -3], hpa=[990, 991, 992, 993]),
        table("magnetic", t=t, mx=900 * ones, my=ones, mz=ones),
        table("truth", t=t, x=t * 100, y=ones, heading=[np.nan, *t[1:]], floor=["-1", "", "=A1"] * 2),
        table("anchors", t=0, x=1.234, y=2),
        table("beacons", BeaconSettings(), t=[9, 9], address=[address_number("door"), 5], dbm=[-60, -70]),
    )
    write(survey, TakeInfo("1", "unix"), table("odometry", t=1.8e9 + t, x=t, y=t, heading=t))
    round_trip(survey)


def test_names_stay_text_and_plans_stay_whole(survey, tmp_path):
    names = ["=1+1", "'=1+1", "@a", "-2", "# 2", 'a,"b";=c', "../../x", "Lap", "lap", "'tis", "厨房"]
    for name in names:
        write(survey, TakeInfo(name, name, (1.5, -2), name, floor=name), SCAN)
    Image.fromarray(np.arange(72, dtype=np.uint8).reshape(4, 6, 3) * 3).save(tmp_path / "plan.png")
    (tmp_path / "map.yaml").write_text("image: plan.png\nresolution: 0.05\norigin: [1, 2, 0.5]")
    save_plan(replace(read_ros_map(tmp_path / "map.yaml"), metres_per_pixel=1e-5), survey.folder, "=1+1")
    for floor, has_walls in (("", False), ("-1", True)):
        save_plan(read_picture(tmp_path / "plan.png", 0.1, (3, -1, 0), has_walls), survey.folder, floor)

    assert "11 takes and 3 plans" in wayfix("export", survey.folder, "-o", tmp_path / "tables").stdout
    with (tmp_path / "tables" / "manifest.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert not [
        row[c] for row in rows for c in ("visit", "take", "place") if row[c].startswith(tuple("=+-@"))
    ]
    wayfix("import", tmp_path / "tables" / "manifest.csv", "-o", tmp_path / "again")
    assert_same(survey, Survey.open(tmp_path / "again"))
    assert "is not empty" in wayfix("export", survey.folder, "-o", tmp_path / "tables", check=False).stderr


@pytest.mark.parametrize("name", ["corridor/test", "hall/test", "wsr/los-test", "mall/F1-anchored"])
def test_real_recordings_come_back(survey, data, name):
    manifest = read_manifest(data / f"{name}.csv")
    import_takes(replace(manifest, takes=manifest.takes[:2]), survey)
    round_trip(survey)
    for truth in survey.folder.with_name("tables").glob("*/truth.csv"):
        assert truth.read_text().startswith("t,x,y")
