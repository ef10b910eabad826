"""ROS's own messages as JSON, as its `mqtt_client` sends them, translated into ours."""

import math
import re
from typing import Any

import msgspec

from agent.estimator.integrity import RADIUS95_PER_SIGMA
from agent.runtime.mqtt.messages import MAX_HINT_RADIUS_M, MIN_HINT_RADIUS_M, Field, Imu
from agent.runtime.mqtt.payloads import decoded

# ROS writes these for what it does not know, though JSON has no such words.
NOT_FINITE = re.compile(rb"NaN|-?Infinity")
NOT_MEASURED = -1  # as the first entry of a covariance
UT_PER_TESLA = 1e6


class Stamp(msgspec.Struct):
    sec: int
    nanosec: int


class Header(msgspec.Struct):
    stamp: Stamp


class Vector(msgspec.Struct):
    x: float
    y: float
    z: float


class Quaternion(Vector):
    w: float


class Pose(msgspec.Struct):
    """geometry_msgs' `Pose`, or its `PoseWithCovariance`, which holds one."""

    position: Vector | None = None
    orientation: Quaternion | None = None
    pose: "Pose | None" = None
    covariance: list[float | None] = []


class Stamped(msgspec.Struct):
    header: Header

    def fields(self) -> dict[str, Any]:
        """Those of our own message. A stamp of zero was never set."""
        return {"t": self.header.stamp.sec + self.header.stamp.nanosec / 1e9 or None}


class PoseMessage(Stamped):
    """`Odometry`, `PoseStamped` or `PoseWithCovarianceStamped`."""

    pose: Pose

    def fields(self) -> dict[str, Any]:
        pose, fields = self.pose.pose or self.pose, super().fields()
        if pose.position and (q := pose.orientation):
            fields |= {"x": pose.position.x, "y": pose.position.y}
            if 0.5 < math.hypot(q.x, q.y, q.z, q.w) < 2:  # or else it was never set
                fields["heading"] = math.atan2(2 * (q.w * q.z + q.x * q.y), q.w**2 + q.x**2 - q.y**2 - q.z**2)
        if (variance := max([v or 0 for v in self.pose.covariance[:8:7]], default=0)) > 0:
            radius = RADIUS95_PER_SIGMA * math.sqrt(variance)
            fields["radius"] = min(max(radius, MIN_HINT_RADIUS_M), MAX_HINT_RADIUS_M)
        return fields


class ImuMessage(Stamped):
    linear_acceleration: Vector
    angular_velocity: Vector
    angular_velocity_covariance: list[float | None] = []

    def fields(self) -> dict[str, Any]:
        is_measured = self.angular_velocity_covariance[:1] != [NOT_MEASURED]
        rotation = _axes("g", self.angular_velocity) if is_measured else {}
        return super().fields() | _axes("a", self.linear_acceleration) | rotation


class FieldMessage(Stamped):
    magnetic_field: Vector

    def fields(self) -> dict[str, Any]:
        return super().fields() | _axes("m", self.magnetic_field, UT_PER_TESLA)


def _axes(letter: str, vector: Vector, scale: float = 1.0) -> dict[str, float]:
    return {f"{letter}{axis}": scale * getattr(vector, axis) for axis in "xyz"}


ROS_TYPES: dict[type, type[Stamped]] = {Imu: ImuMessage, Field: FieldMessage}  # all others are poses


def translated(payload: bytes | bytearray, schema: type) -> Any:
    """None unless it is the ROS message that answers to our `schema`, and keeps within its limits."""
    message = decoded(NOT_FINITE.sub(b"null", payload), ROS_TYPES.get(schema, PoseMessage))
    try:
        return message and msgspec.convert(message.fields(), schema)
    except (msgspec.ValidationError, OverflowError):
        return None
