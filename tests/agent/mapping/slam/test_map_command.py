from types import SimpleNamespace

import numpy as np
import pytest

from agent.mapping.training import load_labelled, site_of
from agent.mapping.validation import allowing_for_labels
from agent.survey.plans import load_plans
from agent.survey.store import Survey
from firmware_bridge.simulator.hospital.building import Hospital
from models.training.job import Job
from scripts.map_accuracy import path_errors
from scripts.unlabelled_hospital import write_surveys
from tests.support.browser import browser, page, scrolls_sideways  # noqa: F401
from tests.support.command import built_once, wayfix


def loaded(folder):
    return [take.load() for take in Survey.open(folder).takes()]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def hospital(tmp_path_factory):
    def build(folder):
        write_surveys(Hospital(1, 500, 2), folder)
        before = contents(folder / "anchored")
        (folder / "said").write_text(wayfix("map", folder / "anchored", "-o", folder / "mapped").stdout)
        assert contents(folder / "anchored") == before

    folder = built_once(tmp_path_factory, "mapped-hospital", build)
    return SimpleNamespace(folder=folder, mapped=folder / "mapped", said=(folder / "said").read_text())


def test_three_robots_and_two_docks_a_floor_give_every_path(hospital):
    takes, true = loaded(hospital.mapped), loaded(hospital.folder / "truth")
    assert f"placed {len(true)} of {len(true)}" in hospital.said
    assert [list(dict.fromkeys(take.floors)) for take in takes] == [
        list(dict.fromkeys(t.floors)) for t in true
    ]
    error, sigma = path_errors(takes, {str(t): np.column_stack([t.truth.t, t.positions]) for t in true}).T
    assert error.mean() < 0.2 and np.mean(error < 2.45 * sigma) > 0.7
    assert load_plans(hospital.mapped).keys() == {"F1", "F2"}


def test_the_paths_uncertainty_reaches_the_radius(hospital):
    takes, plans = load_labelled(Survey.open(hospital.mapped))
    card = site_of(takes, "frame", True, "wayfix", Job(0, {}), plans)[0].card
    sigma_m = np.concatenate([take.truth.sigma_m for take in takes])
    assert allowing_for_labels(card, takes, None).radius_margin_m > 2 * sigma_m.mean() > 0
    assert allowing_for_labels(card, loaded(hospital.folder / "truth"), None) == card


def test_the_report_draws_each_floor_before_and_after(hospital, page):  # noqa: F811
    page.goto((hospital.folder / "mapped.html").as_uri())
    assert page.locator("section.floor").count() == 2 and page.locator("svg.map").count() == 4
    assert "One more anchor helps most" in page.inner_text("main") and not scrolls_sideways(page)


def test_the_input_is_never_the_output(hospital):
    anchored = hospital.folder / "anchored"
    assert "never changes its input" in wayfix("map", anchored, "-o", anchored, "--force", check=False).stderr


def test_a_survey_with_no_motion_is_told_what_map_needs(tmp_path):
    (tmp_path / "field.csv").write_text("t,mx,my,mz\n" + "".join(f"{n / 10},20,5,-40\n" for n in range(50)))
    (tmp_path / "manifest.csv").write_text("visit,take,kind,file\nday1,walk,magnetic,field.csv\n")
    wayfix("import", tmp_path / "manifest.csv", "-o", tmp_path / "survey")
    said = wayfix("map", tmp_path / "survey", "-o", tmp_path / "mapped", check=False).stderr
    assert "needs odometry, or an IMU" in said and not (tmp_path / "mapped").exists()
