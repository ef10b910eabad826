"""Following an unlabelled take with a bundle: where it stopped, and where it drove."""

from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from agent.estimator.belief import Belief
from agent.estimator.engine import Engine
from agent.estimator.fix import Fix
from agent.estimator.replay import LayoutCheck, in_chunks
from firmware_bridge.errors import UserError
from firmware_bridge.readings import Truth
from models.bundle import Bundle
from models.recording import Recording
from models.site.floors import Atlas

MIN_STOP_S = 2.0
LONGEST_STOP_S = 120.0  # a day at the dock must not outweigh the rest of the site
MIN_ROUTE_S = 2.0
AT_POINT_M = 0.1


class Stop(NamedTuple):
    piece: Recording
    probability: np.ndarray  # of each surveyed point


@dataclass(frozen=True)
class Followed:
    take: Recording
    stops: list[Stop]
    routes: list[Recording]  # stretches that were tracked in motion, labelled with the track
    fixes: int
    lost_fixes: int


def follow(bundle: Bundle, take: Recording, points: np.ndarray) -> Followed:
    take = replace(take, point=None, truth=None)
    engine, stops, routes, fixes, lost = Engine(bundle), [], [], 0, 0
    replayed = LayoutCheck(strict=True).replay(engine, in_chunks(take.readings), f"{take.visit}/{take.name}")
    moments = ((fix, engine.is_standing, engine.filter.belief) for fix in replayed)
    for (is_standing, is_tracked), run in groupby(
        moments, lambda m: (m[1], m[1] or m[0].state == "tracking")
    ):
        stretch, belief = [], None
        for fix, _, belief in run:  # noqa: B007 - the last belief is the stop's verdict
            stretch.append(fix)
        fixes, lost = fixes + len(stretch), lost + sum(fix.state == "lost" for fix in stretch)
        start, end = stretch[0].t - engine.period_s, stretch[-1].t
        piece = take.between(max(start, end - LONGEST_STOP_S) if is_standing else start, end + 1e-6)
        piece = replace(piece, name=f"{take.name} from {start:.1f} s")
        if not piece.readings or not belief or stretch[-1].state == "lost":
            continue
        if is_standing and len(points) and end - start >= min(MIN_STOP_S, np.ptp(take.span)):
            stops.append(Stop(piece, _at_points(belief, points)))
        elif is_tracked and not is_standing and end - start >= MIN_ROUTE_S:
            routes.append(replace(piece, truth=_track(stretch, bundle.card.atlas)))
    if not fixes:
        raise UserError(f"The take {take.visit}/{take.name} is empty.")
    return Followed(take, stops, routes, fixes, lost)


def _at_points(belief: Belief, points: np.ndarray) -> np.ndarray:
    distance, nearest = KDTree(points).query(belief.particles[:, :2])
    return np.bincount(nearest, belief.weight * (distance <= AT_POINT_M), len(points))


def _track(fixes: list[Fix], atlas: Atlas) -> Truth:
    poses = np.array([(fix.x, fix.y, fix.heading) for fix in fixes], float)
    floors = np.array([fix.floor or "" for fix in fixes])
    poses[:, :2] = atlas.from_floors(poses, floors)
    return Truth(t=np.array([fix.t for fix in fixes]), pose=poses, floor=floors)
