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
FORMAT1, FORMAT2 = STORED[:2]


def counted(readings):
    counts = Counter()
    for reading in readings:
        counts[type(reading).__name__] += len(reading)
    return counts


def test_the_present_formats_have_their_folder():
    assert STORED[-1].name == f"format{max(header.FORMAT_VERSION, bundle_file.FORMAT_VERSION)}"


def test_a_survey_of_format_1_opens_whole():
    survey = store.Survey.open(FORMAT1 / "survey")
    driven, standing = (take.load() for take in survey.takes())
    counts = counted(driven.readings + standing.readings)
    assert counts == {"Csi": 680, "Magnetic": 330, "Inertial": 330, "Images": 24, "Odometry": 60, "Rssi": 8}
    assert len(driven.truth) == 60 and (standing.point, standing.place) == ((3.39, 1.22), "desk")
    assert survey.frame == "45888d79" and load_plans(survey.folder)[""].walls.any()


def test_a_survey_of_format_2_opens_whole():
    survey = store.Survey.open(FORMAT2 / "survey")
    (ride,) = (take.load() for take in survey.takes())
    assert counted(ride.readings) == {
        "Pressure": 87,
        "Odometry": 350,
        "Magnetic": 1750,
        "Inertial": 1750,
        "Csi": 1628,
        "Rssi": 38,
    }
    assert Counter(ride.floors.tolist()) == {"F1": 124, "F2": 112}
    assert survey.frame == "cf148544" and load_plans(survey.folder).keys() == {"F1", "F2"}


@pytest.mark.parametrize(
    ("bundle", "sensors", "within_m", "floor"),
    [
        (FORMAT1 / "wayfix.bundle", {"csi", "magnetic", "camera", "rssi"}, 0.2, None),
        (FORMAT1 / "dfloc.bundle", {"csi"}, 1.2, None),
        (FORMAT2 / "wayfix.bundle", {"csi", "magnetic", "pressure", "rssi"}, 0.2, "F2"),
    ],
    ids=["format1", "format1-dfloc", "format2"],
)
def test_the_bundles_install_and_locate(tmp_path, bundle, sensors, within_m, floor):
    survey = bundle.with_name("survey")
    take = store.Survey.open(survey).takes()[0].load()
    wayfix("bundle", "install", bundle, "--state-dir", tmp_path)
    fix = json.loads(wayfix("locate", bundle, survey, "--take", take.name).stdout.splitlines()[-1])
    assert set(fix["sensors"]) == sensors and fix.get("floor") == floor
    assert math.dist((fix["x"], fix["y"]), take.positions[-1]) < within_m
