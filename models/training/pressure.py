"""The floors' heights, from the takes that change floors, and the barometer's noise, from the others."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from firmware_bridge.readings import Pressure
from models.recording import Recording
from models.senses.pressure import USUAL_NOISE_M, height_m
from models.senses.sense import SenseModel
from models.training.job import Job

AVERAGED_S = 3.0  # on each side of a change
FLIGHT_S, MIN_RISES = 10.0, 20
LEAST_NOISE_M = 0.3  # another day has more wind, and another body another barometer


def fit(recordings: list[Recording], job: Job) -> list[SenseModel]:
    count = len(job.floor_names)
    if count < 2:
        return []
    floors, rises_m = [], []
    for take in recordings:
        pressure = take.of(Pressure)[0]
        for row in take.floor_changes.tolist():
            assert take.truth is not None
            left_t, arrived_t = take.truth.t[row : row + 2]
            before, after = (
                pressure.hpa[slice(*pressure.t.searchsorted([start, start + AVERAGED_S]))]
                for start in (left_t - AVERAGED_S, arrived_t)
            )
            if len(before) and len(after):
                floors.append([job.floor_names.index(name) for name in take.floors[row : row + 2]])
                rises_m.append(height_m(np.median(after)) - height_m(np.median(before)))
    heights_m = np.full(count, np.nan)
    if floors:
        changes = np.diff(np.eye(count)[floors], axis=1)[:, 0]
        group = connected_components(changes.T @ changes != 0)[1]
        is_linked = group == np.bincount(group).argmax()
        heights_m[is_linked] = np.linalg.lstsq(changes, np.array(rises_m))[0][is_linked]
    return [SenseModel("pressure", {"noise_m": _noise_m(recordings)}, {"floor_heights_m": heights_m})]


def _noise_m(recordings: list[Recording]) -> float:
    """From the changes of height over the time of a flight of stairs, in takes that keep to one floor."""
    rises_m = []
    for take in recordings:
        if not len(take.floor_changes):
            pressure = take.of(Pressure)[0]
            t = np.arange(pressure.t[0], pressure.t[-1], FLIGHT_S)
            rises_m += np.diff(np.interp(t, pressure.t, height_m(pressure.hpa))).tolist()
    if len(rises_m) < MIN_RISES:
        return USUAL_NOISE_M
    return round(max(float(np.sqrt(np.mean(np.square(rises_m)) / 2)), LEAST_NOISE_M), 2)
