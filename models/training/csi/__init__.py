"""Training the CSI sense."""

from dataclasses import asdict

import msgspec
import numpy as np

from models.network import Network
from models.recording import Recording
from models.senses.csi.links import describe, find_links
from models.senses.csi.model import FEATURE_LIMIT, CsiSettings
from models.senses.evidence import Bounds
from models.senses.sense import SenseModel
from models.training.csi.calibration import calibrate, still_distance, try_on_held_out
from models.training.csi.projection import build_cells, fit_projection
from models.training.csi.regression import fit_regression
from models.training.csi.samples import Samples, collect_samples
from models.training.job import Job
from models.training.linear import export_linear
from models.training.motion import usual_speed
from models.training.splits import split

FOLDS = 4
MOST_CELLS = 60_000  # about 20 MB in memory with five links
SITE_MARGIN_M = 0.25
# Phase is fragile across days: it must win clearly, on enough visits for the win to mean something.
MIN_VISITS_FOR_PHASE = 4
PHASE_MUST_CUT_ERROR_TO = 0.6
# The int8 output spans this much more than the survey does, so that unfamiliar readings stay far from it.
OUTPUT_HEADROOM = 1.25


def fit(recordings: list[Recording], job: Job) -> SenseModel:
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
        usual_speed=usual_speed(recordings),
        site=Bounds.around(cells.poses[:, :2], SITE_MARGIN_M),
        regression_scale_m=scale_m,
    )
    arrays = asdict(cells) | {f"mean_and_gain{n}": array for n, array in enumerate(samples.mean_and_gain)}
    if regression:
        arrays |= {f"regression_{name}": array for name, array in asdict(regression).items()}
    layout = {"csi": describe([features.link for features in samples.features])}
    return SenseModel("csi", msgspec.to_builtins(settings), arrays, networks, layout)


def fingerprint_model(recordings: list[Recording], job: Job) -> SenseModel:
    return SenseModel("csi", {"links": msgspec.to_builtins(find_links(recordings))})


def _export(samples: Samples, link: int, weights: np.ndarray) -> bytes:
    outputs = samples.rows[link][samples.heard(link)] @ weights
    return export_linear(weights, FEATURE_LIMIT, OUTPUT_HEADROOM * max(np.abs(outputs).max().item(), 1e-3))
