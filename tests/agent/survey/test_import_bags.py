import json
import math

import cv2
import numpy as np
import pytest

from agent.survey.importing import import_takes
from agent.survey.manifest import Manifest, bag_as_take, read_manifest
from agent.survey.store import Survey, new_survey
from agent.tools.inspection.identify import inspect_path
from firmware_bridge.errors import UserError
from firmware_bridge.readings import Images, Inertial, Magnetic, Mount, Odometry, Pressure
from tests.support import bags
from tests.support.bags import EPOCH_S, LOGGED_LATE_S, turn, write_bag
from tests.support.command import wayfix
from tests.support.standing import write_scans

RED = np.tile(np.array([255, 0, 0], np.uint8), (24, 32, 1))
JPEG = cv2.imencode(".jpg", RED[..., ::-1])[1].tobytes()
ROBOT = {
    "/odom": lambda t: bags.odometry(t, t / 2, 0.0, -3.0),
    "/amcl_pose": lambda t: bags.pose(t, 5.0, t, 1.0),
    "/initialpose": lambda t: bags.pose(t, 99.0, 99.0, 0.0),
    "/imu/mag": lambda t: bags.magnetic(t, (20e-6, 5e-6, -40e-6)),
    "/imu/data": lambda t: bags.imu(t, (0.0, 0.0, 9.8), (0.0, 0.0, 0.3)),
    "/front/image_raw": lambda t: bags.image(t, "rgb8", RED, padding=3),
    "/front/image_raw/compressed": lambda t: bags.compressed(t, JPEG),
    "/front/depth/image_raw": lambda t: bags.image(t, "16UC1", np.ones((24, 32), np.uint16)),
    "/left/image_raw/compressed": lambda t: bags.compressed(t, JPEG),
}


def load(folder, plans):
    with new_survey(folder / "survey", replace=True) as survey:
        summary = import_takes(Manifest(plans), survey)
    return Survey.open(folder / "survey").takes()[0].load(), +summary.dropped


def imported(folder, topics, **options):
    return load(folder, [bag_as_take(write_bag(folder / "bag", topics), None, options)])[0]


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
@pytest.mark.parametrize("whole_folder", [True, False])
def test_a_robots_bag_needs_no_option(tmp_path, storage, whole_folder):
    bag = write_bag(tmp_path / "run.1", ROBOT, storage)
    source = bag if whole_folder else next(file for file in bag.iterdir() if file.suffix != ".yaml")
    summary = json.loads(
        wayfix("import", source, "-o", tmp_path / "survey", "--visit", "mon", "--json").stdout
    )
    assert summary.pop("attitudes") == {"imu": "level"}
    assert summary == {"takes": 1, "readings": 68, "dropped": {}, "bounds": [5, 0, 5, 1.9]}
    take = Survey.open(tmp_path / "survey").takes()[0].load()
    assert take.visit == "mon"
    assert take.truth.t - EPOCH_S == pytest.approx(np.arange(20) / 10, abs=1e-6)
    assert take.truth.pose[10] == pytest.approx([5, 1, 1])
    assert take.of(Odometry)[0].pose[10] == pytest.approx([0.5, 0, -3])
    assert take.of(Magnetic)[0].field_ut[0] == pytest.approx([20, 5, -40])
    assert take.of(Inertial)[0].rotation[0] == pytest.approx([0, 0, 0.3])
    cameras = {images.name: images for images in take.of(Images)}
    assert {name: (len(c), c.mount.yaw) for name, c in cameras.items()} == {
        "front": (4, 0),
        "left": (4, math.pi / 2),
    }
    assert all(np.abs(camera.rgb - RED[0, 0].astype(int)).max() <= 3 for camera in cameras.values())
    assert len(inspect_path(source, None, {}).sources) == 6


@pytest.mark.parametrize("published", [97620.0, 976.2])
def test_the_airs_pressure_is_told_from_a_tyres(tmp_path, published):
    topics = {"/a_tyre": lambda t: bags.pressure(t, 3e5), "/baro": lambda t: bags.pressure(t, published)}
    assert imported(tmp_path, ROBOT | topics).of(Pressure)[0].hpa == pytest.approx([976.2] * 20)
    with pytest.raises(UserError, match="air's pressure in pascals"):
        load(tmp_path, [bag_as_take(tmp_path / "bag", None, {"pressure_topic": "/a_tyre"})])


def test_static_transforms_turn_the_sensors_into_the_body_frame(tmp_path):
    links = [
        ("base_link", "imu_link", 0.1, 0.0, turn(roll=math.pi)),
        ("base_link", "mast", 0.0, 0.2, turn(yaw=1.0)),
        ("mast", "camera", 0.0, 0.0, turn(roll=-math.pi / 2, yaw=-math.pi / 2)),
    ]
    take = imported(tmp_path, ROBOT | {"/tf_static": lambda t: bags.transforms(t, *links)})
    (field,), (inertial,) = take.of(Magnetic), take.of(Inertial)
    assert (field.field_ut[0], field.mount) == (pytest.approx([20, -5, 40]), Mount(x=0.1))
    assert inertial.rotation[0] == pytest.approx([0, 0, -0.3])
    assert (take.of(Images)[0].mount.y, take.of(Images)[0].mount.yaw) == pytest.approx((0.2, 1.0))


def test_labels_can_come_from_the_transforms(tmp_path):
    def moving(t):
        drift = ("map", "odom", 10.0, 0.0, turn(yaw=math.pi / 2))
        return bags.transforms(t, drift, ("odom", "base_footprint", t, 0.0, turn()))

    fixed = ("base_footprint", "base_link", 0.1, 0.0, turn())
    topics = {"/odom": ROBOT["/odom"], "/tf": moving, "/tf_static": lambda t: bags.transforms(t, fixed)}
    assert imported(tmp_path, topics).truth.pose[10] == pytest.approx([10, 1.1, math.pi / 2])


def test_odometry_in_the_map_frame_is_a_label_and_never_reaches_the_engine(tmp_path):
    take = imported(
        tmp_path, {"/ekf": lambda t: bags.odometry(t, t, 7.0, 0.0, "map"), "/mag": ROBOT["/imu/mag"]}
    )
    assert take.truth.pose[0, 1] == 7 and not take.of(Odometry)


def mosaic(pattern):
    return np.tile(np.reshape([255 * (colour == "r") for colour in pattern], (2, 2)), (12, 16)).astype(
        np.uint8
    )


@pytest.mark.parametrize(
    ("encoding", "pixels"),
    [
        ("bgr8", RED[..., ::-1].copy()),
        ("rgba8", np.dstack([RED, RED[..., :1]])),
        ("yuv422", np.tile(np.array([[90, 81], [240, 81]], np.uint8), (24, 16, 1))),
        ("yuv422_yuy2", np.tile(np.array([[81, 90], [81, 240]], np.uint8), (24, 16, 1))),
        *((f"bayer_{pattern}8", mosaic(pattern)) for pattern in ("rggb", "bggr", "gbrg", "grbg")),
    ],
)
def test_red_stays_red_in_each_encoding(tmp_path, encoding, pixels):
    (images,) = imported(tmp_path, {"/image": lambda t: bags.image(t, encoding, pixels)}).readings
    assert images.rgb[0, 60, 80] == pytest.approx([255, 0, 0], abs=3)


@pytest.mark.parametrize(
    ("extra", "cause", "cure"),
    [
        ({"/odometry/filtered": ROBOT["/odom"]}, "odometry_topic=/odom", {"odometry_topic": "odom"}),
        ({"/mocap": ROBOT["/amcl_pose"]}, "/amcl_pose, /mocap", {"pose_topic": "none"}),
        (
            {"/front/image_rect": ROBOT["/front/image_raw"]},
            "image_topics=",
            {"image_topics": "a=/front/image_rect"},
        ),
        ({"/imu/mag": lambda t: bags.magnetic(t, (0.2, 0.0, 0.4))}, "field_unit", {"field_unit": "gauss"}),
        ({"/ir/image": lambda t: bags.image(t, "nv21", RED)}, "'nv21'", {"image_topics": "none"}),
    ],
)
def test_a_doubt_is_refused_with_the_option_that_settles_it(tmp_path, extra, cause, cure):
    with pytest.raises(UserError, match=cause):
        imported(tmp_path, ROBOT | extra)
    take, _ = load(tmp_path, [bag_as_take(tmp_path / "bag", None, cure)])
    assert 40 < np.linalg.norm(take.of(Magnetic)[0].field_ut[0]) < 50


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"pose_topic": "/odm"}, "Choose from: /amcl_pose"), ({"pose": "x"}, "'pose_topic'")],
)
def test_a_wrong_option_names_the_right_ones(tmp_path, options, cause):
    with pytest.raises(UserError, match=cause):
        imported(tmp_path, ROBOT, **options)


def test_bad_messages_are_counted_and_an_empty_stamp_is_the_logging_time(tmp_path):
    topics = {
        "/odom": lambda t: bags.odometry(min(t, 1.7), math.nan if t == 0.5 else t, 0.0, 0.0),
        "/mag": lambda t: bags.magnetic(None, (0.0, 0.0, 5e-5)),
        "/cam/image/compressed": lambda t: bags.compressed(t, JPEG if t else b"noise"),
    }
    take, dropped = load(tmp_path, [bag_as_take(write_bag(tmp_path / "bag", topics), None, {})])
    assert dropped == {"repeated or late stamp": 2, "missing or non-finite value": 1, "unreadable image": 1}
    assert take.of(Magnetic)[0].t[0] - EPOCH_S == pytest.approx(LOGGED_LATE_S)


def test_a_manifest_joins_a_bag_and_another_log(tmp_path):
    write_bag(tmp_path / "bag", ROBOT)
    write_scans(tmp_path / "scans.csv", (0, 0), seed=0)
    (tmp_path / "m.csv").write_text(
        "take,kind,file,start,image_topics\na,rosbag,bag,2,none\na,rssi,scans.csv"
    )
    take, _ = load(tmp_path, read_manifest(tmp_path / "m.csv").takes)
    assert (take.span, take.truth.t[0], take.of(Images)) == ((0, 5), pytest.approx(2), [])


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
@pytest.mark.parametrize("share_kept", [0, 0.5])
def test_a_broken_bag_is_refused(tmp_path, storage, share_kept):
    bag = write_bag(tmp_path / "bag", ROBOT, storage)
    file = next(file for file in bag.iterdir() if file.suffix != ".yaml")
    file.write_bytes(file.read_bytes()[: int(share_kept * file.stat().st_size)])
    with pytest.raises(UserError, match="as a ROS 2 bag"):
        load(tmp_path, [bag_as_take(bag, None, {})])
