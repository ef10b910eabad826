"""What the radio map's terms are worth at this site, found on windows that the map has not seen."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.spatial import KDTree
from scipy.special import softmax

from models.senses.radio.radio_map import FIRST_MEMORY, RadioMap, Weights, terms
from models.site.grid import Grid
from models.site.prior import Straying
from models.training.radio.exemplars import exemplar_arrays
from models.training.radio.kriging import krige
from models.training.radio.windows import Windows

ENOUGH_TRIALS, MIN_TRIALS = 500, 15
CANDIDATES = 400  # the nodes that are kept for each trial
USUAL_SPREAD_DB, LEAST_SPREAD_DB = 3.8, 3.0  # the second is what another day adds
TRUST_IN_USUAL = 10  # a spread or a weight starts from the usual one, as if this many windows had shown it
USUAL_PERSISTENCE_M = 1.5
LEAST_NOVEL_MISFIT = 0.7
USUAL_WEIGHTS = Weights(likeness=0.6)


@dataclass(frozen=True)
class Calibration:
    spread_db: np.ndarray
    weights: Weights = Weights()  # noqa: RUF009 - a tuple
    persistence_m: float = USUAL_PERSISTENCE_M
    novel_misfit: float = LEAST_NOVEL_MISFIT
    lead_m: float = 0.0  # by which held-out windows were placed ahead of their labels, if clearly


def calibrate(
    windows: Windows,
    grid: Grid,
    length_m: float,
    is_strength: np.ndarray,
    straying: Straying,
    covers_m: float,
    has_coordinates: bool,
) -> Calibration:
    folds: list[tuple[tuple, dict[str, np.ndarray], np.ndarray, Windows]] = []
    for fold in np.unique(windows.fold[windows.fold >= 0])[::-1]:
        kept, held = windows[(windows.fold != fold) & (windows.fold >= 0)], windows[windows.fold == fold]
        if len(kept.positions) and sum(len(held.positions) for *_, held in folds) < ENOUGH_TRIALS / 2:
            tree = KDTree(kept.positions)
            (covered,) = (tree.query(held.positions)[0] <= covers_m + grid.step_m).nonzero()
            if len(covered):
                prior = straying.trodden(tree.query(grid.positions)[0]) + 1e-3
                held = held[covered[:: 1 + len(covered) // ENOUGH_TRIALS]]
                exemplars = exemplar_arrays(kept, grid, length_m) if is_strength.all() else {}
                folds.append((krige(kept, grid, length_m, is_strength), exemplars, np.log(prior), held))
    if sum(len(held.positions) for *_, held in folds) < MIN_TRIALS:
        return Calibration(np.full(len(is_strength), USUAL_SPREAD_DB))

    spread_db = _spreads_db([(entries, held) for entries, *_, held in folds], grid, is_strength)
    candidates, errors_m, misfits, ahead_m = [], [], [], []
    for entries, exemplars, log_prior, held in folds:
        radio_map = RadioMap(RadioMap.as_arrays(grid, entries, spread_db, is_strength) | exemplars)
        for row, true_node in enumerate(grid.nearest(held.positions).tolist()):
            sums = radio_map.sums(heard := held.heard(row))[:-1]
            found = np.column_stack([terms(sums, FIRST_MEMORY[None]), log_prior])
            score = found @ (*USUAL_WEIGHTS, 1)
            best = int(score.argmax())
            errors_m.append(np.linalg.norm(grid.positions[best] - held.positions[row]))
            if held.facing[row].any():
                off_m = np.maximum(*np.abs(grid.positions - grid.positions[best]).T)
                near = softmax(score) * (off_m < 5 * length_m)
                ahead_m.append((near @ grid.positions / near.sum() - held.positions[row]) @ held.facing[row])
            misfits.append(radio_map.fit_at(best, heard)[0])
            candidates.append(_candidates(found, score, true_node))
    # With coordinates, a generous match is still about right. A neighbouring room's name is not.
    usual_misfit = 1.2 * np.quantile(misfits, 0.97) if has_coordinates else np.quantile(misfits, 0.75)
    return Calibration(
        spread_db,
        _likeliest_weights(np.array(candidates)),
        # Where the map misleads, it does so over a stretch about half as long as its error.
        persistence_m=float(np.clip(np.median(errors_m) / 2, 0.2, 6.0)),
        novel_misfit=max(float(usual_misfit), LEAST_NOVEL_MISFIT),
        lead_m=_clear_median(np.array(ahead_m)),
    )


def _clear_median(values: np.ndarray) -> float:
    """0 unless one sign is clearly the commoner, though neighbouring windows err alike."""
    is_clear = abs(np.sign(values).sum()) > 3.5 * np.sqrt(len(values))
    return round(float(np.median(values)), 2) if is_clear else 0.0


def _spreads_db(folds: list[tuple[tuple, Windows]], grid: Grid, is_strength: np.ndarray) -> np.ndarray:
    """Each quantity's error at the true place. A beacon's differs from an access point's."""
    squares, counts = np.zeros((2, len(is_strength)))
    for (quantity, node, chance, level), held in folds:
        likely = chance > 0.3
        table = csr_array((level[likely], (node[likely], quantity[likely])), (len(grid), len(is_strength)))
        mapped = table[grid.nearest(held.positions)]
        both = (mapped > 0).multiply(held.levels > 0)
        excess, strengths = (held.levels - mapped).multiply(both), both.multiply(is_strength)
        # Scans come from many adapters, whose gain the sense estimates. CSI's few links cannot show theirs.
        gain_db = excess @ is_strength / (strengths.sum(axis=1) + 1) * is_strength.all()
        squares += (excess - strengths.multiply(gain_db[:, None])).power(2).sum(axis=0)
        counts += both.sum(axis=0)
    usual = np.empty(len(is_strength))
    for alike in (is_strength, ~is_strength):
        usual[alike] = (squares[alike].sum() + USUAL_SPREAD_DB**2) / (counts[alike].sum() + 1)
    spread_db = np.sqrt((squares + TRUST_IN_USUAL * usual) / (counts + TRUST_IN_USUAL))
    return np.maximum(spread_db, np.where(is_strength, LEAST_SPREAD_DB, LEAST_SPREAD_DB / 3))


def _candidates(found: np.ndarray, score: np.ndarray, true_node: int) -> np.ndarray:
    """Rows of the terms and the log prior: the true node's, the best others', and a sample for the rest."""
    others = np.argsort(-score)
    others = others[others != true_node]
    half = CANDIDATES // 2
    rest = others[half:]
    stride = max(len(rest) // half, 1)
    rows = np.concatenate(
        [
            found[[true_node]],
            found[others[:half]],
            found[rest[stride // 2 :: stride][:half]] + np.log([1, 1, 1, 1, 1, stride]),
        ]
    )
    return np.concatenate([rows, np.tile([0, 0, 0, 0, 0, -1e3], (CANDIDATES + 1 - len(rows), 1))])


def _likeliest_weights(candidates: np.ndarray) -> Weights:
    """Those under which the true places are likeliest. A wrong label costs no more than a guess would."""
    features, log_prior, usual = candidates[..., :-1], candidates[..., -1], np.array(USUAL_WEIGHTS)

    def cost(log_factors: np.ndarray) -> tuple[float, np.ndarray]:
        weights = usual * np.exp(log_factors)
        probability = softmax(features @ weights + log_prior, axis=1)
        right, floor = probability[:, 0], 0.01 / CANDIDATES**1.5
        pull = features[:, 0] - np.einsum("tn,tnk->tk", probability, features)
        gradient = TRUST_IN_USUAL * log_factors - weights * (right / (right + floor) @ pull)
        return TRUST_IN_USUAL * log_factors @ log_factors / 2 - np.log(right + floor).sum(), gradient

    best = minimize(cost, np.zeros(len(usual)), jac=True, method="L-BFGS-B", bounds=[(-4, 2)] * len(usual))
    return Weights(*(usual * np.exp(best.x)).round(3).tolist())
