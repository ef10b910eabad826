import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from agent.mapping import training
from agent.mapping.evaluation.scoring import Scores
from agent.mapping.report.findings import of_training
from agent.mapping.report.labels import Tracked, check_labels
from agent.mapping.report.next_places import suggest
from agent.mapping.report.page import render
from agent.survey.plans import load_plan
from agent.survey.store import Survey
from models.site.surveyed import clearance_m
from models.training.job import Job
from models.training.methods import fit_baselines
from tests.support.browser import browser, page, scrolls_sideways  # noqa: F401
from tests.support.command import built_once, wayfix
from tests.support.standing import POINTS, address, write_manifest

ODD_NAME = '<img src=x onerror=alert(1)>"&' + "w" * 60


@pytest.fixture(scope="module")
def swapped(tmp_path_factory):
    """A survey and a test set, each with two labels swapped, and their reports."""

    def build(folder):
        for name, visits in (("survey", [1, 2, 3, 4]), ("test", [5, 6])):
            labels = {(visits[0], 0): POINTS[5], (visits[0], 5): POINTS[0]}
            manifest = write_manifest(folder, visits, labels, {(visits[0], 0): ODD_NAME})
            wayfix("import", manifest, "-o", folder / name)
        wayfix("train", folder / "survey", "-o", folder / "lab.bundle")
        wayfix("evaluate", folder / "lab.bundle", folder / "test", "--report", folder / "test.html")

    return built_once(tmp_path_factory, "swapped-labels", build)


@pytest.fixture(scope="module")
def simulated(tmp_path_factory, small_site):
    def build(folder):
        result = wayfix(
            "evaluate", small_site.bundle, small_site.test, "--json", "--report", folder / "r.html"
        )
        (folder / "result.json").write_text(result.stdout)

    folder = built_once(tmp_path_factory, "simulated-report", build)
    return SimpleNamespace(page=folder / "r.html", result=json.loads((folder / "result.json").read_text()))


@pytest.mark.parametrize(
    ("report", "visit", "hold_out"),
    [("lab.bundle.html", "d1", "Held-out visits"), ("test.html", "d5", "Separate takes")],
)
def test_swapped_labels_are_named_as_text(page, swapped, report, visit, hold_out):  # noqa: F811
    page.goto((swapped / report).as_uri())
    assert sorted(page.locator("#labels b").all_inner_texts()) == [f"{visit}/{ODD_NAME}", f"{visit}/p5"]
    assert f"swapped with {visit}/p5" in page.inner_text("#labels")
    assert hold_out in page.inner_text("#method")
    assert "was not measured" in page.inner_text("#between")
    assert "simulated" not in page.inner_text("body")
    assert address(0) not in page.content()
    assert page.locator("img").count() == 0
    assert not scrolls_sideways(page)


def test_a_simulated_report_stands_alone_and_shows_what_evaluate_measured(page, simulated):  # noqa: F811
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(simulated.page.as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [simulated.page.as_uri()]
    assert "simulated" in page.inner_text("h1")
    shown = [
        float(cell.split()[0]) for cell in page.locator("#distribution td:nth-child(2)").all_inner_texts()
    ]
    baselines = simulated.result["baselines"]
    assert shown == pytest.approx(
        [simulated.result["mean"], baselines["knn"], baselines["centre"]], abs=0.006
    )
    assert "Between the surveyed routes" in page.inner_text("#between")
    assert page.locator("#sensors td:first-child").all_inner_texts() == ["csi", "odometry"]
    assert page.locator("#map .next").count() == len(simulated.result["survey_next"]) > 0
    assert simulated.result["mislabelled"] == []
    assert not scrolls_sideways(page)

    picture, errors = page.locator("#map image").bounding_box(), page.locator("#map .surveyed").bounding_box()
    for start, length in (("x", "width"), ("y", "height")):
        assert (
            picture[start] < errors[start] < errors[start] + errors[length] < picture[start] + picture[length]
        )


def test_a_bundle_on_its_own_survey_is_not_called_held_out(swapped, tmp_path):
    result = wayfix("evaluate", swapped / "lab.bundle", swapped / "survey", "--report", tmp_path / "own.html")
    assert "trained on 24 of these takes" in result.stdout
    assert "Not held out" in (tmp_path / "own.html").read_text()
    assert "swapped with d1/p5" in (tmp_path / "own.html").read_text()


def test_a_report_replaces_only_a_report(swapped, tmp_path):
    report = tmp_path / "lab.bundle.html"
    report.write_text("my notes")
    evaluate = ("evaluate", swapped / "lab.bundle", swapped / "test", "--report", report)
    assert "not a wayfix report" in wayfix(*evaluate, check=False).stderr
    wayfix("train", swapped / "survey", "-o", tmp_path / "lab.bundle", "--force", check=False)
    assert report.read_text() == "my notes"
    report.write_bytes((swapped / "lab.bundle.html").read_bytes())
    wayfix(*evaluate)
    assert "Separate takes" in report.read_text()


def suspects_among(takes):
    (baseline,) = fit_baselines(takes, Job())
    check = check_labels(takes, len(takes), baseline, None, with_survey=False)
    return {suspect.take for suspect in check.suspects}, check.unchecked


def test_real_takes_with_swapped_labels_are_found_without_any_held_out_score(data, tmp_path):
    wayfix("import", data / "polyu" / "long-survey.csv", "-o", tmp_path / "survey")
    takes = [take.load() for take in Survey.open(tmp_path / "survey").takes()]
    clean, unchecked = suspects_among(takes)
    assert len(clean) <= 2 and not unchecked
    first, second = takes[40], takes[201]  # neighbours, 0.2 m apart
    takes[40], takes[201] = replace(first, point=second.point), replace(second, point=first.point)
    found, _ = suspects_among(takes)
    assert found >= {f"{take.visit}/{take.name}" for take in (first, second)}
    assert len(found) <= 4


def test_real_routes_with_swapped_truth_are_found(wsr_los):
    takes = [take.load() for take in Survey.open(wsr_los.survey).takes()]
    assert suspects_among(takes) == (set(), [])
    first, last = takes[0], takes[-1]
    takes[0], takes[-1] = replace(first, truth=last.truth), replace(last, truth=first.truth)
    assert suspects_among(takes)[0] == {f"{take.visit}/{take.name}" for take in (first, last)}


def test_routes_that_training_never_held_out_are_checked_too(tmp_path, monkeypatch):
    wayfix("simulate", "-o", tmp_path, "--area", 30, "--sensors", "witmotion,odometry")
    monkeypatch.setattr(training, "ENOUGH_MOVING_S", 1.0)
    survey = Survey.open(tmp_path / "survey")
    first, *others = training.load_labelled(survey)
    moved = replace(first, truth=replace(first.truth, pose=np.add(first.truth.pose, (0, 1.2, 0))))
    trained = training.train_recordings([moved, *others], survey.frame, True, "wayfix", Job())
    assert "day1/route1" not in trained.held_out.take
    assert "day1/route1" in of_training(trained, survey, Job()).as_json()["mislabelled"]


def test_a_take_that_nothing_else_covers_is_unchecked_and_not_accused(tmp_path):
    wayfix("import", write_manifest(tmp_path, [1]), "-o", tmp_path / "survey")
    takes = [take.load() for take in Survey.open(tmp_path / "survey").takes()]
    assert suspects_among(takes) == (set(), [f"d1/p{n}" for n in range(len(POINTS))])


@pytest.mark.parametrize(("seen", "accused"), [(0, []), (5, ["d1/p5"])])
def test_being_wrong_at_an_unseen_place_accuses_only_among_takes_that_repeat(tmp_path, seen, accused):
    wayfix("import", write_manifest(tmp_path, [1]), "-o", tmp_path / "survey")
    takes, truth = Survey.open(tmp_path / "survey").takes(), np.array(POINTS, float)
    from_survey_m = np.where(np.arange(6) < seen, 0.0, 2.0)
    answers = truth + from_survey_m[:, None]
    scores = Scores(np.array(list(map(str, takes))), truth, answers, np.full(6, 0.1), np.full(6, "tracking"))
    check = check_labels([take.load() for take in takes], 6, None, Tracked(scores, from_survey_m), False)
    assert [suspect.take for suspect in check.suspects] == accused


def test_a_single_walk_claims_nothing_beside_its_route(tmp_path):
    t = np.arange(0, 40, 0.5)
    (tmp_path / "truth.csv").write_text("\n".join(["t,x,y", *(f"{s},{s / 2},0" for s in t)]))
    scans = (f"{s},{address(n)},{-40 - abs(s - 13 * n)}" for s in t for n in range(4))
    (tmp_path / "scans.csv").write_text("\n".join(["t,address,dbm", *scans]))
    (tmp_path / "manifest.csv").write_text("take,kind,file\nwalk,truth,truth.csv\nwalk,rssi,scans.csv")
    wayfix("import", tmp_path / "manifest.csv", "-o", tmp_path / "survey")
    survey = Survey.open(tmp_path / "survey")
    findings = of_training(training.train_survey(survey, "wayfix", Job()), survey, Job())
    assert (findings.labels.suspects, findings.labels.unchecked) == ([], ["1/walk"])
    assert "points was not measured" in render(findings) and "passes few places twice" in render(findings)


def test_the_first_suggestion_is_the_gap_or_else_where_the_error_is():
    grid = np.mgrid[0:10:0.25, 0:10:0.25].reshape(2, -1).T
    is_near = np.linalg.norm(grid - (7, 3), axis=1) < 1.5
    in_gap = suggest(grid[~is_near], grid[~is_near], np.full((~is_near).sum(), 0.05), None)[0]
    at_errors = suggest(grid, grid, np.where(is_near, 1.0, 0.05), None)[0]
    assert np.linalg.norm(np.array([in_gap[:2], at_errors[:2]]) - (7, 3), axis=1).max() < 0.6
    assert in_gap.from_survey_m > 1 and at_errors.error_m > 0.8


def test_suggestions_keep_to_the_free_floor(small_site, simulated):
    plan, places = load_plan(small_site.survey), np.array(simulated.result["survey_next"])
    assert plan.look_up(plan.floor, places, beyond=False).all()
    assert clearance_m(plan, places).min() > 0.2
