"""The discriminant that each link's network computes, and the table of cells in its output."""

from collections.abc import Callable

import numpy as np

from models.senses.csi.cells import Cells
from models.training.cells import group_means, mean_poses
from models.training.csi.samples import Samples

DIMENSIONS = 32  # for each link
# A survey shows only a few of the ways in which a place can change. A large ridge discounts those few without
# trusting the rest to hold still.
RIDGE = 10.0
# Power is a few numbers among hundreds, and the part that lasts best.
BLOCK_WEIGHTS = {"amplitude": 1.0, "power": 3.0, "phase": 1.0}
MIN_BLOCK_NOISE = 0.05  # of the block's spread over the site; the int8 input resolves no finer


def fit_projection(samples: Samples, link: int) -> np.ndarray:
    """Whiten by what varies within a cell, then keep the directions in which cells differ most."""
    heard = samples.heard(link)
    rows, (cells, cell) = samples.rows[link][heard], np.unique(samples.cell[heard], return_inverse=True)
    weights = np.zeros((rows.shape[1], DIMENSIONS), np.float32)
    if len(rows) < 2:
        return weights
    residuals = rows - group_means(rows, cell, len(cells))[cell]
    within = (residuals.T @ residuals).astype(float) / max(len(rows) - len(cells), 1)
    gain = np.empty(len(within))
    for name, block in samples.features[link].blocks.items():
        gain[block] = BLOCK_WEIGHTS[name] / max(np.sqrt(within.diagonal()[block].mean()), MIN_BLOCK_NOISE)
    variances, axes = np.linalg.eigh(within * np.outer(gain, gain))
    whiten = gain[:, None] * axes / np.sqrt(np.maximum(variances, 0) + RIDGE)
    strongest = np.linalg.eigh(whiten.T @ np.cov(rows.T) @ whiten)[1][:, ::-1][:, :DIMENSIONS]
    weights[:, : strongest.shape[1]] = whiten @ strongest
    return weights


def build_cells(samples: Samples, embed: Callable[[int, np.ndarray], np.ndarray]) -> Cells:
    """`embed` turns a link's rows into int8."""
    used, cell = np.unique(samples.cell, return_inverse=True)
    poses = mean_poses(samples.poses, cell, len(used))
    by_x = np.argsort(poses[:, 0], kind="stable")
    poses, cell = poses[by_x], np.argsort(by_x)[cell]
    # A pass is one take's stay in one cell. Take −1 is a slot for the cell's mean, which sorts first.
    slots = np.concatenate(
        [np.column_stack([np.arange(len(used)), np.full(len(used), -1)]), np.c_[cell, samples.take]]
    )
    passes, slot_pass = np.unique(slots, axis=0, return_inverse=True)
    starts, sample_pass, pass_cell = slot_pass[: len(used)], slot_pass[len(used) :], passes[:, 0]
    looks = []
    for link, rows in enumerate(samples.rows):
        means = group_means(rows, sample_pass, len(passes))
        cell_means = group_means(means, pass_cell, len(used))
        # Where a link was never heard, it is taken to be as weak as it ever was.
        silent, power = np.zeros(rows.shape[1], np.float32), samples.features[link].blocks["power"]
        silent[power] = rows[samples.heard(link), power].min(axis=0, initial=0)
        cell_means = np.where(np.isnan(cell_means), silent, cell_means)
        looks.append(embed(link, np.where(np.isnan(means), cell_means[pass_cell], means)))
    return Cells(poses, np.append(starts, len(passes)).astype(np.int64), np.stack(looks, axis=1))
