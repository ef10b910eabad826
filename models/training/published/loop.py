"""The training loop that every published method shares."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from models.senses.published.answers import Answer
from models.training.framework import keras, tf
from models.training.job import Job
from models.training.published.inputs import Windows

STEPS_PER_EPOCH = 50  # whatever the survey's size, so that the time to train is known
WARM_UP_STEPS = 20
PREDICT_BATCH = 128
MOST_VALIDATED = 256


class Batch(NamedTuple):
    """Labelled rows, an equal share from each source in turn; then any unlabelled ones."""

    inputs: list[tf.Tensor]
    labels: tf.Tensor
    heading: tf.Tensor
    progress: tf.Tensor  # from 0 to 1


@dataclass(frozen=True)
class Recipe:
    network: keras.Model  # what the bundle gets
    trained: keras.Model  # the same layers, with every output that the loss needs
    loss: Callable[[dict, Batch], tf.Tensor]  # of those outputs
    optimizer: keras.optimizers.Optimizer
    batch: int  # labelled rows from each source
    sources: int = 1
    patience: float = math.inf  # epochs without a better validation error, before stopping early


class Loop:
    def __init__(
        self,
        recipe: Recipe,
        answer: Answer,
        windows: Windows,
        visit: np.ndarray,
        target: Windows | None,
        job: Job,
    ) -> None:
        self._recipe, self._answer, self._job, self._rng = recipe, answer, job, job.rng()
        self._windows, self._visit, self._target = windows, visit, target
        self._labels = answer.encode(windows.poses[:, :2]).astype(np.float32)
        self._peak_rate = float(recipe.optimizer.learning_rate)
        recipe.optimizer.build(recipe.trained.trainable_variables)
        self._step = tf.function(self._one_step, autograph=False)
        self._forward = tf.function(
            lambda inputs: recipe.network(inputs, training=False),
            input_signature=[[tf.TensorSpec((None, *rows.shape[1:])) for rows in windows.inputs]],
            autograph=False,
        )

    def train(
        self, chosen: np.ndarray, epochs: int, progress: tuple[float, float], validation: np.ndarray
    ) -> None:
        """Anneal the rate over `epochs` on the chosen windows. With patience, end on the best weights."""
        recipe, steps = self._recipe, epochs * STEPS_PER_EPOCH
        sources = deal_visits(chosen, self._visit[chosen], recipe.sources)
        validation = validation[:: 1 + len(validation) // MOST_VALIDATED]
        least, best_epoch, best = math.inf, 0, None
        for epoch in self._job.progress(range(epochs), "training", "epoch"):
            for step in range(epoch * STEPS_PER_EPOCH, (epoch + 1) * STEPS_PER_EPOCH):
                rate = self._peak_rate * min(
                    (step + 1) / WARM_UP_STEPS, (1 + math.cos(math.pi * step / steps)) / 2
                )
                self._step(self._draw(sources, np.interp(step, [0, steps], progress)), tf.constant(rate))
            if len(validation) and recipe.patience < math.inf:
                if (error := self.mean_error(validation)) < least:
                    least, best_epoch, best = error, epoch, recipe.trained.get_weights()
                if epoch - best_epoch >= recipe.patience:
                    break
        if best:
            recipe.trained.set_weights(best)

    def predict(self, chosen: np.ndarray) -> np.ndarray:
        batches = np.array_split(chosen, 1 + len(chosen) // PREDICT_BATCH)
        return np.concatenate([self._forward(self._windows.inputs_of(rows)).numpy() for rows in batches])

    def mean_error(self, chosen: np.ndarray) -> float:
        positions = self._answer.decode(self.predict(chosen))
        return float(np.linalg.norm(positions - self._windows.poses[chosen, :2], axis=1).mean())

    def _draw(self, sources: list[np.ndarray], progress: float) -> Batch:
        rows = np.concatenate([self._rng.choice(source, self._recipe.batch) for source in sources])
        inputs = self._windows.inputs_of(rows)
        if self._target:
            unlabelled = self._target.inputs_of(self._rng.choice(len(self._target.t), self._recipe.batch))
            inputs = [np.concatenate(pair) for pair in zip(inputs, unlabelled, strict=True)]
        heading = self._windows.poses[rows, 2].astype(np.float32)
        return Batch(inputs, self._labels[rows], heading, np.array(progress, np.float32))

    def _one_step(self, batch: Batch, rate: tf.Tensor) -> None:
        model, optimizer = self._recipe.trained, self._recipe.optimizer
        with tf.GradientTape() as tape:
            loss = self._recipe.loss(model(batch.inputs, training=True), batch) + sum(model.losses)
        optimizer.learning_rate.assign(rate)
        optimizer.apply(tape.gradient(loss, model.trainable_variables))


def deal_visits(windows: np.ndarray, visit: np.ndarray, count: int) -> list[np.ndarray]:
    """Neighbouring visits form a source. With too few visits, sources share them."""
    visits = np.unique(visit)
    edges = np.arange(count + 1) * len(visits) // count
    return [windows[np.isin(visit, visits[a : max(b, a + 1)])] for a, b in pairwise(edges)]
