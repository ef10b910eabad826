"""A tiny backbone that learns from the survey's own pictures, without labels.

Shown two disguised copies of a picture, it learns which patch of one is which patch of the other.
"""

import numpy as np

from firmware_bridge.readings import IMAGE_HEIGHT, IMAGE_WIDTH
from models.senses.camera.backbone import standardise
from models.training.camera.augment import displaced, relit
from models.training.framework import keras, tf
from models.training.job import Job

STEPS, BATCH = 250, 16
COPIES = 3  # of each picture, made once
CHANNELS = 32
TURN_PX = 6.0
TEMPERATURE = 0.15


def train_tiny(pictures: np.ndarray, job: Job) -> keras.Model:
    rng = job.rng()
    keras.utils.set_random_seed(job.seed)
    model = _network()

    def disguised(rgb: np.ndarray) -> np.ndarray:
        return standardise(relit(displaced(rgb, rng, rng.normal(0, TURN_PX)), rng))

    copies = np.array([[disguised(rgb) for _ in range(COPIES)] for rgb in pictures], np.float16)
    optimiser = keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(5e-3, STEPS))

    @tf.function
    def step(pairs: tf.Tensor) -> None:
        with tf.GradientTape() as tape:
            features = model(pairs, training=True)
            first, second = tf.unstack(tf.reshape(tf.nn.l2_normalize(features, -1), (2, -1, CHANNELS)))
            logits = tf.matmul(first, second, transpose_b=True) / TEMPERATURE
            loss = tf.reduce_mean(
                tf.nn.sparse_softmax_cross_entropy_with_logits(tf.range(len(first)), logits)
            )
        optimiser.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)

    for _ in job.progress(range(STEPS), "training the tiny backbone", "step"):
        chosen = rng.choice(len(pictures), min(BATCH, len(pictures)), replace=False)
        step(
            np.concatenate(
                [copies[chosen, copy] for copy in rng.choice(COPIES, 2, replace=False)], dtype=np.float32
            )
        )
    return model


def _network() -> keras.Model:
    layers = [keras.Input((IMAGE_HEIGHT, IMAGE_WIDTH, 3)), keras.layers.AveragePooling2D(2)]
    for channels, stride in ((12, 2), (24, 2), (48, 2), (48, 1)):
        layers += [
            keras.layers.Conv2D(channels, 3, stride, "same", use_bias=False),
            keras.layers.BatchNormalization(momentum=0.9),
            keras.layers.ReLU(),
        ]
    return keras.Sequential([*layers, keras.layers.Conv2D(CHANNELS, 1)])
