"""CSI alone, on simulated routes that are repeated exactly and on those that are not."""

import json

from agent.estimator.engine import Engine
from agent.estimator.replay import replay
from agent.mapping.evaluation import score_take
from agent.survey.store import Survey
from models.bundle_file import load_bundle
from tests.support.command import wayfix


def test_a_lane_beside_the_robot_is_not_taken_for_its_route(tmp_path):
    wayfix("simulate", "-o", tmp_path, "--area", 30, "--sensors", "intel5300,odometry")
    wayfix("train", tmp_path / "survey", "-o", tmp_path / "bundle", "--no-report")
    scores = json.loads(wayfix("evaluate", tmp_path / "bundle", tmp_path / "test", "--json").stdout)
    assert scores["confidently_wrong"] == 0 and scores["radius95_holds"] > 0.9
    assert scores["mean"] < 0.5 * scores["baselines"]["knn"]

    bundle = load_bundle(tmp_path / "bundle")
    first, second = Engine(bundle), Engine(bundle)
    *_, fix = replay(first, Survey.open(tmp_path / "test").takes()[0].readings())
    second.take_over(first)
    assert second.fix(fix.t + 0.1).radius95 >= bundle.senses[0].settings["calibration"]["vague_error_m"]


def test_routes_that_are_repeated_exactly_are_still_recognised(small_site):
    loop = Survey.open(small_site.test).takes()[-1].load()
    scores = score_take(load_bundle(small_site.bundle), loop, settle_s=5).summary()
    assert scores["median"] < 0.1 and scores["radius95_median"] < 0.5
