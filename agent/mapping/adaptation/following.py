"""Following an unlabelled take with a bundle: where it stopped, and where it drove."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from agent.estimator.belief import Belief
from agent.estimator.engine import RATE_HZ, Engine
from agent.estimator.fix import Fix
from agent.estimator.replay import LayoutCheck, in_chunks
from agent.estimator.smoother import smoothed
from firmware_bridge.errors import UserError
from firmware_bridge.readings import Truth
from models.bundle import Bundle
from models.recording import Recording

MIN_STOP_S = 2.0
LONGEST_STOP_S = 120.0  # a day at the dock must not outweigh the rest of the site
MIN_ROUTE_S = 2.0
AT_POINT_M = 0.1
WELL_TRACKED, MOSTLY_TRACKED = 0.9, 0.5  # shares of a take's motion; a look-alike never reaches the second


class Stop(NamedTuple):
    piece: Recording
    probability: np.ndarray  # of each surveyed point


@dataclass(frozen=True)
class Followed:
    take: Recording  # its truth, if it has any, is the smoothed track wherever it was `tracking` in motion
    stops: list[Stop]
    lost_share: float
    moving_fixes: int

    @property
    def tracked_share(self) -> float:
        """Of its motion."""
        return len(self.take.positions) / self.moving_fixes if self.moving_fixes else 1.0


def follow(bundle: Bundle, take: Recording, points: np.ndarray, rate_hz: float = RATE_HZ) -> Followed:
    """`points` are the survey's standing points, in the atlas."""
    take, engine = replace(take, point=None, truth=None), Engine(bundle, rate_hz)
    stops: list[Stop] = []
    is_moving: list[bool] = []

    def noting_stops(replayed: Iterator[Fix]) -> Iterator[Fix]:
        moments = ((fix, engine.is_standing, engine.filter.belief) for fix in replayed)
        for is_standing, run in groupby(moments, lambda moment: moment[1]):
            start = None
            for fix, _, belief in run:  # noqa: B007 - the last belief is the stop's verdict
                start = fix.t - engine.period_s if start is None else start
                is_moving.append(not is_standing)
                yield fix
            assert start is not None
            is_long = fix.t - start >= min(MIN_STOP_S, take.duration_s)
            if is_standing and is_long and len(points) and len(belief) and fix.state != "lost":
                piece = take.between(max(start, fix.t - LONGEST_STOP_S), fix.t + 1e-6)
                if piece.readings:
                    piece = replace(piece, name=f"{take.name} from {start:.1f} s")
                    stops.append(Stop(piece, _at_points(belief, points)))

    fixes = list(
        LayoutCheck(strict=True).replay(
            engine, in_chunks(take.readings), str(take), lambda _, live: smoothed(engine, noting_stops(live))
        )
    )
    if not fixes:
        raise UserError(f"The take {take} is empty.")
    tracked: list[Fix] = []
    moments = zip(fixes, is_moving, strict=True)
    for is_tracked, run in groupby(moments, lambda moment: moment[1] and moment[0].state == "tracking"):
        stretch = [fix for fix, _ in run]
        if is_tracked and len(stretch) * engine.period_s >= MIN_ROUTE_S:
            tracked += stretch
    lost_share = sum(fix.state == "lost" for fix in fixes) / len(fixes)
    return Followed(
        replace(take, truth=_track(tracked) if tracked else None), stops, lost_share, sum(is_moving)
    )


def by_sound_sensors(bundle: Bundle, followed: Followed, points: np.ndarray) -> Followed:
    """A sensor whose map is stale misleads the rest, so a badly tracked take is tried without each."""
    kinds = {tuple(model.layout) for model in bundle.senses if model.weight and model.kind != "pressure"}
    if len(kinds) < 2 or followed.tracked_share >= WELL_TRACKED:
        return followed
    tried = [followed]
    for left_out in sorted(kinds):
        rest = [replace(m, weight=0.0) if tuple(m.layout) == left_out else m for m in bundle.senses]
        if (one := follow(bundle.with_senses(rest), followed.take, points)).tracked_share > MOSTLY_TRACKED:
            tried.append(one)
    return max(tried, key=lambda one: one.tracked_share)


def _at_points(belief: Belief, points: np.ndarray) -> np.ndarray:
    distance, nearest = KDTree(points).query(belief.particles[:, :2])
    return np.bincount(nearest, belief.weight * (distance <= AT_POINT_M), len(points))


def _track(fixes: list[Fix]) -> Truth:
    poses = np.array([(fix.x, fix.y, fix.heading) for fix in fixes], float)
    floors = np.array([fix.floor for fix in fixes]) if fixes[0].floor else None
    return Truth(t=np.array([fix.t for fix in fixes]), pose=poses, floor=floors)
