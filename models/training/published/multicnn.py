"""Multi-CNN: "A Channel State Information and Geomagnetic Fused Fingerprint Localization Algorithm Based on
Multi-Input CNN"."""

from functools import partial

import msgspec
import numpy as np

from firmware_bridge.readings import Csi, Magnetic
from models.recording import Recording
from models.senses.published.sense import Sensors
from models.senses.sense import SenseModel
from models.training.framework import keras
from models.training.job import Job
from models.training.methods import Method
from models.training.published.fitting import Design, coordinate_of, fit_design
from models.training.published.inputs import csi_images, takes_with
from models.training.published.layers import Tensor, convolve, layers
from models.training.published.loop import Recipe
from models.training.published.losses import squared_error
from models.training.published.options import Epochs, read_options

CSI_ROWS = 2
CSI_FILTERS, FIELD_FILTERS, KERNEL = (16, 16, 16, 16), (8, 8, 16), 3
UNITS, DROPOUT = (256, 128, 64), 0.1
BATCH, RATE = 32, 0.002


class Options(msgspec.Struct, frozen=True):
    epochs: Epochs = 60
    branches: bool = True


def fit(recordings: list[Recording], job: Job) -> list[SenseModel]:
    options = read_options("multicnn", Options, job)
    takes = takes_with("multicnn", {Csi: "CSI", Magnetic: "magnetic field"}, recordings)
    rate_hz = np.median(
        [len(field) / max(np.ptp(field.t), 1e-3) for take in takes for field in take.of(Magnetic)]
    )
    sensors = Sensors(csi_images(takes, CSI_ROWS, prefer_5g=True), field_rate_hz=float(rate_hz))
    design = Design(
        "multicnn", sensors, coordinate_of(takes), partial(recipe, options.branches), options.epochs
    )
    return [fit_design(design, takes, job)]


def recipe(branches: bool, inputs: list[Tensor]) -> Recipe:
    if branches:
        x = layers.Concatenate()([_branch(inputs[0], CSI_FILTERS), _branch(inputs[1], FIELD_FILTERS)])
    else:
        x = _branch(_spliced(inputs), CSI_FILTERS)
    x = layers.Dropout(DROPOUT)(x)
    for units in UNITS:
        x = layers.Dense(units, activation="relu")(x)
    coordinates = layers.Dense(2)(x)
    return Recipe(
        network=keras.Model(inputs, coordinates),
        trained=keras.Model(inputs, {"coordinates": coordinates}),
        loss=lambda outputs, batch: squared_error(outputs["coordinates"], batch.labels),
        optimizer=keras.optimizers.Adam(RATE),
        batch=BATCH,
    )


def _branch(x: Tensor, filters: tuple[int, ...]) -> Tensor:
    for count in filters:
        x = convolve(x, count, KERNEL)
    return layers.Flatten()(layers.MaxPooling2D(2)(x))


def _spliced(inputs: list[Tensor]) -> Tensor:
    """The paper's single-input rival: both sensors in one image, as wide as the CSI's."""
    width = inputs[0].shape[2]
    amplitude = layers.Reshape((-1, 1))(layers.Permute((3, 1, 2))(inputs[0]))
    joined = layers.Concatenate(axis=1)([amplitude, layers.Reshape((-1, 1))(inputs[1])])
    return layers.Reshape((-1, width, 1))(layers.ZeroPadding1D((0, -joined.shape[1] % (2 * width)))(joined))


METHOD = Method(fit, held_out_fits=1)
