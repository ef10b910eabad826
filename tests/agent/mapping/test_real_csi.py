"""Real Intel 5300 recordings, through the command line."""

import csv
import json
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from agent.estimator.engine import Engine
from agent.estimator.replay import in_chunks, replay
from agent.runtime.drift import DriftMeter
from agent.survey.store import Survey
from firmware_bridge.readings import Csi
from models.bundle_file import load_bundle
from tests.support.command import built_once, wayfix


def evaluate(bundle, survey):
    return json.loads(wayfix("evaluate", bundle, survey, "--settle", 2, "--json").stdout)


def import_rows(manifest, folder, change):
    """Import a manifest's rows as `change` returns them; None leaves a row out."""
    with manifest.open() as file:
        rows = [change(row | {"file": manifest.parent / row["file"]}) for row in csv.DictReader(file)]
    rows = [row for row in rows if row]
    with folder.with_suffix(".csv").open("w") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    wayfix("import", folder.with_suffix(".csv"), "-o", folder)
    return folder


@pytest.fixture(scope="module")
def nlos_test(data, tmp_path_factory):
    return import_rows(data / "wsr/nlos-test.csv", tmp_path_factory.mktemp("nlos") / "test", lambda row: row)


@pytest.fixture(scope="module")
def polyu(data, tmp_path_factory):
    def build(folder):
        for part in ("survey", "test", "unlabelled"):
            manifest = data / f"polyu/short-{part}.csv"
            import_rows(manifest, folder / part, lambda row: row if row["visit"] <= "d07" else None)
        wayfix("train", folder / "survey", "-o", folder / "site.bundle", "--no-report")

    return built_once(tmp_path_factory, "polyu-short", build)


def test_a_driven_route_is_followed_to_about_a_centimetre(wsr_los):
    scores = evaluate(wsr_los.bundle, wsr_los.test)
    assert scores["mean"] < 0.012 and scores["states"]["tracking"] > 0.9
    assert scores["radius95_holds"] > 0.9 and scores["radius95_median"] < 0.1
    assert scores["baselines"]["centre"] == pytest.approx(0.865, abs=0.01)


def test_the_networks_are_int8_throughout(wsr_los):
    with zipfile.ZipFile(wsr_los.bundle) as archive:
        networks = [archive.read(name) for name in archive.namelist() if name.endswith(".tflite")]
    types = {
        tensor["dtype"]
        for blob in networks
        for tensor in Interpreter(model_content=blob).get_tensor_details()
    }
    assert len(networks) == 3 and types <= {np.int8, np.int32}


def test_locate_gives_the_same_fixes_every_time(wsr_los):
    first, second = (wayfix("locate", wsr_los.bundle, wsr_los.test).stdout for _ in range(2))
    assert first == second
    fix = json.loads(first.splitlines()[30])
    assert (fix["visit"], fix["take"], fix["state"], fix["sensors"]) == (
        "los",
        "arc01-run5",
        "tracking",
        ["csi"],
    )


def test_moved_transmitters_never_give_a_confident_fix(wsr_los, nlos_test):
    scores = evaluate(wsr_los.bundle, nlos_test)
    assert scores["confidently_wrong"] < 0.01 and scores["states"]["lost"] > 0.5


def test_drift_is_quiet_at_home_and_asks_for_a_survey_elsewhere(wsr_los, nlos_test):
    def advice(survey):
        meter = DriftMeter()
        for take in Survey.open(survey).takes()[:4]:
            engine = Engine(load_bundle(wsr_los.bundle))
            for fix in replay(engine, take.readings()):
                meter.note(engine.pools, fix.t, engine.period_s, engine.is_standing)
        return meter.drift.advice

    assert (advice(wsr_los.test), advice(nlos_test)) == ("none", "survey")


def test_an_unsurveyed_arc_is_not_taken_for_its_neighbour(data, tmp_path):
    def arcs(wanted):
        return lambda row: row if row["take"][3:5] in wanted else None

    survey = import_rows(data / "wsr/los-survey.csv", tmp_path / "survey", arcs(("01", "02", "04", "05")))
    wayfix("train", survey, "-o", tmp_path / "bundle", "--no-report")
    scores = evaluate(
        tmp_path / "bundle", import_rows(data / "wsr/los-survey.csv", tmp_path / "test", arcs(("03",)))
    )
    assert scores["confidently_wrong"] <= 0.05 and scores["states"]["tracking"] < 0.3


def test_quarter_turns_of_each_antennas_phase_do_not_move_the_fix(wsr_los):
    """At 2.4 GHz the card shifts each antenna by a multiple of π/2."""
    bundle, take, rng = (
        load_bundle(wsr_los.bundle),
        Survey.open(wsr_los.test).takes()[0].load(),
        np.random.default_rng(0),
    )
    turns = np.array([1, 1j, -1, -1j], np.complex64)
    turned = [replace(csi, h=csi.h * rng.choice(turns, (len(csi), 1, 3, 1))) for csi in take.of(Csi)]
    assert list(replay(Engine(bundle), in_chunks(turned))) == list(
        replay(Engine(bundle), in_chunks(take.of(Csi)))
    )


def test_a_missing_link_is_named_and_the_others_carry_the_fix(wsr_los, data, tmp_path):
    test = import_rows(
        data / "wsr/los-test.csv", tmp_path / "test", lambda row: row if row["name"] != "tx2" else None
    )
    result = wayfix("evaluate", wsr_los.bundle, test, "--settle", 2, "--json")
    assert "none from tx2" in result.stderr and json.loads(result.stdout)["mean"] < 0.03


def test_other_links_are_refused_by_name(wsr_los, polyu):
    result = wayfix("locate", wsr_los.bundle, polyu / "test", check=False)
    assert "'tx1', 'tx2', 'tx3'" in result.stderr and result.stdout == ""
    refusal = wayfix(
        "adapt", polyu / "site.bundle", polyu / "survey", wsr_los.test, "-o", polyu / "no", check=False
    )
    assert "expects the CSI links" in refusal.stderr and not (polyu / "no").exists()


def test_adapting_cuts_the_error_and_leaves_its_input_alone(polyu, tmp_path):
    before = (polyu / "site.bundle").read_bytes()
    wayfix("adapt", polyu / "site.bundle", polyu / "survey", polyu / "unlabelled", "-o", tmp_path / "new")
    old, new = (evaluate(bundle, polyu / "test") for bundle in (polyu / "site.bundle", tmp_path / "new"))
    assert new["mean"] < 0.75 * old["mean"] < 0.5 * old["baselines"]["knn"]
    assert (polyu / "site.bundle").read_bytes() == before
    assert load_bundle(tmp_path / "new").card.frame == load_bundle(polyu / "site.bundle").card.frame


def test_adapting_declines_takes_from_one_spot(polyu, data, tmp_path):
    dock = import_rows(
        data / "polyu/short-test.csv",
        tmp_path / "dock",
        lambda row: row if row["take"].endswith("l3") else None,
    )
    result = wayfix("adapt", polyu / "site.bundle", polyu / "survey", dock, "-o", tmp_path / "new")
    assert "of the site's 8 places" in result.stdout
    assert (tmp_path / "new").read_bytes() == (polyu / "site.bundle").read_bytes()


def test_adapting_declines_takes_unlike_the_survey(wsr_los, nlos_test, tmp_path):
    result = wayfix("adapt", wsr_los.bundle, wsr_los.survey, nlos_test, "-o", tmp_path / "new")
    assert "unlike anything surveyed" in result.stdout


def test_places_need_no_coordinates(data, tmp_path):
    def named(days, spelling):
        def change(row):
            place = spelling(f"desk {row['take'][-1]}")
            is_wanted = row["visit"] in days and row["take"].startswith("p01")
            return row | {"x": "", "y": "", "place": place} if is_wanted else None

        return change

    manifest = data / "polyu/long-survey.csv"
    survey = import_rows(manifest, tmp_path / "survey", named(("d05", "d06", "d07"), str.title))
    test = import_rows(manifest, tmp_path / "test", named(("d09",), str.upper))
    assert "The right place in" in wayfix("train", survey, "-o", tmp_path / "bundle").stdout
    assert evaluate(tmp_path / "bundle", test)["right_place"] >= 0.8
    fixes = [json.loads(line) for line in wayfix("locate", tmp_path / "bundle", test).stdout.splitlines()]
    named = [fix for fix in fixes if fix["state"] == "tracking"]
    assert {fix["x"] for fix in fixes} == {None} and {fix["place"][:5] for fix in named} == {"Desk "}
    assert all(0.5 <= fix["place_probability"] <= 1 for fix in named)
