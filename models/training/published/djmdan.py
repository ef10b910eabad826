"""DJMDAN: "Transfer Learning for Indoor Localization Algorithm Based on Deep Domain Adaptation"."""

from functools import partial
from typing import Literal

import msgspec
import numpy as np

from firmware_bridge.readings import Csi
from models.recording import Recording
from models.senses.published.answers import Classes
from models.senses.published.sense import Sensors
from models.senses.sense import SenseModel
from models.training.cells import assign_cells, group_means
from models.training.framework import keras, tf
from models.training.job import Job
from models.training.methods import Method
from models.training.published.fitting import Design, fit_design
from models.training.published.inputs import csi_images, takes_with
from models.training.published.layers import Tensor, layers
from models.training.published.loop import Batch, Recipe
from models.training.published.losses import coral, cross_entropy, local_mmd, mixed_kernel, mmd, ramp
from models.training.published.options import Epochs, read_options

CONVOLUTIONS = ((8, 2), (16, 2), (32, 1))  # filters and stride
KERNEL, MIN_INPUTS, UNITS = 5, 69, (512, 256, 128)
BATCH, RATE = 128, 0.001
KERNEL_GAIN = (
    10.0  # the kernels see rows of unit size, which leaves their distances small beside the labels' loss
)
MOST_CLASSES, MIN_SPACING_M = 256, 0.02

Alignment = Literal["djmdan", "dan", "coral", "none"]


class Options(msgspec.Struct, frozen=True):
    epochs: Epochs = 16
    loss: Alignment = "djmdan"


def fit(recordings: list[Recording], job: Job) -> list[SenseModel]:
    options = read_options("djmdan", Options, job)
    takes = takes_with("djmdan", {Csi: "CSI"}, recordings)
    classes, adapts = reference_points(takes), bool(job.unlabelled) and options.loss != "none"
    build = partial(recipe, len(classes.points), options.loss if adapts else "none")
    design = Design("djmdan", Sensors(csi_images(takes, rows=1)), classes, build, options.epochs, adapts)
    return [fit_design(design, takes, job)]


def reference_points(recordings: list[Recording]) -> Classes:
    """The standing points; along routes, the finest cells of which there are not too many."""
    positions = np.concatenate([take.positions for take in recordings])
    poses, spacing_m = np.column_stack([positions, np.zeros(len(positions))]), MIN_SPACING_M
    while (cell := assign_cells(poses, spacing_m)).max() >= MOST_CLASSES:
        spacing_m *= max(1.1, np.sqrt(cell.max() / MOST_CLASSES).item())
    return Classes([(x, y) for x, y in group_means(positions, cell, cell.max() + 1).tolist()], spacing_m)


def recipe(classes: int, alignment: Alignment, inputs: list[Tensor]) -> Recipe:
    x = layers.Reshape((-1, 1))(layers.Permute((1, 3, 2))(inputs[0]))  # one antenna after another
    if x.shape[1] < MIN_INPUTS:
        x = layers.ZeroPadding1D((0, MIN_INPUTS - x.shape[1]))(x)
    for filters, stride in CONVOLUTIONS:
        x = layers.Conv1D(filters, KERNEL, stride, activation="relu", kernel_initializer="he_uniform")(x)
        x = layers.MaxPooling1D(KERNEL, 1)(x)
    x = layers.Flatten()(x)
    hidden = [x := layers.Dense(units, activation="relu")(x) for units in UNITS]
    logits = layers.Dense(classes)(x)
    return Recipe(
        network=keras.Model(inputs, logits),
        trained=keras.Model(inputs, {"hidden": hidden, "logits": logits}),
        loss=partial(loss, alignment),
        optimizer=keras.optimizers.Adam(RATE),
        batch=BATCH,
    )


def loss(alignment: Alignment, outputs: dict, batch: Batch) -> tf.Tensor:
    """Eq. 1, or the loss of one of the paper's baselines."""
    labelled, logits, distances = batch.labels.shape[0], outputs["logits"], []
    if alignment == "coral":
        distances = [coral(x[:labelled], x[labelled:]) for x in outputs["hidden"]]
    elif alignment != "none":
        kernels = [KERNEL_GAIN * mixed_kernel(x) for x in outputs["hidden"]]
        distances = [mmd(kernel, labelled) for kernel in kernels]
        if alignment == "djmdan":
            distances += [local_mmd(k, batch.labels, tf.nn.softmax(logits[labelled:])) for k in kernels]
    return cross_entropy(logits[:labelled], batch.labels) + ramp(batch.progress) * sum(distances)


METHOD = Method(fit, held_out_fits=1, adapts=True)
