"""Writing ROS 2 bags."""

import numpy as np
from rosbags import rosbag1
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.spatial.transform import Rotation

STORE = get_typestore(Stores.ROS2_JAZZY)
TYPES = {name.rpartition("/")[2]: type_ for name, type_ in STORE.types.items()}
EPOCH_S = 1_798_790_400
LOGGED_LATE_S = 0.25


def new(type_, *fields):
    return TYPES[type_](*fields)


def header(t, frame):
    """`t` counts from `EPOCH_S`; None leaves the stamp empty."""
    stamp = (0, 0) if t is None else divmod(EPOCH_S * 10**9 + round(t * 1e9), 10**9)
    return new("Header", new("Time", *stamp), frame)


def turn(roll=0.0, pitch=0.0, yaw=0.0):
    return new("Quaternion", *Rotation.from_euler("xyz", [roll, pitch, yaw]).as_quat())


def _pose(x, y, yaw):
    return new("Pose", new("Point", x, y, 0.0), turn(yaw=yaw))


def pose(t, x, y, yaw):
    return new(
        "PoseWithCovarianceStamped",
        header(t, "map"),
        new("PoseWithCovariance", _pose(x, y, yaw), np.zeros(36)),
    )


def odometry(t, x, y, yaw, frame="odom"):
    still = new("TwistWithCovariance", new("Twist", *[new("Vector3", 0, 0, 0)] * 2), np.zeros(36))
    return new("Odometry", header(t, frame), "base_link", pose(t, x, y, yaw).pose, still)


def magnetic(t, field):
    return new("MagneticField", header(t, "imu_link"), new("Vector3", *field), np.zeros(9))


def imu(t, acceleration, rotation):
    exact = np.zeros(9)
    vectors = new("Vector3", *rotation), exact, new("Vector3", *acceleration), exact
    return new("Imu", header(t, "imu_link"), turn(), exact, *vectors)


def pressure(t, pascals):
    return new("FluidPressure", header(t, "imu_link"), pascals, 0.0)


def image(t, encoding, pixels, padding=0, frame="camera"):
    rows = np.pad(pixels.reshape(len(pixels), -1).view(np.uint8), ((0, 0), (0, padding)))
    return new("Image", header(t, frame), *pixels.shape[:2], encoding, 0, rows.shape[1], rows.ravel())


def compressed(t, data):
    return new(
        "CompressedImage", header(t, "camera"), "bgr8; jpeg compressed bgr8", np.frombuffer(data, np.uint8)
    )


def transforms(t, *links):
    """Each link is (parent, child, x, y, quaternion)."""
    stamped = [
        new(
            "TransformStamped",
            header(t, parent),
            child,
            new("Transform", new("Vector3", x, y, 0.0), quaternion),
        )
        for parent, child, x, y, quaternion in links
    ]
    return new("TFMessage", stamped)


def write_bag(path, topics, storage="MCAP", times=None):
    """`topics` maps each topic to a function of time that gives its message."""
    connections = {}
    with Writer(path, version=9, storage_plugin=StoragePlugin[storage]) as writer:
        for t in np.arange(20) / 10 if times is None else times:
            for topic, message_at in topics.items():
                message = message_at(t)
                if topic not in connections:
                    connections[topic] = writer.add_connection(topic, message.__msgtype__, typestore=STORE)
                logged_ns = EPOCH_S * 10**9 + round((t + LOGGED_LATE_S) * 1e9)
                writer.write(connections[topic], logged_ns, STORE.serialize_cdr(message, message.__msgtype__))
    return path


def write_ros1_bag(path, topics, times=(0, 0.1)):
    """Topics are as `rosbag record tf` leaves them: without their first slash."""
    store, connections, writer = get_typestore(Stores.ROS1_NOETIC), {}, rosbag1.Writer(path)
    store.register(
        get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage")
    )
    with writer:
        for t in times:
            for topic, message_at in topics.items():
                type_ = (message := message_at(t)).__msgtype__
                if topic not in connections:
                    connections[topic] = writer.add_connection(topic[1:], type_, typestore=store)
                for part in getattr(message, "transforms", [message]):
                    part.header.seq = 0
                data = store.serialize_ros1(message, type_)
                writer.write(connections[topic], EPOCH_S * 10**9 + round(t * 1e9), data)
    return path
