"""From a survey and a method's recipe to its sense.

A network first learns without part of the survey, on which its errors are then measured. It ends by learning
from all of it, so one training gives both an honest spread and a model that has seen everything.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import msgspec
import numpy as np

from firmware_bridge.errors import UserError
from models.recording import Recording
from models.senses.csi.links import describe
from models.senses.published.answers import Answer, Coordinate
from models.senses.published.sense import PublishedSettings, Sensors, standardise
from models.senses.sense import SenseModel
from models.training.export import export
from models.training.framework import keras
from models.training.job import Job
from models.training.published.calibration import calibrate, still_distance
from models.training.published.inputs import Windows, cut_windows, mean_and_gain
from models.training.published.loop import Loop, Recipe
from models.training.published.spectral import with_spectral_convolutions
from models.training.splits import split

FOLDS = 4
FIRST_STAGE = 0.5  # of the epochs
MOST_CALIBRATED = 3000
RANGE_WINDOWS = 200  # set the int8 ranges


@dataclass(frozen=True)
class Design:
    method: str
    sensors: Sensors
    answer: Answer
    recipe: Callable[[list[keras.KerasTensor]], Recipe]  # given the network's inputs
    epochs: int
    adapts: bool = False


def coordinate_of(recordings: list[Recording]) -> Coordinate:
    positions = np.concatenate([take.positions for take in recordings])
    x, y = positions.mean(axis=0).tolist()
    return Coordinate((x, y), max(float(np.sqrt(positions.var(axis=0).mean())), 0.01))


def fit_design(design: Design, recordings: list[Recording], job: Job) -> SenseModel:
    # Exporting one network both in int8 and in float needs only one training.
    key = (design.method, job.seed, *sorted(job.options.items()), tuple(recordings), tuple(job.unlabelled))
    if key not in job.cache:
        job.cache[key] = _train(design, recordings, job)
    model, exported = job.cache[key]
    return replace(model, networks={"network": exported(job.int8)})


def _train(
    design: Design, recordings: list[Recording], job: Job
) -> tuple[SenseModel, Callable[[bool], bytes]]:
    windows = cut_windows(recordings, design.sensors, job)
    scaling = [mean_and_gain(rows) for rows in windows.inputs]
    windows, target = _standardised(windows, scaling), None
    if design.adapts:
        target = _standardised(cut_windows(job.unlabelled, design.sensors, job, labelled=False), scaling)
    kept, held = _hold_out(recordings, windows)
    visits = list(dict.fromkeys(take.visit for take in recordings))
    visit = np.array([visits.index(take.visit) for take in recordings])[windows.take]

    keras.backend.clear_session()  # layers' names reach the bundle, and must not depend on earlier fits
    keras.utils.set_random_seed(job.seed % 2**32)
    recipe = design.recipe([keras.Input(rows.shape[1:]) for rows in windows.inputs])
    loop, first_epochs = (
        Loop(recipe, design.answer, windows, visit, target, job),
        _first_epochs(design.epochs),
    )
    loop.train(kept, first_epochs, (0, FIRST_STAGE), validation=held)
    held = held[:: 1 + len(held) // MOST_CALIBRATED]
    calibration = calibrate(design.answer, loop.predict(held), windows, kept, held)
    loop.train(np.arange(len(windows.t)), design.epochs - first_epochs, (FIRST_STAGE, 1), validation=held[:0])

    settings = PublishedSettings(
        sensors=design.sensors,
        answer=design.answer,
        calibration=calibration,
        still_distance=still_distance(windows, np.array([take.point is not None for take in recordings])),
    )
    arrays = {f"mean_and_gain{n}": array for n, array in enumerate(scaling)}
    model = SenseModel(design.method, msgspec.to_builtins(settings), arrays, layout=_layout(design.sensors))
    examples = windows.inputs_of(job.rng().permutation(len(windows.t))[:RANGE_WINDOWS])
    return model, partial(export, with_spectral_convolutions(recipe.network), examples)


def _first_epochs(epochs: int) -> int:
    return max(round(FIRST_STAGE * epochs), 1)


def _standardised(windows: Windows, scaling: list[np.ndarray]) -> Windows:
    return replace(windows, inputs=[standardise(*pair) for pair in zip(windows.inputs, scaling, strict=True)])


def _hold_out(recordings: list[Recording], windows: Windows) -> tuple[np.ndarray, np.ndarray]:
    parts = split(recordings, FOLDS)
    fold = np.concatenate(
        [parts.fold_at(take, windows.t[windows.take == n]) for n, take in enumerate(recordings)]
    )
    kept, held = np.flatnonzero((fold >= 0) & (fold < fold.max())), np.flatnonzero(fold == fold.max())
    if not len(kept):
        raise UserError("The survey is too short to hold part of it out. Record more takes, or longer ones.")
    return kept, held


def _layout(sensors: Sensors) -> dict[str, dict[str, str]]:
    layout = {"csi": describe(sensors.csi.used)}
    if sensors.field_rate_hz:
        layout["magnetic"] = {"": f"three axes at {sensors.field_rate_hz:.0f} Hz"}
    if sensors.views:
        layout["camera"] = {a: f"opposite {b}" for pair in sensors.views.pairs for a, b in (pair, pair[::-1])}
    return layout
