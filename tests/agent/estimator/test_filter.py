"""The particle filter against posteriors that are computed exactly, on a fine grid."""

import math
from dataclasses import replace

import numpy as np
import pytest

from agent.estimator.constants import OUTLIER, UNSURVEYED
from agent.estimator.estimate import estimate
from agent.estimator.filter import ParticleFilter
from agent.estimator.motion import Carried
from agent.estimator.pool import Observation
from firmware_bridge.readings import Mount
from models.motion import MotionModel
from models.senses.sense import ALIEN, Sense
from models.senses.shapes import CellShares, Spread
from tests.support.tag import TagSense
from tests.support.tagged import bundle, tag_model

SITE = bundle().site
STEP_M = 0.1
NODES = np.pad(np.mgrid[-3:23:STEP_M, -3:23:STEP_M].reshape(2, -1).T + 0.013, ((0, 0), (0, 1)))
PRIOR = SITE.density(NODES) / SITE.density(NODES).sum()
CELLS = np.array([[5.0, 5.0, 1.0], [15.0, 12.0, np.nan]])
MEASUREMENTS = {
    "a spread": Spread(np.array([8.0, 11.0]), 0.5, SITE),
    "a spread at the edge": Spread(np.array([0.0, 21.0]), 1.0, SITE),
    "an unfamiliar spread": Spread(np.array([8.0, 11.0]), 0.5, SITE, novelty=1.5),
    "cells": CellShares(CELLS, np.array([0.7, 0.2]), 0.4, SITE),
}


class Trusted(Spread):
    most_odds = math.inf


def exact(updates):
    """The weight of each node, and that of "somewhere unsurveyed". The sense has failed for all, or none."""
    likelihood = np.prod(
        [(np.exp(m.log_likelihood(NODES, NODES[:, :0], e)) + OUTLIER) ** e for m, e in updates], axis=0
    )
    weight = (1 - UNSURVEYED) * PRIOR * (Sense.failure.prior + (1 - Sense.failure.prior) * likelihood)
    return weight / (weight.sum() + UNSURVEYED), UNSURVEYED / (weight.sum() + UNSURVEYED)


def filtered(updates):
    particle_filter = ParticleFilter(MotionModel(), SITE, [TagSense(tag_model(), SITE)])
    for measurement, exponent in updates:
        if before := estimate(particle_filter.belief, SITE):
            particle_filter.resample(before)
        particle_filter.update(Observation(0, measurement, exponent, 0.0, 0.0), None, 0.0)
    return particle_filter


def assert_is_exact(updates):
    belief, (weight, unsurveyed) = filtered(updates).belief, exact(updates)
    assert belief.weight.sum() + belief.anywhere + belief.unsurveyed == pytest.approx(1)
    assert belief.unsurveyed == pytest.approx(unsurveyed, rel=0.1)
    found = estimate(belief, SITE)
    distance, of_particles = (
        np.hypot(p[:, 0] - found.x, p[:, 1] - found.y) for p in (NODES, belief.particles)
    )
    for radius in (0.5, 1, 2, 4, 8):
        within = belief.weight @ (of_particles < radius) + belief.anywhere * PRIOR @ (distance < radius)
        assert within == pytest.approx(weight @ (distance < radius), abs=0.03)
    assert found.radius95 == pytest.approx(
        np.quantile(distance, 0.95, weights=weight, method="inverted_cdf"), rel=0.1
    )


@pytest.mark.parametrize("exponent", [0.25, 1.0])
@pytest.mark.parametrize("name", MEASUREMENTS)
def test_the_first_update_is_exact(name, exponent):
    assert_is_exact([(MEASUREMENTS[name], exponent)])


@pytest.mark.parametrize("exponent", [0.25, 1.0])
def test_several_updates_in_a_row_are_exact(exponent):
    positions = np.random.default_rng(0).normal((8, 11), 0.5, (5, 2))
    assert_is_exact([(Trusted(position, 0.6, SITE), exponent) for position in positions])


def test_a_second_update_decides_between_two_places_exactly():
    assert_is_exact([(MEASUREMENTS["cells"], 1.0), (Trusted(CELLS[1, :2], 1.5, SITE), 1.0)])


def test_a_track_that_keeps_fitting_does_not_make_alien_readings_familiar():
    alien = replace(MEASUREMENTS["a spread"], novelty=0.9 * ALIEN)
    assert filtered([(alien, 1.0)] * 8).belief.unsurveyed > 0.9


def test_an_update_without_weight_changes_nothing():
    belief = filtered([(MEASUREMENTS["a spread"], 0.0)]).belief
    assert (len(belief), belief.unsurveyed) == (0, UNSURVEYED)


def test_a_measurement_that_lies_off_the_site_bears_no_particle():
    belief = filtered([(Spread(np.array([500.0, 0]), 0.1, SITE), 1.0)]).belief
    assert len(belief) == 0 and belief.unsurveyed > 0.8


def test_newcomers_are_bodies_that_carry_the_sensor_at_its_mount():
    measurement = CellShares(CELLS[:1], np.ones(1), 0.01, SITE, mount=Mount(x=0.5))
    x, y, heading = filtered([(measurement, 1.0)]).belief.particles[:, :3].T
    assert np.abs(x + 1j * y + 0.5 * np.exp(1j * heading) - (5 + 5j)).max() < 0.1


def test_the_odds_of_being_elsewhere_change_alike_in_one_step_and_in_many():
    found = []
    for steps in (1, 100):
        particle_filter = filtered([])
        particle_filter.hint([Spread(np.array([10.0, 10]), 0.1, SITE)], None)
        for _ in range(steps):
            particle_filter.predict(Carried(MotionModel(), 5 / steps, None))
        found.append((particle_filter.belief.anywhere, particle_filter.belief.unsurveyed))
    assert found[0] == pytest.approx(found[1], abs=0.002)
