"""The tree of transforms: where sensors sit on the body, and where the body is on the map."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from copy import deepcopy
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy.spatial.transform import Rotation

from firmware_bridge.devices.rosbag.bag import messages, stamp_of, topic_types
from firmware_bridge.readings import Mount

TF, TF_STATIC = "/tf", "/tf_static"
TF_TYPES = ("TFMessage", "tfMessage")
MAX_DEPTH = 64  # also ends a loop of frames
MESSAGES_TO_FIND_FRAMES = 200


def transform_topics(types: dict[str, str], name: str) -> list[str]:
    """`/tf` or `/tf_static`, in any namespace."""
    return sorted(topic for topic, type_ in types.items() if type_ in TF_TYPES and topic.endswith(name))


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
    def fixed_for(cls, path: Path, user: str) -> Self:
        """The static transforms of the robot that the topic `user` belongs to."""
        frames = cls()
        found = transform_topics(topic_types(path), TF_STATIC)
        above = [topic for topic in found if user.startswith(topic.removesuffix(TF_STATIC) + "/")]
        for topic in found if len(found) == 1 else above:
            frames.hear_all(messages(path, topic, Counter()))
        return frames

    def hear_all(self, logged: Iterable[tuple[float, Any]]) -> None:
        for _, message in logged:
            for stamped in message.transforms:
                self.hear(stamped)

    def full_name(self, frame: str) -> str:
        """With its prefix, if the tree knows it only as, say, `robot1/base_link`."""
        names = {*self._links, *(parent for parent, _ in self._links.values())}
        prefixed = [name for name in names if name.endswith(f"/{frame}")]
        return prefixed[0] if frame not in names and len(prefixed) == 1 else frame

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


def poses_from_tf(
    path: Path, topic: str, map_frame: str, body_frame: str, dropped: Counter[str]
) -> Iterator[tuple]:
    """t, x, y and heading each time that the body moves, corrected by the newest transforms above it."""
    frames = Frames.fixed_for(path, topic)
    early = deepcopy(frames)
    early.hear_all(islice(messages(path, topic, Counter()), MESSAGES_TO_FIND_FRAMES))
    map_frame, body_frame = early.full_name(map_frame), early.full_name(body_frame)
    moving_frame = frames.root_of(body_frame)[0]  # often base_footprint
    for _, message in messages(path, topic, dropped):
        for stamped in message.transforms:
            frames.hear(stamped)
            is_body = stamped.child_frame_id.lstrip("/") == moving_frame
            if is_body and stamp_of(stamped) and (pose := frames.pose_of(body_frame, map_frame)) is not None:
                yield stamp_of(stamped), *planar(pose)
