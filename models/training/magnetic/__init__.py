"""Training the magnetic sense."""

import msgspec
import numpy as np

from firmware_bridge.errors import UserError
from firmware_bridge.readings import Magnetic
from models.recording import Recording
from models.senses.magnetic.field_map import MagneticSettings, Y
from models.senses.magnetic.fingerprints import strengths
from models.senses.sense import SenseModel
from models.site.grid import Grid
from models.training.job import Job
from models.training.magnetic.kernel import MAGNETIC_FIELD
from models.training.magnetic.sensor import SensorErrors, fit_sensor_errors
from models.training.motion import usual_speed
from models.training.smooth_map import SmoothMap, distance_to_survey, separate_fields

BIN_M = 0.15
STEP_M, MAX_NODES = 0.1, 600_000
REACH_M = 1.5  # beyond this from the survey, the map knows only the site's mean field
SEARCHED_M = 0.75  # a search looks this far from the survey
# What another day adds to any reading; to a vector, small errors of heading add more.
MIN_SPREAD_UT, MIN_VECTOR_SPREAD_UT = 0.4, 0.7
SIGMA_PER_MEDIAN = 1.4826


def fit(recordings: list[Recording], job: Job) -> SenseModel:
    readings = [take.of(Magnetic)[0] for take in recordings]
    poses = np.concatenate([take.pose_at(r.t, r.mount) for take, r in zip(recordings, readings, strict=True)])
    fields = np.concatenate([reading.field_ut for reading in readings])
    is_placed, is_oriented = np.isfinite(poses[:, 0]), np.isfinite(poses[:, 2])
    if not is_placed.any():
        raise UserError("No magnetic reading falls within the labels' times. Check the takes' clocks.")
    if has_headings := bool(2 * is_oriented.sum() > is_placed.sum()):
        smooth, errors = _map_of_vectors(poses[is_oriented], fields[is_oriented])
    else:
        positions, errors = poses[is_placed, :2], SensorErrors()
        smooth = SmoothMap(separate_fields(positions, BIN_M), positions, strengths(fields[is_placed]), BIN_M)

    area = np.prod(np.ptp(smooth.positions, axis=0) + 2 * REACH_M)
    grid = Grid.around(smooth.positions, REACH_M + STEP_M, max(STEP_M, float(np.sqrt(area / MAX_NODES))))
    distance = distance_to_survey(grid, smooth.positions, REACH_M + grid.step_m)
    duration_s = sum(np.ptp(reading.t) for reading in readings)
    settings = MagneticSettings(
        grid=grid,
        has_headings=has_headings,
        noise_ut=_noise_ut(readings),
        rate_hz=float(len(fields) / max(duration_s, 1.0)),
        usual_speed=usual_speed(recordings),
        offset_ut=(errors.offset_ut.real, errors.offset_ut.imag, 0.0),
        lever_m=(errors.lever_m.real, errors.lever_m.imag),
    )
    arrays = {
        "field": _table(smooth, grid, np.flatnonzero(np.isfinite(distance))),
        "surveyed": distance <= max(SEARCHED_M, grid.step_m),
    }
    layout = {"magnetic": {readings[0].name: "three axes"}}
    return SenseModel("magnetic", msgspec.to_builtins(settings), arrays, layout=layout)


def fingerprint_model(recordings: list[Recording], job: Job) -> SenseModel:
    return SenseModel("magnetic", {})


def _map_of_vectors(poses: np.ndarray, fields: np.ndarray) -> tuple[SmoothMap, SensorErrors]:
    facing = np.exp(1j * poses[:, 2])
    level = (fields[:, 0] + 1j * fields[:, 1]) * facing
    in_site_frame = np.column_stack([level.real, level.imag, fields[:, 2]])
    errors = fit_sensor_errors(poses[:, :2], in_site_frame, facing, BIN_M)
    return SmoothMap(MAGNETIC_FIELD, *errors.corrected(poses[:, :2], in_site_frame, facing), BIN_M), errors


def _table(smooth: SmoothMap, grid: Grid, near: np.ndarray) -> np.ndarray:
    """The channels that `FieldMap` expects."""
    mean, variance = np.tile(smooth.mean, (grid.size, 1)), np.tile(smooth.prior_variance, (grid.size, 1))
    mean[near], variance[near] = smooth.predict(grid.positions(near))
    least_ut = MIN_VECTOR_SPREAD_UT
    if mean.shape[1] == 2:
        mean, least_ut = np.insert(mean, Y, 0, axis=1), MIN_SPREAD_UT
    level_and_vertical = np.column_stack([variance[:, :2].mean(axis=1), variance[:, -1]])
    spread = np.sqrt(level_and_vertical + smooth.weights[-1] + least_ut**2)
    return np.hstack([mean, spread]).reshape(grid.columns, grid.rows, -1).astype(np.float16)


def _noise_ut(readings: list[Magnetic]) -> float:
    """From second differences, in which the field's own change nearly cancels."""
    bends = np.concatenate([np.diff(reading.field_ut, 2, axis=0) for reading in readings])
    return float(SIGMA_PER_MEDIAN * np.median(np.abs(bends)) / np.sqrt(6)) if len(bends) else MIN_SPREAD_UT
