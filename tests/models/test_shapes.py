"""The shapes of likelihoods, and that every measurement draws its proposals with the density it states."""

import numpy as np
import pytest

from firmware_bridge.readings import Mount
from models.senses.camera.model import Geometry
from models.senses.camera.sightings import Sighting, ViewMeasurement
from models.senses.camera.views import Matches
from models.senses.magnetic import field_map
from models.senses.magnetic.sense import FieldMeasurement
from models.senses.radio.radio_map import Heard, RadioMap, RadioMeasurement, RadioSettings
from models.senses.sense import UNFAMILIAR, SenseModel
from models.senses.shapes import CellShares, RouteShares, Spread
from models.site.grid import Grid
from tests.support.tagged import bundle

SITE = bundle().site
CELLS = np.array([[5.0, 5.0, 1.0], [15.0, 15.0, np.nan]])
GRID = Grid(np.argwhere(np.ones((21, 21))), 1.0)


def likelihood(measurement, poses):
    return np.exp(measurement.log_likelihood(poses, poses[:, :0], 1.0))


def test_a_spread_is_a_ratio_against_anywhere_and_proposes_its_own_shape():
    rng, spread = np.random.default_rng(0), Spread(np.array([10.0, 10.0]), 0.8, SITE, UNFAMILIAR)
    assert likelihood(spread, SITE.draw(200_000, rng)).mean() == pytest.approx(1, abs=0.05)
    distance = np.linalg.norm(spread.propose(20_000, rng)[:, :2] - 10, axis=1)
    assert np.quantile(distance, 0.95) == pytest.approx(0.8 * Spread.RADIUS95_PER_SCALE, rel=0.05)


def test_cells_agree_with_gaussian_bumps():
    shares = CellShares(CELLS, np.array([0.6, 0.3]), 0.1, SITE, novelty=UNFAMILIAR)
    poses = np.column_stack([np.linspace(4.5, 5.5, 101), np.full((101, 2), 5)])
    expected = 0.6 * SITE.area * np.exp(-((poses[:, 0] - 5) ** 2) / 0.02) / (0.02 * np.pi) + 0.1
    np.testing.assert_allclose(likelihood(shares, poses), expected, atol=0.02 * expected.max())
    assert likelihood(shares, np.array([[10.0, 10, 0]])) == pytest.approx(0.1)


def test_cells_are_proposed_in_proportion_and_the_rest_anywhere():
    poses = CellShares(CELLS, np.array([0.6, 0.3]), 0.01, SITE).propose(1000, np.random.default_rng(0))
    assert [(np.abs(poses[:, :2] - cell[:2]) < 0.05).all(axis=1).sum() for cell in CELLS] == [600, 300]
    assert (poses[:, 2] == 1).sum() == 300


def test_certainty_about_one_cell_leaves_every_logarithm_finite():
    shares = CellShares(CELLS, np.array([1.0, 0.0]), 0.01, SITE)
    assert -np.inf < shares.log_likelihood(np.zeros((1, 3)), np.empty((1, 0)), 1.0) < -10


def of_the_field(uses_heading):
    x, y = np.vstack([GRID.positions, [10, 10]]).T
    table = np.column_stack([20 + x / 2, y - 10, y - 50, 1 + 0 * x, 1 + 0 * x])
    settings = {"has_headings": True, "noise_ut": 0.3, "rate_hz": 10, "usual_speed": 1, "persistence_m": 1}
    model = SenseModel("magnetic", settings, field_map.as_arrays(GRID, table, np.ones(len(GRID), bool)))
    return FieldMeasurement(
        np.array([15.0, 20, -42]), field_map.FieldMap(model), None, np.ones(2), uses_heading=uses_heading
    )


def of_the_radio():
    quantity, node = np.argwhere(np.ones((2, len(GRID)))).T
    entries = quantity, node, np.full(len(node), 0.9), 20 + 2 * GRID.positions[node, quantity]
    radio_map = RadioMap(RadioMap.as_arrays(GRID, entries, np.full(2, 4.0), np.ones(2, bool)))
    settings = RadioSettings(window_s=1, period_s=1, persistence_m=1, noise_db=2)
    heard = Heard(np.arange(2), np.array([30.0, 45]), np.ones(2))
    return RadioMeasurement(radio_map, settings, heard, np.full(len(GRID), 1 / len(GRID)))


def of_two_cameras():
    geometry = Geometry(sharpness=30, reach_m=0.7, column_rad=0.15, nearness=0.33, aim_rad=0.2)
    matches = Matches(np.array([[6.0, 6, 1], [12, 9, -2]]), np.array([0.5, 0.48]), np.array([1.0, -2]))
    return ViewMeasurement(
        [Sighting(matches, geometry, m) for m in (Mount(0.4, 0, 0), Mount(0, 0.3, 2))], 400
    )


MEASUREMENTS = {
    "a spread": lambda: Spread(np.array([8.0, 11]), 1.0, SITE),
    "cells": lambda: CellShares(CELLS, np.array([0.6, 0.2]), 0.8, SITE),
    "cells and a spread": lambda: CellShares(
        CELLS, np.array([0.3, 0.2]), 0.8, SITE, Spread(CELLS[0, :2], 2, SITE)
    ),
    "routes": lambda: RouteShares(CELLS, np.array([0.5, 0.1]), 0.8, SITE, cell_count=50, odds=3.0),
    "the field's strengths": lambda: of_the_field(False),
    "the field's vector": lambda: of_the_field(True),
    "radio": of_the_radio,
    "cameras": of_two_cameras,
}


@pytest.mark.parametrize("name", MEASUREMENTS)
def test_proposals_have_the_density_that_is_stated(name):
    measurement = MEASUREMENTS[name]()
    drawn = measurement.propose(100_000, np.random.default_rng(0))
    turns = 36 if measurement.uses_heading else 1
    drawn[:, 2] = drawn[:, 2] % (2 * np.pi) if measurement.uses_heading else 0
    nodes = (np.argwhere(np.ones((100, 100, turns))) + 0.5) * (0.25, 0.25, 2 * np.pi / turns) - (2.5, 2.5, 0)
    bins = {"bins": (25, 25, min(turns, 6)), "range": [(-2.5, 22.5), (-2.5, 22.5), (0, 2 * np.pi)]}
    stated = np.histogramdd(nodes, weights=measurement.proposal_density(nodes) * 0.25**2 / turns, **bins)[0]
    assert stated.sum() == pytest.approx(1, abs=0.02)
    assert np.abs(np.histogramdd(drawn, **bins)[0] / len(drawn) - stated).sum() / 2 < 0.04
