"""Stretches that two passes share, found by the field or the views along them.

Each stretch is compared with every other, forwards and backwards. Matches that follow one another along both
passes form an overlap, as in SeqSLAM. Buildings repeat themselves, so a match counts
only for as much as it beats the stretch's chance matches.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import minimum_filter1d

from agent.mapping.slam.gaits import FOOT, WHEELS
from agent.mapping.slam.graph import PoseGraph, as_complex, as_rows
from agent.mapping.slam.least_squares import Factors
from agent.mapping.slam.legs import Leg

SAMPLES = 24  # along a stretch; a stretch begins at every one
STRIDE = 4  # samples from one stretch that seeks matches to the next
MATCHES = 8  # kept for each; the next best shows what chance gives
WORST_MISFIT = 0.5  # one less the correlation, roughly
MAX_SKIP = 4  # strides without a match, within an overlap
SHAPE_TOLERANCE = 0.12  # of a stretch's length: how much the two passes' shapes may differ
FIELD_NOISE_UT, VIEW_NOISE = 0.3, 0.01
SIDES, VIEWS_ALONG = 4, 6
BATCH = 256


@dataclass(frozen=True, eq=False)
class Overlap:
    sense: str
    nodes: np.ndarray  # (n, 2) near the middles of the matching stretches
    ahead: np.ndarray  # (n, 2) from each node to that middle, as x + iy in the body's frame
    turn: complex  # 1 if the passes run the same way, and −1 if not
    evidence: float  # roughly, the log odds that it adds


@dataclass(frozen=True)
class Stretches:
    """Of all legs, in order."""

    leg: np.ndarray
    node: np.ndarray
    ahead: np.ndarray
    shape: np.ndarray  # (n, SAMPLES) the path about its mean, as x + iy along its chord
    forwards: np.ndarray  # (n, size) what was sensed
    backwards: np.ndarray  # and what a pass the other way would sense


# From a leg, its stretches' (n, SAMPLES) times, and the body's direction from their chords.
Describe = Callable[[Leg, np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray] | None]


def find_overlaps(graph: PoseGraph) -> list[Overlap]:
    gait = FOOT if graph.on_foot.any() else WHEELS
    overlaps: list[Overlap] = []
    for sense, describe, noise in (("the field", _field, FIELD_NOISE_UT), ("views", _views, VIEW_NOISE)):
        if stretches := _stretches(graph, gait.stretch_m, describe):
            matches = _matches(graph, stretches, noise, SHAPE_TOLERANCE * gait.stretch_m)
            overlaps += _chained(sense, stretches, matches)
    return sorted(overlaps, key=lambda overlap: -overlap.evidence)


def closure_factors(graph: PoseGraph, nodes: np.ndarray, ahead: np.ndarray) -> Factors:
    """The middles of matching stretches are at one place."""
    along_m, across_m = (graph.of_gait(name, nodes).max(axis=1) for name in ("along_m", "across_m"))

    def misfit(v: np.ndarray) -> np.ndarray:
        other = as_complex(v[:, 3:]) + ahead[:, 1] * np.exp(1j * v[:, 5])
        apart = (other - as_complex(v)) * np.exp(-1j * v[:, 2]) - ahead[:, 0]
        return as_rows(apart) / np.column_stack([along_m, across_m])

    return Factors(graph.pose_columns(nodes).reshape(-1, 6), misfit, outlier_at=2.0)


def _field(leg: Leg, t: np.ndarray, facing: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Less its mean, which holds the magnetometer's offset."""
    if leg.scenery.field is None:
        return None
    field = leg.scenery.field_at(t)
    field = np.dstack([as_rows(as_complex(field) * facing), field[..., 2]])
    field = np.nan_to_num(field - field.mean(axis=1, keepdims=True))
    return field, field[:, ::-1] * (-1, -1, 1)


def _views(leg: Leg, t: np.ndarray, facing: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """On the way back, each side is seen by the opposite camera."""
    if not leg.scenery.views:
        return None
    t = t[:, np.linspace(0, SAMPLES - 1, VIEWS_ALONG).round().astype(int)]
    seen = np.zeros((*t.shape, SIDES, leg.scenery.views[0].rows.shape[1]), np.float32)
    for yaw, times, rows in leg.scenery.views:
        nearest = np.rint(np.interp(t, times, np.arange(len(times)))).astype(int)
        seen[:, :, round(yaw / (2 * np.pi) * SIDES) % SIDES] = rows[nearest]
    seen -= seen.mean(axis=1, keepdims=True)
    return seen, np.roll(seen[:, ::-1], SIDES // 2, axis=2)


def _stretches(graph: PoseGraph, length_m: float, describe: Describe) -> Stretches | None:
    parts = []
    for number, leg in enumerate(graph.legs):
        travel_m = leg.travel_m
        marks = np.interp(np.arange(0, travel_m[-1], length_m / SAMPLES), travel_m, leg.path.t)
        if len(marks) < SAMPLES:
            continue
        rows = np.arange(len(marks) - SAMPLES + 1)[:, None] + np.arange(SAMPLES)
        poses = leg.reckoned(marks)[rows]
        points = as_complex(poses)
        along = np.exp(-1j * np.angle(points[:, -1:] - points[:, :1]))
        if described := describe(leg, marks[rows], np.exp(1j * poses[..., 2]) * along):
            middle = slice(SAMPLES // 2 - 1, SAMPLES // 2 + 1)
            node = graph.nearest_nodes(number, marks[rows][:, middle].mean(axis=1))
            at = graph.reckoned[node]
            ahead = (points[:, middle].mean(axis=1) - as_complex(at)) * np.exp(-1j * at[:, 2])
            shape = (points - points.mean(axis=1, keepdims=True)) * along
            flat = (side.reshape(len(rows), -1).astype(np.float32) for side in described)
            parts.append((np.full(len(rows), number), node, ahead, shape, *flat))
    return Stretches(*map(np.concatenate, zip(*parts, strict=True))) if parts else None


def _matches(
    graph: PoseGraph, stretches: Stretches, noise: float, tolerance_m: float
) -> Iterator[tuple[int, int, int, float]]:
    """The stretch, its match, 1 or −1 for the way, and the evidence; in the first one's order."""
    power = np.sum(stretches.forwards**2, axis=1)
    quiet = np.float32(noise**2 * stretches.forwards.shape[1])  # where nothing varies, nothing matches
    floors = [graph.legs[leg].floor for leg in stretches.leg]
    for floor in dict.fromkeys(floors):
        own = np.flatnonzero([other == floor for other in floors])[::STRIDE]
        others = np.flatnonzero([floor is None or other == floor for other in floors])
        table = np.concatenate([stretches.forwards[others], stretches.backwards[others]])
        others, ways = np.tile(others, 2), np.repeat([1, -1], len(others))
        for batch in np.array_split(own, 1 + len(own) // BATCH):
            misfit = 1 - 2 * (stretches.forwards[batch] @ table.T) / (
                power[batch, None] + power[others] + quiet
            )
            is_itself = np.abs(batch[:, None] - others) < SAMPLES
            misfit[is_itself & (stretches.leg[batch, None] == stretches.leg[others])] = 2
            is_dip = misfit == minimum_filter1d(misfit, SAMPLES // 2 + 1, axis=1)
            for stretch, row, dips in zip(batch, misfit, is_dip, strict=True):
                (best,) = dips.nonzero()
                best = best[np.argsort(row[best])[: MATCHES + 1]]
                chance = min(row[best[-1]], WORST_MISFIT) if len(best) > MATCHES else WORST_MISFIT
                for n in best[row[best] < chance]:
                    shape = ways[n] * stretches.shape[others[n], :: ways[n]]
                    if np.abs(shape - stretches.shape[stretch]).max() < tolerance_m:
                        yield stretch, others[n], ways[n], float(np.log(chance / max(row[n], 1e-3)))


def _chained(
    sense: str, stretches: Stretches, matches: Iterator[tuple[int, int, int, float]]
) -> Iterator[Overlap]:
    chains: list[list[tuple[int, int, int, float]]] = []
    growing: list[list[tuple[int, int, int, float]]] = []
    for match in matches:
        stretch, other, way, _ = match
        growing = [chain for chain in growing if 0 <= stretch - chain[-1][0] <= MAX_SKIP * STRIDE]
        for chain in growing:
            last, last_other, last_way, _ = chain[-1]
            gone = stretch - last
            is_on = gone and way == last_way and abs(way * (other - last_other) - gone) <= 2 + gone / 4
            if is_on and (stretches.leg[[stretch, other]] == stretches.leg[[last, last_other]]).all():
                chain.append(match)
                break
        else:
            chains.append([match])
            growing.append(chains[-1])
    for chain in chains:
        pairs = np.array([match[:2] for match in chain])
        # Neighbouring stretches share most of their samples.
        evidence = sum(match[3] for match in chain) * 2 * STRIDE / SAMPLES
        yield Overlap(sense, stretches.node[pairs], stretches.ahead[pairs], chain[0][2], evidence)
