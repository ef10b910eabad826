"""Surveys and bundles of every format version open, whole.

`stored/formatN` was written from the simulator by a wayfix of that format. Never make one again: when a
format changes, add a folder.
"""

import json
import math
from collections import Counter
from pathlib import Path

import pytest

from agent.survey import header, store
from agent.survey.plans import load_plans
from models import bundle_file
from tests.support.command import wayfix

STORED = sorted(Path(__file__).with_name("stored").iterdir())
each_format = pytest.mark.parametrize("folder", STORED, ids=lambda folder: folder.name)


def test_the_present_formats_have_their_folder():
    assert STORED[-1].name == f"format{max(header.FORMAT_VERSION, bundle_file.FORMAT_VERSION)}"


@each_format
def test_the_survey_opens_whole(folder):
    survey = store.Survey.open(folder / "survey")
    driven, standing = (take.load() for take in survey.takes())
    counts = Counter()
    for reading in driven.readings + standing.readings:
        counts[type(reading).__name__] += len(reading)
    assert counts == {"Csi": 680, "Magnetic": 330, "Inertial": 330, "Images": 24, "Odometry": 60, "Rssi": 8}
    assert len(driven.truth) == 60 and (standing.point, standing.place) == ((3.39, 1.22), "desk")
    assert survey.frame == "45888d79" and load_plans(survey.folder)[""].walls.any()


@each_format
@pytest.mark.parametrize(
    ("method", "sensors", "within_m"),
    [("wayfix", {"csi", "magnetic", "camera", "rssi"}, 0.2), ("dfloc", {"csi"}, 1.2)],
)
def test_the_bundles_install_and_locate(folder, tmp_path, method, sensors, within_m):
    bundle = folder / f"{method}.bundle"
    wayfix("bundle", "install", bundle, "--state-dir", tmp_path)
    fix = json.loads(wayfix("locate", bundle, folder / "survey", "--take", "route1").stdout.splitlines()[-1])
    truth = store.Survey.open(folder / "survey").takes()[0].load().positions[-1]
    assert set(fix["sensors"]) == sensors and math.dist((fix["x"], fix["y"]), truth) < within_m
