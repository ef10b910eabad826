"""Loop closures from signal strengths and CSI: where a piece of path best fits the others' radio map.

The map is a Gaussian process over the other passes' fingerprints, made anew around each piece.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.ndimage import map_coordinates
from scipy.sparse import csr_array, diags_array
from scipy.spatial import KDTree
from scipy.special import logsumexp

from agent.mapping.slam.frames import home_frames, turn_by_compass
from agent.mapping.slam.graph import PoseGraph, as_rows
from agent.mapping.slam.least_squares import Factors
from agent.mapping.slam.pieces import moments, pieces
from agent.mapping.slam.signatures import STRENGTHS
from agent.mapping.slam.walls import Clearance
from models.senses.radio.links import QUANTITIES
from models.training.radio.kriging import LENGTHS, VARIANCES, WINDOW_NOISE
from models.training.radio.links import BELOW_WEAKEST_DB
from models.training.radio.windows import window_length_s
from models.training.smooth_map import NEIGHBOURS, matern_covariance

SHORTEST_WINDOW_S = 2.0
DETAIL_M = 3.0  # of the map
# A window's error is Student's t, with twice these numbers of dimensions and degrees of freedom. Its scale is
# this many usual misfits for each unit of the map's variance, so a strange window belongs on new ground.
SHARPNESS, STEADINESS, MISFIT_PER_VARIANCE = 5.0, 4.0, 2.5
PERSISTS_M = 6.0  # windows closer together than this share their errors
OWN_PASS_M = 25.0  # of travel, within which a leg's own windows say nothing new
NEAR_M = 6.0  # from other passes; beyond, their map is a guess
STEP_M, REFINING_REACH_M, PLACING_REACH_M = 1.0, 8.0, 20.0
LEAST_SIGMA_M = 1.5
PARTNERS = 6
TURNS_BY_COMPASS, ALL_TURNS = np.linspace(-0.2, 0.2, 5), np.linspace(0, 2 * np.pi, 36, endpoint=False)
# In usual misfits, of a leg's most familiar windows. Past the first, it was made on another floor, unless it
# only touches the map and leads on to new ground. Past the second, it was made elsewhere.
FAMILIAR, TOUCHING = 1.5, 2.5


@dataclass(frozen=True)
class Fingerprints:
    sense: str
    node: np.ndarray
    rows: csr_array  # (windows, quantities)

    def products(self, these: np.ndarray, those: np.ndarray) -> np.ndarray:
        return (self.rows[these] @ self.rows[those].T).toarray()

    def misfits(self, these: np.ndarray, those: np.ndarray) -> np.ndarray:
        """Squared distances."""
        return self.power(these)[:, None] + self.power(those) - 2 * self.products(these, those)

    def power(self, windows: np.ndarray) -> np.ndarray:
        return self.rows[windows].power(2).sum(axis=1)

    @cached_property
    def usual_misfit(self) -> float:
        """From one window to the next."""
        return float(np.median((self.rows[1:] - self.rows[:-1]).power(2).sum(axis=1))) + 1e-9


def find_fingerprints(graph: PoseGraph) -> list[Fingerprints]:
    senses = dict.fromkeys(sense for leg in graph.legs for sense in leg.scenery.radio)
    return [prints for sense in senses if len((prints := _fingerprints(graph, sense)).node) > PARTNERS]


def _fingerprints(graph: PoseGraph, sense: str) -> Fingerprints:
    heard = {
        number: leg.scenery.radio[sense].within(leg.t[0] - 1e-6, leg.t[-1])
        for number, leg in enumerate(graph.legs)
        if sense in leg.scenery.radio
    }
    window_s = max(window_length_s(list(heard.values()), is_moving=True), SHORTEST_WINDOW_S)
    nodes, windows, count = [], [], 0
    for number, levels in heard.items():
        span_s = np.ptp(graph.legs[number].t) + 1e-3
        bins = np.floor((levels.t - graph.legs[number].t[0]) / span_s * max(span_s // window_s, 1))
        _, window, sizes = np.unique(bins, return_inverse=True, return_counts=True)
        nodes.append(graph.nearest_nodes(number, np.bincount(window, levels.t) / sizes))
        windows.append(count + window)
        count += len(sizes)
    quantities, column = np.unique(
        np.concatenate([own.quantity for own in heard.values()]), return_inverse=True
    )
    db = np.concatenate([own.db for own in heard.values()])
    if sense != STRENGTHS:
        feature = (quantities % QUANTITIES)[column]
        db = (
            db
            - np.array([db[feature == n].min(initial=np.inf) for n in range(QUANTITIES)])[feature]
            + BELOW_WEAKEST_DB
        )
    at, shape = (np.concatenate(windows), column), (count, len(quantities))
    rows, counts = csr_array((db, at), shape), csr_array((np.ones(len(db)), at), shape)
    rows.data /= counts.data
    if sense == STRENGTHS:  # strong ones tell most, and receivers differ in gain
        rows = rows.power(2)
        rows = csr_array(diags_array(rows.power(2).sum(axis=1) ** -0.5) @ rows)
    return Fingerprints(sense, np.concatenate(nodes), rows)


class Likeness(NamedTuple):
    """Of a loose frame to a floor's."""

    strangeness: float
    own: np.ndarray  # its windows
    ours: np.ndarray  # the most familiar of those
    theirs: np.ndarray  # and what they are like


def place_by_radio(graph: PoseGraph, prints: Fingerprints, clearance: Clearance) -> bool:
    """Move the loose frames that are most like a floor's into it. Returns whether any moved."""
    homes, frames = home_frames(graph), graph.node_frame[prints.node]
    found = []
    for frame in set(frames.tolist()) - set(homes.values()):
        floor = graph.floor_of(frame)
        (own,) = np.nonzero(frames == frame)
        (known,) = np.nonzero(np.isin(frames, list(homes.values()) if floor is None else homes[floor]))
        if len(known) > PARTNERS:
            misfits = prints.misfits(own, known)
            least = misfits.min(axis=1) / prints.usual_misfit
            best = np.argsort(least)[: max(len(own) // 4, 3)]
            is_familiar = least[best].mean() < FAMILIAR
            if is_familiar or least[best := best[:3]].mean() < TOUCHING:
                strangeness = least[best].mean() if is_familiar else FAMILIAR
                found.append(Likeness(strangeness, own, own[best], known[misfits[best].argmin(axis=1)]))
    familiar = sorted((one for one in found if one.strangeness < FAMILIAR), key=lambda one: one.strangeness)
    chosen = familiar[: 1 + len(familiar) // 2] or found  # the rest may fit these better
    return sum(_place(graph, prints, clearance, likeness, frames) for likeness in chosen) > 0


def _place(
    graph: PoseGraph, prints: Fingerprints, clearance: Clearance, likeness: Likeness, frames: np.ndarray
) -> bool:
    """Search around where the windows that are alike would meet. `frames` are the windows' own."""
    points, own = graph.points, likeness.own
    frame, into = frames[[own[0], likeness.theirs[0]]].tolist()
    known, is_there = np.flatnonzero(frames == into), frames[likeness.theirs] == into
    ours, theirs = prints.node[likeness.ours[is_there]], prints.node[likeness.theirs[is_there]]
    north, nodes = turn_by_compass(graph, frame, into), np.flatnonzero(graph.node_frame == frame)
    tried = []
    for angle in TURNS_BY_COMPASS if north else ALL_TURNS:
        turn = (north or 1) * np.exp(1j * angle)
        shift = complex(*np.median(as_rows(points[theirs] - turn * points[ours]), axis=0))
        shifts, at = _shifts(PLACING_REACH_M), turn * points[prints.node[own]] + shift
        score = _log_likelihood(graph, prints, own, at, known, shifts)
        score -= clearance.cost(graph, into, nodes, turn * points[nodes] + shift + shifts[:, None])
        score -= (angle / TURNS_BY_COMPASS[-1]) ** 2 if north else 0
        tried.append((logsumexp(score), turn, shift + moments(shifts, score)[0]))
    _, turn, shift = max(tried, key=lambda entry: entry[0])
    apart_m = np.abs(turn * points[prints.node[own], None] + shift - points[prints.node[known]]).min(axis=1)
    # Without north, nothing tells which way it leads.
    leads_on = north is not None and apart_m.min() < NEAR_M < np.median(apart_m)
    if is_placed := bool(likeness.strangeness < FAMILIAR or leads_on):
        graph.move(frame, turn, shift, into)
    return is_placed


def radio_factors(graph: PoseGraph, prints: Fingerprints, is_closed: np.ndarray) -> Factors:
    """Each ties a piece's middle to the mean of a few nodes of other passes. Closed nodes need none."""
    points, shifts, node = graph.points, _shifts(REFINING_REACH_M), prints.node
    leg, frames, travel_m = graph.leg[node], graph.node_frame[node], graph.travel_m[node]
    tree, columns, roots, targets = KDTree(as_rows(points[node])), [], [], []
    for own in pieces(leg, travel_m):
        around = tree.query_ball_point(as_rows(points[node[own]]), REFINING_REACH_M + 2 * NEAR_M)
        known = np.unique(np.concatenate(around))
        is_own_pass = (leg[known] == leg[own[0]]) & (
            np.abs(travel_m[known] - travel_m[own].mean()) < OWN_PASS_M
        )
        known = known[(frames[known] == frames[own[0]]) & ~is_own_pass]
        if len(known) < PARTNERS or is_closed[node[own]].mean() > 0.5:
            continue
        apart_m = np.abs(points[node[own], None] - points[node[known]])
        own = own[apart_m.min(axis=1) < max(NEAR_M, apart_m.min() + 1)]
        score = _log_likelihood(graph, prints, own, points[node[own]], known, shifts)
        mean, covariance = moments(shifts, score - 2 * np.abs(shifts / REFINING_REACH_M) ** 2)
        nodes = np.append(node[own[len(own) // 2]], node[known[np.argsort(apart_m.min(axis=0))[:PARTNERS]]])
        columns.append(graph.pose_columns(nodes, 2).ravel())
        roots.append(np.linalg.inv(np.linalg.cholesky(covariance + LEAST_SIGMA_M**2 * np.eye(2))))
        targets.append(points[nodes[0]] + mean - points[nodes[1:]].mean())
    root, shares = np.reshape(roots, (-1, 2, 2)), np.append(1, np.full(PARTNERS, -1 / PARTNERS))
    return Factors.linear(
        np.array(columns, int).reshape(-1, 2 * len(shares)),
        np.concatenate([share * root for share in shares], axis=2),
        -np.einsum("nij,nj->ni", root, as_rows(np.array(targets, complex))),
        outlier_at=2.0,
    )


def _shifts(reach_m: float) -> np.ndarray:
    steps = np.arange(-reach_m, reach_m + STEP_M / 2, STEP_M)
    return (steps[:, None] + 1j * steps).ravel()


def _log_likelihood(
    graph: PoseGraph,
    prints: Fingerprints,
    own: np.ndarray,
    at: np.ndarray,
    known: np.ndarray,
    shifts: np.ndarray,
) -> np.ndarray:
    """Of the windows `own`, at `at` plus each shift, on the map that the windows `known` make."""
    score, places = np.zeros(len(shifts)), graph.points[prints.node[known]]
    travel_m = graph.travel_m[prints.node[own]]
    for piece in pieces(graph.leg[prints.node[own]], travel_m):
        near = np.argsort(np.abs(at[piece, None] - places).min(axis=0))[:NEIGHBOURS]
        tried = as_rows(at[piece, None] + shifts)
        low, step_m = tried.min(axis=(0, 1)), DETAIL_M / 2
        size = np.ceil(np.ptp(tried, axis=(0, 1)) / step_m).astype(int) + 1
        grid = low + step_m * np.indices(tuple(size)).reshape(2, -1).T
        maps = _log_densities(prints, own[piece], known[near], as_rows(places[near]), grid)
        independent = min(len(piece), 1 + np.ptp(travel_m[piece]) / PERSISTS_M) / len(piece)
        for density, cells in zip(maps, (tried - low) / step_m, strict=True):
            score += independent * map_coordinates(density.reshape(size), cells.T, order=1, mode="nearest")
    return score


def _log_densities(
    prints: Fingerprints, own: np.ndarray, known: np.ndarray, places: np.ndarray, grid: np.ndarray
) -> np.ndarray:
    """(own, grid), but for a constant."""
    covariance = matern_covariance(LENGTHS * DETAIL_M, places, places, VARIANCES) + WINDOW_NOISE * np.eye(
        len(places)
    )
    shared = matern_covariance(LENGTHS * DETAIL_M, places, grid, VARIANCES)
    weights = np.linalg.inv(covariance) @ shared
    variance = VARIANCES.sum() - np.sum(weights * shared, axis=0)
    weights /= weights.sum(axis=0).clip(0.2)
    power = np.sum(weights * (prints.products(known, known) @ weights), axis=0)
    if prints.sense == STRENGTHS:
        weights, power = weights / np.sqrt(power + 1e-12), np.ones(len(power))
    misfit = np.maximum(prints.power(own)[:, None] + power - 2 * prints.products(own, known) @ weights, 0)
    scale = STEADINESS * MISFIT_PER_VARIANCE * prints.usual_misfit * variance
    return STEADINESS * np.log(scale) - (STEADINESS + SHARPNESS) * np.log(scale + SHARPNESS * misfit)
