"""Poses in the plane, and the rotations between a robot's sensors and its body."""

import math
from typing import Any, NamedTuple

Vector = tuple[float, float, float]
MAX_DEPTH = 64  # of the tree of transforms; it also ends a loop


class Pose(NamedTuple):
    x: float
    y: float
    yaw: float

    def then(self, step: "Pose") -> "Pose":
        """Where a step that is given in this pose's frame leads."""
        cos, sin = math.cos(self.yaw), math.sin(self.yaw)
        return Pose(
            self.x + cos * step.x - sin * step.y,
            self.y + sin * step.x + cos * step.y,
            math.remainder(self.yaw + step.yaw, math.tau),
        )

    def inverse(self) -> "Pose":
        return Pose(0.0, 0.0, -self.yaw).then(Pose(-self.x, -self.y, 0.0))


def planar(pose: Any) -> Pose | None:
    """From a geometry_msgs `Pose`, unless it was never set or is not finite."""
    q = pose.orientation
    yaw = math.atan2(2 * (q.w * q.z + q.x * q.y), q.w * q.w + q.x * q.x - q.y * q.y - q.z * q.z)
    result = Pose(pose.position.x, pose.position.y, yaw)
    return result if _is_rotation(q) and math.isfinite(sum(result)) else None


class Mounts:
    """The rotations of `tf_static`."""

    def __init__(self) -> None:
        self._parents: dict[str, tuple[str, Any]] = {}  # a frame -> its parent, and its quaternion there

    def hear(self, stamped: Any) -> None:
        if _is_rotation(rotation := stamped.transform.rotation):
            self._parents[stamped.child_frame_id.lstrip("/")] = stamped.header.frame_id.lstrip("/"), rotation

    def turned(self, vector: Vector, frame: str, body_frame: str) -> Vector | None:
        """Along the body's axes. None if nothing joins the two frames."""
        (root, up), (body_root, down) = self._way_up(frame), self._way_up(body_frame)
        if root != body_root:
            return None
        for q in up:
            vector = _rotated(vector, q.x, q.y, q.z, q.w)
        for q in reversed(down):
            vector = _rotated(vector, q.x, q.y, q.z, -q.w)
        return vector

    def _way_up(self, frame: str) -> tuple[str, list[Any]]:
        frame, rotations = frame.lstrip("/"), list[Any]()
        while frame in self._parents and len(rotations) < MAX_DEPTH:
            frame, rotation = self._parents[frame]
            rotations.append(rotation)
        return frame, rotations


def _is_rotation(q: Any) -> bool:
    return 0.5 < math.hypot(q.x, q.y, q.z, q.w) < 2


def _rotated(v: Vector, x: float, y: float, z: float, w: float) -> Vector:
    scale = 2 / (x * x + y * y + z * z + w * w)
    a, b, c = scale * (y * v[2] - z * v[1]), scale * (z * v[0] - x * v[2]), scale * (x * v[1] - y * v[0])
    return v[0] + w * a + y * c - z * b, v[1] + w * b + z * a - x * c, v[2] + w * c + x * b - y * a
