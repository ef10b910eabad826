import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.runtime.mqtt.messages import Odometry
from agent.runtime.mqtt.odometry_checks import ClockOffset, HeadingUnit

T = np.arange(0, 30, 0.05)


def deliver(stamps, arrivals):
    clock, times, problems = ClockOffset(), [], set()
    for stamp, now in zip(stamps, arrivals, strict=True):
        clock.measure(stamp, now)
        times.append(clock.corrected(stamp, now))
        problems.add(clock.problem)
    return clock, np.array(times), problems - {None}


@settings(max_examples=30, derandomize=True)
@given(st.floats(0.4, 6), st.sampled_from([-1, 1]), st.integers(0, 99))
def test_an_offset_is_measured_through_jitter_and_named_once(size_s, sign, seed):
    arrivals = np.maximum.accumulate(T + np.random.default_rng(seed).exponential(0.04, len(T)))
    clock, times, problems = deliver(T - sign * size_s, arrivals)
    assert clock.seconds == pytest.approx(sign * size_s, abs=0.02)
    assert np.abs(times - T)[20:].max() < 0.03
    (problem,) = problems
    assert ("behind" if sign > 0 else "ahead") in problem


def test_a_stall_and_a_stray_stamp_are_no_offset():
    arrivals, stamps = np.where((T > 10) & (T < 15), 15, T + 0.1), T.copy()
    stamps[400] += 4
    _, times, problems = deliver(stamps, arrivals)
    assert not problems and np.abs(times - T).max() < 0.11


def test_correction_ends_when_the_clock_is_set():
    clock, times, problems = deliver(np.where(T < 10, T - 3, T), T)
    assert problems and not clock.problem and np.abs(times - T).max() < 0.01


def verdicts(speed, turn_rad_s, published):
    heading, unit = 1 + turn_rad_s * T, HeadingUnit()
    path = np.cumsum(speed * 0.05 * np.exp(1j * heading))
    for t, at, angle in zip(T, path, published(heading), strict=True):
        unit.hear(t, Odometry(x=at.real, y=at.imag, heading=angle))
        yield unit.problem


@pytest.mark.parametrize(("speed", "turn_rad_s"), [(0.5, 0.05), (0.3, -0.6), (0, 0.5), (-0.4, 2)])
def test_degrees_are_named_and_radians_never(speed, turn_rad_s):
    assert "in degrees" in list(verdicts(speed, turn_rad_s, lambda rad: np.degrees(rad) % 360))[-1]
    assert not any(verdicts(speed, turn_rad_s, lambda rad: rad % math.tau))
    assert not any(verdicts(speed, turn_rad_s, lambda rad: rad + 20 * math.tau))
