from itertools import islice

import pytest

from agent.estimator.replay import replay
from agent.survey.store import Survey
from agent.updates.judgement import LOST_PATIENCE_S, SEARCHING_PATIENCE_S
from firmware_bridge.readings import Csi
from firmware_bridge.simulator.paths import stand
from firmware_bridge.simulator.rig import Rig
from firmware_bridge.simulator.site import SURVEY_VISITS
from models.bundle_file import load_bundle, unpack
from tests.support import probation
from tests.support.bundles import for_other_links, unlike_the_site, variant
from tests.support.robot import decoded, small_rig, small_world

SWAP_TICK, PROBATION_S = 30, 8


class Swapping(probation.Swapping):
    def __init__(self, old, new, swap_tick=SWAP_TICK, probation_s=PROBATION_S, **options):
        super().__init__(old, new, swap_tick, probation_s, **options)

    def fixes_after_swap(self, readings, duration_s=15):
        fixes = list(islice(replay(self, readings), SWAP_TICK + 10 * duration_s))
        assert [fix.seq for fix in fixes] == list(range(1, len(fixes) + 1))
        return fixes[self.swap_tick :]


@pytest.fixture(scope="module")
def shifted(small_site, old):
    return unpack(probation.refitted(small_site.survey, old, probation.moved(0.3 + 0.4j)))


@pytest.fixture(scope="module")
def readings(small_site):
    return list(Survey.open(small_site.survey).takes()[0].readings())


@pytest.fixture(scope="module")
def old(small_site):
    return load_bundle(small_site.bundle)


def test_a_good_bundle_is_published_once_it_has_passed_and_keeps_the_track(small_site, old, readings):
    run = Swapping(old, new := unpack(variant(small_site.bundle, seed=1)))
    fixes = run.fixes_after_swap(readings)
    assert {fix.bundle for fix in fixes[: 10 * PROBATION_S - 1]} == {old.id}
    assert next(fix for fix in fixes if fix.bundle == new.id).state == "tracking"
    assert fixes[-1].bundle == new.id and run.has_passed and run.trial.old is None and not run.failure


def test_in_another_frame_it_searches_afresh_while_the_old_one_is_published(small_site, old, readings):
    run = Swapping(old, unpack(variant(small_site.bundle, frame="new")))
    fixes = run.fixes_after_swap(readings)
    assert run.judgement.new.searching_s + run.judgement.new.lost_s > 0.5
    assert (fixes[0].state, fixes[0].frame, fixes[-1].frame) == ("tracking", old.card.frame, "new")


@pytest.mark.parametrize("probation_s", [1, 30])
@pytest.mark.parametrize("is_marked", [True, False])
def test_a_shifted_bundle_fails_and_none_of_its_fixes_is_published(
    old, shifted, readings, is_marked, probation_s
):
    run = Swapping(old, shifted if is_marked else probation.unmarked(shifted), probation_s=probation_s)
    assert {fix.bundle for fix in run.fixes_after_swap(readings)} == {old.id}
    assert ("labels are shifted by 0.50 m" in run.failure) == is_marked
    assert run.estimate is run.old.estimate and run.bundle is old  # what the agent's parts publish


def test_a_frame_that_moved_on_purpose_passes(old, shifted, readings):
    fixes = Swapping(old, shifted, frame_moved=True).fixes_after_swap(readings)
    assert (fixes[-1].bundle, fixes[-1].state) == (shifted.id, "tracking")


def test_while_a_bundle_of_the_same_frame_fails_the_old_one_gives_the_position(small_site, old, readings):
    run = Swapping(old, unpack(unlike_the_site(small_site.bundle)))
    fixes = run.fixes_after_swap(readings)
    assert run.failure == f"it was lost where {old.id} was tracking"
    assert all(fix.x is not None and fix.bundle == old.id for fix in fixes)
    assert run.judgement.seconds < LOST_PATIENCE_S + 3


def test_a_bundle_that_never_finds_itself_fails(small_site, old):
    run = Swapping(old, unpack(variant(small_site.bundle, frame="new")))
    run.new._integrity.state = lambda *_, **__: "searching"
    readings = decoded(small_rig(["intel5300", "odometry"]), SEARCHING_PATIENCE_S + 25)
    run.fixes_after_swap(readings, int(SEARCHING_PATIENCE_S) + 15)
    assert "did not find itself" in run.failure


def parked(seconds):
    site, loop = small_world()
    path = stand(*loop.pose(2.0)[0], seconds)
    return decoded(Rig(site, SURVEY_VISITS[-1], path, ["intel5300", "odometry"]), seconds)


def test_a_bundle_that_was_given_no_track_may_search_until_the_body_moves(small_site, old):
    run = Swapping(old, unpack(variant(small_site.bundle, frame="new")))
    run.new._integrity.state = lambda *_, **__: "searching"
    fixes = run.fixes_after_swap(parked(45), int(SEARCHING_PATIENCE_S) + 10)
    assert sum(fix.state == "tracking" for fix in fixes) > 10 * SEARCHING_PATIENCE_S
    assert not run.failure and not run.has_passed


@pytest.mark.parametrize("is_marked", [True, False])
def test_a_parked_robot_passes_only_a_bundle_whose_labels_were_checked(small_site, old, is_marked):
    new = unpack(variant(small_site.bundle, seed=1))
    run = Swapping(old, new if is_marked else probation.unmarked(new), probation_s=2)
    assert run.fixes_after_swap(parked(10), 6)[-1].state == "tracking"
    assert (run.has_passed, run.failure) == (is_marked, None)


def test_a_bundle_for_other_links_fails_and_says_which(small_site, old, readings):
    (run := Swapping(old, unpack(for_other_links(small_site.bundle)))).fixes_after_swap(readings)
    assert "it was lost" in run.failure and "'tx1b'" in run.failure


@pytest.mark.parametrize("is_new_right", [False, True])
def test_a_site_that_has_changed_is_not_held_against_the_new_bundle(small_site, readings, is_new_right):
    new = unpack((variant if is_new_right else unlike_the_site)(small_site.bundle, seed=1))
    run = Swapping(unpack(unlike_the_site(small_site.bundle)), new)
    run.fixes_after_swap(readings)
    assert not run.failure and run.has_passed == is_new_right


def test_a_silent_sensor_is_not_held_against_it(small_site, old, readings):
    run = Swapping(old, unpack(variant(small_site.bundle, seed=1)))
    fixes = run.fixes_after_swap([r for r in readings if not isinstance(r, Csi) or r.t[-1] < 3])
    assert fixes[-1].state == "lost" and not run.failure and not run.has_passed


@pytest.mark.parametrize("card", [{"seed": 1}, {"frame": "new"}])
def test_nor_is_a_silent_sensor_that_only_the_new_bundle_needs(small_site, old, readings, card):
    run = Swapping(old, unpack(variant(small_site.bundle, **card)))
    for pool in run.new.pools:
        pool.sense.sensors, pool.sense.reads = ("camera",), ()
    fixes = run.fixes_after_swap(readings)
    assert (fixes[-1].bundle, fixes[-1].state) == (old.id, "tracking") and not run.failure


@pytest.mark.parametrize("culprit", ["old", "new"])
def test_either_engine_may_crash_and_the_other_goes_on(small_site, old, readings, culprit):
    run = Swapping(old, new := unpack(variant(small_site.bundle, seed=1)))
    sense = (run.new if culprit == "new" else run.old).pools[0].sense
    measure = sense.measure
    sense.measure = lambda *arguments: 1 / 0 if run.ticks > SWAP_TICK + 5 else measure(*arguments)
    fixes = run.fixes_after_swap(readings, 2)
    assert all(fix.x is not None for fix in fixes)
    assert fixes[-1].bundle == (old.id if culprit == "new" else new.id)
    assert ("ZeroDivisionError" in (run.failure or "")) == (culprit == "new")


def test_on_real_recordings_a_bundle_from_another_room_fails(wsr_los, old):
    take = Survey.open(wsr_los.test).takes()[0]
    run = Swapping(load_bundle(wsr_los.bundle), old, swap_tick=20)  # the take lasts 7 s
    fixes = run.fixes_after_swap(take.readings())
    assert "it was lost" in run.failure and fixes[-1].state == "tracking"
    assert not any(fix.state == "tracking" and fix.bundle == old.id for fix in fixes)
