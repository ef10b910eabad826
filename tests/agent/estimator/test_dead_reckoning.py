"""Wheels, the gyroscope and steps together, and wheels whose clock is off."""

from dataclasses import replace

import numpy as np
import pytest

from agent.estimator.clock_offset import LEAST_S
from agent.estimator.dead_reckoning import DeadReckoning
from agent.estimator.engine import Engine
from firmware_bridge.readings import Inertial, Magnetic
from models.motion import MotionModel
from tests.support.tagged import bundle, errors, odometry, run, tags

T = np.arange(1, 601) / 10
WEAVING = 0.5 * np.sin(0.7 * T) + 0.4 * np.sin(0.23 * T + 1) + 0.15  # rad/s


def path_of(turn_rad_s, speed=0.3):
    heading = np.cumsum(turn_rad_s) / 10
    position = np.cumsum(speed * np.exp(1j * heading)) / 10
    position += 10 + 10j - position.mean()
    return np.column_stack([position.real, position.imag, heading])


def gyroscope(turn_rad_s):
    rotation = np.outer(turn_rad_s, (0, 0, 1)) + np.random.default_rng(0).normal(0, 0.005, (len(T), 3))
    return Inertial(t=T, acceleration=np.tile([0, 0, 9.8], (len(T), 1)), rotation=rotation)


def compass(path, disturbed=0.0):
    level = 20 * np.exp(1j * (disturbed - path[:, 2]))
    return Magnetic(t=T, field_ut=np.column_stack([level.real, level.imag, -45 + 0 * T]))


def turns(of_wheels, of_gyroscope):
    """The reckoned turn at each time."""
    reckoning, wheels, inertial = (
        DeadReckoning(MotionModel()),
        odometry(path_of(of_wheels), T),
        gyroscope(of_gyroscope),
    )
    found = []
    for n, now in enumerate(T):
        reckoning.hear_wheels(wheels[n : n + 1])
        reckoning.hear_inertial(inertial[n : n + 1])
        found.append(move.turn_rad if (move := reckoning.move(now)) else 0.0)
    return np.array(found)


def test_the_gyroscope_takes_most_of_a_slip_out_of_a_turn():
    slipping = (T > 40) & (T <= 41)
    error = turns(WEAVING + 0.5 * slipping, WEAVING + 0.01) - WEAVING / 10
    assert abs(error[slipping].sum()) < 0.3 * 0.5


def test_the_gyroscopes_own_drift_is_learnt():
    error = turns(WEAVING, WEAVING + 0.015) - WEAVING / 10
    assert abs(error[T > 50].sum()) < 0.3 * 0.015 * 10


@pytest.mark.parametrize("turn_rad_s", [WEAVING, 0.1 + 0 * T], ids=["weaving", "circling"])
def test_a_dead_gyroscope_is_ignored(turn_rad_s):
    assert turns(turn_rad_s, 0 * T).sum() == pytest.approx(turn_rad_s.sum() / 10, rel=0.03)


def test_a_gyroscope_that_sticks_in_a_turn_leaves_the_radius_true():
    turn_rad_s = np.where(T < 30, WEAVING, 0.8 * ((T > 32) & (T < 34)))
    path, heard = path_of(turn_rad_s), (T < 30) | (np.arange(len(T)) % 20 == 0)
    readings = odometry(path, T), gyroscope(turn_rad_s * (T < 30)), tags(path, T)[heard]
    fixes = run(*readings, engine=Engine(bundle(scale_m=1.0)))[300:600]
    assert np.mean(errors(fixes, path[300:]) < [fix.radius95 for fix in fixes]) > 0.9


def test_a_walker_is_followed_by_steps_without_trailing():
    t = np.arange(1, 1501) / 50
    heading = t / 5
    path = np.column_stack([10 + 6 * np.sin(heading), 10 - 6 * np.cos(heading), heading])  # at 1.2 m/s
    lift = 9.8 + 2.5 * np.sin(4 * np.pi * t)
    inertial = Inertial(
        t=t, acceleration=np.outer(lift, (0, 0, 1)), rotation=np.tile([0, 0, 0.2], (len(t), 1))
    )
    engine = Engine(bundle(is_walked=True, usual_speed=1.2, top_speed=2.5))
    fixes = run(tags(path[99::100], t[99::100]), inertial, engine=engine)
    assert errors(fixes, path[4::5])[150:].mean() < 0.3  # a tag every 2.4 m
    assert np.cos(fixes[-1].heading - heading[-1]) > 0.95


def live(engine, readings, behind_s):
    """Each reading arrives when it is made. Odometry's stamps are so far behind."""
    wheels, *others = readings
    wheels = replace(wheels, t=wheels.t - behind_s)
    fixes = []
    for n, now in enumerate(T):
        for reading in (wheels, *others):
            engine.hear(reading[n : n + 1])
        fixes.append(engine.fix(now))
    return fixes


def assert_is_named(engine, behind_s):
    assert engine.dead_reckoning.clock.seconds == pytest.approx(behind_s, abs=LEAST_S)
    (problem,) = engine.problems
    assert "Odometry's clock" in problem and ("behind" if behind_s > 0 else "ahead") in problem


@pytest.mark.parametrize("sensor", ["gyroscope", "compass"])
@pytest.mark.parametrize("behind_s", [-5, -1, 1, 5])
def test_a_recordings_odometry_clock_is_found_and_named(sensor, behind_s):
    path, engine = path_of(WEAVING), Engine(bundle())
    other = gyroscope(WEAVING) if sensor == "gyroscope" else compass(path, 0.1 * np.sin(T))
    fixes = run(odometry(path, T - behind_s), other, tags(path, T), engine=engine)
    assert_is_named(engine, behind_s)
    fixes = [fix for fix in fixes if 40 < fix.t <= 60]
    assert errors(fixes, path[400:]).mean() < 0.08


@pytest.mark.parametrize("behind_s", [-3, 3])
def test_a_live_odometry_clock_is_found_and_named(behind_s):
    engine = Engine(bundle())
    live(engine, [odometry(path_of(WEAVING), T), gyroscope(WEAVING)], behind_s)
    assert_is_named(engine, behind_s)


def test_a_clock_that_is_put_right_is_no_longer_named():
    engine = Engine(bundle())
    live(engine, [odometry(path_of(WEAVING), T), gyroscope(WEAVING)], -2.0 * (T < 25))
    assert not engine.problems


@pytest.mark.parametrize(
    "turn_rad_s",
    [WEAVING, 0 * T, 0.2 + 0 * T, np.sin(2 * T)],
    ids=["weaving", "straight", "circling", "periodic"],
)
def test_no_offset_is_invented(turn_rad_s):
    path, rng = path_of(turn_rad_s), np.random.default_rng(0)
    wandering = np.convolve(rng.normal(0, 2, len(T)), np.ones(25) / 25, "same")
    for other in (gyroscope(turn_rad_s), gyroscope(0 * T), compass(path), compass(path, wandering)):
        reckoning, wheels = DeadReckoning(MotionModel()), odometry(path, T)
        for n in range(0, len(T), 2):
            reckoning.hear_wheels(wheels[n : n + 2])
            (reckoning.level if isinstance(other, Magnetic) else reckoning.hear_inertial)(other[n : n + 2])
            reckoning.move(T[n + 1])
            assert reckoning.clock.problem is None
