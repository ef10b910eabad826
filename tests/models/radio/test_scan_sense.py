"""A laptop among named places, and a robot in a hall."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from agent.estimator.engine import Engine
from agent.estimator.places import SPACING_M
from agent.estimator.pool import Pool
from agent.estimator.replay import in_chunks, replay
from firmware_bridge.errors import UserError
from firmware_bridge.readings import Rssi, Truth
from models.recording import Recording
from models.senses.knn import fit_knn, locate_knn
from models.senses.radio.fingerprints import scan_ends
from models.senses.radio.scans import ScanSense
from models.senses.radio.sense import Levels
from models.senses.sense import UNFAMILIAR
from models.training.job import Job
from models.training.radio import scans as rssi
from tests.support.small_survey import bundle_of, changed, fixes_of, scores_of

ACCESS_POINTS = np.random.default_rng(0).uniform((-25, -25), (45, 35), (300, 2))
ADDRESSES = 0x02AA_BBCC_0000 + np.arange(len(ACCESS_POINTS), dtype=np.uint64)
ROOMS = [(0, 0), (4, 0), (8, 0), (0, 5), (4, 5), (8, 5)]
PLACES = [
    (SPACING_M * n, 0.0) for n in (3, 0, 4, 1, 5, 2)
]  # made up, and unrelated to the rooms' true layout


def scans(times, positions, seed, walls_db=0.0, lasting_s=0.0):
    rng = np.random.default_rng(seed)
    distance = np.linalg.norm(np.asarray(positions)[:, None] - ACCESS_POINTS, axis=2)
    dbm = np.round(-38 - 42 * np.log10(1 + distance) + walls_db + rng.normal(0, 2, distance.shape))
    scan, heard = np.nonzero((dbm > -90) & (rng.random(dbm.shape) > 0.2))
    t = times[scan] + lasting_s * (heard % 11) / 11
    return Rssi(t=t, address=ADDRESSES[heard], dbm=dbm[scan, heard])[np.argsort(t, kind="stable")]


def in_room(room, count, seed, start_s=0.0):
    walls_db = np.random.default_rng(room).normal(0, 5, len(ADDRESSES))
    spot = np.add(room, np.random.default_rng(seed).normal(0, 0.3, 2))
    return scans(start_s + 30.0 * np.arange(count), [spot] * count, seed, walls_db, lasting_s=4)


def standing(reading, point=None):
    return Recording("day", str(point), [reading], point=point, has_coordinates=False)


def place_of(fix):
    return min(PLACES, key=lambda place: math.dist(place, (fix.x, fix.y)))


@pytest.fixture(scope="module")
def rooms():
    return [
        standing(in_room(room, 3, n), place)
        for n, (room, place) in enumerate(zip(ROOMS, PLACES, strict=True))
    ]


@pytest.fixture(scope="module")
def home(rooms):
    return bundle_of(rooms, rssi)


def walk(rates, seconds, seed):
    t = np.arange(0, seconds, 0.25)
    pose = np.column_stack([5 + 5 * np.sin(rates[0] * t), 3 + 3 * np.sin(rates[1] * t), np.nan * t])
    return Recording("day", str(seed), [scans(t, pose[:, :2], seed)], truth=Truth(t=t, pose=pose))


@pytest.fixture(scope="module")
def hall():
    return bundle_of([walk((0.07, 0.16), 200, 0)], rssi)


CHANGES = {
    "nothing": lambda r: r,
    "a lower gain": lambda r: replace(r, dbm=r.dbm - 6),
    "a third vanish": lambda r: r[r.address % 3 > 0],
    "a third are new": lambda r: replace(r, address=r.address + (r.address % 3 == 0) * np.uint64(1000)),
    "a few were moved": lambda r: replace(r, dbm=r.dbm + 20 * (r.address % 15 == 0)),
}


@pytest.mark.parametrize("change", CHANGES)
def test_one_scan_names_the_place(home, change):
    for room, place in zip(ROOMS, PLACES, strict=True):
        fix = fixes_of(home, standing(CHANGES[change](in_room(room, 1, 50))))[-1]
        assert math.dist(place, (fix.x, fix.y)) < 1.5


@pytest.mark.parametrize("change", CHANGES)
def test_a_walk_is_followed(hall, change):
    summary = scores_of(hall, changed(walk((0.1, 0.11), 40, 1), Rssi, CHANGES[change]), 5).summary()
    assert summary["mean"] < 0.8
    assert summary["radius95_holds"] > 0.9


def test_a_late_scan_is_answered_at_once_and_holds_until_scans_are_missed(home):
    engine = Engine(home)
    assert engine.fix(104.9).state == "lost"
    engine.hear(in_room(ROOMS[2], 1, 7, start_s=100))
    assert place_of(engine.fix(105.0)) == place_of(engine.fix(170.0)) == PLACES[2]
    assert engine.fix(200.0).state == "lost"


def test_a_carried_laptop_is_placed_by_its_next_scan(home):
    reading = Rssi.join([in_room(ROOMS[0], 3, 1), in_room(ROOMS[1], 1, 2, start_s=90)])
    fixes = fixes_of(home, standing(reading))
    assert {place_of(fix) for fix in fixes if 5 < fix.t < 90} == {PLACES[0]}
    assert place_of(fixes[-1]) == PLACES[1]


def measurement_of(bundle, reading):
    engine = Engine(bundle)
    list(replay(engine, in_chunks([reading])))
    engine.fix(reading.t[-1] + 2)
    return engine.pools[0].measurement


def test_a_survey_by_adapters_of_different_gain_still_knows_an_unsurveyed_room():
    takes = [
        replace(
            changed(standing(in_room(room, 10, n), place), Rssi, partial(louder, db)), name=f"{place}{db}"
        )
        for room, place in zip(ROOMS[:2], PLACES, strict=False)
        for n, db in enumerate((-6, 0, 6))
    ]
    bundle = bundle_of(takes, rssi)
    assert measurement_of(bundle, in_room(ROOMS[0], 2, 9)).novelty < 1
    assert measurement_of(bundle, in_room((14, 0), 2, 9)).novelty > UNFAMILIAR


def louder(db, reading):
    return replace(reading, dbm=reading.dbm + db)


def test_a_chattering_beacon_does_not_misdate_a_scan():
    t, quantity = np.r_[np.zeros(20), np.linspace(0, 4, 80)], np.r_[1:21, np.zeros(80, int)]
    assert Levels(t, quantity, 0 * t).mean_t() < 0.1


def test_unknown_rooms_and_buildings_are_novel(home):
    assert max(measurement_of(home, in_room(room, 2, 9)).novelty for room in ROOMS) < 1
    assert (
        min(measurement_of(home, in_room(room, 2, 9)).novelty for room in [(12, 0), (4, 10), (30, 20)])
        > UNFAMILIAR
    )
    reading = in_room(ROOMS[0], 1, 9)
    assert (
        fixes_of(home, standing(replace(reading, address=reading.address + np.uint64(5000))))[-1].state
        == "lost"
    )


def test_a_cached_scan_is_no_news(home, hall):
    scan = scans(np.zeros(1), [ROOMS[4]], 3)
    again = Rssi.join([replace(scan, t=scan.t + 2 * n) for n in range(10)])
    poses, memory = np.c_[PLACES, np.zeros(6)], np.tile(ScanSense.first_memory, (6, 1))
    likelihoods = [measurement_of(home, r).log_likelihood(poses, memory.copy(), 1.0) for r in (again, scan)]
    np.testing.assert_allclose(*likelihoods, rtol=1e-5)
    pool, spoke = Pool(0, ScanSense(hall.senses[0], hall.site), 1.0), []
    for now in (0.0, 2.0):
        pool.sense.hear(replace(scan, t=scan.t + now))
        pool.gather(now)
        assert not (look := pool.look()) or not look.has_changed
        pool.add_news()
        spoke.append(pool.in_passing(now, now, None, False) is not None)
    assert spoke == [True, False]


def test_models_hold_no_address_and_each_survey_has_its_own_salt(rooms, home, hall):
    for model in (home.senses[0], fit_knn(rssi.fingerprint_model(rooms, Job()), rooms)):
        stored = b"".join(array.tobytes() for array in model.arrays.values())
        assert b"\xcc\xbb\xaa\x02" not in stored
        assert b"\x02\xaa\xbb\xcc" not in stored
        text = f"{model.settings}{model.layout}".replace(":", "")
        assert "02aabbcc" not in text
        assert not any(str(address) in text for address in ADDRESSES.tolist())
    assert not set(home.senses[0].arrays["hashes"]) & set(hall.senses[0].arrays["hashes"])


def test_the_baseline_finds_the_room(rooms):
    baseline = fit_knn(rssi.fingerprint_model(rooms, Job()), rooms)
    np.testing.assert_allclose(locate_knn(baseline, rooms[1], np.array([np.inf]))[1], [PLACES[1]], atol=1)


def test_a_scan_that_lasts_seconds_is_one_scan():
    assert len(scan_ends(in_room(ROOMS[0], 4, 0))) == 4
    assert len(scan_ends(walk((0.1, 0.1), 5, 0).readings[0])) == 20


def test_scans_outside_the_labels_are_refused():
    with pytest.raises(UserError, match="clocks"):
        rssi.fit([changed(walk((0.1, 0.1), 5, 0), Rssi, lambda r: replace(r, t=r.t + 1000))], Job())


def test_a_partial_first_scan_leaves_its_share_to_the_next(hall):
    pool, shares = Pool(0, ScanSense(hall.senses[0], hall.site), 1.0), []
    for now, heard in ((0.0, slice(1)), (5.0, slice(None)), (10.0, slice(None))):
        pool.sense.hear(scans(np.array([now]), [(5, 3)], int(now))[heard])
        pool.gather(now)
        shares.append(pool.in_passing(now, 0.001 * now, None, False).exponent)
    assert shares[1] > 0.9
    assert shares[2] < 0.3
