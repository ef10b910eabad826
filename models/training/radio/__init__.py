"""Training the radio map, for any quantities."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import msgspec
import numpy as np

from firmware_bridge.errors import UserError
from models.recording import Recording
from models.senses.radio.radio_map import RadioMap, RadioSettings
from models.senses.radio.sense import Levels
from models.site.grid import Grid
from models.site.prior import thinned
from models.training.radio.calibration import calibrate
from models.training.radio.exemplars import exemplar_arrays
from models.training.radio.kriging import krige
from models.training.radio.windows import cut_windows, standing_noise_db, window_length_s
from models.training.site import fit_straying
from models.training.smooth_map import spacing_m
from models.training.splits import split

FINEST_STEP_M, COARSEST_STEP_M = 0.1, 1.5
USUAL_NODES, MOST_NODES = 6000, 60_000
FOLDS = 4
USUAL_SCAN_PERIOD_S = 30.0  # a laptop scans less often at work than on its survey


@dataclass(frozen=True)
class Fitted:
    settings: dict
    arrays: dict[str, np.ndarray]


def fit_radio_map(
    recordings: list[Recording], levels_of: Callable[[Recording], Levels], is_strength: np.ndarray, what: str
) -> Fitted:
    """`is_strength` has an entry for each quantity. `what` names a reading in an error."""
    levels = [levels_of(take) for take in recordings]
    is_moving = any(take.truth for take in recordings)
    window_s, parts = window_length_s(levels, is_moving), split(recordings, FOLDS)
    windows = cut_windows(recordings, levels, parts, window_s, len(is_strength))
    if not len(windows.positions):
        raise UserError(f"No {what} falls within the labels' times. Check the takes' clocks.")
    straying = fit_straying(recordings)
    grid = _grid(windows.positions, straying.reach_m)
    length_m = _length_m(windows.positions)
    noise_db = standing_noise_db(windows)
    site = grid, length_m, is_strength, straying, parts.covers_m, recordings[0].has_coordinates
    found = calibrate(windows, *site)
    if lead_m := found.lead_m:
        windows = windows.ahead(lead_m)
        found = calibrate(windows, *site)
    settings = RadioSettings(
        lead_m=lead_m,
        few=float(np.quantile((windows.levels > 0) @ is_strength.astype(float), 0.25)),
        window_s=window_s,
        period_s=window_s if is_moving or not is_strength.all() else USUAL_SCAN_PERIOD_S,
        persistence_m=found.persistence_m,
        noise_db=noise_db,
        weights=found.weights,
        novel_misfit=found.novel_misfit,
    )
    arrays = RadioMap.as_arrays(
        grid, krige(windows, grid, length_m, is_strength), found.spread_db, is_strength
    )
    if is_strength.all() and found.weights.likeness:
        arrays |= exemplar_arrays(windows, grid, length_m)
    return Fitted(msgspec.to_builtins(settings), arrays)


def _grid(positions: np.ndarray, reach_m: float) -> Grid:
    area = len(Grid.near(thinned(positions, reach_m / 4), reach_m, reach_m / 2)[0]) * (reach_m / 2) ** 2
    step_m = float(np.clip(math.sqrt(area / USUAL_NODES), FINEST_STEP_M, COARSEST_STEP_M))
    while len(grid := Grid.near(thinned(positions, step_m / 2), reach_m + step_m, step_m)[0]) > MOST_NODES:
        step_m *= 1.2
    return grid


def _length_m(positions: np.ndarray) -> float:
    """Of the map's finer detail: 4 m in a building, and less in a room that was surveyed densely."""
    places = thinned(positions, FINEST_STEP_M)
    spacing = spacing_m(places) if len(places) > 1 else 0.0
    return float(np.clip(max(math.hypot(*np.ptp(positions, axis=0)) / 25, spacing), 0.3, 4.0))
