from itertools import islice

import pytest

from agent.estimator.engine import Engine
from agent.estimator.replay import replay
from agent.survey.store import Survey
from agent.updates.probation import LOST_PATIENCE_S, SEARCHING_PATIENCE_S, EngineOnProbation
from firmware_bridge.readings import Csi
from models.bundle_file import load_bundle, unpack
from tests.support.bundles import for_other_links, unlike_the_site, variant
from tests.support.robot import decoded, small_rig

SWAP_TICK, PROBATION_S = 30, 8


class Swapping:
    """An engine for `replay` that changes its bundle after three seconds."""

    period_s = 0.1

    def __init__(self, old, new, swap_tick=SWAP_TICK):
        self._swap_tick = swap_tick
        self.engine, self.new = Engine(old), EngineOnProbation(new, 10, PROBATION_S)
        self.ticks = self.verdict_tick = 0

    @property
    def dead_reckoning(self):
        return self.engine.dead_reckoning

    def hear(self, reading):
        self.engine.hear(reading)

    def fix(self, now):
        if self.ticks == self._swap_tick:
            self.new.take_over(self.engine)
            self.new.old, self.engine = self.engine, self.new
        self.ticks += 1
        self.verdict_tick += not (self.new.failure or self.new.has_passed)
        return self.engine.fix(now)

    def fixes_after_swap(self, readings, duration_s=15):
        fixes = list(islice(replay(self, readings), SWAP_TICK + 10 * duration_s))
        assert [fix.seq for fix in fixes] == list(range(1, len(fixes) + 1))
        return fixes[self._swap_tick :]


@pytest.fixture(scope="module")
def readings(small_site):
    return list(Survey.open(small_site.survey).takes()[0].readings())


@pytest.fixture(scope="module")
def old(small_site):
    return load_bundle(small_site.bundle)


def test_a_good_bundle_keeps_the_track_and_passes(small_site, old, readings):
    run = Swapping(old, new := unpack(variant(small_site.bundle, seed=1)))
    fixes = run.fixes_after_swap(readings)
    assert (fixes[0].state, fixes[0].bundle, fixes[-1].bundle) == ("tracking", new.id, new.id)
    assert run.new.has_passed and run.new.old is None and not run.new.failure


def test_in_another_frame_it_searches_afresh(small_site, old, readings):
    run = Swapping(old, unpack(variant(small_site.bundle, frame="new")))
    fixes = run.fixes_after_swap(readings)
    assert fixes[0].state != "tracking" and {fix.frame for fix in fixes} == {"new"}
    assert run.new.has_passed


def test_while_a_bundle_of_the_same_frame_fails_the_old_one_gives_the_position(small_site, old, readings):
    run = Swapping(old, unpack(unlike_the_site(small_site.bundle)))
    fixes = run.fixes_after_swap(readings)
    assert run.new.failure == f"it was lost where {old.id} was tracking"
    assert all(fix.x is not None for fix in fixes) and fixes[-1].bundle == old.id
    assert run.verdict_tick - SWAP_TICK < 10 * (LOST_PATIENCE_S + 3)


def test_a_bundle_that_never_finds_itself_fails(small_site, old):
    run = Swapping(old, unpack(variant(small_site.bundle, frame="new")))
    run.new._integrity.state = lambda *_, **__: "searching"
    readings = decoded(small_rig(["intel5300", "odometry"]), SEARCHING_PATIENCE_S + 25)
    run.fixes_after_swap(readings, int(SEARCHING_PATIENCE_S) + 15)
    assert "did not find itself" in run.new.failure


def test_a_bundle_for_other_links_fails_and_says_which(small_site, old, readings):
    (run := Swapping(old, unpack(for_other_links(small_site.bundle)))).fixes_after_swap(readings)
    assert "it was lost" in run.new.failure and "'tx1b'" in run.new.failure


@pytest.mark.parametrize("is_new_right", [False, True])
def test_a_site_that_has_changed_is_not_held_against_the_new_bundle(small_site, readings, is_new_right):
    new = unpack((variant if is_new_right else unlike_the_site)(small_site.bundle, seed=1))
    run = Swapping(unpack(unlike_the_site(small_site.bundle)), new)
    run.fixes_after_swap(readings)
    assert not run.new.failure and run.new.has_passed == is_new_right


def test_a_silent_sensor_is_not_held_against_it(small_site, old, readings):
    run = Swapping(old, unpack(variant(small_site.bundle, seed=1)))
    fixes = run.fixes_after_swap([r for r in readings if not isinstance(r, Csi) or r.t[-1] < 3])
    assert fixes[-1].state == "lost" and not run.new.failure and not run.new.has_passed


@pytest.mark.parametrize("card", [{"seed": 1}, {"frame": "new"}])
def test_nor_is_a_silent_sensor_that_only_the_new_bundle_needs(small_site, old, readings, card):
    run = Swapping(old, unpack(variant(small_site.bundle, **card)))
    for pool in run.new.pools:
        pool.sense.sensors, pool.sense.reads = ("camera",), ()
    fixes = run.fixes_after_swap(readings)
    assert (fixes[-1].bundle, fixes[-1].state) == (old.id, "tracking") and not run.new.failure


@pytest.mark.parametrize("culprit", ["old", "new"])
def test_either_engine_may_crash_and_the_other_goes_on(small_site, old, readings, culprit):
    run = Swapping(old, new := unpack(variant(small_site.bundle, seed=1)))
    sense = (run.new if culprit == "new" else run.engine).pools[0].sense
    measure = sense.measure
    sense.measure = lambda *arguments: 1 / 0 if run.ticks > SWAP_TICK + 5 else measure(*arguments)
    fixes = run.fixes_after_swap(readings, 2)
    assert all(fix.x is not None for fix in fixes)
    assert fixes[-1].bundle == (old.id if culprit == "new" else new.id)
    assert ("ZeroDivisionError" in (run.new.failure or "")) == (culprit == "new")


def test_on_real_recordings_a_bundle_from_another_room_fails(wsr_los, old):
    take = Survey.open(wsr_los.test).takes()[0]
    run = Swapping(load_bundle(wsr_los.bundle), old, swap_tick=20)  # the take lasts 7 s
    fixes = run.fixes_after_swap(take.readings())
    assert "it was lost" in run.new.failure and fixes[-1].state == "tracking"
    assert not any(fix.state == "tracking" and fix.bundle == old.id for fix in fixes)
