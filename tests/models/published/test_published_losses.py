import math

import numpy as np
import pytest

from models.network import Network
from models.training.export import export
from models.training.framework import keras, tf
from models.training.published import awfloc, dfloc, djmdan, losses
from models.training.published.calibration import error_memory_s
from models.training.published.layers import aff, convolve, gated_sum, layer_norm, ms_cam, self_attention
from models.training.published.loop import Batch, deal_visits
from models.training.published.spectral import with_spectral_convolutions


def rows(*values):
    return tf.constant(values, tf.float32)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def model_of(block, *shapes):
    keras.utils.set_random_seed(0)
    inputs = [keras.Input(shape) for shape in shapes]
    return keras.Model(inputs if len(inputs) > 1 else inputs[0], block(*inputs))


def test_the_ramp_starts_at_zero():
    assert losses.ramp(rows(0, 0.1, 1)).numpy() == pytest.approx([0, math.tanh(0.5), math.tanh(5)], abs=1e-6)


def test_linear_time_mmd_by_hand():
    # Squared distances are 0 within a side and 4 across, so their mean is 2.
    across = np.mean([math.exp(-2 / width) for width in losses.BANDWIDTHS])
    assert float(losses.linear_time_mmd(rows([0], [0]), rows([2], [2]))) == pytest.approx(
        2 - 2 * across, 1e-4
    )


def test_linear_time_mmd_is_unbiased():
    assert abs(losses.linear_time_mmd(noise(4000, 3), noise(4000, 3, seed=1))) < 0.02
    assert losses.linear_time_mmd(noise(4000, 3), noise(4000, 3, seed=1) + 1) > 0.1


def test_disagreement_is_the_mean_distance_between_regressors():
    assert float(losses.disagreement([rows([0, 0]), rows([3, 0]), rows([0, 4])])) == pytest.approx(4)
    assert losses.disagreement([rows([1, 2])]) == 0


def test_the_mixed_kernel_by_hand():
    same, opposite = (1 + 2.25 + 1 + 1) / 4, (-1 + 0.25 + math.exp(-2) + math.exp(-math.sqrt(2))) / 4
    expected = [[same, opposite], [opposite, same]]
    np.testing.assert_allclose(losses.mixed_kernel(rows([3], [7])), expected, atol=1e-3)


def test_mmd_with_a_linear_kernel_is_the_distance_between_means():
    x = rows([0], [2], [3], [4], [5])
    assert float(losses.mmd(x @ tf.transpose(x), sources=2)) == pytest.approx(9)


def test_local_mmd_sees_swapped_classes_that_mmd_cannot():
    x = rows([0], [4], [4], [0])
    kernel, classes = x @ tf.transpose(x), rows(0, 1)
    assert losses.mmd(kernel, sources=2) == 0
    assert float(losses.local_mmd(kernel, classes, rows([1, 0, 0], [0, 1, 0]))) == pytest.approx(16, 1e-4)
    # Soft labels put the target's classes at 1 and 3.
    soft = rows([0.25, 0.75, 0], [0.75, 0.25, 0])
    assert float(losses.local_mmd(kernel, classes, soft)) == pytest.approx(1, 1e-4)
    assert losses.local_mmd(kernel, classes, rows([0, 0, 1], [0, 0, 1])) == 0


def test_coral_by_hand():
    assert float(losses.coral(rows([0], [2]), rows([10], [14]))) == pytest.approx((8 - 2) ** 2 / 4)


def test_dfloc_judges_each_regressor_on_its_own_source_and_aligns_them_on_the_target():
    labels, first, second = rows(*[[0, 0]] * 4), [[1, 0]] * 2 + [[9, 9]] * 2, [[9, 9]] * 2 + [[0, 2]] * 2

    def loss(first, second, progress):
        coordinates = [rows(*first), rows(*second)]
        outputs = {"coordinates": coordinates, "features": [0 * x for x in coordinates]}
        return float(dfloc.loss(outputs, Batch([], labels, None, progress)))

    assert loss(first, second, 1.0) == 1 + 4
    first, second = first + first[:2], second + second[2:]
    assert loss(first, second, 0.0) == 1 + 4
    assert loss(first, second, 1.0) == pytest.approx(5 + dfloc.DISAGREEMENT_WEIGHT * math.sqrt(5), 1e-3)


def test_djmdan_adds_the_local_term_to_dan():
    outputs = {"hidden": [rows([0], [4], [4], [0])], "logits": rows([1, 0], [0, 1], [9, 0], [0, 9])}
    loss = {
        name: float(djmdan.loss(name, outputs, Batch([], rows(0, 1), None, 1.0)))
        for name in ("none", "dan", "djmdan")
    }
    assert loss["none"] == pytest.approx(math.log(1 + 1 / math.e)) == pytest.approx(loss["dan"], abs=1e-5)
    assert loss["djmdan"] > loss["dan"] + 2


def test_djmdan_has_the_layers_of_its_table_and_pads_short_inputs():
    network = djmdan.recipe(5, "none", [keras.Input((1, 30, 1))]).network
    shapes = [weights.shape for weights in network.get_weights()[::2]]
    assert shapes == [(5, 1, 8), (5, 8, 16), (5, 16, 32), (32, 512), (512, 256), (256, 128), (128, 5)]


def test_ms_cam_sees_the_whole_image():
    attend, image = model_of(ms_cam, (3, 4, 16)), noise(1, 3, 4, 16)
    before = attend(image).numpy()
    image[0, 2, 3] += 10
    assert before.shape == image.shape and 0 < before.min() < before.max() < 1
    assert np.abs(attend(image).numpy() - before)[0, 0, 0].max() > 1e-3


def test_aff_weighs_its_inputs_by_ms_cam_of_their_sum():
    x, y, shape = noise(2, 3, 4, 8), noise(2, 3, 4, 8, seed=1), (3, 4, 8)
    share = model_of(ms_cam, shape)(x + y).numpy()
    np.testing.assert_allclose(model_of(aff, shape, shape)([x, y]), share * x + (1 - share) * y, atol=1e-5)


def test_layer_norm_is_the_usual_one_in_int8_too():
    x, model = 3 * noise(50, 128) + 2, model_of(layer_norm, (128,))
    expected = (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)
    np.testing.assert_allclose(model(x), expected, atol=1e-4)
    np.testing.assert_allclose(Network(export(model, [x]))(x[0]), expected[0], atol=0.12)


@pytest.mark.parametrize(("width", "kernel"), [(30, (7, 7)), (31, (6, 8))])
def test_a_spectral_convolution_is_the_same_function(width, kernel):
    x = noise(8, 90, width, 16)
    model = model_of(lambda image: convolve(image, 12, kernel), x.shape[1:])
    model.set_weights([model.get_weights()[0], *np.abs(noise(4, 12, seed=1)) + 0.5])
    spectral = with_spectral_convolutions(model)
    assert spectral.count_params() == 0  # the direct kernel is gone
    np.testing.assert_allclose(spectral(x), model(x), atol=1e-4)
    assert np.abs(Network(export(spectral, [x]))(x[0]) - model(x)[0]).mean() < 0.03 * np.std(model(x))


def test_small_images_keep_their_convolutions():
    network = dfloc.recipe(dfloc.Options(), 1, [keras.Input((3, 30, 9)) for _ in range(2)]).network
    assert with_spectral_convolutions(network) is network


def test_self_attention_matches_keras():
    ours, theirs, x = (
        model_of(lambda x: self_attention(x, 2), (5, 8)),
        keras.layers.MultiHeadAttention(2, 4),
        noise(1, 5, 8),
    )
    theirs(x, x)
    dense = sorted(
        (layer for layer in ours.layers if layer.weights),
        key=lambda layer: int(f"{layer.name}_0".split("_")[1]),
    )
    weights = [array for layer in dense for array in layer.get_weights()]
    theirs.set_weights([own.reshape(their.shape) for own, their in zip(weights, theirs.weights, strict=True)])
    np.testing.assert_allclose(ours(x), theirs(x, x), atol=1e-5)


def test_a_gate_reads_raw_features_and_weighs_projected_ones():
    model = model_of(lambda a, b: gated_sum([a, b], [10 * a, 100 * b]), (1,), (1,))
    model.set_weights([np.array([[math.log(3), 0], [0, 0]])])
    assert float(model([rows([1]), rows([2])])[0, 0]) == pytest.approx(0.75 * 10 + 0.25 * 200)


def test_a_quarter_turn_of_the_robot_changes_no_axis_feature():
    order, pairs = model_of(awfloc.order_by_heading, (2, 6)), noise(3, 2, 6)
    (x, y, compass), (turned_x, turned_y, turned_compass) = order(pairs), order(pairs[:, ::-1])
    np.testing.assert_allclose([x, y], [turned_x, turned_y], atol=1e-5)
    np.testing.assert_allclose(compass, -turned_compass, atol=1e-5)
    assert np.abs(x - y).max() > 0.01


def test_neighbouring_visits_form_a_source():
    def deal(visits):
        return [source.tolist() for source in deal_visits(np.arange(len(visits)), np.array(visits), 3)]

    assert deal([0, 0, 1, 2, 3, 4, 5]) == [[0, 1, 2], [3, 4], [5, 6]]
    assert deal([3, 7]) == [[0], [0], [1]]


@pytest.mark.parametrize(("lasts", "expected_s"), [(2, 0.2), (10, 1.0)])
def test_the_memory_of_errors_is_how_long_they_last(lasts, expected_s):
    errors = np.repeat(noise(6000 // lasts, 2), lasts, axis=0)
    assert error_memory_s(errors, np.zeros(6000), np.arange(6000) / 10) == pytest.approx(expected_s, rel=0.2)
