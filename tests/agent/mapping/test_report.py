import json
import re
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.mapping import training, validation
from agent.mapping.evaluation import evaluate_bundle
from agent.mapping.evaluation.scoring import Scores
from agent.mapping.report.findings import of_test, of_training
from agent.mapping.report.floors import FloorFindings
from agent.mapping.report.labels import Tracked, check_labels
from agent.mapping.report.next_places import suggest
from agent.mapping.report.page import render
from agent.mapping.report.places import unjudged, worst_places
from agent.mapping.report.sensors import measure_contributions, sensors_of
from agent.survey.plans import load_plans
from agent.survey.store import Survey
from firmware_bridge.readings import Pressure
from models.bundle_file import load_bundle
from models.senses.sense import SenseModel
from models.site.floors import Atlas
from models.site.surveyed import clearance_m
from models.training.job import Job
from models.training.methods import fit_baselines
from tests.support.browser import browser, page, scrolls_sideways  # noqa: F401
from tests.support.command import built_once, wayfix
from tests.support.standing import ORIGINS, POINTS, address, write_floors_manifest, write_manifest

STORED = Path(__file__).parents[2] / "stored" / "format1"
ODD_NAME = '<img src=x onerror=alert(1)>"&' + "w" * 60


@pytest.fixture(scope="module")
def swapped(tmp_path_factory):
    """A survey and a test set, each with two labels swapped, and their reports."""

    def build(folder):
        for name, visits in (("survey", [1, 2, 3, 4]), ("test", [5, 6])):
            labels = {(visits[0], 0): POINTS[5], (visits[0], 5): POINTS[0]}
            manifest = write_manifest(folder, visits, labels, {(visits[0], 0): ODD_NAME})
            wayfix("import", manifest, "-o", folder / name)
        (folder / "train.txt").write_text(
            wayfix("train", folder / "survey", "-o", folder / "lab.bundle").stdout
        )
        wayfix("evaluate", folder / "lab.bundle", folder / "test", "--report", folder / "test.html")

    return built_once(tmp_path_factory, "swapped-labels", build)


@pytest.fixture(scope="module")
def floors(tmp_path_factory):
    """As `swapped`, with two floors. The swapped takes are on different ones, and only F2 has a plan."""

    def build(folder):
        for name, visits in (("survey", [1, 2, 3, 4]), ("test", [5, 6])):
            labels = {(visits[0], "F1", 0): ("F2", 5), (visits[0], "F2", 5): ("F1", 0)}
            wayfix("import", write_floors_manifest(folder, visits, labels), "-o", folder / name)
        cv2.imwrite(str(folder / "plan.png"), np.full((70, 80), 200, np.uint8))
        wayfix(
            "plan",
            folder / "survey",
            folder / "plan.png",
            "--floor",
            "F2",
            "--metres-per-pixel",
            0.1,
            "--origin",
            98,
            48,
        )
        (folder / "train.txt").write_text(
            wayfix("train", folder / "survey", "-o", folder / "lab.bundle").stdout
        )
        result = wayfix(
            "evaluate", folder / "lab.bundle", folder / "test", "--json", "--report", folder / "test.html"
        )
        (folder / "result.json").write_text(result.stdout)

    return built_once(tmp_path_factory, "swapped-floors", build)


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


@pytest.mark.parametrize("site", ["swapped", "floors"])
def test_the_report_gives_the_figures_that_train_prints(page, request, site):  # noqa: F811
    folder = request.getfixturevalue(site)
    page.goto((folder / "lab.bundle.html").as_uri())
    printed, shown = (folder / "train.txt").read_text(), page.inner_text(".figures")
    figures = re.search(r"mean (\S+) m, 90% within (\S+) m \(kNN: (\S+) m", printed).groups()
    assert (
        re.search(r"Mean error\s+(\S+)\sm\s+kNN: (\S+)\sm\s+90% within\s+(\S+)", shown).group(1, 3, 2)
        == figures
    )
    assert re.findall(r"Right floor\s+(\S+)", shown) == re.findall(r"right floor (\S+)", printed)
    assert page.locator("#worse").count() == ("worse than the kNN" in printed)


@pytest.mark.parametrize(("report", "visit"), [("lab.bundle.html", "d1"), ("test.html", "d5")])
def test_each_floor_has_a_map_in_its_own_frame(page, floors, report, visit):  # noqa: F811
    page.goto((floors / report).as_uri())
    assert [title.split()[1] for title in page.locator("#places h3").all_inner_texts()] == ["F1", "F2"]
    lower, upper = page.locator(".map").all()
    assert lower.locator("image").count() == 0
    assert_within(upper.locator(".surveyed"), upper.locator("image"))
    assert [floor.locator("circle.suspect").count() for floor in (lower, upper)] == [1, 1]
    rows = [" ".join(row.split()) for row in page.locator("#labels tr:has(td)").all_inner_texts()]
    assert len(rows) == 2
    assert re.fullmatch(
        rf"{visit}/F1-p0 swapped with {visit}/F2-p5\? "
        r"\(104.00, 53.00\) on floor F2 \(.*\) on floor F1 another floor",
        min(rows),
    )
    assert not scrolls_sideways(page)


def test_suggestions_name_their_floors(floors):
    places = json.loads((floors / "result.json").read_text())["survey_next"]
    assert {floor for *_, floor in places} == {"F1", "F2"}
    assert all(np.abs(np.subtract((x, y), ORIGINS[floor]) - (2, 1.5)).max() < 2.5 for x, y, floor in places)


@pytest.mark.parametrize("floor", ["", "F9"])
def test_takes_without_a_floor_of_the_bundles_are_reported_too(floors, tmp_path, floor):
    wayfix("import", write_manifest(tmp_path, [7]), "-o", tmp_path / "test")
    if floor:
        wayfix("survey", tmp_path / "test", "set-floor", floor)
    wayfix("evaluate", floors / "lab.bundle", tmp_path / "test", "--report", tmp_path / "r.html")
    text = (tmp_path / "r.html").read_text()
    assert text.count("not measured here") == (2 if floor else 1)
    assert ("on another floor" in text) == ("Right floor" in text) == bool(floor)


@pytest.mark.parametrize("knn_m", [0.0, 100.0])
def test_a_bundle_that_is_worse_than_knn_is_called_so(swapped, knn_m):
    bundle, survey = load_bundle(swapped / "lab.bundle"), Survey.open(swapped / "test")
    evaluation = evaluate_bundle(bundle, survey, 0)
    evaluation.baselines["knn"][:] = knn_m
    assert ("worse than kNN" in render(of_test(bundle, survey, evaluation, 0, True))) == (knn_m == 0)


def test_contributions_go_by_sensor_and_a_dropped_one_is_not_run():
    bundle, take = load_bundle(STORED / "wayfix.bundle"), Survey.open(STORED / "survey").takes()[0].load()
    barometer = SenseModel("pressure", {}, {"floor_heights_m": np.zeros(1)})
    bundle.senses = validation.with_weights([*bundle.senses, barometer], {"camera": 0.0, "csi": 0.5})
    take.readings.append(Pressure(t=take.truth.t, hpa=np.full(len(take.truth), 1000.0)))
    sensors = {sensor.name: sensor for sensor in sensors_of(bundle)}
    assert list(sensors) == ["camera", "csi", "magnetic", "pressure", "rssi"]
    assert sensors["csi"].weights == {"csi": 0.5, "csi_regression": 1.0}
    measured = measure_contributions(
        [validation.Trial(bundle, take, 2)], list(sensors.values()), True
    ).sensors
    assert list(measured) == ["csi", "magnetic", "pressure", "rssi", "odometry"]
    assert [name for name, row in measured.items() if row.alone_m is None] == ["pressure", "odometry"]
    radio = bundle.with_senses([sense for sense in bundle.senses if sense.kind.startswith("csi")])
    assert measured["csi"].alone_m == validation.Trial(radio, take, 2).scores().error.mean()


def assert_within(inner, outer):
    inner, outer = inner.bounding_box(), outer.bounding_box()
    for start, length in (("x", "width"), ("y", "height")):
        assert outer[start] < inner[start] < inner[start] + inner[length] < outer[start] + outer[length]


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
    assert page.locator(".map .next").count() == len(simulated.result["survey_next"]) > 0
    assert simulated.result["mislabelled"] == []
    assert not scrolls_sideways(page)
    assert_within(page.locator(".map .surveyed"), page.locator(".map image"))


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


def scores_at(truth, answers):
    def all_(value):
        return np.full(len(truth), value)

    return Scores(all_("v/t"), truth, answers, all_(0.1), all_("tracking"), all_(""), all_(True), all_(""))


def suspects_among(takes):
    (baseline,) = fit_baselines(takes, Job())
    check = check_labels(takes, len(takes), Atlas.of(takes), baseline, [])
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
    monkeypatch.setattr(validation, "ENOUGH_MOVING_S", 1.0)
    survey = Survey.open(tmp_path / "survey")
    (first, *others), _ = training.load_labelled(survey)
    moved = replace(first, truth=replace(first.truth, pose=np.add(first.truth.pose, (0, 1.2, 0))))
    trained = training.train_recordings([moved, *others], survey.frame, True, "wayfix", Job())
    assert "day1/route1" not in trained.held_out.scores.take
    assert "day1/route1" in of_training(trained, survey, Job()).as_json()["mislabelled"]


def test_a_take_that_nothing_else_covers_is_unchecked_and_not_accused(tmp_path):
    wayfix("import", write_manifest(tmp_path, [1]), "-o", tmp_path / "survey")
    takes = [take.load() for take in Survey.open(tmp_path / "survey").takes()]
    assert suspects_among(takes) == (set(), [f"d1/p{n}" for n in range(len(POINTS))])


@pytest.mark.parametrize(("seen", "accused"), [(0, []), (5, ["d1/p5"])])
def test_being_wrong_at_an_unseen_place_accuses_only_among_takes_that_repeat(tmp_path, seen, accused):
    wayfix("import", write_manifest(tmp_path, [1]), "-o", tmp_path / "survey")
    takes, truth = [take.load() for take in Survey.open(tmp_path / "survey").takes()], np.array(POINTS, float)
    from_survey_m = np.where(np.arange(6) < seen, 0.0, 2.0)
    answers = truth + from_survey_m[:, None]
    scores = replace(scores_at(truth, answers), take=np.array(list(map(str, takes))))
    check = check_labels(takes, 6, Atlas.of(takes), None, [Tracked(scores, from_survey_m)])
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
    text = render(findings)
    assert findings.bundle.card.held_out is None and "The error is unmeasured" in text
    assert "passes few places twice" in text and "Record another take over the same places" in text
    assert 'class="surveyed" d="M' in text and 'class="next"' in text
    assert 'class="error"' not in text and "Does the radius hold" not in text


def test_the_first_suggestion_is_the_gap_or_else_where_the_error_is():
    grid = np.mgrid[0:10:0.25, 0:10:0.25].reshape(2, -1).T
    is_near = np.linalg.norm(grid - (7, 3), axis=1) < 1.5
    in_gap, at_errors = (
        suggest([FloorFindings("", None, places, scores_at(places, places + np.outer(errors_m, (1, 0))))])[0]
        for places, errors_m in (
            (grid[~is_near], np.full((~is_near).sum(), 0.05)),
            (grid, np.where(is_near, 1.0, 0.05)),
        )
    )
    assert np.linalg.norm(np.array([in_gap.spot[:2], at_errors.spot[:2]]) - (7, 3), axis=1).max() < 0.6
    assert in_gap.from_survey_m > 1 and at_errors.error_m > 0.8


GRID = np.mgrid[0:10:0.25, 0:6:0.25].reshape(2, -1).T


def floor_with(errors_m, judged=slice(None), surveyed=GRID):
    truth = GRID[judged]
    return FloorFindings("", None, surveyed, scores_at(truth, truth + np.outer(errors_m[judged], (1, 0))))


@settings(max_examples=10)
@given(x=st.floats(1, 9), y=st.floats(1, 5), seed=st.integers(0, 99))
def test_the_bad_place_is_named_and_no_good_one_is_suggested(x, y, seed):
    away_m = np.linalg.norm(GRID - (x, y), axis=1)
    errors_m = np.where(away_m < 1, 3 - away_m, np.random.default_rng(seed).uniform(0, 0.2, len(GRID)))
    floor = floor_with(errors_m)
    worst, *others = worst_places([floor])
    assert worst.mean_m == pytest.approx(errors_m.max()) and worst.spot[:2] == tuple(GRID[errors_m.argmax()])
    assert all(other.spot.distance_m(worst.spot) > 1 for other in others) and unjudged(floor) is None
    places = suggest([floor])
    assert {place.reason for place in places} == {"high error"}
    assert all(np.hypot(place.spot.x - x, place.spot.y - y) < 1.3 for place in places)


def test_a_site_that_is_all_surveyed_and_good_gets_no_suggestion_but_an_unjudged_wing_does():
    errors_m = np.full(len(GRID), 0.1)
    assert suggest([floor_with(errors_m)]) == []
    floor = floor_with(errors_m, GRID[:, 0] < 7)
    never = unjudged(floor)
    assert (never.share, never.furthest.x, never.away_m) == (pytest.approx(0.25), 9.75, 3)
    assert {(place.reason, place.spot.x > 7.25) for place in suggest([floor])} == {("never judged", True)}


@pytest.fixture(scope="module")
def findings(swapped):
    bundle, survey = load_bundle(swapped / "lab.bundle"), Survey.open(swapped / "test")
    return of_test(bundle, survey, evaluate_bundle(bundle, survey, 0), 0, True)


@pytest.mark.parametrize(
    ("by", "distances_m", "said"),
    [
        ("survey", [0.1] * 12, "no instant was more than 0.15 m off"),
        (
            "survey",
            [0.1] * 9 + [0.4] * 3,
            "3 instants of 12 (25%) lay more than 0.15 m off them, which is too few",
        ),
        ("block", [0.4] * 12, "12 instants of 12 (100%) lay more than 0.15 m off them, but only in the gaps"),
        ("survey", [np.inf] * 12, "(100%) lay more than 0.15 m off them, but 12 of those on a floor"),
        ("survey", [0.4] * 12, "0.15 m to 0.40 m from them, the mean error was"),
    ],
)
def test_what_is_said_of_instants_off_the_survey_is_what_was_counted(findings, by, distances_m, said):
    text = render(replace(findings, held_out_by=by, from_survey_m=np.array(distances_m)))
    assert said in " ".join(text.split())


def test_the_worst_and_the_unjudged_places_can_be_read_off_the_map(page, findings):  # noqa: F811
    scores = findings.scores
    is_judged, is_bad = scores.truth[:, 0] < 3, (scores.truth == POINTS[1]).all(axis=1)
    scores = replace(scores, answer=scores.truth + np.outer(np.where(is_bad, 2.5, 0.1), (0, 1)))[is_judged]
    baselines = {name: errors[is_judged] for name, errors in findings.evaluation.baselines.items()}
    evaluation = replace(findings.evaluation, scores=scores, baselines=baselines)
    page.set_content(
        render(replace(findings, evaluation=evaluation, from_survey_m=findings.from_survey_m[is_judged]))
    )
    x, y = POINTS[1]
    assert page.locator("#worst tr").nth(1).inner_text().split()[:4] == [
        "A",
        f"({x:.2f},",
        f"{y:.2f})",
        "2.50",
    ]
    assert re.search(r"33% of the surveyed places were never judged.*\(4.00,", page.inner_text(".never"))

    def read_off(axis, pixel):
        """Metres, by the axis's labels, each of which must be large enough to read."""
        start, length = {"x": ("x", "width"), "y": ("y", "height")}[axis]
        labels = [(float(t.text_content()), t.bounding_box()) for t in page.locator(f".axes .{axis}").all()]
        assert min(box["height"] for _, box in labels) >= 12
        middles = [box[start] + box[length] / 2 for _, box in labels]
        return np.polyval(np.polyfit(middles, [metres for metres, _ in labels], 1), pixel)

    pin, grey = (
        page.locator(".worst", has_text="A").bounding_box(),
        page.locator("path.unjudged").bounding_box(),
    )
    assert (read_off("x", pin["x"] + pin["width"] / 2), read_off("y", pin["y"])) == pytest.approx(
        (x, y), abs=0.1
    )
    assert read_off("x", grey["x"] + grey["width"] / 2) == pytest.approx(4, abs=0.1) and not scrolls_sideways(
        page
    )


def test_suggestions_keep_to_the_free_floor(small_site, simulated):
    plan, places = load_plans(small_site.survey)[""], np.array(simulated.result["survey_next"])
    assert plan.look_up(plan.floor, places, beyond=False).all()
    assert clearance_m(plan, places).min() > 0.2


def test_a_survey_of_one_exact_loop_keeps_a_sense_for_the_ground_beside_it(small_site):
    weights = {model.kind: model.weight for model in load_bundle(small_site.bundle).senses}
    assert max(weights["csi_regression"], weights["csi_radio"]) >= 0.5
