"""Reading a bag's topics. tests/agent/survey/test_import_bags.py takes them on into a survey."""

from collections import Counter

import numpy as np
import pytest
from rosbags.typesys import get_types_from_msg

from firmware_bridge.devices.rosbag import BagSettings
from firmware_bridge.devices.rosbag.streams import Bag
from firmware_bridge.errors import UserError
from firmware_bridge.kinds import device_of
from firmware_bridge.readings import Odometry
from tests.support import bags


def read(bag):
    """The readings of a bag's only stream, and what was dropped."""
    (stream,), dropped = Bag(bag, BagSettings()).streams(None), Counter()
    decoder = device_of(stream.kind).decoder(stream.settings)
    readings = [reading for chunk in stream.read(dropped) for reading in decoder.decode(chunk)]
    return type(readings[0]).join(readings), dropped + decoder.dropped


def test_a_simulations_first_empty_stamps_are_not_dated_by_another_clock(tmp_path):
    def on_simulated_clock(t):
        return bags.odometry(t - bags.EPOCH_S if t > 0.15 else None, t, 0, 0)

    odometry, dropped = read(bags.write_bag(tmp_path / "bag", {"/odom": on_simulated_clock}))
    assert odometry.t == pytest.approx(np.arange(2, 20) / 10, abs=1e-6)
    assert dropped == {"no stamp": 2}


def test_another_packages_type_of_the_same_name_is_left_out(tmp_path):
    name = "foxglove_msgs/msg/CompressedImage"
    bags.STORE.register(get_types_from_msg("string format", name))
    topics = {"/odom": lambda t: bags.odometry(t, t, 0, 0), "/image": lambda t: bags.STORE.types[name]("png")}
    assert isinstance(read(bags.write_bag(tmp_path / "bag", topics))[0], Odometry)


def robot(namespace, prefix, x, roll):
    body = f"{prefix}base_link"
    return {
        f"{namespace}/tf_static": lambda t: bags.transforms(t, (body, "imu_link", 0, 0, bags.turn(roll))),
        f"{namespace}/tf": lambda t: bags.transforms(t, ("map", body, x, 0, bags.turn())),
        f"{namespace}/mag": lambda t: bags.magnetic(t, (2e-5, 0, 4e-5)),
    }


def first_rows(bag, **settings):
    """The first label's x, and the first field's z."""
    truth, field = (
        device_of(stream.kind).decoder(stream.settings).decode(next(stream.read(Counter())))[0]
        for stream in Bag(bag, BagSettings(**settings)).streams(None)
    )
    return truth.pose[0, 0], field.field_ut[0, 2]


def test_frames_may_carry_the_robots_prefix(tmp_path):
    assert first_rows(bags.write_bag(tmp_path / "bag", robot("", "r1/", 3, np.pi))) == pytest.approx((3, -40))


def test_two_robots_transforms_are_never_mixed(tmp_path):
    bag = bags.write_bag(tmp_path / "bag", robot("/r1", "", 3, np.pi) | robot("/r10", "", 5, 0))
    with pytest.raises(UserError, match="Several topics could be the pose_topic: /r1/tf, /r10/tf"):
        first_rows(bag)
    assert first_rows(bag, pose_topic="/r1/tf", magnetic_topic="/r1/mag") == pytest.approx((3, -40))
    assert first_rows(bag, pose_topic="/r10/tf", magnetic_topic="/r10/mag") == pytest.approx((5, 40))


def test_a_ros_1_bags_transforms_label_it_and_turn_its_field(tmp_path):
    bag = bags.write_ros1_bag(tmp_path / "old.bag", robot("", "", 3, np.pi))
    assert first_rows(bag) == pytest.approx((3, -40))
    bag.write_bytes(bag.read_bytes()[:-200])
    with pytest.raises(UserError, match="rosbag reindex"):
        first_rows(bag)
