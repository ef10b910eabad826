"""The tree of transforms: where sensors sit on the body, and where the body is on the map."""

import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy.spatial.transform import Rotation

from firmware_bridge.devices.rosbag.bag import messages, stamp_of
from firmware_bridge.readings import Mount

TF, TF_STATIC = "/tf", "/tf_static"
MAX_DEPTH = 64  # also ends a loop of frames


def vector(xyz: Any) -> np.ndarray:
    return np.array([xyz.x, xyz.y, xyz.z])


def matrix(position: Any, quaternion: Any) -> np.ndarray:
    """4 × 4. Its rotation is NaN if the quaternion was never set."""
    result, parts = np.eye(4), np.array([*vector(quaternion), quaternion.w])
    result[:3, :3] = Rotation.from_quat(parts).as_matrix() if 0.5 < math.hypot(*parts) < 2 else np.nan
    result[:3, 3] = vector(position)
    return result


def planar(pose: np.ndarray) -> tuple[float, float, float]:
    return pose[0, 3], pose[1, 3], math.atan2(pose[1, 0], pose[0, 0])


def camera_mount(body_from_camera: np.ndarray) -> Mount:
    """An optical frame looks along z, with y down. Any other looks along x."""
    is_optical = body_from_camera[2, 1] < -0.5
    x, y, _ = body_from_camera[:3, 2 if is_optical else 0]
    return Mount(float(body_from_camera[0, 3]), float(body_from_camera[1, 3]), math.atan2(y, x))


class Frames:
    def __init__(self) -> None:
        self._links: dict[str, tuple[str, np.ndarray]] = {}  # child -> its parent, and its pose there

    @classmethod
    def fixed_in(cls, path: Path) -> Self:
        frames = cls()
        for _, message in messages(path, TF_STATIC, Counter()):
            for stamped in message.transforms:
                frames.hear(stamped)
        return frames

    def hear(self, stamped: Any) -> None:
        pose = matrix(stamped.transform.translation, stamped.transform.rotation)
        if np.isfinite(pose).all():
            self._links[stamped.child_frame_id.lstrip("/")] = (stamped.header.frame_id.lstrip("/"), pose)

    def root_of(self, frame: str) -> tuple[str, np.ndarray]:
        frame, pose = frame.lstrip("/"), np.eye(4)
        for _ in range(MAX_DEPTH):
            if frame not in self._links:
                break
            frame, step = self._links[frame]
            pose = step @ pose
        return frame, pose

    def pose_of(self, frame: str, within: str) -> np.ndarray | None:
        """None if nothing joins the two frames."""
        (root, pose), (other_root, other) = self.root_of(frame), self.root_of(within)
        return np.linalg.solve(other, pose) if root == other_root else None


def poses_from_tf(path: Path, map_frame: str, body_frame: str, dropped: Counter[str]) -> Iterator[tuple]:
    """t, x, y and heading each time that the body moves, corrected by the newest transforms above it."""
    frames = Frames.fixed_in(path)
    moving_frame = frames.root_of(body_frame)[0]  # often base_footprint
    for _, message in messages(path, TF, dropped):
        for stamped in message.transforms:
            frames.hear(stamped)
            is_body = stamped.child_frame_id.lstrip("/") == moving_frame
            if is_body and stamp_of(stamped) and (pose := frames.pose_of(body_frame, map_frame)) is not None:
                yield stamp_of(stamped), *planar(pose)
