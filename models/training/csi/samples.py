"""A survey's CSI as labelled rows of features, with windows and cells that suit its rates and speeds."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from firmware_bridge.errors import UserError
from firmware_bridge.readings import Csi
from models.conditioning import Conditioning
from models.recording import Recording
from models.senses.csi.features import FeatureSettings, FeatureStream
from models.senses.csi.links import Link, find_links, packets_of
from models.senses.csi.model import standardise
from models.training.cells import assign_cells
from models.training.motion import MOVING_M_PER_S, survey_speeds
from models.training.splits import Split

# Fading changes over a quarter of a wavelength, so no window or cell should span much more travel than this.
FADING_M = 0.01
POINT_WIDTH_M = 0.02  # how exactly a standing point is found again
LONGEST_WINDOW_S = 0.1
STANDING_WINDOW = 4  # packets, at least
MAX_WINDOW = 201
MAX_SAMPLES_PER_STANDING_TAKE = 200
MIN_SAMPLES = 4


@dataclass(frozen=True)
class Samples:
    features: list[FeatureSettings]
    mean_and_gain: list[np.ndarray]
    cell_m: float
    cell_stride: int  # one cell in this many is kept
    rows: list[np.ndarray]  # for each link (n, features), standardised; NaN while the link was silent
    poses: np.ndarray  # (n, 3)
    cell: np.ndarray
    take: np.ndarray
    fold: np.ndarray  # −1 in the gaps between blocks
    is_point: np.ndarray  # from a standing take
    is_still: np.ndarray  # that, or from a stop in a moving take

    def __getitem__(self, chosen: np.ndarray) -> Self:
        columns = ("poses", "cell", "take", "fold", "is_point", "is_still")
        rows = [link_rows[chosen] for link_rows in self.rows]
        return replace(self, rows=rows, **{name: getattr(self, name)[chosen] for name in columns})

    def heard(self, link: int) -> np.ndarray:
        return np.isfinite(self.rows[link][:, 0])


def collect_samples(recordings: list[Recording], parts: Split, most_cells: int, with_phase: bool) -> Samples:
    links = find_links(recordings)
    speeds = survey_speeds(recordings)
    speed = float(np.median(speeds)) if len(speeds) else 0.0
    features = [_feature_settings(link, speed, recordings if with_phase else []) for link in links]
    cell_m = max(FADING_M, speed / max(link.rate_hz for link in links)) if speed else POINT_WIDTH_M

    takes = []
    for number, take in enumerate(recordings):
        t, rows = _rows_of(take, features, cell_m / speed / 2 if speed else 0)
        poses = take.pose_at(t, links[0].mount)
        is_still = take.speed_at(t) < MOVING_M_PER_S
        is_point = np.full(len(t), take.point is not None)
        labelled = np.isfinite(poses[:, 0])
        columns = (poses, np.full(len(t), number), parts.fold_at(take, t), is_point, is_still, *rows)
        takes.append([column[labelled] for column in columns])
    poses, take_of, fold, is_point, is_still, *rows = map(np.concatenate, zip(*takes, strict=True))
    if len(poses) < MIN_SAMPLES:
        raise UserError(f"The survey has only {len(poses)} labelled windows of CSI. Record longer takes.")

    usable = [n for n in range(len(links)) if np.isfinite(rows[n][:, 0]).sum() > 1]
    features, rows = [features[n] for n in usable], [rows[n] for n in usable]
    scaling = [_mean_and_gain(*pair) for pair in zip(rows, features, strict=True)]
    rows = [standardise(*pair) for pair in zip(rows, scaling, strict=True)]
    cell = assign_cells(poses, cell_m)
    # Wider cells would average the fading away. Fewer of them keep it, and are merely recognised less often.
    stride = 1 + int(cell.max()) // most_cells
    samples = Samples(features, scaling, cell_m, stride, rows, poses, cell, take_of, fold, is_point, is_still)
    return samples[(cell % stride == 0) | is_point] if stride > 1 else samples


def _feature_settings(link: Link, speed: float, phase_from: list[Recording]) -> FeatureSettings:
    packets = link.rate_hz * (min(FADING_M / speed, LONGEST_WINDOW_S) if speed else LONGEST_WINDOW_S)
    window = int(np.clip(round(packets), 1 if speed else STANDING_WINDOW, MAX_WINDOW))
    offsets = (
        reading.subcarrier_hz.tolist()
        for take in phase_from
        for reading in take.of(Csi)
        if reading.name == link.name and len(reading.subcarrier_hz) == link.shape.subcarriers
    )
    return FeatureSettings(link, Conditioning.for_window(window), next(offsets, []))


def _rows_of(
    take: Recording, features: list[FeatureSettings], period_s: float
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Times, taken from all links' packets, and each link's nearest row at each."""
    packets = packets_of(take, [settings.link for settings in features])
    streams = {n: FeatureStream(features[n])(*packets[n]) for n in packets}
    every_t = np.sort(np.concatenate([[], *(t for t, _ in streams.values())]))
    if len(every_t) and (take.point or not period_s):
        period_s = max(np.ptp(every_t) / MAX_SAMPLES_PER_STANDING_TAKE, 1e-6)
    fastest_hz = max(settings.link.rate_hz for settings in features)
    t = every_t[np.unique(every_t // max(period_s, 0.9 / fastest_hz), return_index=True)[1]]
    rows = [np.full((len(t), settings.size), np.nan, np.float32) for settings in features]
    for n, (link_t, link_rows) in streams.items():
        nearest = np.rint(np.interp(t, link_t, np.arange(len(link_t)))).astype(int)
        is_near = np.abs(link_t[nearest] - t) <= (np.inf if take.point else max(2 * period_s, 1 / fastest_hz))
        rows[n][is_near] = link_rows[nearest[is_near]]
    return t, rows


def _mean_and_gain(rows: np.ndarray, settings: FeatureSettings) -> np.ndarray:
    """One gain for a whole block, so that features that hardly vary stay small."""
    rows = rows[np.isfinite(rows[:, 0])]
    gain = np.empty(settings.size)
    for block in settings.blocks.values():
        gain[block] = 1 / np.sqrt(rows[:, block].var(axis=0, dtype=np.float64).mean() + 1e-6)
    return np.array([rows.mean(axis=0, dtype=np.float64), gain], np.float32)
