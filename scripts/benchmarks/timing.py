"""What the benchmarks share: the clock, and the folder of real recordings."""

import os
import time
import timeit
from collections.abc import Callable, Mapping
from pathlib import Path

DATA = Path(os.environ.get("WAYFIX_DATA", Path(__file__).resolve().parents[3] / "shared" / "data"))

ROUNDS = 7
ROUND_SECONDS = 0.02


def best_times(sides: Mapping[str, Callable[[], object]]) -> dict[str, float]:
    """CPU seconds for one call of each: the best of several rounds, in which the sides take turns.

    Taking turns exposes all to the same load. A first call may compile, so it is left out.
    """
    timers = {name: timeit.Timer(side, timer=time.process_time) for name, side in sides.items()}
    calls = {name: _calls_in_a_round(timer) for name, timer in timers.items()}
    rounds = [{name: timers[name].timeit(n) / n for name, n in calls.items()} for _ in range(ROUNDS)]
    return {name: min(seconds[name] for seconds in rounds) for name in sides}


def _calls_in_a_round(timer: timeit.Timer) -> int:
    timer.timeit(1)
    calls = 1
    while timer.timeit(calls) < ROUND_SECONDS:
        calls *= 2
    return calls
