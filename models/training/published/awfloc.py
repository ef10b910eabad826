"""AW-FLoc: "An Adaptive Weighted Fusion Localization Algorithm Based on CSI and Multidirectional Image"."""

import math
from dataclasses import replace
from functools import partial

import msgspec
import numpy as np

from firmware_bridge.errors import UserError
from firmware_bridge.readings import Csi, Images
from models.recording import Recording
from models.senses.camera.backbone import Backbone
from models.senses.published.answers import AxisBins
from models.senses.published.sense import Sensors
from models.senses.published.taps import Views
from models.senses.sense import SenseModel
from models.site.floors import Bounds
from models.training.camera.backbone import backbone
from models.training.framework import keras, tf
from models.training.job import Job
from models.training.methods import Method
from models.training.published.fitting import Design, fit_design
from models.training.published.inputs import csi_images, site_of, takes_with
from models.training.published.layers import Tensor, gated_sum, layer_norm, layers, ops, self_attention
from models.training.published.loop import Batch, Recipe
from models.training.published.losses import cross_entropy
from models.training.published.options import Epochs, read_options

TOKEN_WIDTH, HEADS, WIDTH, DROPOUT = 16, 2, 128, 0.3
BINS = 32  # along the site's longer side
BATCH, RATE = 64, 0.002
BRANCHES_FIRST = 0.2  # of the training
MAX_YAW_ERROR_RAD = math.radians(25)


class Options(msgspec.Struct, frozen=True):
    epochs: Epochs = 40
    gates: bool = True
    csi: bool = True
    texture: bool = True


def fit(recordings: list[Recording], job: Job) -> list[SenseModel]:
    options = read_options("awfloc", Options, job)
    takes = takes_with("awfloc", {Csi: "CSI", Images: "cameras"}, recordings)
    cameras = [frames for take in takes for frames in take.of(Images)]
    yaws = {frames.name: frames.mount.yaw for frames in cameras}
    pairs, network = opposite_pairs(yaws), backbone(takes, job)
    rate_hz = float(np.median([len(frames) / max(np.ptp(frames.t), 1e-3) for frames in cameras]))
    views = Views(
        pairs=pairs, rate_hz=rate_hz, channels=Backbone(network).shape[-1], by_texture=options.texture
    )
    sensors = Sensors(msgspec.structs.replace(csi_images(takes, rows=1), with_effective=True), views=views)
    bins = axis_bins(site_of(takes))
    build = partial(recipe, options, bins, yaws[pairs[0][0]])
    model = fit_design(Design("awfloc", sensors, bins, build, options.epochs), takes, job)
    return [replace(model, networks=model.networks | {"backbone": network})]


def opposite_pairs(yaws: dict[str, float]) -> list[tuple[str, str]]:
    names = sorted(yaws, key=lambda name: (yaws[name] + math.pi / 4) % math.tau)
    turns = np.diff([yaws[name] for name in names]) % math.tau
    if len(names) != 4 or np.abs(turns - math.pi / 2).max() > MAX_YAW_ERROR_RAD:
        found = ", ".join(f"{name or 'one'} at {math.degrees(yaws[name]):.0f}°" for name in names)
        raise UserError(
            f"awfloc needs four cameras a quarter turn apart, but the survey has {found}. "
            "Add the missing cameras, and give each its mount's yaw."
        )
    return [(names[0], names[2]), (names[1], names[3])]


def axis_bins(site: Bounds) -> AxisBins:
    bin_m = max(site.x1 - site.x0, site.y1 - site.y0, 0.01) / (BINS - 1)
    xs, ys = (
        np.arange(a, b + bin_m / 2, bin_m).tolist() for a, b in ((site.x0, site.x1), (site.y0, site.y1))
    )
    return AxisBins([(x, y) for x in xs for y in ys], bin_m, x_bins=len(xs))


def recipe(options: Options, bins: AxisBins, first_yaw: float, inputs: list[Tensor]) -> Recipe:
    amplitude, effective, pairs = inputs
    along_x, along_y, compass = order_by_heading(layers.Dropout(DROPOUT)(pairs))
    raw, projected = (
        [along_x, along_y],
        [layers.Dense(WIDTH, activation="relu")(x) for x in (along_x, along_y)],
    )
    branches = [ops.hstack(projected)]
    if options.csi:
        csi = mhsa_ec(amplitude, effective)
        raw.insert(1, csi)
        projected.insert(1, layer_norm(csi))
        branches.append(csi)
    counts = (bins.x_bins, len(bins.points) // bins.x_bins)
    fused = [gated_sum(raw, projected) if options.gates else layers.Add()(projected) for _ in counts]
    hidden = [layers.Dense(WIDTH, activation="relu")(x) for x in fused]
    logits = ops.hstack([layers.Dense(count)(x) for count, x in zip(counts, hidden, strict=True)])
    outputs = {
        "logits": logits,
        "branches": [layers.Dense(sum(counts))(x) for x in branches],
        "compass": compass,
    }
    return Recipe(
        network=keras.Model(inputs, logits),
        trained=keras.Model(inputs, outputs),
        loss=partial(loss, counts, first_yaw),
        optimizer=keras.optimizers.Adam(RATE),
        batch=BATCH,
    )


def order_by_heading(pairs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The features along the site's x and y, and the logit that the first pair of cameras is the one along x.

    Fusing a pair forgets which of its views was which, so that is all there is to know about the heading.
    """
    scores = layers.Dense(1, use_bias=False)(layers.Dense(WIDTH // 2, activation="relu")(pairs))
    first, second, compass = pairs[:, 0], pairs[:, 1], scores[:, 0] - scores[:, 1]
    swap = ops.sigmoid(compass) * (first - second)
    return second + swap, first - swap, compass


def mhsa_ec(amplitude: Tensor, effective: Tensor) -> Tensor:
    """Each subcarrier is a token. The dense layer after the attention knows which is which."""
    tokens = layers.Dense(TOKEN_WIDTH)(layers.Reshape(amplitude.shape[2:])(amplitude))
    attended = layers.Flatten()(tokens + self_attention(tokens, HEADS))
    return layers.Dense(WIDTH, activation="relu")(ops.hstack([layers.Dropout(DROPOUT)(attended), effective]))


def loss(counts: tuple[int, int], first_yaw: float, outputs: dict, batch: Batch) -> tf.Tensor:
    def of_axes(logits: tf.Tensor) -> tf.Tensor:
        x, y = tf.split(logits, counts, axis=1)
        return cross_entropy(x, batch.labels // counts[1]) + cross_entropy(y, batch.labels % counts[1])

    # A take without headings is taken to face along x, as the paper's cameras always do.
    facing = first_yaw + tf.where(tf.math.is_nan(batch.heading), 0.0, batch.heading)
    compass = tf.nn.sigmoid_cross_entropy_with_logits(tf.cos(facing) ** 2, outputs["compass"][:, 0])
    fused = tf.cast(batch.progress >= BRANCHES_FIRST, tf.float32) * of_axes(outputs["logits"])
    return fused + sum(map(of_axes, outputs["branches"])) + tf.reduce_mean(compass)


METHOD = Method(fit, held_out_fits=1)
