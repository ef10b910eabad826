"""The radio map's compiled routines against their plain twins."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from models.senses.radio import exemplars as ex
from models.senses.radio import radio_map as rm
from models.senses.radio.links import LAG, POWER, link_levels, slow_features
from models.site.grid import Grid
from models.training.radio.exemplars import EMPTINESS, REACH, WIDTH, exemplar_arrays
from models.training.radio.windows import Windows
from models.training.smooth_map import matern_covariance

seeds = st.integers(0, 2**32)
GRID = Grid(np.argwhere(np.ones((3, 3))), 1.0)
QUANTITIES = 8


def scene(seed, count):
    """A map, its dense tables of (quantities, nodes and outside), and a window."""
    rng, shape = np.random.default_rng(seed), (QUANTITIES, len(GRID) + 1)
    chance = rng.integers(1, 256, shape) / 255 * (rng.random(shape) < 0.7)
    chance[:, -1], level = 0, rng.integers(2, 140, shape) * rm.STEP_DB
    quantity, node = chance.nonzero()
    entries = quantity, node, chance[quantity, node], level[quantity, node]
    arrays = rm.RadioMap.as_arrays(GRID, entries, rng.uniform(2, 8, QUANTITIES), rng.random(QUANTITIES) < 0.7)
    heard = rm.Heard(
        rng.permutation(QUANTITIES)[:count], rng.uniform(1, 70, count), rng.uniform(0.2, 1, count)
    )
    return rm.RadioMap(arrays), chance, level, heard


@given(seeds, st.integers(0, QUANTITIES), st.floats(-8, 8), st.floats(0, 25), st.floats(0.2, 1))
def test_the_maps_terms_equal_their_plain_twins(seed, count, gain, doubt, sensitivity):
    radio_map, chance, level, heard = scene(seed, count)
    share, db = np.zeros((2, QUANTITIES))
    share[heard.quantities], db[heard.quantities] = heard.share, heard.level_db
    is_strength = radio_map.is_strength
    counted = share * is_strength
    root = np.sqrt(max(counted.sum(), 1))
    of_heard = counted @ np.log(chance.clip(rm.LEAST_CHANCE, rm.MOST_CHANCE)) / root
    of_missed = sensitivity * (is_strength - counted) @ np.log1p(-chance.clip(0, rm.MOST_CHANCE)) / root

    of_level, most_db = [], rm.OUTLIER_SIGMAS * radio_map.spread_db + rm.GAIN_DB
    for chances, levels in zip(chance.T, level.T, strict=True):
        # The Mahalanobis distance, where all strengths share the error of the gain.
        kept = chances * share > 0
        excess = ((db - levels).clip(-most_db, most_db) - gain * is_strength)[kept]
        covariance = np.diag(radio_map.spread_db[kept] ** 2 / (chances * share)[kept])
        covariance += (doubt + rm.SHADOW_DB**2) * np.outer(is_strength[kept], is_strength[kept])
        squared = excess @ np.linalg.solve(covariance, excess)
        of_level.append(-np.log((squared + rm.PRIOR_MISFIT) / (chances @ share + 1)))

    ours, mapped = counted * db**2, is_strength[:, None] * chance * level**2
    cosine = ours @ mapped / (np.linalg.norm(ours) * np.linalg.norm(mapped, axis=0) + 1e-9)
    twin = np.column_stack([of_heard, of_missed, of_level, -np.log(1.001 - cosine)])
    found = rm.terms(radio_map.sums(heard), np.array([[gain, doubt, sensitivity]]))
    np.testing.assert_allclose(found[:, :4], twin, atol=2e-3)


@given(seeds, st.integers(0, QUANTITIES))
def test_the_likeness_equals_its_plain_twin(seed, count):
    rng, heard = np.random.default_rng(seed), scene(seed, count)[-1]
    levels = rng.uniform(1, 70, (4, QUANTITIES)) * (rng.random((4, QUANTITIES)) < 0.7)
    levels[:, 0], positions, length_m = 30, rng.uniform(0, 2, (4, 2)), 0.5
    windows = Windows(csr_array(levels), positions, *np.zeros((3, 4)))
    exemplars = ex.Exemplars(exemplar_arrays(windows, GRID, length_m), QUANTITIES, len(GRID))
    own = np.zeros(QUANTITIES)
    own[heard.quantities] = heard.share * heard.level_db**ex.POWER
    own, theirs = (v / np.sqrt(v.sum(axis=-1, keepdims=True) + 1e-12) for v in (own, levels**ex.POWER))
    distance = cdist(own[None], theirs, "braycurtis")[0]
    widths = cdist(positions, GRID.positions) / (WIDTH * length_m)
    kernel = np.exp(-(widths**2) / 2) * (widths <= REACH)
    density = (ex.NEAREST + distance) ** -ex.SHARPNESS @ kernel / (kernel.sum(axis=0) + EMPTINESS)
    twin = np.log(np.append(density, 0) + ex.UNLIKE)
    np.testing.assert_allclose(exemplars.likeness(*heard[:3]), twin, atol=0.05)


@given(seeds, st.floats(0.01, 1))
def test_a_step_for_the_receiver_equals_its_plain_twin(seed, exponent):
    radio_map, _, _, heard = scene(seed, 5)
    sums = radio_map.sums(heard).astype(float)
    memory = np.random.default_rng(seed).uniform((-5, 1, 0.3), (5, 25, 1), (len(sums), 3))
    (gain, doubt, sensitivity), weight = memory.T.copy(), sums[:, rm.GAIN_WEIGHT]
    rm._learn_receiver(sums, memory, 3.0, exponent)
    # The product of two normal distributions, by their precisions.
    told = exponent / (1 + 4 * rm.SHADOW_DB**2 * weight)
    precision = 1 / doubt + told * weight
    twin = [
        (gain / doubt + told * sums[:, rm.EXCESS]) / precision,
        1 / precision + (weight > 0) * exponent * (rm.GAIN_DB / 30) ** 2,
        sensitivity + 0.1 * exponent * (np.minimum(4 / (sums[:, rm.EXPECTED] + 1), 1) - sensitivity),
    ]
    np.testing.assert_allclose(memory.T, twin, atol=1e-9)


@given(seeds, st.integers(0, len(GRID) - 1))
def test_one_nodes_entries_are_those_of_the_dense_tables(seed, node):
    radio_map, chance, level, heard = scene(seed, 5)
    twin = np.array([chance, level * (chance > 0)])[:, heard.quantities, node]
    np.testing.assert_allclose(rm._at_node(*radio_map._entries, heard.quantities, node), twin)


def channels(seed, subcarriers=30):
    return (
        np.random.default_rng(seed).normal(size=(3, subcarriers, 2, 4)).astype(np.float32).view(np.complex64)
    )


@given(seeds, st.integers(4, 64), st.floats(-6, 3))
def test_slow_features_equal_their_plain_twin(seed, subcarriers, log_gain):
    h = channels(seed, subcarriers) * np.float32(10**log_gain)
    chains = h[..., 0].astype(complex)
    size = np.abs(chains)
    power = (size**2).mean(axis=1)
    spreads = [
        1 - np.minimum(np.abs((chains[:, LAG:] * chains[:, :-LAG].conj()).mean(axis=1)) / power, 1),
        ((size[:, LAG:] - size[:, :-LAG]) ** 2).sum(axis=1) / (subcarriers * power),
        size.var(axis=1) / power,
    ]
    twin = np.column_stack([power.sum(axis=1), *(spread.mean(axis=1) + 1e-3 for spread in spreads)])
    np.testing.assert_allclose(slow_features(h), 10 * np.log10(twin), atol=1e-3)


@given(seeds, st.floats(-3, 3), st.floats(-1, 1))
def test_slow_features_ignore_phase_and_timing_and_only_the_power_follows_the_gain(seed, phase, slope):
    h = channels(seed)
    other = (10 * h * np.exp(1j * (phase + slope * np.arange(30)))[:, None, None]).astype(np.complex64)
    assert slow_features(other) - slow_features(h) == pytest.approx(20 * np.eye(4)[[POWER] * 3], abs=1e-3)


def test_a_packet_of_zeros_has_finite_features():
    assert np.isfinite(slow_features(0 * channels(0))).all()


@given(seeds, st.integers(0, 5), st.integers(0, 30))
def test_a_links_levels_are_its_features_above_their_zeros(seed, packets, link):
    rng = np.random.default_rng(seed)
    t, db, zeros_db = rng.random(packets), rng.normal(0, 10, (packets, 4)), rng.normal(0, 10, 4)
    twin = t.repeat(4), np.tile(4 * link + np.arange(4), packets), np.maximum(db - zeros_db, 1).ravel()
    np.testing.assert_array_equal(link_levels(link, t, db, zeros_db), twin)


def test_entries_whose_nodes_do_not_ascend_are_refused():
    entries = np.array([0, 0]), np.array([2, 1]), np.ones(2), np.ones(2)
    with pytest.raises(ValueError, match="ascend"):
        rm.RadioMap.as_arrays(GRID, entries, np.ones(1), np.ones(1, bool))


@given(seeds)
def test_the_matern_covariance_equals_its_plain_twin(seed):
    rng, lengths_m = np.random.default_rng(seed), np.array([0.1, 2.0, 40.0])
    a, b, weights = rng.uniform(0, 30, (5, 2)), rng.uniform(0, 30, (7, 2)), rng.random(3)
    scaled = np.sqrt(3) * cdist(a, b)[..., None] / lengths_m
    twin = (1 + scaled) * np.exp(-scaled) @ weights
    np.testing.assert_allclose(matern_covariance(lengths_m, a, b, weights), twin, atol=1e-12)
