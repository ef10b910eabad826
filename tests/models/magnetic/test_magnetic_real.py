"""The magnetic and signal-strength senses on real recordings."""

from dataclasses import replace

import numpy as np
import pytest

from agent.mapping.training import load_labelled
from agent.survey.store import Survey
from firmware_bridge.readings import Magnetic, Rssi
from models.training import magnetic
from models.training.radio import scans
from tests.support.command import wayfix
from tests.support.small_survey import bundle_of, changed, scores_of


@pytest.fixture
def takes_of(data, tmp_path):
    def load(name, part):
        wayfix("import", data / name / f"{part}.csv", "-o", tmp_path / part)
        return load_labelled(Survey.open(tmp_path / part))[0]

    return load


def test_aalto_with_and_without_an_offset(takes_of):
    bundle, (take,) = bundle_of(takes_of("aalto", "survey"), magnetic), takes_of("aalto", "test")
    summary = scores_of(bundle, take, 30).summary()
    assert summary["mean"] < 0.07
    assert summary["radius95_holds"] > 0.9
    other_sensor = changed(take, Magnetic, lambda r: replace(r, field_ut=np.add(r.field_ut, (6, -6, 5.3))))
    assert scores_of(bundle, other_sensor, 30).error.mean() < 0.15


def test_canteen_with_and_without_an_access_point_and_some_gain(takes_of):
    bundle, take = bundle_of(takes_of("canteen", "survey"), magnetic, scans), takes_of("canteen", "test")[0]
    error = scores_of(bundle, take, 30).error.mean()
    assert error < 0.1
    poorer = changed(take, Rssi, lambda r: replace(r, dbm=r.dbm - 6)[r.address != r.address[0]])
    assert scores_of(bundle, poorer, 30).error.mean() < 2 * error
