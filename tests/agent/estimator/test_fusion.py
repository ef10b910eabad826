"""Every sensor together on the simulated site, with the demo's bundle, through the real decoders."""

from dataclasses import replace

import numpy as np
import pytest

from agent.estimator.constants import FEWEST_SEARCHING
from agent.estimator.engine import Engine
from agent.estimator.replay import replay
from agent.tools.demo import BUNDLE, SITE_SEED
from firmware_bridge.readings import Csi, Images, Magnetic, Odometry, Rssi
from firmware_bridge.simulator.paths import stand
from firmware_bridge.simulator.rig import Rig
from firmware_bridge.simulator.routes import roam, routes_of
from firmware_bridge.simulator.site import TEST_VISIT, Site
from models.bundle_file import load_bundle
from tests.support.robot import decoded

SITE = Site(SITE_SEED)
SENSORS = {"csi": Csi, "magnetic": Magnetic, "camera": Images, "rssi": Rssi}


def readings_on(path, seconds):
    return decoded(Rig(SITE, TEST_VISIT, path), seconds)


def follow(path, readings, bundle=None):
    fixes = list(replay(Engine(bundle or load_bundle(BUNDLE)), readings))
    t, xy = np.array([fix.t for fix in fixes]), np.array([(fix.x, fix.y) for fix in fixes], float)
    error = np.linalg.norm(xy - path.pose(t)[:, :2], axis=1)
    return fixes, t, error, np.array([fix.state == "tracking" for fix in fixes])


@pytest.fixture(scope="module")
def between_lanes():
    path = routes_of(SITE, TEST_VISIT)[0]
    return path, list(readings_on(path, 40))


def test_all_sensors_do_no_worse_than_the_best_alone(between_lanes):
    bundle = load_bundle(BUNDLE)

    def mean_error(senses):
        _, t, error, _ = follow(*between_lanes, replace(bundle, senses=senses))
        return np.nan_to_num(error[t >= 5], nan=10).mean()

    assert mean_error(bundle.senses) < min(0.3, 1.1 * min(mean_error([sense]) for sense in bundle.senses))


@pytest.mark.parametrize("unplugged", [*SENSORS.values(), Odometry])
def test_any_one_sensor_may_be_unplugged_and_come_back(between_lanes, unplugged):
    path, readings = between_lanes
    fixes, t, error, is_tracking = follow(
        path, [r for r in readings if not (isinstance(r, unplugged) and 12 < r.t[0] < 25)]
    )
    assert is_tracking[t > 24].all()
    assert np.all(error[t > 5] < 1) and np.allclose(np.diff(t), 0.1)
    assert set(fixes[t.searchsorted(30)].sensors) == set(SENSORS)


@pytest.mark.parametrize("seed", [1, 2])
def test_carried_off_it_leaves_tracking_within_3_s_and_is_found_within_15(seed):
    path = roam(SITE).until(12).carried_to(roam(SITE, on_lanes=False, seed=seed))
    assert np.linalg.norm(np.diff(path.pose([11.9, 12.1])[:, :2], axis=0)) > 2
    _, t, error, is_tracking = follow(path, readings_on(path, 30))
    assert is_tracking[t.searchsorted(11.9)] and not is_tracking[(t > 12) & (t < 15)].all()
    assert not (is_tracking & (error > 0.5))[t > 15].any() and is_tracking[t > 27].all()


def test_ten_minutes_of_standing_bring_no_jump_and_the_radius_holds():
    drive = roam(SITE, on_lanes=False).until(30)
    path = drive.carried_to(stand(*drive.pose([30])[0], 600))
    all_but_the_slowest_to_simulate = ["intel5300", "witmotion", "rssi", "odometry"]
    readings = decoded(Rig(SITE, TEST_VISIT, path, all_but_the_slowest_to_simulate), 630)
    fixes, t, error, is_tracking = follow(path, readings)
    still = [fix for fix in fixes if fix.t > 31]
    assert np.linalg.norm(np.diff([(fix.x, fix.y) for fix in still], axis=0), axis=1).max() < 0.1
    assert np.all(error[t > 31] <= [fix.radius95 for fix in still]) and is_tracking[t > 31].all()


def test_wheels_that_report_standing_while_the_body_moves_on_are_disbelieved(between_lanes):
    path, readings = between_lanes
    frozen = next(r.pose[-1] for r in readings if isinstance(r, Odometry) and r.t[0] > 12)
    spoilt = [
        replace(r, pose=0 * r.pose + frozen) if isinstance(r, Odometry) and 12 < r.t[0] < 30 else r
        for r in readings
        if not isinstance(r, Images)
    ]
    fixes, t, error, is_tracking = follow(path, spoilt)
    assert error[t > 20].max() < 0.6 and is_tracking[t > 20].all()
    assert np.mean((error <= [fix.radius95 for fix in fixes])[t > 15]) > 0.9


def test_the_senses_of_one_sensor_do_not_count_its_errors_again(between_lanes):
    path, readings = between_lanes
    fixes, t, error, _ = follow(path, [r for r in readings if isinstance(r, Csi | Odometry)])
    assert error[t > 5].mean() < 0.4
    assert np.mean((error <= [fix.radius95 or 0 for fix in fixes])[t > 5]) > 0.95


def test_a_silent_sense_costs_no_particles(between_lanes):
    engine = Engine(load_bundle(BUNDLE))
    list(replay(engine, [r for r in between_lanes[1] if isinstance(r, Csi) and r.t[0] < 5]))
    assert len(engine.filter.belief) < 2 * FEWEST_SEARCHING
