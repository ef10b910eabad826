"""The hospital: its routes, its physics, and the command that writes it."""

import csv
from collections import Counter, defaultdict
from itertools import pairwise

import cv2
import numpy as np
import pytest
from click.testing import CliRunner
from scipy.spatial import KDTree

from agent.cli import main
from agent.survey.plans import load_plans
from agent.survey.store import Survey
from firmware_bridge.kinds import device_of
from firmware_bridge.readings import Csi, Inertial, Magnetic, Odometry, Pressure, Rssi, Truth
from firmware_bridge.simulator import radio
from firmware_bridge.simulator.hospital import airwaves, steel, views
from firmware_bridge.simulator.hospital.building import STOREY_M, Hospital
from firmware_bridge.simulator.hospital.journey import Errand
from firmware_bridge.simulator.hospital.rig import HospitalRig, clock
from firmware_bridge.simulator.hospital.routes import later_routes, survey_routes
from firmware_bridge.simulator.magnetism import seen_from
from firmware_bridge.simulator.plan import FREE, MARGIN_M, RESOLUTION_M, ros_map
from firmware_bridge.simulator.site import TEST_VISIT

HOSPITAL = Hospital(0, 1000, 2)
FLOOR = HOSPITAL.floors[0]
SURVEY, LATER = survey_routes(HOSPITAL), later_routes(HOSPITAL, TEST_VISIT)
RIDE, CORRIDORS = SURVEY["lift1-F1-F2"], SURVEY["F1-route01"]


def decoded(rig, *ends_s):
    decoders = {kind: device_of(kind).decoder(settings) for kind, settings in rig.streams}
    batches = defaultdict(list)
    for end_s in ends_s:
        for (kind, _), chunk in rig.advance(end_s):
            for reading in decoders[kind].decode(chunk):
                batches[type(reading), reading.name].append(reading)
    assert not any(+decoder.dropped for decoder in decoders.values())
    return {key: parts[0].join(parts) for key, parts in batches.items()}


def places_on(floor, routes):
    return np.vstack([path.body[:2, path.storeys == floor.storey].T for path in routes.values()])


@pytest.mark.parametrize("seed, area_m2, floors", [(0, 300, 1), (1, 450, 2), (2, 1000, 2), (3, 3200, 3)])
def test_routes_are_smooth_and_keep_clear_of_walls_and_trolleys(seed, area_m2, floors):
    hospital = Hospital(seed, area_m2, floors)
    routes = survey_routes(hospital) | later_routes(hospital, TEST_VISIT)
    for floor in hospital.floors:
        assert floor.bounds[2] * floor.bounds[3] == pytest.approx(area_m2)
        image = cv2.imdecode(np.frombuffer(ros_map(floor)["map.png"], np.uint8), cv2.IMREAD_GRAYSCALE)[::-1]
        clearance_m = cv2.distanceTransform(np.uint8(image == FREE), cv2.DIST_L2, 5) * RESOLUTION_M
        column, row = ((places_on(floor, routes) + MARGIN_M) / RESOLUTION_M).astype(int).T
        assert clearance_m[row, column].min() > 0.25
    for path in routes.values():
        assert np.abs(np.diff(path.body) / np.diff(path.t)).max() < 1.1


def test_the_survey_drives_each_corridor_once_each_way_and_calls_at_the_docks():
    for floor in HOSPITAL.floors:
        cells = list(floor.corridors)
        centres = KDTree([box.centre for box in floor.corridors.values()])
        routes = {name: path for name, path in SURVEY.items() if name.startswith(floor.name)}
        steps = Counter(
            (cells[a], cells[b])
            for path in routes.values()
            for a, b in pairwise(centres.query(path.body[:2].T)[1])
            if a != b
        )
        assert steps == Counter((cell, near) for cell in cells for near in floor.neighbours(cell))
        for dock in floor.docks.values():
            assert np.linalg.norm(places_on(floor, routes) - dock.pose[:2], axis=1).min() < 0.001


def test_later_takes_run_beside_the_survey_and_some_ride_a_lift_and_drive_on():
    for floor in HOSPITAL.floors:
        places = places_on(floor, LATER)
        driving = np.linalg.norm(np.diff(places, axis=0), axis=1) > 0.01  # not waiting in a lift
        aside_m = KDTree(places_on(floor, SURVEY)).query(places[1:][driving])[0]
        assert np.median(aside_m) > 0.1 and 0.35 < aside_m.max() < 0.55
    assert all(90 <= path.duration_s <= 120 for path in LATER.values())
    assert {path.storeys[0] for path in LATER.values()} == {0, 1}
    riders = [path for path in LATER.values() if path.storeys[0] != path.storeys[-1]]
    assert len(riders) == 3
    for path in riders:
        afterwards = path.body[:2, path.storeys == path.storeys[-1]]
        assert np.hypot(*np.diff(afterwards)).sum() > 8


def test_a_rod_is_a_row_of_dipoles():
    start, end, moment = np.array([[0.0, 1.0, -0.5], [4.0, 2.0, -0.3], [3.0, -2.0, 5.0]])
    points = np.array([[1.0, 1.0, 0.3], [4.5, 3.0, 0.3], [-1.0, 0.0, 1.0]])
    field = np.zeros((3, 3))
    steel.add_rods(points, np.concatenate([start, end, moment])[None], field)

    offset = points[:, None] - np.linspace(start, end, 2001)[1::2]
    r = np.linalg.norm(offset, axis=2, keepdims=True)
    dipoles = 0.1 * (3 * offset * (offset @ moment)[..., None] / r**5 - moment / r**3)
    assert field == pytest.approx(dipoles.mean(axis=1) * np.linalg.norm(end - start), rel=1e-3)


def test_the_field_is_of_a_real_buildings_size_and_repeats_from_bay_to_bay():
    field = steel.SteelField(Errand(HOSPITAL, 0, CORRIDORS, 0))
    t = np.arange(0, 120, 0.1)
    pose = CORRIDORS.pose(t)
    field_ut = seen_from(-pose[:, 2], np.vstack([field.in_body_frame(run) for run in t.reshape(-1, 10)]))
    assert 3 < np.linalg.norm(field_ut, axis=1).std() < 12

    bay_m = HOSPITAL.xs[4] - HOSPITAL.xs[2]
    gap_m, twin = KDTree(pose[:, :2]).query(pose[:, :2] + [bay_m, 0])
    here, there = (field_ut[rows] - field_ut.mean(axis=0) for rows in (gap_m < 0.15, twin[gap_m < 0.15]))
    assert 0.4 < np.corrcoef(here.ravel(), there.ravel())[0, 1] < 0.95


def test_a_ride_shows_in_the_truth_the_pressure_the_acceleration_and_the_field():
    readings = decoded(HospitalRig(HOSPITAL, 0, RIDE, ["truth", "pressure", "witmotion"]), RIDE.duration_s)
    truth = readings[Truth, ""]
    (last,) = np.flatnonzero(truth.floor[1:] != truth.floor[:-1])
    left_s, arrived_s = truth.t[last : last + 2]
    assert list(truth.floor[[0, -1]]) == ["F1", "F2"] and 4 < arrived_s - left_s < 8
    assert truth.pose[last + 1] - truth.pose[last] == pytest.approx([*HOSPITAL.floors[1].corner, 0], abs=1e-6)

    pressure = readings[Pressure, ""]
    before_hpa, after_hpa = np.interp([left_s, arrived_s], pressure.t, pressure.hpa)
    assert before_hpa - after_hpa == pytest.approx(0.118 * STOREY_M, abs=0.05)
    inertial, magnetic = readings[Inertial, ""], readings[Magnetic, ""]
    during = (inertial.t > left_s) & (inertial.t < arrived_s)
    lifted_m = np.cumsum(np.cumsum(np.linalg.norm(inertial.acceleration[during], axis=1) - 9.81)) / 100**2
    assert lifted_m[-1] == pytest.approx(STOREY_M, abs=0.4)
    assert np.ptp(magnetic.field_ut[during], axis=0).max() > 3


def test_the_sensor_is_askew_and_its_gyroscope_agrees_with_gravity_on_a_ramp():
    inertial = decoded(HospitalRig(HOSPITAL, 0, CORRIDORS, ["witmotion"]), 120)[Inertial, ""]
    at_rest = inertial.acceleration[:30].mean(axis=0)
    assert 1.5 < np.degrees(np.arccos(at_rest[2] / np.linalg.norm(at_rest))) < 4.5

    x = CORRIDORS.pose(inertial.t)[:, 0]
    climb = np.gradient(HOSPITAL.ground_m(x), inertial.t) / 0.8
    steepest = np.abs(climb).argmax()
    assert abs(climb[steepest]) > 0.06
    forward = inertial.acceleration[steepest - 30 : steepest + 30, 0].mean() - at_rest[0]
    assert forward / 9.81 == pytest.approx(climb[steepest], abs=0.02)
    pitched_rad = inertial.rotation[steepest - 280 : steepest, 1].sum() / 100
    assert -pitched_rad == pytest.approx(climb[steepest], abs=0.03)


def test_each_device_has_its_own_clock_and_odometry_is_late():
    odometry = decoded(HospitalRig(HOSPITAL, 0, CORRIDORS, ["odometry"]), 120)[Odometry, ""]
    turns = np.diff(np.unwrap(odometry.pose[:, 2]))
    lags_s = np.arange(-0.2, 0.3, 0.02)
    misfit = [np.std(turns - np.diff(np.unwrap(CORRIDORS.pose(odometry.t - lag)[:, 2]))) for lag in lags_s]
    assert lags_s[np.argmin(misfit)] == pytest.approx(0.1)

    errand = Errand(HOSPITAL, 0, CORRIDORS, 0)
    late_s, rate = np.transpose([clock(errand, kind) for kind in ("intel5300", "witmotion", "camera")])
    assert 0.005 < np.ptp(late_s) < 0.15 and 0 < np.abs(rate - 1).max() < 3e-4


def test_culling_leaves_the_channel_as_it_is():
    floor = Hospital(0, 3000, 1).floors[0]
    pose = np.array([[30.0, 7.0, 0.0], [30.4, 7.1, 0.1]])
    for x, y in ((33.0, 9.0), (65.0, 6.5), (5.0, 25.0)):
        arguments = floor, 0, radio.Transmitter(x, y, 5e9, 0.0), np.zeros((1, 2)), np.linspace(-8e6, 8e6, 5)
        near, whole = airwaves.NearLink(*arguments), radio.Link(*arguments)
        assert near.rays(pose).size < whole.rays(pose).size / 2
        np.testing.assert_allclose(
            near.channel(np.zeros(2), pose), whole.channel(np.zeros(2), pose), rtol=1e-6
        )


def test_a_person_shadows_only_the_rays_that_pass_through_them():
    rays = np.array([[[1.0, 10, 1, 0], [1, 10, -1, 0], [1, 10, 0.6, 0.8], [1, 1.5, 1, 0]]])
    airwaves.shade(rays, np.zeros((1, 3)), np.array([[[2.0, 0.0]]]))
    assert 20 * np.log10(rays[0, :, 0]) == pytest.approx([-airwaves.BODY_LOSS_DB, 0, 0, 0], abs=0.01)


def test_only_transmitters_in_range_are_heard_and_some_through_the_floor():
    hospital = Hospital(0, 4000, 2)
    rig = HospitalRig(hospital, 0, survey_routes(hospital)["F1-route01"], ["intel5300", "rssi"])
    readings = decoded(rig, 20)
    packets = {int(name[2:]): len(csi) for (kind, name), csi in readings.items() if kind is Csi}
    transmitters = len(rig.streams[0][1].links)
    leaked = sum(count for number, count in packets.items() if number > transmitters / 2)
    assert 3 < len(packets) < transmitters
    assert 40 < sum(packets.values()) / 20 < 160 and 0 < leaked < sum(packets.values()) / 2
    assert -82 < np.median(readings[Rssi, ""].dbm) < -65


def test_readings_do_not_depend_on_how_time_is_cut():
    kinds = ["intel5300", "witmotion", "pressure", "rssi", "odometry"]
    whole, cut = (decoded(HospitalRig(HOSPITAL, 0, RIDE, kinds), *ends) for ends in ([4], [0.13, 1.7, 2, 4]))
    assert whole.keys() == cut.keys()
    for key, reading in whole.items():
        for field in ("t", *reading.ROWS):
            np.testing.assert_allclose(
                getattr(cut[key], field), getattr(reading, field), rtol=1e-5, atol=1e-9
            )


def test_culled_views_show_the_whole_corridor_and_people_in_it():
    corridors = views.corridors_of(FLOOR, 0)
    far_off = np.array([[-50.0, -50.0]])
    for x, y, heading in CORRIDORS.pose(np.arange(0, 120, 6)):
        whole = corridors.view(x, y, heading, np.ascontiguousarray(corridors._fixed))
        assert np.mean(corridors.among(far_off, np.array([x, y]), heading) != whole) < 0.002
    camera = FLOOR.spaces[0].centre
    empty, passed = (
        corridors.among(people, camera, 0.0) for people in (far_off, camera + np.array([[2, 0]]))
    )
    assert 0.05 < np.mean(empty != passed) < 0.3


def simulate(folder, *options):
    small = ["--building", "hospital", "--area", "300", "--floors", "2", "--sensors", "pressure"]
    return CliRunner().invoke(main, ["simulate", "-o", str(folder), *small, *options])


def test_the_command_writes_floors_plans_and_docks_in_one_frame_and_repeats_itself(tmp_path):
    assert simulate(tmp_path / "a").exit_code == simulate(tmp_path / "b").exit_code == 0
    for file in (tmp_path / "a").rglob("*.*"):
        assert file.read_bytes() == (tmp_path / "b" / file.relative_to(tmp_path / "a")).read_bytes()

    truths = {}
    for take in Survey.open(tmp_path / "a/survey").takes():
        truth = truths[take.info.name] = take.load().truth
        assert set(truth.floor) == ({take.info.floor} if take.info.floor else {"F1", "F2"})
    assert len(truths) == 5 and len(Survey.open(tmp_path / "a/test").takes()) == 6
    truth = Truth.join(list(truths.values()))
    plans = load_plans(tmp_path / "a/survey")
    assert plans.keys() == {"F1", "F2"}
    for floor, plan in plans.items():
        assert plan.look_up(plan.floor, truth.pose[truth.floor == floor, :2], beyond=0).all()
    docks = list(csv.DictReader((tmp_path / "a/docks.csv").read_text().splitlines()))
    assert len(docks) == 4
    for dock in docks:
        offsets = truth.pose[truth.floor == dock["floor"], :2] - [float(dock["x"]), float(dock["y"])]
        assert np.linalg.norm(offsets, axis=1).min() < 0.002


@pytest.mark.parametrize(
    "options, message",
    [
        (["--area", "100"], "from 300 to 12000"),
        (["--area", "nan"], "from 300 to 12000"),
        (["--floors", "0"], "from 1 to 8"),
        (["--sensors", "nr"], "Cannot simulate 'nr'"),
        (["--building", "office"], "The office has one floor"),
    ],
)
def test_what_cannot_be_simulated_is_refused(tmp_path, options, message):
    result = simulate(tmp_path, *options)
    assert result.exit_code != 0 and message in result.stderr and not any(tmp_path.iterdir())
