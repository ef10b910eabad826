"""The engine, on a sense whose errors are known. One drive is replayed clean and with each fault."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from models.senses.evidence import Bounds

from agent.estimator.engine import Engine
from agent.estimator.replay import in_chunks, replay
from firmware_bridge.readings import Odometry
from models.bundle import Bundle, Card
from models.motion import MotionModel
from models.senses import SENSES
from models.senses.sense import SenseModel
from models.site.poses import compose, step_between
from tests.support.tag import Tag

NOISE_M = 0.1
T = np.arange(1, 301) / 10
CIRCLE = np.column_stack([10 + 4 * np.cos(T / 8), 10 + 4 * np.sin(T / 8), T / 8 + np.pi / 2])


@pytest.fixture(autouse=True, scope="module")
def tag_sense():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(SENSES, "tag", "tests.support.tag:TagSense")
        yield


def bundle(names=("",), frame="f", **motion):
    card = Card(
        method="test",
        seed=0,
        frame=frame,
        bounds=Bounds(0, 0, 20, 20),
        centre=(10, 10),
        motion=MotionModel(**motion),
    )
    return Bundle(
        card, [SenseModel("tag", {"name": name, "offset": [0, 0], "scale_m": NOISE_M}) for name in names]
    )


def tags(path, t=T, name=""):
    noise = np.random.default_rng(len(name)).normal(0, NOISE_M, (len(t), 2))
    return Tag(t=t, name=name, xy=path[:, :2] + noise)


def odometry(path, t=T):
    return Odometry(t=t, pose=compose(np.array([5.0, -3.0, 1.0]), step_between(path[0], path)))


def run(*readings, engine=None):
    return list(replay(engine or Engine(bundle()), in_chunks(readings)))


def errors(fixes, path):
    return np.linalg.norm(np.array([(fix.x, fix.y) for fix in fixes], float) - path[:, :2], axis=1)


def test_odometry_cuts_the_error_and_reveals_the_heading():
    fixes = run(tags(CIRCLE), odometry(CIRCLE))
    error = errors(fixes, CIRCLE)[50:]
    assert error.mean() < 0.6 * errors(run(tags(CIRCLE), engine=Engine(bundle(), track=False)), CIRCLE).mean()
    assert np.mean(error < [fix.radius95 for fix in fixes[50:]]) > 0.95
    assert {fix.state for fix in fixes[50:]} == {"tracking"}
    assert fixes[0].state == "searching" and fixes[0].heading is None
    assert np.cos(fixes[-1].heading - CIRCLE[-1, 2]) > 0.98


def test_without_odometry_it_follows_and_claims_no_heading():
    fixes = run(tags(CIRCLE))
    assert errors(fixes, CIRCLE)[20:].mean() < 0.3
    assert {fix.heading for fix in fixes} == {None}


def test_the_lever_arm_of_odometry_is_applied():
    on_the_spot = np.column_stack([np.full((len(T), 2), 10), T / 2])
    path = compose(on_the_spot, np.array([1.0, 0, 0]))
    fixes = run(tags(path), odometry(on_the_spot), engine=Engine(bundle(lever_m=(1.0, 0.0))))
    assert errors(fixes, path)[50:].mean() < NOISE_M


def test_a_reset_of_odometry_does_not_move_the_fix():
    wheels = odometry(CIRCLE)
    wheels.pose[150:] = step_between(wheels.pose[150], wheels.pose[150:])
    assert errors(run(tags(CIRCLE), wheels), CIRCLE)[50:].max() < 0.3


def test_odometry_may_stop_and_come_back():
    heard = (T < 10) | (T > 20)
    assert errors(run(tags(CIRCLE), odometry(CIRCLE)[heard]), CIRCLE)[50:].max() < 0.8


def test_late_readings_count_at_their_own_time():
    engine, late, wheels, fixes = Engine(bundle()), tags(CIRCLE), odometry(CIRCLE), []
    for n, now in enumerate(T):
        engine.hear(wheels[n : n + 1])
        if n >= 20:
            engine.hear(late[n - 20 : n - 19])  # a metre behind
        fixes.append(engine.fix(now))
    assert errors(fixes, CIRCLE)[150:].mean() < 0.2


@given(st.lists(st.integers(1, 39), unique=True, max_size=8), st.randoms())
def test_fixes_do_not_depend_on_how_readings_are_cut_or_ordered(cuts, random):
    whole = [tags(CIRCLE)[:40], odometry(CIRCLE)[:40]]
    edges = [0, *sorted(cuts), 40]
    pieces = [reading[start:end] for reading in whole for start, end in pairwise(edges)]
    random.shuffle(pieces)
    results = []
    for readings in (whole, pieces):
        engine = Engine(bundle())
        for reading in readings:
            engine.hear(reading)
        results.append([engine.fix(now) for now in T[:40:4]])
    assert results[0] == results[1]


@pytest.mark.parametrize("has_odometry", [True, False])
def test_ten_minutes_of_standing_breed_no_confidence(has_odometry):
    t = np.arange(1, 6001) / 10
    spot = np.tile([5.0, 5.0, 0.0], (len(t), 1))
    biased = tags(spot + np.array([0.15, 0, 0]), t)
    biased.xy[:] = (biased.xy + np.array([5.15, 5])) / 2
    fixes = run(biased, *[odometry(spot, t)] * has_odometry)
    assert fixes[-1].state == "tracking"
    assert fixes[-1].radius95 > 0.9 * fixes[20].radius95 > errors(fixes, spot)[-1]
    assert np.abs(np.diff([fix.x for fix in fixes[20:]])).max() < 0.05


@pytest.mark.parametrize("is_driving", [True, False])
def test_carried_off_it_leaves_tracking_and_is_found_again(is_driving):
    driven = CIRCLE if is_driving else CIRCLE[np.minimum(np.arange(len(T)), 100)]
    path = driven + np.outer(T > 15, [-5, 3, 0])
    fixes = run(tags(path), odometry(driven))
    error, states = errors(fixes, path), np.array([fix.state for fix in fixes])
    assert states[149] == "tracking" and "searching" in states[150:160]
    assert not ((states == "tracking") & (error > 1))[160:].any()
    assert states[-1] == "tracking" and error[-1] < 0.3


def test_silence_and_alien_readings_lead_to_lost_and_back():
    alien = tags(CIRCLE + np.outer((T > 20) & (T < 25), [500, 0, 0]))
    fixes = run(alien[(T < 8) | (T > 14)], odometry(CIRCLE))
    assert [fixes[n].state for n in (90, 130, 190, 230, 299)] == ["tracking", "lost"] * 2 + ["tracking"]
    assert (fixes[130].x, fixes[130].radius95, fixes[130].covariance, fixes[130].sensors) == (
        None,
        None,
        None,
        (),
    )


def test_a_sense_that_disagrees_for_long_is_set_aside_and_taken_back():
    wrong = CIRCLE + np.outer((T > 5) & (T < 20), [3, 0, 0])
    readings = tags(CIRCLE, name="a"), tags(CIRCLE, name="bb"), tags(wrong, name="ccc"), odometry(CIRCLE)
    fixes = run(*readings, engine=Engine(bundle(("a", "bb", "ccc"))))
    assert [fixes[n].sensors for n in (40, 180, 299)] == [("a", "bb", "ccc"), ("a", "bb"), ("a", "bb", "ccc")]
    assert errors(fixes, CIRCLE)[30:].max() < 0.3


def test_a_hint_decides_between_two_places_but_is_no_fix():
    engine = Engine(bundle(("a", "bb")))
    engine.hint(15, 15, None, 1.0)
    assert engine.fix(0.1).state == "lost"
    for name, xy in (("a", (3.0, 3.0)), ("bb", (15.0, 15.0))):
        engine.hear(Tag(t=np.array([0.2]), name=name, xy=np.array([xy])))
    fix = engine.fix(0.2)
    assert np.hypot(fix.x - 15, fix.y - 15) < 0.2


@pytest.mark.parametrize(("frame", "state"), [("f", "tracking"), ("other", "searching")])
def test_another_bundle_keeps_the_track_only_in_the_same_frame(frame, state):
    old, new = Engine(bundle()), Engine(bundle(frame=frame))
    run(tags(CIRCLE)[:100], odometry(CIRCLE)[:100], engine=old)
    new.take_over(old)
    (fix,) = run(tags(CIRCLE)[100:101], odometry(CIRCLE)[100:101], engine=new)
    assert (fix.state, fix.seq, fix.frame) == (state, 101, frame)


def test_a_long_gap_in_a_recording_costs_little():
    t = np.array([0.1, 0.2, 1e6, 1e6 + 0.1])
    fixes = run(tags(CIRCLE[:4], t))
    assert len(fixes) < 10_000 and fixes[-1].t == pytest.approx(t[-1]) and fixes[-1].x is not None
