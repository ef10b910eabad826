from dataclasses import replace

import numpy as np
import pytest

from agent.mapping.slam import legs, solving
from agent.mapping.slam.gaits import FOOT
from agent.mapping.slam.legs import legs_of, with_floors
from agent.mapping.slam.mapping import NO_LINK, NO_MOTION, map_legs
from agent.mapping.slam.reckoning import dead_reckoning
from firmware_bridge.readings import Anchors, Inertial, Magnetic, Odometry, Rssi
from models.recording import Recording
from scripts.twin_corridors import drive, twin_survey

RING = [0, 24, 24 + 10j, 10j, 0]


@pytest.fixture(autouse=True)
def few_rounds(monkeypatch):
    monkeypatch.setattr(solving, "DOUBTS_M", (0.3, 0.15))


def mapped(takes):
    found = with_floors([leg for number, take in enumerate(takes) for leg in legs_of(take, number)])
    labelled = {number for number, take in enumerate(takes) if take.is_labelled}
    return map_legs(found, list(map(str, takes)), {}, labelled)


def error_m(path, truth):
    true = np.column_stack([np.interp(path.t, truth.t, column) for column in truth.pose.T[:2]])
    return np.linalg.norm(path.pose[:, :2] - true, axis=1).mean()


def anchored(take, truth, count):
    rows = np.linspace(0, len(truth) - 1, count).astype(int)
    return replace(take, anchors=Anchors(t=truth.t[rows], pose=truth.pose[rows] * (1, 1, np.nan)))


def by_radio_alone(take, truth):
    rng = np.random.default_rng(0)
    transmitters, heard = rng.uniform((-5, -5), (30, 15), (30, 2)), truth[::10]
    dbm = -45 - 30 * np.log10(1 + np.linalg.norm(heard.pose[:, None, :2] - transmitters, axis=2))
    rssi = Rssi(
        t=heard.t.repeat(30),
        address=np.tile(np.arange(30, dtype=np.uint64), len(heard)),
        dbm=np.random.default_rng(len(truth)).normal(dbm.ravel(), 2),
    )
    return replace(take, readings=[*take.of(Odometry), rssi], anchors=None)


@pytest.mark.parametrize("layout, seed", [("serpentine", 0), ("serpentine", 1), ("comb", 0), ("apart", 0)])
def test_twin_corridors_stay_apart(layout, seed):
    takes, truths = zip(*twin_survey(layout, seed), strict=True)
    paths = mapped(takes).paths
    assert max(error_m(paths[number], truth) for number, truth in enumerate(truths)) < 1.0


def test_a_take_with_no_anchor_is_placed_and_strangers_are_named():
    (first, truth), (second, other_truth) = drive(RING, 0, 0), drive(RING[::-1], 0, 1)
    elsewhere, _ = drive(RING, 1, 2)
    still = replace(elsewhere, readings=elsewhere.of(Magnetic))
    result = mapped(
        [anchored(first, truth, 4), *(replace(t, anchors=None) for t in (second, elsewhere, still))]
    )
    assert error_m(result.paths[1], other_truth) < 0.2
    assert result.unplaced == {2: NO_LINK, 3: NO_MOTION}


def test_a_wrong_anchor_is_outvoted():
    take, truth = drive(RING, 0, 0)
    take = anchored(take, truth, 6)
    take.anchors.pose[2, :2] += (3, 4)
    result = mapped([take])
    (wrong,) = result.wrong_anchors
    assert wrong.t == take.anchors.t[2] and wrong.off_m == pytest.approx(5, abs=0.5)
    assert error_m(result.paths[0], truth) < 0.2


@pytest.mark.parametrize("off_m", [(0, 5), (3, 4), (-5, 0)])
def test_a_walk_does_not_bend_to_a_wrong_anchor_at_its_end(off_m, monkeypatch):
    def as_steps(take):
        reckoning = dead_reckoning(take)
        return reckoning._replace(gait=FOOT, turns=reckoning.path)

    monkeypatch.setattr(legs, "dead_reckoning", as_steps)
    takes = [anchored(*drive([0, 20, 20 + 10j, 20, 0], 0, number), 3) for number in range(2)]
    takes[0].anchors.pose[2, :2] += off_m
    (wrong,) = mapped(takes).wrong_anchors
    assert (wrong.take, wrong.t) == (str(takes[0]), takes[0].anchors.t[2])


def test_with_no_anchor_the_first_take_starts_at_the_origin():
    take, _ = drive([5 + 5j, 5 + 15j, 15 + 15j], 0, 0)
    result = mapped([replace(take, anchors=None)])
    assert result.paths[0].pose[0] == pytest.approx(np.zeros(3), abs=0.01)
    assert result.paths[0].sigma_m[-1] > 10 * result.paths[0].sigma_m[0]
    assert "starts at the origin" in result.notes[0]


def test_labelled_takes_and_points_place_others_by_signal_strength():
    (first, truth), (second, other_truth) = drive(RING, 0, 0), drive([24 + 10j, 24, 6], 0, 1)
    labelled = replace(by_radio_alone(first, truth), truth=truth)
    point = Recording("day1", "desk", [labelled.of(Rssi)[0][:60]], point=(0.0, 0.0))
    result = mapped([labelled, point, by_radio_alone(second, other_truth)])
    assert result.paths.keys() == {2}
    assert error_m(result.paths[2], other_truth) < 1.5


def with_scans(take, truth, site):
    """Sixty transmitters along a long building, which are heard for about 17 m."""
    transmitters, heard = np.random.default_rng(site).uniform((-10, -15), (70, 15), (60, 2)), truth[::10]
    dbm = -45 - 40 * np.log10(1 + np.linalg.norm(heard.pose[:, None, :2] - transmitters, axis=2))
    dbm = np.random.default_rng(len(truth)).normal(dbm, 4).ravel()
    rssi = Rssi(t=heard.t.repeat(60), address=np.tile(np.arange(60, dtype=np.uint64), len(heard)), dbm=dbm)
    return replace(take, readings=[*take.readings, rssi[dbm > -95]], anchors=None)


def test_a_take_that_only_touches_the_map_leads_on_to_new_ground():
    (first, truth), (second, other_truth) = drive([0, 20, 20 + 4j, 4j], 0, 0), drive([18, 64], 1, 1)
    known = anchored(with_scans(first, truth, 0), truth, 3)
    assert error_m(mapped([known, with_scans(second, other_truth, 0)]).paths[1], other_truth) < 5.0
    assert mapped([known, with_scans(second, other_truth, 1)]).unplaced == {1: NO_LINK}


def test_a_gross_drift_of_the_gyroscope_is_found_by_the_compass():
    t = np.arange(0, 120, 0.02)
    bounce = np.outer(9.81 + 2 * np.sin(2 * np.pi * 1.8 * t), (0, 0, 1))
    inertial = Inertial(t=t, acceleration=bounce, rotation=np.tile((0, 0, 0.03), (len(t), 1)))
    field = Magnetic(t=t, field_ut=np.tile((20.0, 5.0, -40.0), (len(t), 1)))
    reckoning = dead_reckoning(Recording("day1", "straight", [inertial, field]))
    assert reckoning.drift_rad_per_s == pytest.approx(0.03, abs=0.001)
    assert abs(reckoning.path.pose[-1, 1]) < 0.05 * reckoning.path.pose[-1, 0]
