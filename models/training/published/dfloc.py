"""DF-Loc: "Robust Indoor Localization in Dynamic Environments: A Multi-source Unsupervised Domain Adaptation
Framework"."""

from functools import partial
from typing import Annotated, Literal

import msgspec
from msgspec.structs import replace

from firmware_bridge.readings import Csi
from models.recording import Recording
from models.senses.published.sense import Sensors
from models.senses.sense import SenseModel
from models.training.framework import keras, tf
from models.training.job import Job
from models.training.methods import Method
from models.training.published.fitting import Design, coordinate_of, fit_design
from models.training.published.inputs import MOST_PACKETS, csi_images, takes_with
from models.training.published.layers import Tensor, aff, convolve, layers, ms_cam
from models.training.published.loop import Batch, Recipe
from models.training.published.losses import disagreement, linear_time_mmd, ramp, squared_error
from models.training.published.options import Epochs, read_options

FILTERS, REDUCED_FILTERS, KERNELS = 32, 16, (3, 7)
FEATURES, REGRESSOR_UNITS = 128, 64
DROPOUT, L2 = 0.1, 1e-4
BATCH, RATE, PATIENCE = 40, 0.002, 10
MMD_WEIGHT, DISAGREEMENT_WEIGHT = 0.3, 0.3  # λ and ρ

Packets = Annotated[int, msgspec.Meta(ge=1, le=MOST_PACKETS)]


class Options(msgspec.Struct, frozen=True):
    epochs: Epochs = 24
    conditioning: bool = True
    attention: bool = True
    sources: Annotated[int, msgspec.Meta(ge=1, le=8)] = 3
    optimizer: Literal["adam", "sgd"] = "adam"
    rows: Packets = 3
    packets: Packets | None = None


def fit(recordings: list[Recording], job: Job) -> list[SenseModel]:
    options, takes = read_options("dfloc", Options, job), takes_with("dfloc", {Csi: "CSI"}, recordings)
    return [fit_design(design(takes, options, adapts=bool(job.unlabelled)), takes, job)]


def design(takes: list[Recording], options: Options, adapts: bool) -> Design:
    images = csi_images(takes, options.rows, conditioned=options.conditioning, packets=options.packets)
    sources = min(options.sources, len({take.visit for take in takes}))
    sensors, build = Sensors(replace(images, with_phase=True)), partial(recipe, options, sources)
    return Design("dfloc", sensors, coordinate_of(takes), build, options.epochs, adapts)


def recipe(options: Options, sources: int, inputs: list[Tensor]) -> Recipe:
    amplitude, phase = (multi_scale_block(image, options.attention) for image in inputs)
    common = aff(amplitude, phase) if options.attention else amplitude + phase
    common = layers.AveragePooling2D((common.shape[1], 1))(common)
    features = [_extractor(common) for _ in range(sources)]
    hidden = [_dense(layers.Dropout(DROPOUT)(x), REGRESSOR_UNITS) for x in features]
    coordinates = [layers.Dense(2)(x) for x in hidden]
    return Recipe(
        network=keras.Model(inputs, layers.Average()(coordinates) if sources > 1 else coordinates[0]),
        trained=keras.Model(inputs, {"features": features, "coordinates": coordinates}),
        loss=loss,
        optimizer=keras.optimizers.Adam(RATE)
        if options.optimizer == "adam"
        else keras.optimizers.SGD(RATE, 0.9),
        batch=2 * round(BATCH / sources / 2),  # the MMD takes pairs
        sources=sources,
        patience=PATIENCE,
    )


def multi_scale_block(image: Tensor, attention: bool) -> Tensor:
    reduced, rows = convolve(image, REDUCED_FILTERS, 1), image.shape[1]
    x = layers.Concatenate()([convolve(reduced, FILTERS // len(KERNELS), (min(k, rows), k)) for k in KERNELS])
    return x * ms_cam(x) if attention else x


def loss(outputs: dict, batch: Batch) -> tf.Tensor:
    """Eq. 27."""
    sources, labelled = len(outputs["features"]), batch.labels.shape[0]
    own = [slice(n * labelled // sources, (n + 1) * labelled // sources) for n in range(sources)]
    coordinates = outputs["coordinates"]
    prediction = sum(
        squared_error(x[rows], batch.labels[rows]) for x, rows in zip(coordinates, own, strict=True)
    )
    if coordinates[0].shape[0] == labelled:
        return prediction
    marginal, conditional = (
        sum(linear_time_mmd(x[rows], x[labelled:]) for x, rows in zip(layer, own, strict=True)) / sources
        for layer in (outputs["features"], coordinates)
    )
    between = disagreement([x[labelled:] for x in coordinates])
    return prediction + ramp(batch.progress) * (
        MMD_WEIGHT * (marginal + conditional) + DISAGREEMENT_WEIGHT * between
    )


def _extractor(common: Tensor) -> Tensor:
    narrowed = layers.Conv2D(FILTERS, (1, 3), (1, 2), padding="same", activation="relu")(common)
    return _dense(layers.Flatten()(narrowed), FEATURES)


def _dense(x: Tensor, units: int) -> Tensor:
    return layers.Dense(units, activation="relu", kernel_regularizer=keras.regularizers.L2(L2))(x)


METHOD = Method(fit, held_out_fits=1, adapts=True)
