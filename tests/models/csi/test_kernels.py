"""The CSI sense's own kernels, against their plain twins."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from firmware_bridge.errors import UserError
from models.network import _to_int8
from models.senses.csi.cells import NEAREST_WEIGHT, Cells
from models.senses.csi.features import amplitude_and_power


@given(st.integers(1, 3), st.integers(1, 3), st.floats(-7, 4), st.integers(0, 99))
def test_amplitude_and_power(antennas, streams, log_gain, seed):
    shape = (5, 30, antennas, streams)
    h = (np.random.default_rng(seed).normal(size=(*shape, 2)) @ [1, 1j] * 10**log_gain).astype(np.complex64)
    power = np.abs(h.astype(complex)) ** 2
    amplitude = np.sqrt(power / power.mean(axis=(1, 2, 3), keepdims=True)).reshape(5, -1)
    expected = np.hstack([amplitude, 10 * np.log10(power.sum(axis=3).mean(axis=1))])
    np.testing.assert_allclose(amplitude_and_power(h), expected, rtol=1e-5, atol=1e-5)


@given(st.lists(st.integers(2, 5), min_size=1, max_size=6), st.sampled_from([(1.0, 0.5), (0.0, 2.0)]))
def test_misfit(rows_per_cell, weights):
    rng, starts = np.random.default_rng(0), np.cumsum([0, *rows_per_cell])
    looks, query = (
        rng.integers(-128, 128, (starts[-1], 2, 32), np.int8),
        rng.integers(-128, 128, (2, 32), np.int8),
    )
    distance = (1 + ((looks.astype(float) - query) ** 2).sum(axis=2)) @ weights
    expected = [own[0] + NEAREST_WEIGHT * own[1:].min() for own in np.split(distance, starts[1:-1])]
    cells = Cells(np.zeros((len(rows_per_cell), 3)), starts, looks)
    misfit = cells.misfit(np.arange(len(expected)), query, np.array(weights))
    np.testing.assert_allclose(misfit, expected, rtol=1e-5)


@pytest.mark.parametrize("starts", [[0, 2, 9], [0, 1, 4], [-2, 2, 4], [0, 4]])
def test_a_table_that_would_be_read_out_of_bounds_is_refused(starts):
    with pytest.raises(UserError, match="inconsistent"):
        Cells(np.zeros((2, 3)), np.array(starts), np.zeros((4, 1, 32), np.int8))


@given(st.floats(0.1, 300), st.integers(-128, 127))
def test_quantising(gain, zero):
    values = np.random.default_rng(0).normal(size=200).astype(np.float32)
    expected = (np.rint(values * np.float32(gain)) + zero).clip(-128, 127)
    np.testing.assert_array_equal(_to_int8(values, gain, zero), expected)
