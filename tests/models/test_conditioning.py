import subprocess
import sys
from functools import partial

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from firmware_bridge.errors import UserError
from models.conditioning import Conditioner, Conditioning
from models.kernels.butterworth import Butterworth
from models.kernels.hampel import Hampel
from models.kernels.wavelet import WaveletShrinkage
from tests.models.kernels import twins
from tests.models.kernels.streams import noise, streams

FILTERS = {
    "hampel": partial(Hampel, window=9, threshold=2.0),
    "wavelet": partial(WaveletShrinkage, wavelet="db2", levels=3, threshold=2.0, noise_window=16),
    "butterworth": partial(Butterworth, order=5, cutoff=0.01),
    "moving": partial(Conditioner, Conditioning.for_window(4)),
    "standing": partial(Conditioner, Conditioning.for_window(201)),
}
every_filter = pytest.mark.parametrize("make", FILTERS.values(), ids=FILTERS)
every_window = pytest.mark.parametrize("packets", [3, 4, 8, 30, 100, 201])


@every_filter
@given(samples=streams(), sizes=st.lists(st.sampled_from([0, 1, 2, 10, 37]), max_size=20))
def test_chunking_changes_no_bit(make, samples, sizes):
    process = make(samples.shape[1])
    chunked = np.vstack([process(chunk) for chunk in np.split(samples, np.cumsum(sizes, dtype=int))])
    assert (chunked.shape, chunked.dtype) == (samples.shape, np.float32)
    assert chunked.tobytes() == make(samples.shape[1])(samples).tobytes()


@every_filter
@given(samples=streams())
def test_there_is_no_start_up_transient(make, samples):
    np.testing.assert_array_equal(make(samples.shape[1])(samples)[0], samples[0])
    constant = np.repeat(samples[:1], 500, axis=0)
    np.testing.assert_array_equal(make(samples.shape[1])(constant), constant)


@every_filter
def test_input_is_left_alone_and_may_have_any_layout(make):
    samples = noise(50, 3)
    output = make(3)(samples)
    np.testing.assert_array_equal(samples, noise(50, 3))
    np.testing.assert_array_equal(make(3)(np.asfortranarray(samples, np.float64)), output)


@every_filter
@pytest.mark.parametrize(
    "bad", [np.ones((2, 4)), np.ones(3), [[1, np.nan, 1]], [[1, np.inf, 1]], np.ones((1, 3), complex)]
)
def test_bad_samples_are_refused_and_leave_no_trace(make, bad):
    process = make(3)
    with pytest.raises(ValueError, match="samples"):
        process(bad)
    np.testing.assert_array_equal(process(noise(20, 3)), make(3)(noise(20, 3)))


@every_window
def test_the_chain_matches_its_twin_fed_in_chunks(packets):
    settings, samples = Conditioning.for_window(packets), noise(300, 5) ** 3
    twin = twins.Conditioner(settings, 5)
    expected = np.vstack([twin(chunk) for chunk in np.split(samples, 30)])
    np.testing.assert_allclose(Conditioner(settings, 5)(samples), expected, atol=1e-5)


@every_window
def test_a_ramp_lags_by_the_stated_delay_which_is_that_of_a_mean(packets):
    settings, ramp = Conditioning.for_window(packets), np.arange(2000.0)[:, None]
    lag = (ramp - Conditioner(settings, 1)(ramp))[-1, 0]
    assert lag == pytest.approx(settings.delay_packets, abs=0.01)
    assert lag == pytest.approx(max((packets - 1) / 2, 1.5), abs=0.01)


@every_window
def test_noise_falls_about_as_in_a_mean(packets):
    output = Conditioner(Conditioning.for_window(packets), 200)(noise(1000, 200))
    assert output[500:].std() * np.sqrt(packets) == pytest.approx(1.15, abs=0.35)


def test_a_take_shorter_than_the_window_is_still_averaged():
    output = Conditioner(Conditioning.for_window(201), 500)(noise(60, 500))
    assert output[-1].std() < 0.25


@every_window
def test_settings_survive_json(packets):
    settings = Conditioning.for_window(packets)
    assert msgspec.json.decode(msgspec.json.encode(settings), type=Conditioning) == settings


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        ("hampel_window", 200, "odd"),
        ("hampel_window", 10**9 + 1, "Hampel window"),
        ("hampel_threshold", -1.0, "Hampel threshold"),
        ("wavelet", "morl", "orthogonal"),
        ("wavelet_levels", 40, "levels"),
        ("wavelet_threshold", 0.0, "wavelet threshold"),
        ("noise_window", 0, "noise window"),
        ("noise_window", 10**18, "noise window"),
        ("butterworth_order", 0, "order"),
        ("cutoff", 1.0, "Nyquist"),
    ],
)
def test_bad_settings_are_refused_on_loading(field, value, cause):
    stored = msgspec.to_builtins(Conditioning.for_window(9)) | {field: value}
    with pytest.raises(UserError, match=cause):
        msgspec.convert(stored, Conditioning)


def test_filtering_does_not_import_scipy_signal():
    program = (
        "import sys; from models.conditioning import *;"
        "Conditioner(Conditioning.for_window(9), 1)([[1.0]]); sys.exit('scipy.signal' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
