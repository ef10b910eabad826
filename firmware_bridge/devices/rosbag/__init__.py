"""ROS 1 and 2 bags, read without ROS. A bag is no device: its topics become the ordinary kinds."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec

KIND = "rosbag"
TITLE = "a ROS bag"
ROS1_SUFFIX = ".bag"
NONE = "none"  # in place of a topic: leave that input out


class BagSettings(msgspec.Struct, kw_only=True, frozen=True, forbid_unknown_fields=True):
    """A topic that is not named is the bag's only one of its type."""

    name: str = ""  # of the magnetometer, the IMU and the barometer
    odometry_topic: str = ""
    pose_topic: str = ""  # "/tf" follows the body through the transforms
    magnetic_topic: str = ""
    imu_topic: str = ""
    pressure_topic: str = ""
    image_topics: str = ""  # TOPIC or NAME=TOPIC, with spaces between
    rate_hz: Annotated[float, msgspec.Meta(ge=0.5, le=15)] = 2.0  # of each camera
    field_unit: Literal["T", "uT", "gauss"] = "T"  # ROS asks for tesla, and not every driver obeys
    ut_per_count: Annotated[float, msgspec.Meta(gt=0, le=10)] | None = None  # for one that gives raw counts
    map_frame: str = "map"
    body_frame: str = "base_link"


def is_bag(path: Path) -> bool:
    if path.is_dir():
        return (path / "metadata.yaml").is_file()
    return path.suffix in (".mcap", ".db3", ROS1_SUFFIX)
