"""Labelling what lies between two tracked stretches of a take, so that the map grows into new places."""

from dataclasses import replace

import numpy as np

from agent.mapping.slam.legs import Leg, legs_of, with_floors
from agent.mapping.slam.mapping import map_legs
from agent.mapping.slam.reckoning import travel_m
from firmware_bridge.readings import Truth
from models.bundle import Bundle
from models.recording import MAX_LABEL_GAP_S, Recording

# Dead reckoning must span a gap to within this share of its travel. Otherwise the body was carried.
MISCLOSURE_SHARE = 0.15
# A longer gap on surveyed paths was not recognised for a reason: it may have been on another floor.
LONGEST_UNRECOGNISED_M = 15.0
ON_PATHS = 0.5  # of the prior's height on a surveyed path


def with_excursions(takes: list[Recording], bundle: Bundle) -> tuple[list[Recording], float]:
    """The takes with their gaps labelled by the pose graph, and the metres of those that are new places."""
    legs = with_floors([leg for number, take in enumerate(takes) for leg in legs_of(take, number)])
    gaps = [(leg, gap) for leg in legs for gap in _closed_gaps(leg, takes[leg.take])]
    if not gaps:
        return takes, 0.0
    with_gaps = {leg.take for leg, _ in gaps}
    legs = [leg for leg in legs if leg.take in with_gaps]
    paths = map_legs(legs, list(map(str, takes)), bundle.plans(), set(range(len(takes))) - with_gaps).paths
    takes, new_m = list(takes), 0.0
    for leg, (start, end) in gaps:
        if (path := paths.get(leg.take)) is None or not len(path := path[(path.t > start) & (path.t < end)]):
            continue
        steps_m = np.diff(travel_m(path.pose), prepend=0)
        in_atlas = bundle.card.atlas.from_floors(path.pose, np.full(len(path), leg.floor or ""))
        is_new = bundle.site.trodden(in_atlas) < ON_PATHS
        if steps_m[~is_new].sum() > LONGEST_UNRECOGNISED_M:
            path = path[is_new]
        new_m += steps_m[is_new].sum().item()
        tracked = takes[leg.take].truth
        assert tracked is not None
        joined = Truth.join([tracked, replace(path, sigma_m=None)])
        takes[leg.take] = replace(takes[leg.take], truth=joined[np.argsort(joined.t)])
    return takes, new_m


def _closed_gaps(leg: Leg, take: Recording) -> list[tuple[float, float]]:
    """The spans of a leg in which it moved untracked, and that end where dead reckoning says they should."""
    assert take.truth is not None
    tracked = take.truth[(take.truth.t >= leg.t[0]) & (take.truth.t <= leg.t[-1])]
    found = []
    for row in np.flatnonzero(np.diff(tracked.t) > MAX_LABEL_GAP_S):
        ends = tracked[row : row + 2]
        gone_m = np.ptp(np.interp(ends.t, leg.path.t, leg.travel_m))
        seen_m, reckoned_m = (travel_m(poses)[-1] for poses in (ends.pose, leg.reckoned(ends.t)))
        is_closed = abs(seen_m - reckoned_m) <= MISCLOSURE_SHARE * gone_m + leg.gait.anchor_m
        if gone_m > leg.gait.spacing_m and is_closed:
            found.append((ends.t[0], ends.t[1]))
    return found
