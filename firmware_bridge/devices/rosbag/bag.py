"""An open bag, whose every failure is a message to the user."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

from rosbags import rosbag1, rosbag2
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from firmware_bridge.devices.rosbag import ROS1_SUFFIX
from firmware_bridge.errors import UserError

MESSAGES_TO_FIND_STAMP = 200


@cache
def _types(is_ros1: bool) -> Typestore:
    """The messages that we read are alike in every release of a ROS, and older bags do not define them."""
    if not is_ros1:
        return get_typestore(Stores.ROS2_HUMBLE)
    store = get_typestore(Stores.ROS1_NOETIC)
    for name in ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage"):
        store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", name))
    return store


@contextmanager
def _opened(path: Path) -> Iterator[rosbag1.Reader | rosbag2.Reader]:
    try:
        with rosbag1.Reader(path) if _is_ros1(path) else rosbag2.Reader(path) as reader:
            yield reader
    # The library lets through what SQLite, YAML, struct and each decompressor raise.
    except Exception as error:
        reason = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
        if _is_ros1(path):
            raise UserError(
                f"Cannot read {path} as a ROS 1 bag: {reason}. `rosbag reindex` mends one that was cut short."
            ) from None
        raise UserError(
            f"Cannot read {path} as a ROS 2 bag: {reason}. Name its folder, or its .mcap or .db3 file; "
            "`mcap recover` or `ros2 bag reindex` mends a recording that was cut short."
        ) from None


def _is_ros1(path: Path) -> bool:
    return path.suffix == ROS1_SUFFIX and path.is_file()


def _absolute(topic: str) -> str:
    """ROS 1 stores a topic as it was typed."""
    return "/" + topic.lstrip("/")


def topic_types(path: Path) -> dict[str, str]:
    """The type, such as `Odometry`, of each topic that has messages. A custom type keeps its path."""
    known = _types(_is_ros1(path)).types
    with _opened(path) as reader:
        return {
            _absolute(each.topic): each.msgtype.rpartition("/")[2] if each.msgtype in known else each.msgtype
            for each in reader.connections
            if each.msgcount
        }


def messages(
    path: Path, topic: str, dropped: Counter[str], wanted: Callable[[float], bool] = lambda logged_s: True
) -> Iterator[tuple[float, Any]]:
    """When each message of a topic was logged, and the message."""
    store = _types(_is_ros1(path))
    deserialize = store.deserialize_ros1 if _is_ros1(path) else store.deserialize_cdr
    with _opened(path) as reader:
        connections = [each for each in reader.connections if _absolute(each.topic) == topic]
        for connection, logged_ns, data in reader.messages(connections) if connections else ():
            if wanted(logged_ns / 1e9):
                try:
                    yield logged_ns / 1e9, deserialize(data, connection.msgtype)
                except SerdeError:
                    dropped["malformed message"] += 1


def measurements(
    path: Path, topic: str, dropped: Counter[str], wanted: Callable[[float], bool] = lambda logged_s: True
) -> Iterator[tuple[float, Any]]:
    """The same, by their stamps; by when they were logged only if their driver leaves all stamps empty.

    The two may be different clocks: in a simulation, stamps are zero until its clock is first heard.
    """
    first = islice(messages(path, topic, Counter()), MESSAGES_TO_FIND_STAMP)
    is_stamped = any(stamp_of(message) for _, message in first)
    for logged_s, message in messages(path, topic, dropped, wanted):
        if t := stamp_of(message) if is_stamped else logged_s:
            yield t, message
        else:
            dropped["no stamp"] += 1


def stamp_of(message: Any) -> float:
    return message.header.stamp.sec + message.header.stamp.nanosec / 1e9
