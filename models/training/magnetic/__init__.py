"""Training the magnetic sense."""

import math
from typing import NamedTuple

import msgspec
import numpy as np
from scipy.spatial import KDTree

from firmware_bridge.errors import UserError
from firmware_bridge.readings import Magnetic
from models.motion.inertial import levelled_field
from models.recording import Recording
from models.senses.magnetic.field_map import SPREADS, MagneticSettings, X, Y, Z, as_arrays
from models.senses.magnetic.fingerprints import strengths
from models.senses.sense import SenseModel
from models.site.grid import Grid
from models.site.prior import thinned
from models.training.job import Job
from models.training.magnetic.kernel import MAGNETIC_FIELD
from models.training.magnetic.sensor import SensorErrors, fit_sensor_errors
from models.training.motion import is_walked, usual_speed
from models.training.smooth_map import SmoothMap, separate_fields


class Resolution(NamedTuple):
    bin_m: float  # readings this close together are averaged
    step_m: float
    reach_m: float  # beyond this from the survey, the map knows only the site's mean field
    persistence_m: float


OF_VECTORS = Resolution(0.15, 0.1, 1.5, 0.25)
OF_STRENGTHS = Resolution(0.15, 0.1, 1.5, 0.1)  # it holds no errors of heading, which last longest
ON_FOOT = Resolution(0.6, 0.4, 4.0, 1.5)  # a hand sways by decimetres, and a walker's labels are worse
MAX_NODES = 1_500_000
# What another day adds to any reading; to a vector, small errors of heading add more.
MIN_SPREAD_UT, MIN_VECTOR_SPREAD_UT, MIN_SPREAD_ON_FOOT_UT = 0.4, 0.7, 2.0
SIGMA_PER_MEDIAN = 1.4826
LABEL_ERRORS = 16  # that a map is averaged over


def fit(recordings: list[Recording], job: Job) -> list[SenseModel]:
    readings = list(map(levelled_field, recordings))
    poses = np.concatenate([take.pose_at(r.t, r.mount) for take, r in zip(recordings, readings, strict=True)])
    fields = np.concatenate([reading.field_ut for reading in readings])
    is_placed, is_oriented = np.isfinite(poses[:, 0]), np.isfinite(poses[:, 2])
    if not is_placed.any():
        raise UserError("No magnetic reading falls within the labels' times. Check the takes' clocks.")
    has_headings, errors = bool(2 * is_oriented.sum() > is_placed.sum()), SensorErrors()
    if has_headings:
        positions, facing = poses[is_oriented, :2], np.exp(1j * poses[is_oriented, 2])
        level = (fields[is_oriented, 0] + 1j * fields[is_oriented, 1]) * facing
        values = np.column_stack([level.real, level.imag, fields[is_oriented, 2]])
    else:
        positions, values = poses[is_placed, :2], strengths(fields[is_placed])
    if is_walked(recordings):
        # Nobody knows which way a carried sensor points, so its axes need not obey the field's laws.
        resolution, least_ut = ON_FOOT, MIN_SPREAD_ON_FOOT_UT
        kernel = separate_fields(positions, resolution.bin_m)
    elif has_headings:
        resolution, least_ut, kernel = OF_VECTORS, MIN_VECTOR_SPREAD_UT, MAGNETIC_FIELD
        errors = fit_sensor_errors(positions, values, facing, resolution.bin_m)
        positions, values = errors.corrected(positions, values, facing)
    else:
        resolution, least_ut, kernel = (
            OF_STRENGTHS,
            MIN_SPREAD_UT,
            separate_fields(positions, OF_STRENGTHS.bin_m),
        )
    smooth = SmoothMap(kernel, positions, values, resolution.bin_m)

    area = len(thinned(smooth.positions, 2 * resolution.reach_m)) * (2 * resolution.reach_m) ** 2
    step_m = max(resolution.step_m, math.sqrt(area / MAX_NODES))
    grid, distance_m = Grid.near(smooth.positions, resolution.reach_m, step_m)
    settings = MagneticSettings(
        has_headings=has_headings,
        noise_ut=_noise_ut(readings),
        rate_hz=float(len(fields) / max(sum(np.ptp(reading.t) for reading in readings), 1.0)),
        usual_speed=usual_speed(recordings),
        persistence_m=resolution.persistence_m,
        offset_ut=(errors.offset_ut.real, errors.offset_ut.imag, 0.0),
        lever_m=(errors.lever_m.real, errors.lever_m.imag),
    )
    table = _table(smooth, grid, least_ut)
    if resolution is ON_FOOT:
        table = _allowing_for_labels(table, grid, recordings)
    arrays = as_arrays(grid, table, distance_m <= max(resolution.reach_m / 2, step_m))
    layout = {"magnetic": {readings[0].name: "three axes"}}
    return [SenseModel("magnetic", msgspec.to_builtins(settings), arrays, layout=layout)]


def fingerprint_model(recordings: list[Recording], job: Job) -> SenseModel:
    return SenseModel("magnetic", {})


def _table(smooth: SmoothMap, grid: Grid, least_ut: float) -> np.ndarray:
    """The rows that `FieldMap` expects."""
    mean, covariance = smooth.predict(grid.positions)
    mean, covariance = np.vstack([mean, smooth.mean]), np.vstack([covariance, smooth.prior_covariance[None]])
    if mean.shape[1] == 2:
        mean = np.insert(mean, Y, 0, axis=1)
    variance = np.diagonal(covariance, axis1=1, axis2=2).clip(0) + smooth.weights[-1] + least_ut**2
    level = variance[:, :2].mean(axis=1)
    columns = [mean, np.sqrt(level), np.sqrt(variance[:, -1])]
    if variance.shape[1] > 1:
        columns += [(variance[:, 0] - level) / level, covariance[:, 0, 1] / level]
    return np.column_stack(columns)


def _allowing_for_labels(table: np.ndarray, grid: Grid, recordings: list[Recording]) -> np.ndarray:
    """A solved walk may be metres off as a whole, so the field here is any of those mapped that far away."""
    truths = [take.truth for take in recordings if take.truth]
    sigmas_m = np.concatenate([[], *(np.zeros(len(t)) if t.sigma_m is None else t.sigma_m for t in truths)])
    if not sigmas_m.any():
        return table
    nearest = KDTree(np.concatenate([truth.pose[:, :2] for truth in truths])).query(grid.positions)[1]
    # An even sample of a round Gaussian, on a sunflower's spiral.
    n = np.arange(LABEL_ERRORS)
    errors = np.sqrt(-2 * np.log((n + 0.5) / LABEL_ERRORS)) * [np.cos(2.4 * n), np.sin(2.4 * n)]
    found = np.array([grid.look_up(table, grid.positions + sigmas_m[nearest, None] * e) for e in errors.T])
    blurred, scatter = found.mean(axis=0), found.var(axis=0)
    added = np.column_stack([(scatter[:, X] + scatter[:, Y]) / 2, scatter[:, Z]])
    blurred[:, SPREADS] = np.sqrt(np.mean(found[..., SPREADS] ** 2, axis=0) + added)
    return np.vstack([blurred, table[-1]])


def _noise_ut(readings: list[Magnetic]) -> float:
    """From second differences, in which the field's own change nearly cancels."""
    bends = np.concatenate([np.diff(reading.field_ut, 2, axis=0) for reading in readings])
    return float(SIGMA_PER_MEDIAN * np.median(np.abs(bends)) / np.sqrt(6)) if len(bends) else MIN_SPREAD_UT
