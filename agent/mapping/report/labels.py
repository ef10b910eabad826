"""Finding takes that look mislabelled.

Every take's fingerprints are compared with those of all the others. That needs no further training, and the
takes of the same visit, which a held-out model never sees, tell a wrong label from a changed room.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from agent.mapping.evaluation.scoring import Scores
from agent.mapping.report.floors import Spot
from models.recording import Recording
from models.senses.knn import fingerprints_of
from models.senses.sense import SenseModel
from models.site.floors import Atlas

SAME_POINT_M, SAME_ROUTE_M = 0.1, 0.4
# How much further, squared, a take must be from the fingerprints at its label than from those elsewhere.
# A route must be further still, because no two runs pass through quite the same fading.
CLEARLY_ELSEWHERE, ROUTE_CLEARLY_ELSEWHERE = 1.2, 2.0
MOSTLY_REPEATED = 0.7
MAX_ROWS_IN_ALL, MAX_QUERIES_A_TAKE = 8000, 40
MAX_FEATURES = 256
FOLDS, ROUNDS = 10, 3
SHRINKAGE = 0.3
SURVEY = -1  # in place of a take's number: a row of the bundle's own table


@dataclass(frozen=True)
class Suspect:
    take: str
    labelled: Spot  # of a moving take, the mean
    seems: Spot
    off_m: float  # infinite if it seems to be on another floor
    is_standing: bool
    swapped_with: str | None = None

    @property
    def is_on_another_floor(self) -> bool:
        return self.off_m == np.inf


@dataclass(frozen=True)
class LabelCheck:
    suspects: list[Suspect]
    unchecked: list[str]  # nothing else was recorded where they are, or no sensor could tell
    takes: int


class Tracked(NamedTuple):
    """How the tracker did on some of the takes."""

    scores: Scores  # in the atlas
    from_survey_m: np.ndarray  # of each label: how far it is from anywhere that the model had seen


class Rows(NamedTuple):
    features: np.ndarray
    position: np.ndarray
    take: np.ndarray


class Match(NamedTuple):
    ratio: float  # as in `CLEARLY_ELSEWHERE`
    labelled: np.ndarray  # rows of x, y
    seems: np.ndarray


def check_labels(
    takes: Iterable[Recording],
    count: int,
    atlas: Atlas,
    baseline: SenseModel | None,
    tracked: list[Tracked],
    with_survey: bool = False,
) -> LabelCheck:
    """`with_survey` adds the baseline's own table to the `count` takes, which are in the atlas."""
    is_standing, parts = {}, [_table(baseline)] if baseline and with_survey else []
    for number, take in enumerate(takes):
        is_standing[str(take)] = take.point is not None
        if baseline and len((rows := _rows(baseline, take, number, MAX_ROWS_IN_ALL // count + 1)).take):
            parts.append(rows)
    tolerances_m = [SAME_POINT_M if stands else SAME_ROUTE_M for stands in is_standing.values()]
    matches = _matches(Rows(*map(np.concatenate, zip(*parts, strict=True))), tolerances_m) if parts else {}
    if matches and np.median([match.ratio for match in matches.values()]) > CLEARLY_ELSEWHERE:
        matches = {}  # one reading of this sensor does not tell places apart

    suspects, unchecked = [], []
    found, missed = _verdicts(tracked, is_standing, atlas) if tracked else (set(), {})
    for number, (name, stands) in enumerate(is_standing.items()):
        match = matches.get(number)
        if name in found:
            continue
        if match and match.ratio > (CLEARLY_ELSEWHERE if stands else ROUTE_CLEARLY_ELSEWHERE):
            suspects.append(_suspect(name, match.labelled, match.seems, stands, atlas))
        elif not (match and stands) and name in missed:
            suspects.append(missed[name])
        elif not match or match.ratio > CLEARLY_ELSEWHERE:
            unchecked.append(name)
    # The tracker's word alone does not convict a standing take, but it does as the other half of a swap.
    named = {suspect.take for suspect in suspects}
    suspects += [other for take, other in missed.items() if take not in named and _partners(other, suspects)]
    partners = {suspect.take: _partners(suspect, suspects) for suspect in suspects}
    mutual = {
        take: fits[0] for take, fits in partners.items() if len(fits) == 1 and partners[fits[0]] == [take]
    }
    paired = [replace(suspect, swapped_with=mutual.get(suspect.take)) for suspect in suspects]
    return LabelCheck(
        sorted(paired, key=lambda s: (not s.swapped_with, -s.off_m)), unchecked, len(is_standing)
    )


def _verdicts(
    tracked: list[Tracked], is_standing: dict[str, bool], atlas: Atlas
) -> tuple[set[str], dict[str, Suspect]]:
    """The takes that the tracker found at their labels, and those that it was sure were elsewhere."""
    scores, found, missed = Scores.join(part.scores for part in tracked), set(), {}
    from_survey_m = np.concatenate([part.from_survey_m for part in tracked])
    scores, from_survey_m = scores[np.isfinite(from_survey_m)], from_survey_m[np.isfinite(from_survey_m)]
    if not len(from_survey_m):  # every take is on a floor that the model lacks
        return set(), {}
    tolerance_m = np.array([SAME_POINT_M if is_standing[take] else SAME_ROUTE_M for take in scores.take])
    is_near, is_wrong = scores.error <= tolerance_m, scores.is_confidently_wrong
    # Where a model has never been, it is wrong through no fault of the label's. But among takes that
    # mostly repeat each other's places, a lone label is more likely a slip of the hand.
    if (is_seen := from_survey_m <= tolerance_m).mean() < MOSTLY_REPEATED:
        is_wrong &= is_seen
    for take in dict.fromkeys(scores.take.tolist()):
        own = scores.take == take
        if is_near[own].mean() >= 0.5:
            found.add(take)
        elif is_wrong[own].mean() > 0.5:
            missed[take] = _suspect(take, scores.truth[own], scores.answer[own], is_standing[take], atlas)
    return found, missed


def _table(baseline: SenseModel) -> Rows:
    (low, step), position = baseline.arrays["knn_range"], baseline.arrays["knn_positions"]
    return Rows(
        _few_features(low + baseline.arrays["knn_rows"] * step), position, np.full(len(position), SURVEY)
    )


def _rows(baseline: SenseModel, take: Recording, number: int, most: int) -> Rows:
    t, features = fingerprints_of(baseline, take)
    position = take.pose_at(t)[:, :2]
    kept = np.flatnonzero(np.isfinite(position).all(axis=1))
    kept = kept[:: 1 + len(kept) // most]
    return Rows(_few_features(features[kept]), position[kept], np.full(len(kept), number))


def _few_features(features: np.ndarray) -> np.ndarray:
    """A random projection, always the same, keeps distances well enough."""
    if features.shape[1] <= MAX_FEATURES:
        return features.astype(float)
    return features @ np.random.default_rng(0).standard_normal((features.shape[1], MAX_FEATURES))


def _matches(rows: Rows, tolerances_m: list[float]) -> dict[int, Match]:
    """A wrong label casts doubt on its sound twin, and hides the take that it was swapped with.
    So each round looks again without the takes that the last one doubted."""
    matches: dict[int, Match] = {}
    ignored: set[int] = set()
    for _ in range(ROUNDS):
        matches |= _match_each(rows, tolerances_m, list(ignored))
        doubted = {take for take, match in matches.items() if match.ratio > CLEARLY_ELSEWHERE}
        if doubted == ignored:
            break
        ignored = doubted
    return matches


def _match_each(rows: Rows, tolerances_m: list[float], ignored: list[int]) -> dict[int, Match]:
    matches, fold_of_take = {}, np.random.default_rng(0).permutation(len(tolerances_m)) % FOLDS
    fold_of_row = np.where(rows.take == SURVEY, -1, fold_of_take[rows.take])
    is_trusted = ~np.isin(rows.take, ignored)
    for fold in np.unique(fold_of_take):
        # Learnt without the take in question, whose wrong label would teach it to ignore the difference.
        others = is_trusted & (fold_of_row != fold)
        white = rows.features @ _whitening(rows.features[others], rows.position[others], min(tolerances_m))
        for take in np.flatnonzero(fold_of_take == fold).tolist():
            if match := _match(rows._replace(features=white), take, is_trusted, tolerances_m[take]):
                matches[take] = match
    return matches


def _whitening(features: np.ndarray, position: np.ndarray, cell_m: float) -> np.ndarray:
    """Makes what varies within one place count for little."""
    _, cell, counts = np.unique(np.round(position / cell_m), axis=0, return_inverse=True, return_counts=True)
    sums = np.zeros((len(counts), features.shape[1]))
    np.add.at(sums, cell, features)
    residuals = features - (sums / counts[:, None])[cell]
    scatter = residuals.T @ residuals
    scatter += (SHRINKAGE * scatter.diagonal().mean() or 1.0) * np.eye(len(scatter))
    return np.linalg.inv(np.linalg.cholesky(scatter)).T


def _match(rows: Rows, take: int, is_trusted: np.ndarray, tolerance_m: float) -> Match | None:
    """None unless other takes cover half of this one's labels."""
    own = np.flatnonzero(rows.take == take)
    own = own[:: 1 + len(own) // MAX_QUERIES_A_TAKE]
    is_near = np.linalg.norm(rows.position[own, None] - rows.position, axis=2) <= tolerance_m
    is_witness = is_trusted & (rows.take != take)
    covered = (is_near & is_witness).any(axis=1)
    if not len(own) or covered.mean() < 0.5:
        return None
    own, is_near, norms = own[covered], is_near[covered], np.einsum("nf,nf->n", rows.features, rows.features)
    squared = np.maximum(norms[own, None] - 2 * rows.features[own] @ rows.features.T + norms, 1e-12)
    squared[:, ~is_witness] = np.inf
    ratios = np.where(is_near, squared, np.inf).min(axis=1) / squared.min(axis=1)
    return Match(float(np.median(ratios)), rows.position[own], rows.position[squared.argmin(axis=1)])


def _suspect(take: str, labelled: np.ndarray, seems: np.ndarray, is_standing: bool, atlas: Atlas) -> Suspect:
    is_same_floor = atlas.floor_at(labelled) == atlas.floor_at(seems)
    off_m = float(np.median(np.where(is_same_floor, np.linalg.norm(labelled - seems, axis=1), np.inf)))
    return Suspect(take, Spot.amid(labelled, atlas), Spot.amid(seems, atlas), off_m, is_standing)


def _partners(suspect: Suspect, suspects: list[Suspect]) -> list[str]:
    """The takes that seem to be where this one is labelled, and the other way round: the closest fits."""
    misfits_m = {
        other.take: misfit_m
        for other in suspects
        if (
            misfit_m := np.hypot(
                suspect.seems.distance_m(other.labelled), other.seems.distance_m(suspect.labelled)
            )
        )
        < suspect.labelled.distance_m(other.labelled) / 2
    }
    return [
        take for take, misfit_m in misfits_m.items() if misfit_m <= min(misfits_m.values()) + SAME_POINT_M
    ]
