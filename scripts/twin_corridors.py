"""Simulated corridors side by side whose fields are exactly alike, to see whether `map` folds them.

python -m scripts.twin_corridors
"""

from itertools import pairwise

import numpy as np

from agent.mapping.slam.legs import legs_of
from agent.mapping.slam.mapping import map_legs
from firmware_bridge.readings import Anchors, Magnetic, Odometry, Truth
from firmware_bridge.simulator.motion import (
    TURN_SCALE_ERROR,
    VEER_RAD_PER_M,
    WALK_M,
    WALK_RAD,
    WHEEL_SCALE_ERROR,
)
from models.recording import Recording

CORRIDORS, LENGTH_M, APART_M = 3, 30.0, 3.0
SPEED_M_S, TURN_RAD_S, PERIOD_S = 0.8, 0.8, 0.1
EARTH_UT, WAVES, WAVE_UT, NOISE_UT = (18.0, 6.0, -45.0), 40, 1.2, 0.2
LAYOUTS = ("serpentine", "comb", "apart")
SEEDS = 20


def twin_survey(layout: str, seed: int) -> list[tuple[Recording, Truth]]:
    """Takes with no gyroscope and one anchor each, at the start, and their true paths.

    - `serpentine`: one take, along each corridor once.
    - `comb`: one take, up and down each corridor from a hall.
    - `apart`: a take up and down each corridor, which meets no other.
    """
    starts = [1j * APART_M * n for n in range(CORRIDORS)]
    there_and_back = [[start, start + LENGTH_M, start] for start in starts]
    routes = {
        "serpentine": [[point for n, y in enumerate(starts) for point in (y, y + LENGTH_M)[:: (-1) ** n]]],
        "comb": [[point for route in there_and_back for point in route]],
        "apart": there_and_back,
    }[layout]
    return [drive(route, seed, number) for number, route in enumerate(routes)]


def drive(waypoints: list[complex], seed: int, number: int) -> tuple[Recording, Truth]:
    """Straight from each x + iy to the next, turning on the spot. `seed` chooses the site."""
    rng, legs = np.random.default_rng([seed, number]), np.diff(waypoints)
    moves = []  # rows of travel and turn
    for before, leg in pairwise([legs[0], *legs]):
        turn = np.angle(leg / before)
        for size, rate, unit in ((turn, TURN_RAD_S, (0, 1)), (abs(leg), SPEED_M_S, (1, 0))):
            ticks = int(abs(size) / rate / PERIOD_S) + 1
            moves += [np.multiply(unit, size / ticks)] * ticks
    travel, turn = np.transpose(moves)
    true = _integrated(travel, turn, waypoints[0], np.angle(legs[0]))
    scale, turn_scale, veer = rng.normal((1, 1, 0), (WHEEL_SCALE_ERROR, TURN_SCALE_ERROR, VEER_RAD_PER_M))
    reckoned = _integrated(
        scale * travel + rng.normal(0, WALK_M * np.sqrt(abs(travel))),
        turn_scale * turn + veer * travel + rng.normal(0, WALK_RAD * np.sqrt(travel + abs(turn))),
    )
    field = _field_ut(true[:, :2], seed)
    level = (field[:, 0] + 1j * field[:, 1]) * np.exp(-1j * true[:, 2])
    felt = np.column_stack([level.real, level.imag, field[:, 2]]) + rng.normal(0, 1, 3)  # an offset
    t = PERIOD_S * np.arange(len(true))
    readings = [Odometry(t=t, pose=reckoned), Magnetic(t=t, field_ut=rng.normal(felt, NOISE_UT))]
    anchors = Anchors(t=t[:1], pose=true[:1])
    return Recording("day1", f"take{number + 1}", readings, anchors=anchors), Truth(t=t, pose=true)


def _integrated(travel: np.ndarray, turn: np.ndarray, start: complex = 0, heading: float = 0) -> np.ndarray:
    headings = heading + np.cumsum(turn)
    points = start + np.cumsum(travel * np.exp(1j * headings))
    return np.column_stack([points.real, points.imag, headings])


def _field_ut(places: np.ndarray, seed: int) -> np.ndarray:
    """Waves that die away upwards, as a real field's do. They repeat from one corridor to the next."""
    rng = np.random.default_rng(seed)
    waves = np.column_stack([rng.uniform(-3, 3, WAVES), 2 * np.pi / APART_M * rng.integers(-1, 2, WAVES)])
    phases = places @ waves.T + rng.uniform(0, 2 * np.pi, WAVES)
    level = np.cos(phases) @ (waves / np.linalg.norm(waves, axis=1, keepdims=True))
    return EARTH_UT + WAVE_UT * np.column_stack([level, -np.sin(phases).sum(axis=1)])


def is_folded(layout: str, seed: int) -> bool:
    """Whether any loop closure joins two corridors."""
    takes, truths = zip(*twin_survey(layout, seed), strict=True)
    legs = [leg for number, take in enumerate(takes) for leg in legs_of(take, number)]
    closed = map_legs(legs, list(map(str, takes)), {}, set()).solver.closures.closed
    y = np.concatenate([np.interp(leg.t, truths[leg.take].t, truths[leg.take].pose[:, 1]) for leg in legs])
    return any(np.abs(np.diff(y[overlap.nodes])).max() > APART_M / 2 for overlap in closed)


if __name__ == "__main__":
    for layout in LAYOUTS:
        folded = [seed for seed in range(SEEDS) if is_folded(layout, seed)]
        print(f"{layout}: {len(folded)} of {SEEDS} folded", *folded, flush=True)
