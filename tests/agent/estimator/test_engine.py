"""The engine, on a sense whose errors are known. One drive is replayed clean and with each fault."""

from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.estimator.constants import MOST_SEARCHING
from agent.estimator.engine import Engine
from firmware_bridge.readings import Inertial
from models.site.floors import Bounds
from models.site.poses import compose, step_between, wrap
from tests.support.tag import Tag
from tests.support.tagged import CIRCLE, NOISE_M, T, bundle, errors, odometry, run, tag_model, tags


def test_odometry_cuts_the_error_and_reveals_the_heading():
    fixes = run(tags(CIRCLE), odometry(CIRCLE))
    error = errors(fixes, CIRCLE)[50:]
    assert error.mean() < 0.6 * errors(run(tags(CIRCLE), engine=Engine(bundle(), track=False)), CIRCLE).mean()
    assert np.mean(error < [fix.radius95 for fix in fixes[50:]]) > 0.95
    assert {fix.state for fix in fixes[50:]} == {"tracking"}
    assert fixes[0].state == "searching" and fixes[0].heading is None
    assert np.cos(fixes[-1].heading - CIRCLE[-1, 2]) > 0.98


def test_the_headings_variance_is_of_the_size_of_its_error():
    fixes = run(tags(CIRCLE), odometry(CIRCLE))
    assert all((fix.heading is None) == (fix.heading_variance is None) for fix in fixes)
    headings, variances = np.array([(fix.heading, fix.heading_variance) for fix in fixes[50:]]).T
    sigmas = np.abs(wrap(headings - CIRCLE[50:, 2])) / np.sqrt(variances)
    assert np.mean(sigmas < 2) > 0.9 and sigmas.mean() > 0.2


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


def test_a_sensor_that_sees_change_while_the_wheels_stand_widens_the_radius():
    """The keen tag's readings keep changing and fit nowhere, and the dull one could not tell a move."""
    wheels = CIRCLE[np.minimum(np.arange(len(T)), 100)]
    senses = [tag_model("a"), tag_model("bb", scale_m=3.0)]
    readings = (
        tags(CIRCLE + np.outer((T > 10) * 50 * T, [1, 0, 0]), name="a"),
        tags(wheels, name="bb"),
        odometry(wheels),
    )
    fixes = run(*readings, engine=Engine(replace(bundle(), senses=senses)))
    assert fixes[95].radius95 < 0.3 and fixes[180].radius95 > 1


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


def standing_at(x, y, t):
    return Tag(t=t, xy=np.tile([x, y], (len(t), 1)).astype(float))


def test_a_hint_counts_once_at_a_stop_and_on_the_move():
    def share_near_the_hint(engine):
        belief = engine.filter.belief
        return belief.weight @ (np.linalg.norm(belief.particles[:, :2] - 15, axis=1) < 3)

    engine = Engine(bundle())
    path = np.column_stack([5 + 0.5 * (T - 2).clip(0), 5 + 0 * T, 0 * T])
    wheels, shares = odometry(path), []
    for n, now in enumerate(T[:25]):
        if n == 5:
            engine.hint(15, 15, None, 0.5)
        engine.hear(wheels[n : n + 1])
        engine.fix(now)
        shares.append((engine.is_standing, share_near_the_hint(engine)))
    assert shares[19][0] and not shares[-1][0]
    assert [share for _, share in shares[5:]] == pytest.approx([0.5] * 20, abs=0.01)


def test_a_hint_at_a_stop_does_not_undo_what_was_heard_there():
    engine = Engine(bundle())
    run(standing_at(5, 5, T[:30]), engine=engine)
    engine.hint(15, 15, None, 1.0)
    fix = engine.fix(3.1)  # a slow sense has no news yet
    assert (fix.x, fix.y) == pytest.approx((5, 5), abs=0.1)


def test_hints_that_keep_coming_at_a_stop_do_not_pile_up_particles():
    engine, counts = Engine(bundle()), []
    for now in T[:40]:
        engine.hint(5, 5, None, 1.0)
        engine.hear(standing_at(5, 5, np.array([now])))
        engine.fix(now)
        counts.append(len(engine.filter.belief))
    assert max(counts) < 1.5 * MOST_SEARCHING


@pytest.mark.parametrize("speed", [0.5, 0.05])
@pytest.mark.parametrize("has_odometry", [True, False])
def test_the_rate_of_fixes_changes_little(speed, has_odometry):
    """The tag speaks twice a second, so every rate has the same readings."""
    t = np.arange(1, 1001) / 50
    turned = speed * t / 4
    path = np.column_stack([10 + 4 * np.cos(turned), 10 + 4 * np.sin(turned), turned + np.pi / 2])
    readings = [tags(path[24::25], t[24::25]), *[odometry(path, t)] * has_odometry]
    found = []
    for rate_hz, seed in product((2, 10, 50), range(3)):
        engine = Engine(bundle(usual_speed=speed), rate_hz)
        engine.filter.rng = np.random.default_rng(seed)
        fixes = [fix for fix in run(*readings, engine=engine) if fix.t > 8 and fix.t % 0.5 == 0]
        assert {fix.state for fix in fixes} == {"tracking"}
        # Less the travel until the next fix, which the radius allows for.
        radius = np.median([fix.radius95 for fix in fixes]) - speed / rate_hz
        found.append((errors(fixes, path[24::25][16:]).mean(), radius))
    by_rate = np.reshape(found, (3, 3, 2)).mean(axis=1)
    assert (by_rate.max(axis=0) / by_rate.min(axis=0) < 1.3).all(), by_rate


def test_a_turn_that_only_the_gyroscope_sees_does_not_scatter_a_standing_track():
    engine, rate = Engine(bundle()), np.outer(T > 29, [0, 0, 0.5])
    inertial = Inertial(t=T, acceleration=np.tile([0, 0, 9.8], (len(T), 1)), rotation=rate)
    fixes = run(standing_at(10, 10, T[4::5]), inertial, engine=engine)
    assert not engine.is_standing
    # The tag would have shown a move within a second, and speaks again in half a second.
    assert max(fix.radius95 for fix in fixes if fix.t > 28) < 1.5 * engine.bundle.card.motion.top_speed


def test_after_a_suspend_it_claims_nothing_until_it_hears_again():
    engine = Engine(bundle())
    assert run(standing_at(5, 5, T[:50]), engine=engine)[-1].state == "tracking"
    engine.wake()
    assert engine.fix(5.1).state == "lost"
    fixes = run(standing_at(15, 12, T[51:80]), engine=engine)
    assert (fixes[0].state, fixes[-1].state) == ("searching", "tracking")
    assert errors(fixes, np.array([[15, 12]])).max() < 0.1


@pytest.mark.parametrize(
    ("scale_m", "limit", "state"),
    [
        (0.1, {}, "tracking"),
        (0.1, {"max_radius_m": 0.2}, "searching"),
        (2.5, {}, "tracking"),
        (2.5, {"max_radius_m": 5}, "searching"),
        (6, {}, "searching"),
    ],
)
def test_tracking_is_judged_on_the_published_radius(scale_m, limit, state):
    engine = Engine(bundle(scale_m=scale_m, bounds=Bounds(-60, -60, 60, 60)), **limit)
    fix = run(standing_at(5, 5, T[:15]), engine=engine)[-1]
    assert fix.state == state
    assert (fix.radius95 <= limit.get("max_radius_m", 15)) == (state == "tracking")


def test_an_engine_that_has_heard_nothing_is_lost_whatever_it_is_told():
    old, new = Engine(bundle()), Engine(bundle())
    old.wake()
    new.take_over(old)
    assert {fix.state for fix in run(odometry(CIRCLE)[:20], engine=new)} == {"lost"}


def test_fixes_between_measurements_are_as_good_as_the_particles_would_give():
    readings = tags(CIRCLE[9::10], T[9::10]), odometry(CIRCLE)
    eager = Engine(bundle(scale_m=0.5))
    eager.may_coast = False
    coasted, moved = (run(*readings, engine=e)[100:] for e in (Engine(bundle(scale_m=0.5)), eager))
    assert np.diff([(fix.x, fix.y) for fix in coasted], axis=0).any(axis=1).all()
    assert errors(coasted, CIRCLE[100:]).mean() < 1.25 * errors(moved, CIRCLE[100:]).mean()
    assert (errors(coasted, CIRCLE[100:]) < [fix.radius95 for fix in coasted]).all()
