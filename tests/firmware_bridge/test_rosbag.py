"""Reading a bag's topics. tests/agent/survey/test_import_bags.py takes them on into a survey."""

from collections import Counter

import numpy as np
import pytest
from rosbags.typesys import get_types_from_msg

from firmware_bridge.devices.rosbag import BagSettings
from firmware_bridge.devices.rosbag.streams import Bag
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
