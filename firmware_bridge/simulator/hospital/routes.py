"""The takes of the hospital's survey, and of a later day."""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from firmware_bridge.simulator.hospital.building import USUAL_ROOM_WIDTH_M, Cell, Floor, Hospital
from firmware_bridge.simulator.hospital.journey import SPEED_M_S, Driver, Journey

CELLS_PER_TAKE = 44  # at most, which is about four minutes
CELLS_TO_LIFT = 2  # before and after a survey's ride

LATER_TAKES = 6
LATER_TAKE_S = (90.0, 120.0)
LATER_ASIDE_M = 0.45  # driving error brings it to half a metre
LATER_CELLS_FIRST = 7  # before the lift or the long stop: time enough to be found
LATER_AFTER_S = 30.0  # of driving on, if the take has that long
LONG_STOP_S = (5.0, 12.0)


def survey_routes(hospital: Hospital) -> dict[str, Journey]:
    """By name: each corridor once each way, and each lift once between neighbouring floors."""
    return dict([*_corridor_takes(hospital, 0.0), *_lift_takes(hospital)])


def further_routes(hospital: Hospital, tour: int) -> dict[str, Journey]:
    """By name: each corridor once more each way, off the middle as errands are."""
    return dict(_corridor_takes(hospital, LATER_ASIDE_M, tour))


def later_routes(hospital: Hospital, visit: int) -> dict[str, Journey]:
    """By name: errands that start anywhere. Every second one rides a lift; the others make a long stop."""
    routes = {}
    floors = hospital.floors
    # Twice what the longest take could cover.
    cells_after = round(2 * LATER_TAKE_S[1] * SPEED_M_S / USUAL_ROOM_WIDTH_M)
    for take in range(LATER_TAKES):
        rng = hospital.rng("errand", visit, take)
        floor = floors[(take // 2 + take % 2) % len(floors)]
        lift = hospital.lifts[take // 2 % len(hospital.lifts)] if take % 2 and len(floors) > 1 else None
        halt = lift.lobby if lift else list(floor.corridors)[rng.integers(len(floor.corridors))]
        approach = _wander(floor, halt, LATER_CELLS_FIRST, rng)[::-1]
        driver = Driver(floor, approach[0], LATER_ASIDE_M, rng)
        driver.follow(approach)
        if lift:
            others = [other for other in floors if 0 < abs(other.storey - floor.storey) <= 2]
            driver.ride(lift, others[rng.integers(len(others))])
        else:
            driver.wait(rng.uniform(*LONG_STOP_S))
        duration_s = max(rng.uniform(*LATER_TAKE_S), driver.path.duration_s + LATER_AFTER_S)
        driver.follow(_wander(driver.floor, halt, cells_after, rng))
        routes[f"errand{take + 1}"] = driver.journey(min(duration_s, LATER_TAKE_S[1]))
    return routes


def _corridor_takes(hospital: Hospital, aside_m: float, *salt: int) -> Iterator[tuple[str, Journey]]:
    for floor in hospital.floors:
        rng = floor.rng("survey", *salt)
        tour = _each_way_once(floor, rng)
        takes = max(2, math.ceil(len(tour) / CELLS_PER_TAKE))
        cuts = np.linspace(0, len(tour) - 1, takes + 1).astype(int)
        for number, (first, last) in enumerate(pairwise(cuts), 1):
            driver = Driver(floor, tour[first], aside_m, rng)
            driver.follow(tour[first : last + 1])
            yield f"{floor.name}-route{number:02}", driver.journey()


def _lift_takes(hospital: Hospital) -> Iterator[tuple[str, Journey]]:
    """Up and down in turn."""
    for number, lift in enumerate(hospital.lifts, 1):
        for lower, upper in pairwise(hospital.floors):
            start, end = (lower, upper) if (number + lower.storey) % 2 else (upper, lower)
            rng = lower.rng("ride", number)
            approach = _wander(start, lift.lobby, CELLS_TO_LIFT, rng)[::-1]
            driver = Driver(start, approach[0], 0.0, rng)
            driver.follow(approach)
            driver.ride(lift, end)
            driver.follow(_wander(end, lift.lobby, CELLS_TO_LIFT, rng))
            yield f"lift{number}-{start.name}-{end.name}", driver.journey()


def _each_way_once(floor: Floor, rng: np.random.Generator) -> list[Cell]:
    """A closed tour from a dock, by Hierholzer's algorithm. It turns back only where it must."""
    unused = {cell: floor.neighbours(cell) for cell in floor.corridors}
    trail, tour = [next(iter(floor.docks))], []
    while trail:
        if ways := unused[trail[-1]]:
            trail.append(_onward(ways, trail, rng))
            ways.remove(trail[-1])
        else:
            tour.append(trail.pop())
    return tour


def _wander(floor: Floor, start: Cell, steps: int, rng: np.random.Generator) -> list[Cell]:
    trail = [start]
    for _ in range(steps):
        trail.append(_onward(floor.neighbours(trail[-1]), trail, rng))
    return trail


def _onward(ways: list[Cell], trail: list[Cell], rng: np.random.Generator) -> Cell:
    """Any of the ways but the one just come by, unless that is the only one."""
    ahead = [cell for cell in ways if cell not in trail[-2:]] or ways
    return ahead[rng.integers(len(ahead))]
