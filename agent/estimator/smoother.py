"""Smoothing a recording: each fix also uses what came after it.

The filter runs as it does live, and every particle remembers its parent. Later weights then flow back to
earlier particles (Kitagawa 1996, "Monte Carlo filter and smoother"). Ancestors grow few over a long lag,
so the weights of all lags are mixed, the longer ones ever less.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from agent.estimator.belief import BIASES, MOTION_COLUMNS, NO_PARENT, PARENT, Belief
from agent.estimator.constants import FEWEST_SEARCHING, SMOOTHING_S
from agent.estimator.engine import Engine
from agent.estimator.fix import Fix
from agent.estimator.motion import Move
from models.site.grid import draw_in_proportion

# History is kept for this long, and up to this many particles, which take 20 bytes each.
HISTORY_S, MOST_KEPT = 8 * SMOOTHING_S, 10_000_000
MORE_ON_FOOT = 4  # times the particles: steps spread them widely, and a recording can wait


@dataclass(eq=False)
class Generation:
    """The particles after a move, or after a stay in which no sensor saw a change."""

    fixes: list[Fix]
    poses: np.ndarray
    weight: np.ndarray
    anywhere: float
    parents: np.ndarray  # rows of the generation `before`, or NO_PARENT
    before: "Generation | None"
    move: Move | None  # from there
    least_radius_m: float
    changed_t: float

    @property
    def is_tracked(self) -> bool:
        return self.fixes[-1].state == "tracking"


@dataclass
class Hindsight:
    """What later readings say of a generation."""

    weight: np.ndarray  # of its particles
    # Particles that were born later, and have been moved back to it.
    unborn: np.ndarray
    unborn_weight: np.ndarray
    tracked: float  # the share of all that weight which comes from `tracking` fixes


def smoothed(engine: Engine, fixes: Iterable[Fix]) -> Iterator[Fix]:
    """`fixes` must come from `engine`, each as soon as it is made."""
    history: list[Generation] = []
    before_stop: Generation | None = None
    recorded: Belief | None = None
    kept, engine.may_coast = 0, False  # each fix needs particles of its own
    if engine.bundle.card.motion.is_walked:
        for pool in engine.pools:
            pool.sense.tracking_particles *= MORE_ON_FOOT
    for fix in fixes:
        belief, last = engine.filter.belief, history[-1] if history else None
        if engine.move or belief is not recorded:
            newest = _generation(engine, fix, last if engine.move else before_stop)
            if last and last is not before_stop and not engine.move and last.changed_t == newest.changed_t:
                kept -= len(history.pop().weight)  # a stop's belief takes the place of its earlier one
                last.fixes.append(fix)
                newest.fixes = last.fixes
            history.append(newest)
            recorded, kept = belief, kept + len(belief)
            before_stop = newest if engine.move else before_stop
        else:
            history[-1].fixes.append(fix)
        if len(history) > 3 and (len(history) * engine.period_s > HISTORY_S or kept > MOST_KEPT):
            done = len(history) // 2
            yield from _revised(engine, history, done)
            for old in history[:done]:
                old.before, kept = None, kept - len(old.weight)
            del history[:done]
    yield from _revised(engine, history, len(history))


def _generation(engine: Engine, fix: Fix, before: Generation | None) -> Generation:
    belief = engine.filter.belief
    poses, parents = belief.particles[:, :3].astype(np.float32), belief.particles[:, PARENT].astype(np.int32)
    belief.particles[:, PARENT] = np.arange(len(belief))
    on_site = float(belief.weight.sum()) + belief.anywhere or 1.0
    return Generation(
        [fix],
        poses,
        (belief.weight / on_site).astype(np.float32),
        belief.anywhere / on_site,
        parents,
        before,
        engine.move,
        engine.reporter.least_radius_m,
        engine.changed_t,
    )


def _revised(engine: Engine, history: list[Generation], count: int) -> Iterator[Fix]:
    """The fixes of the first `count` generations."""
    rng, revised = np.random.default_rng(0), []
    own_share = -math.expm1(-engine.period_s / SMOOTHING_S)
    hindsights: dict[Generation, Hindsight] = {}
    for number, generation in reversed(list(enumerate(history))):
        later = hindsights.pop(generation, None)
        share = own_share if later else 1.0
        later = later or Hindsight(np.zeros(1), np.empty((0, MOTION_COLUMNS)), np.empty(0), 0.0)
        weight = share * generation.weight + (1 - share) * later.weight
        tracked = share * generation.is_tracked + (1 - share) * later.tracked
        known = Hindsight(weight, later.unborn, (1 - share) * later.unborn_weight, tracked)
        if number < count:
            belief = Belief(
                np.concatenate([generation.poses, known.unborn[:, :3]], dtype=float),
                np.concatenate([known.weight, known.unborn_weight]),
                share * generation.anywhere,
                0.0,
            )
            revised.append(
                engine.reporter.revised(generation.fixes, belief, tracked, generation.least_radius_m)
            )
        if (before := generation.before) and before not in hindsights:
            hindsights[before] = _passed_back(known, generation, before, rng)
    for fixes in reversed(revised):
        yield from fixes


def _passed_back(
    known: Hindsight, generation: Generation, before: Generation, rng: np.random.Generator
) -> Hindsight:
    is_new = generation.parents == NO_PARENT
    weight = np.bincount(generation.parents[~is_new], known.weight[~is_new], len(before.weight))
    if before.is_tracked:  # newcomers then mean that the body was carried off, from where the track had it
        return Hindsight(weight, known.unborn[:0], known.unborn_weight[:0], known.tracked)
    is_new &= known.weight > 0
    newborn = np.zeros((is_new.sum(), MOTION_COLUMNS))
    newborn[:, :3], newborn[:, BIASES] = generation.poses[is_new], rng.standard_normal((len(newborn), 3))
    unborn = np.concatenate([known.unborn, newborn])
    unborn_weight = np.concatenate([known.unborn_weight, known.weight[is_new]])
    if len(unborn) > FEWEST_SEARCHING:
        count = FEWEST_SEARCHING // 3
        unborn = unborn[draw_in_proportion(unborn_weight, count, rng)]
        unborn_weight = np.full(count, unborn_weight.sum() / count)
    if generation.move:
        generation.move.undone().apply(unborn, rng)
    return Hindsight(weight, unborn, unborn_weight, known.tracked)
