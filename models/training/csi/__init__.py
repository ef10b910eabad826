"""Training the CSI sense."""

from dataclasses import asdict, replace

import msgspec
import numpy as np
from scipy.spatial import KDTree

from firmware_bridge.readings import Csi
from models.network import Network
from models.recording import Recording
from models.senses.csi.links import describe, find_links
from models.senses.csi.model import FEATURE_LIMIT, CsiSettings
from models.senses.csi.regression import RegressionSettings
from models.senses.sense import SenseModel
from models.training.csi.calibration import calibrate, still_distance, try_on_held_out
from models.training.csi.projection import build_cells, fit_projection
from models.training.csi.regression import fit_regression
from models.training.csi.samples import Samples, collect_samples
from models.training.job import Job
from models.training.linear import export_linear
from models.training.radio.links import fit_links
from models.training.splits import grid_spacing_m, split

FOLDS = 4
MOST_CELLS = 60_000  # about 20 MB in memory with five links
MOST_ROWS = 10_000_000  # packets times links; a larger survey gets cells only where it repeats a route
REPEATED_M = 0.03
# Phase is fragile across days: it must win clearly, on enough visits for the win to mean something.
MIN_VISITS_FOR_PHASE = 4
PHASE_MUST_CUT_ERROR_TO = 0.6
# The int8 output spans this much more than the survey does, so that unfamiliar readings stay far from it.
OUTPUT_HEADROOM = 1.25


def fit(recordings: list[Recording], job: Job) -> list[SenseModel]:
    if _is_of_few_points(recordings):
        return _fit_fine(recordings, job)
    radio = fit_links(recordings)
    if _rows(recordings) <= MOST_ROWS:
        return [*_fit_fine(recordings, job), radio]
    repeated = _repeating(recordings)
    if not 0 < _rows(repeated) <= MOST_ROWS:
        return [radio]
    cells = _fit_fine(repeated, job)[0]
    return [replace(cells, settings=cells.settings | {"has_every_link": False}), radio]


def _is_of_few_points(recordings: list[Recording]) -> bool:
    """Which all hear the same links. A body is then meant to be at one of them, and never in between."""
    heard = {frozenset(reading.name for reading in take.of(Csi)) for take in recordings}
    return all(take.point for take in recordings) and len(heard) == 1 and not grid_spacing_m(recordings)


def _rows(recordings: list[Recording]) -> int:
    readings = [reading for take in recordings for reading in take.of(Csi)]
    return sum(map(len, readings)) * len({reading.name for reading in readings})


def _repeating(recordings: list[Recording]) -> list[Recording]:
    """The takes that mostly follow another's route, facing the same way, or stand at another's point."""
    poses = [
        np.nan_to_num(take.truth.pose if take.truth else np.c_[take.positions, 0]) for take in recordings
    ]
    points = [
        np.c_[p[:, :2], 2 * REPEATED_M * np.cos(p[:, 2]), 2 * REPEATED_M * np.sin(p[:, 2])] for p in poses
    ]
    owner = np.repeat(np.arange(len(points)), list(map(len, points)))
    first, second = KDTree(np.concatenate(points)).query_pairs(REPEATED_M, output_type="ndarray").T
    is_repeated, apart = np.zeros(len(owner), bool), owner[first] != owner[second]
    is_repeated[first[apart]] = is_repeated[second[apart]] = True
    return [take for n, take in enumerate(recordings) if is_repeated[owner == n].mean() > 0.5]


def _fit_fine(recordings: list[Recording], job: Job) -> list[SenseModel]:
    """The cells, and then the regression if it beats the centre."""
    parts = split(recordings, FOLDS)
    most_cells = job.whole_number("csi_cells", MOST_CELLS)
    samples = collect_samples(recordings, parts, most_cells, with_phase=False)
    trials = try_on_held_out(samples)
    if len({take.visit for take in recordings}) >= MIN_VISITS_FOR_PHASE:
        with_phase = collect_samples(recordings, parts, most_cells, with_phase=True)
        phase_trials = try_on_held_out(with_phase)
        if phase_trials.mean_error_m < PHASE_MUST_CUT_ERROR_TO * trials.mean_error_m:
            samples, trials = with_phase, phase_trials

    projections = [fit_projection(samples, link) for link in range(len(samples.features))]
    networks = {f"link{n}": _export(samples, n, weights) for n, weights in enumerate(projections)}
    runners = [Network(network) for network in networks.values()]
    cells = build_cells(
        samples, lambda n, rows: np.array([runners[n].run(*runners[n].quantise(row)) for row in rows])
    )
    regression, scale_m = fit_regression(samples, job.rng())
    settings = CsiSettings(
        features=samples.features,
        calibration=calibrate(trials, samples),
        cell_width_m=samples.cell_m,
        still_distance=still_distance(samples, projections),
    )
    scaling = {f"mean_and_gain{n}": array for n, array in enumerate(samples.mean_and_gain)}
    layout = {"csi": describe([features.link for features in samples.features])}
    models = [SenseModel("csi", msgspec.to_builtins(settings), asdict(cells) | scaling, networks, layout)]
    if regression and scale_m:
        own = msgspec.to_builtins(RegressionSettings(samples.features, scale_m, regression.novel_distance()))
        models.append(SenseModel("csi_regression", own, asdict(regression) | scaling, layout=layout))
    return models


def fingerprint_model(recordings: list[Recording], job: Job) -> SenseModel:
    return SenseModel("csi", {"links": msgspec.to_builtins(find_links(recordings))})


def _export(samples: Samples, link: int, weights: np.ndarray) -> bytes:
    outputs = samples.rows[link][samples.heard(link)] @ weights
    return export_linear(weights, FEATURE_LIMIT, OUTPUT_HEADROOM * max(np.abs(outputs).max().item(), 1e-3))
