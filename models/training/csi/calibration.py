"""What misfits mean, found by asking a model about takes that it has not seen."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from firmware_bridge.errors import UserError
from models.senses.csi.model import ON_SURVEY, Calibration
from models.training.cells import group_means
from models.training.csi.projection import build_cells, fit_projection
from models.training.csi.samples import Samples

# Few visits make a flat likelihood look wise, since each fold then lacks much of the survey. It is not.
BETAS = np.array([8.0, 12.0, 16.0])
DEFAULT_BETA = 8.0
MIN_STEEPNESS, MAX_STEEPNESS = 0.5, 8.0
# Someone who surveys the same points again and again means to find those points.
ODDS_ON_A_POINT = 100.0
WINDOWS_PER_FOLD = 300
MIN_TRIALS = 8
MAX_PASSING_LOOKALIKES = 0.1
REACH_CELLS = 2.0  # a cell this near the truth is the right one
UNRELATED_M = 0.15  # cells further from the truth play an unsurveyed place's neighbours


@dataclass
class Trials:
    """An entry for each held-out query that it applies to."""

    surveyed: list[float] = field(default_factory=list)  # the best misfit, where the place was surveyed
    unsurveyed: list[float] = field(default_factory=list)  # the best misfit with the right cells hidden
    right_share: list[np.ndarray] = field(default_factory=list)  # the right cells' probability, for each beta
    error_m: list[float] = field(default_factory=list)  # of the best cell

    @property
    def mean_error_m(self) -> float:
        return float(np.mean(self.error_m)) if self.error_m else np.inf


def try_on_held_out(samples: Samples) -> Trials:
    trials = Trials()
    for fold in np.unique(samples.fold[samples.fold >= 0]):
        kept = samples[(samples.fold != fold) & (samples.fold >= 0)]
        if len(kept.poses):
            _try_fold(kept, samples[samples.fold == fold], trials)
    return trials


def _try_fold(kept: Samples, held_out: Samples, trials: Trials) -> None:
    projections = [fit_projection(kept, link) for link in range(len(kept.rows))]
    steps = np.array(
        [np.abs(np.nan_to_num(r) @ p).max() / 100 + 1e-9 for r, p in zip(kept.rows, projections, strict=True)]
    )

    def embed(link: int, rows: np.ndarray) -> np.ndarray:
        """What the int8 network would give, without the time that converting one takes."""
        return np.rint(np.nan_to_num(rows) @ projections[link] / steps[link]).clip(-128, 127).astype(np.int8)

    cells = build_cells(kept, embed)
    every_cell = np.arange(len(cells.poses))
    for position, rows in _queries(held_out):
        heard = np.array([np.isfinite(row[0]) for row in rows])
        if not heard.any():
            continue
        query = np.array([embed(link, row) for link, row in enumerate(rows)])
        misfit = cells.misfit(every_cell, query, heard * steps**2 / heard.sum())
        distance = np.hypot(*(cells.poses[:, :2] - position).T)
        is_right, is_unrelated = distance <= REACH_CELLS * kept.cell_m, distance > UNRELATED_M
        trials.error_m.append(distance[misfit.argmin()])
        if is_unrelated.any():
            trials.unsurveyed.append(misfit[is_unrelated].min())
        if is_right.any():
            likelihood = np.exp(-np.outer(BETAS, np.log(misfit / misfit.min())))
            trials.surveyed.append(misfit.min())
            trials.right_share.append(likelihood[:, is_right].sum(axis=1) / likelihood.sum(axis=1))


def _queries(held_out: Samples) -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
    """Single windows of moving takes; of a standing take its mean, and one window."""
    moving = np.flatnonzero(~held_out.is_point)
    windows = list(moving[:: 1 + len(moving) // WINDOWS_PER_FOLD])
    for take in np.unique(held_out.take[held_out.is_point]):
        own = np.flatnonzero(held_out.take == take)
        windows.append(own[len(own) // 2])
        yield (
            held_out.poses[own[0], :2],
            [group_means(r[own], np.zeros_like(own), 1)[0] for r in held_out.rows],
        )
    for index in windows:
        yield held_out.poses[index, :2], [rows[index] for rows in held_out.rows]


def calibrate(trials: Trials, samples: Samples) -> Calibration:
    of_points = bool(samples.is_point.all())
    surveyed, unsurveyed = np.log(trials.surveyed), np.log(trials.unsurveyed)
    # Routes driven centimetres apart share no fading, and then unsurveyed places fit about as well.
    can_compare = min(len(surveyed), len(unsurveyed)) >= MIN_TRIALS
    has_lookalikes = can_compare and np.mean(unsurveyed < np.median(surveyed)) > MAX_PASSING_LOOKALIKES
    is_vague = not of_points and (has_lookalikes or samples.cell_stride > REACH_CELLS)
    calibration = partial(Calibration, vague_error_m=trials.mean_error_m if is_vague else None)
    if not can_compare:
        # With no place surveyed twice, recognition must fit better than any unsurveyed place did.
        is_revisited = len(surveyed) >= MIN_TRIALS or not len(unsurveyed)
        misfits = np.array(trials.surveyed if is_revisited else trials.unsurveyed)
        if not len(misfits):
            raise UserError("The survey is too short to hold any of it out. Record more takes.")
        novel = np.quantile(misfits, 0.95).item()
        even = 2 * novel if is_revisited else 0.7 * np.quantile(misfits, 0.02).item()
        return calibration(beta=DEFAULT_BETA, even_misfit=even, steepness=MAX_STEEPNESS, novel_misfit=novel)

    # Two log-normal distributions of equal spread give odds that are a power of q.
    gap, variance = unsurveyed.mean() - surveyed.mean(), (surveyed.var() + unsurveyed.var()) / 2
    steepness = np.clip(gap / (variance + 1e-9), MIN_STEEPNESS, MAX_STEEPNESS).item()
    prior_odds = ODDS_ON_A_POINT if of_points else ON_SURVEY / (1 - ON_SURVEY)
    right_share = np.array(trials.right_share)
    best = np.log(right_share + 0.01).sum(axis=0).argmax()
    return calibration(
        beta=BETAS[best].item(),
        even_misfit=np.exp(surveyed.mean() + gap / 2 + np.log(prior_odds) / steepness).item(),
        steepness=steepness,
        novel_misfit=np.exp(max(np.quantile(surveyed, 0.99), np.quantile(unsurveyed, 0.75))).item(),
    )


def still_distance(samples: Samples, projections: list[np.ndarray]) -> float:
    """Above what a standing body's readings stray from their mean, and below what sets places apart."""
    stays, stay = np.unique(np.c_[samples.take, samples.cell], axis=0, return_inverse=True)
    strays, spreads = [], []
    for rows, projection in zip(samples.rows, projections, strict=True):
        embedded = rows @ projection
        means = group_means(embedded, stay, len(stays))
        strays.append(((embedded - means[stay]) ** 2).sum(axis=1))
        spreads.append(np.nanvar(means, axis=0).sum())
    stray, spread = np.ma.masked_invalid(strays).mean(axis=0).filled(0), float(np.mean(spreads))
    if samples.is_still.sum() < MIN_TRIALS:
        return spread / 4
    return float(
        np.clip(2 * np.quantile(stray[samples.is_still], 0.99), spread / 4, max(spread, 8 * np.median(stray)))
    )
