"""The floors' heights, from the takes that change floors."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from firmware_bridge.readings import Pressure
from models.recording import Recording
from models.senses.pressure import height_m
from models.senses.sense import SenseModel
from models.training.job import Job

AVERAGED_S = 3.0  # on each side of a change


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
    return [SenseModel("pressure", {}, {"floor_heights_m": heights_m})]
