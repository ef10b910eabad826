"""Where the error is highest, and where it was never measured."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from scipy.spatial import KDTree

from agent.mapping.report.charts import patch_means
from agent.mapping.report.floors import FloorFindings, Spot

WORST_PLACES = 3
APART_REACHES = 3  # nearer than this, two bad patches are one bad place


class BadPlace(NamedTuple):
    spot: Spot
    mean_m: float
    instants: int


class Unjudged(NamedTuple):
    share: float  # of the surveyed places
    furthest: Spot  # from any instant that was judged
    away_m: float | None  # None if nothing on its floor was


def worst_places(floors: list[FloorFindings]) -> list[BadPlace]:
    """Worst first, over the whole site."""
    found = [place for floor in floors for place in islice(_worst_first(floor), WORST_PLACES)]
    return sorted(found, key=lambda place: -place.mean_m)[:WORST_PLACES]


def _worst_first(floor: FloorFindings) -> Iterator[BadPlace]:
    named: list[Spot] = []
    for x, y, mean_m, instants in reversed(patches(floor)):
        spot = Spot(x, y, floor.name)
        if all(spot.distance_m(other) > APART_REACHES * floor.reach_m for other in named):
            named.append(spot)
            yield BadPlace(spot, mean_m, int(instants))


def patches(floor: FloorFindings) -> list[list[float]]:
    """The map's dots, in metres."""
    return patch_means(floor.scores.truth, floor.scores.error, floor.step_m / 2)


def unjudged(floor: FloorFindings) -> Unjudged | None:
    if floor.is_judged.all():
        return None
    away_m = KDTree(floor.scores.truth).query(floor.surveyed_m)[0]
    x, y = floor.surveyed_m[away_m.argmax()].tolist()
    furthest_m = float(away_m.max()) if len(floor.scores.take) else None
    return Unjudged(1 - float(floor.is_judged.mean()), Spot(x, y, floor.name), furthest_m)
