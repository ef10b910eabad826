"""Floors, pressure and tilted sensors, from a manifest to what training is given."""

import json

import numpy as np
import pytest
from PIL import Image

from agent.survey import editing, listing
from agent.survey.building import load_building
from agent.survey.header import read_header
from agent.survey.importing import import_takes
from agent.survey.manifest import read_manifest
from agent.survey.plan_files import read_picture
from agent.survey.plans import load_plans, save_plan
from agent.survey.store import Survey, extend_survey
from agent.tools.inspection.identify import inspect_path
from agent.tools.inspection.plot import plot_png
from firmware_bridge.errors import UserError
from firmware_bridge.readings import Inertial, Pressure
from tests.support.command import wayfix
from tests.support.standing import write_scans

STAIRS = "t,x,y,floor\n0,0,0,F1\n1,1,0,f1\n2,2,0,\n3,50,0,−1\n4,51,0,-1.0"
WALK = ("walk,rssi,scans.csv", "walk,truth,stairs.csv")


@pytest.fixture
def survey(tmp_path):
    write_scans(tmp_path / "scans.csv", (0, 0), seed=0)
    (tmp_path / "stairs.csv").write_text(STAIRS)
    Image.new("L", (4, 4)).save(tmp_path / "plan.png")
    return Survey.create(tmp_path / "lab")


@pytest.fixture
def plan(survey, tmp_path):
    return read_picture(tmp_path / "plan.png", 1, (0, 0, 0), False)


def add(survey, *rows):
    manifest = survey.folder.with_name("manifest.csv")
    manifest.write_text("\n".join(["take,kind,file,x,y,floor,start", *rows]))
    with extend_survey(survey.folder) as extension:
        return import_takes(read_manifest(manifest), extension)


def standing(name, floor):
    return f"{name},rssi,scans.csv,1,2,{floor}"


def test_a_floor_has_one_spelling_across_manifests_tables_and_plans(survey, plan):
    add(survey, standing("a", "F1"), standing("b", "f1"))
    assert save_plan(plan, survey.folder, "−1") == "-1"
    assert add(survey, *WALK, standing("c", "-1.0"), "later,rssi,scans.csv").floors == ["-1", "F1"]
    building = load_building(survey)
    assert [take.floor for take in building.recordings] == ["F1", "F1", None, "-1", None]
    assert building.recordings[2].truth.floor.tolist() == ["F1", "F1", "-1", "-1"]
    assert (building.floor_names, list(building.plans)) == (["-1", "F1"], ["-1"])
    assert load_building(survey, spelt_as=["f1"]).floor_names == ["-1", "f1"]

    labels = [listing.entry_of(path).label for path in survey.take_files()]
    assert labels[1:3] == ["(1, 2) on floor F1", "2.0 m of route on floors -1, F1"]
    found = inspect_path(survey.folder, None, {})
    assert found.facts["floors"] == ["-1", "F1"] and "Plan of floor -1: 4.0 × 4.0 m" in found.text


def test_a_tables_floors_win_and_the_takes_fills_its_gaps(survey):
    add(survey, *(f"{row},,,G" for row in WALK))
    assert survey.takes()[0].load().truth.floor.tolist() == ["F1", "F1", "G", "-1", "-1"]
    with pytest.raises(UserError, match="names its own floors"):
        editing.relabel(survey, 1, floor="2")


def test_a_survey_grows_a_second_floor(survey, plan):
    add(survey, standing("a", ""), standing("b", ""), "later,rssi,scans.csv")
    save_plan(plan, survey.folder)
    assert read_header(survey.folder).format == 1 and list(load_building(survey).plans) == [""]
    add(survey, standing("c", "0"))
    assert read_header(survey.folder).format == 2
    with pytest.raises(UserError, match=r"(?s)Take 1, 1/a, has no floor.*relabel 1 --floor.*set-floor"):
        load_building(survey)
    assert "2 takes on floor -1, with the plan" in wayfix("survey", survey.folder, "set-floor", "-1").stdout
    assert "on floor 3. It was" in wayfix("survey", survey.folder, "relabel", 4, "--floor", "3.0").stdout
    building = load_building(survey)
    assert (building.floor_names, list(building.plans)) == (["-1", "3"], ["-1"])


@pytest.mark.parametrize(
    ("takes", "plans", "used", "warning"),
    [
        ([""], ["F1"], [""], ""),
        (["F1"], [""], ["F1"], ""),
        (["F1", "F2"], ["f2", "F3"], ["F2"], "plan of floor F3 is left out"),
        (["F1", "F2"], [""], [], "names no floor is left out"),
        ([""], ["", "F1"], [""], "no take has a floor"),
    ],
)
def test_plans_find_their_floors(survey, plan, caplog, takes, plans, used, warning):
    add(survey, *(standing(n, floor) for n, floor in enumerate(takes)))
    for floor in plans:
        save_plan(plan, survey.folder, floor)
    assert list(load_building(survey).plans) == used
    assert warning in caplog.text if warning else not caplog.text


def test_plans_of_several_floors_need_takes_with_floors(survey, tmp_path):
    add(survey, standing("a", ""))
    command = ("plan", survey.folder, tmp_path / "plan.png", "--metres-per-pixel", 1, "--floor")
    for floor in ("../Up", "-1"):
        wayfix(*command, floor)
    assert "--force" in wayfix(*command, "../UP", check=False).stderr
    assert load_plans(survey.folder).keys() == {"../Up", "-1"} and not list(tmp_path.rglob("*Up*"))
    with pytest.raises(UserError, match="no take has a floor"):
        load_building(survey)


def test_mistakes_with_floors_leave_the_survey_alone(survey, tmp_path):
    with pytest.raises(UserError, match=r"manifest.csv:3: .* already on floor '1'"):
        add(survey, standing("a", 1), standing("a", 2))
    with pytest.raises(UserError, match=r"manifest.csv:66: .* at most 64"):
        add(survey, *(standing(n, n) for n in range(100)))
    (tmp_path / "stairs.csv").write_text("t,x,y,floor\n" + "\n".join(f"{n},{n},0,{n}.5" for n in range(99)))
    with pytest.raises(UserError, match=r"take 'walk': .* at most 64"):
        add(survey, *WALK)
    assert not survey.takes() and read_header(survey.folder).format == 1


def test_anchors_are_kept_but_are_no_path(survey):
    survey.folder.with_name("dock.csv").write_text("t,x,y,floor\n0.5,7,7,f1")
    add(survey, WALK[0], "walk,anchors,stairs.csv", "walk,anchors,dock.csv,,,,0.5")
    (take,) = survey.takes()
    anchors = take.load().anchors
    assert anchors.t.tolist() == [0, 0.5, 1, 3, 4] and anchors.floor.tolist() == ["F1"] * 3 + ["-1"] * 2
    assert not take.load().is_labelled and survey.floor_names() == ["F1", "-1"]


@pytest.mark.parametrize(
    ("column", "value", "cure"),
    [
        ("hpa", 976.2, None),
        ("Pressure [Pa]", 97620, None),
        ("kPa", 97.62, None),
        ("pressure_mbar", 976.2, None),
        ("hpa", 97620, r"'pressure \[Pa\]'"),
        ("pressure", 97.62, r"'pressure \[kPa\]'"),
        ("pressure [Pa]", 976.2, r"'pressure \[hPa\]'"),
        ("hpa", 12.5, "not a height"),
    ],
)
def test_pressure_is_read_in_the_headers_unit_or_refused(survey, tmp_path, column, value, cure):
    (tmp_path / "air.csv").write_text(f"t,{column}\n0,{value}\n1,{value}")
    if cure:
        with pytest.raises(UserError, match=cure):
            add(survey, WALK[0], "walk,pressure,air.csv")
        return
    add(survey, WALK[0], "walk,pressure,air.csv")
    assert survey.takes()[0].load().of(Pressure)[0].hpa == pytest.approx([976.2] * 2)


def test_a_table_of_pressure_is_recognised_and_plotted(tmp_path):
    (tmp_path / "air.csv").write_text("t,hpa\n0,976.2\n1,976.2")
    found = inspect_path(tmp_path / "air.csv", None, {})
    assert "976.2 hPa" in found.text and plot_png(found.sources).startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("up", "attitude"),
    [
        ((0.1, 0, 9.8), "level"),
        ((2.04, 0, 9.59), "tilted by 12°"),
        ((0, -9.8, 0.3), "on its side"),
        ((0, 0, -9.8), "upside down"),
        ((0, 0.1, 0), "of unknown attitude (its acceleration lacks gravity)"),
    ],
)
def test_import_says_how_a_sensor_lies_and_leaves_its_axes_alone(survey, tmp_path, up, attitude):
    rows = (f"{n / 10},20,0,-40,{up[0]},{up[1]},{up[2]},0,0,0" for n in range(10))
    (tmp_path / "field.csv").write_text("\n".join(["t,mx,my,mz,ax,ay,az,gx,gy,gz", *rows]))
    assert f"\nmagnetic is {attitude}" in str(add(survey, "a,magnetic,field.csv"))
    assert np.allclose(survey.takes()[0].load().of(Inertial)[0].acceleration, up)


def test_a_real_walk_through_three_floors(data, tmp_path):
    summary = json.loads(
        wayfix("import", data / "museum/stairs-test.csv", "-o", tmp_path / "s", "--json").stdout
    )
    assert summary["floors"] == ["-2", "-1", "0"] and "tilted by" in summary["attitudes"]["magnetic"]
    (take,) = load_building(Survey.open(tmp_path / "s")).recordings
    hpa = np.interp(take.truth.t, take.of(Pressure)[0].t, take.of(Pressure)[0].hpa)
    assert hpa[take.truth.floor == "-2"].mean() > hpa[take.truth.floor == "0"].mean() + 0.3
