"""Rewrites a trained network's large convolutions into an equal form with fewer multiplications.

After a Fourier transform along the image's width, a kernel's columns become one complex factor for each
frequency, and only its rows remain to be convolved. That halves the time of DF-Loc's 7 × 7 kernels.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from models.training.framework import keras, tf
from models.training.published.layers import Tensor, layers

LEAST_SAVED = 5_000_000  # multiplications; fewer do not pay for the transposes and for two more roundings


def with_spectral_convolutions(network: keras.Model) -> keras.Model:
    """The same function, for inference. Only what `convolve` made, with its ReLU, is rewritten."""
    rewritten: dict[keras.Layer, Callable[[Tensor], Tensor]] = {}
    for convolution in filter(_gains, network.layers):
        norm = _after(network, convolution)
        relu = norm and _after(network, norm)
        if isinstance(norm, layers.BatchNormalization) and isinstance(relu, layers.ReLU):
            spectral = _spectral(*_folded(convolution, norm), *convolution.input.shape[1:3])
            rewritten |= {convolution: spectral, norm: layers.Identity(), relu: layers.Identity()}
    if not rewritten:
        return network

    def call(layer: keras.Layer, *inputs: Any, **options: Any) -> Tensor:
        return rewritten[layer](*inputs) if layer in rewritten else layer(*inputs, **options)

    return keras.models.clone_model(network, clone_function=lambda layer: layer, call_function=call)


def _gains(layer: keras.Layer) -> bool:
    if not isinstance(layer, layers.Conv2D) or layer.use_bias or layer.padding != "same":
        return False
    if {*layer.strides, *layer.dilation_rate, layer.groups} != {1}:
        return False
    (_, height, width, _), (rows, columns, channels, filters) = layer.input.shape, layer.kernel.shape
    parts = 2 * len(_frequencies(width, columns))
    direct = width * rows * columns * channels * filters
    spectral = parts * (rows * 2 * channels * filters + width * (channels + filters))
    return height * (direct - spectral) >= LEAST_SAVED


def _after(network: keras.Model, layer: keras.Layer) -> keras.Layer | None:
    return next((other for other in network.layers if other.input is layer.output), None)


def _folded(convolution: layers.Conv2D, norm: layers.BatchNormalization) -> tuple[np.ndarray, np.ndarray]:
    """The kernel and the bias of the two together."""
    gamma, beta, mean, variance = norm.get_weights()
    gain = gamma / np.sqrt(variance + norm.epsilon)
    return convolution.kernel.numpy() * gain, beta - mean * gain


def _frequencies(width: int, columns: int) -> np.ndarray:
    """Radians a column, enough that nothing wraps round. Half a bin up, so that each one is complex."""
    count = (width + columns // 2 + 1) // 2
    return np.pi * (np.arange(count) + 0.5) / count


def _spectral(kernel: np.ndarray, bias: np.ndarray, height: int, width: int) -> keras.Layer:
    rows, columns, channels, filters = kernel.shape
    omega = _frequencies(width, columns)
    # A spectrum holds each frequency's real and imaginary parts side by side.
    transform = np.exp(-1j * np.outer(np.arange(width), omega)).view(float)
    shifts = np.exp(1j * np.outer(np.arange(columns) - (columns - 1) // 2, omega))
    factors = np.einsum("rjco,jk->rcko", kernel, shifts)
    # Each frequency is one group of a grouped convolution, from parts × channels to parts × filters.
    product = np.array([[factors.real, factors.imag], [-factors.imag, factors.real]])
    grouped = np.einsum("pqrcko->rpckqo", product).reshape(rows, 1, 2 * channels, -1)
    bias_spectrum = np.outer(transform.sum(axis=0), bias).ravel()

    def convolve(x: tf.Tensor) -> tf.Tensor:
        x = tf.reshape(_along_width(x, transform), (-1, height, 1, 2 * len(omega) * channels))
        x = tf.nn.conv2d(x, grouped.astype(np.float32), 1, "SAME") + bias_spectrum.astype(np.float32)
        x = tf.reshape(x, (-1, height, 2 * len(omega), filters))
        return _along_width(x, transform.T / len(omega), tf.nn.relu)

    return layers.Lambda(convolve, output_shape=(height, width, filters))


def _along_width(x: tf.Tensor, matrix: np.ndarray, activation: Callable = tf.identity) -> tf.Tensor:
    x = tf.nn.conv2d(tf.transpose(x, (0, 3, 1, 2)), matrix[None, None].astype(np.float32), 1, "VALID")
    return tf.transpose(activation(x), (0, 2, 3, 1))
