"""The survey's usable frames, with where each was taken."""

import math
from dataclasses import dataclass

import numpy as np

from firmware_bridge.errors import UserError
from firmware_bridge.readings import Images
from models.recording import Recording
from models.senses.camera.detail import detail_of, differs, is_blank
from models.site.poses import wrap
from models.training.cells import assign_cells

VIEW_SPACING_M, VIEW_SPACING_RAD, VIEW_SPACING_S = 0.2, 0.3, 1.0
SAME_VIEW_M = 0.3


@dataclass(frozen=True)
class Frames:
    pictures: list[np.ndarray]
    poses: np.ndarray  # (n, 3) of the camera; its direction is NaN where the survey has no heading
    take: np.ndarray  # (n,) equal for the frames of one take, and of its blocks


def collect_frames(recordings: list[Recording]) -> Frames:
    pictures, poses, takes = [], [], []
    names = list(dict.fromkeys((take.visit, take.name) for take in recordings))
    for take in recordings:
        for camera in take.of(Images):
            pose = take.pose_at(camera.t, camera.mount) + np.array([0, 0, camera.mount.yaw])
            kept = _distinct(camera, pose)
            pictures += [camera.rgb[index] for index in kept]
            poses.append(pose[kept])
            takes += [names.index((take.visit, take.name))] * len(kept)
    if not pictures:
        raise UserError(
            "Every surveyed picture is blank. Uncover the cameras or add light, and survey again."
        )
    return Frames(pictures, np.concatenate(poses), np.array(takes))


def one_of_each_view(poses: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A mask that leaves out repeats. Drawing lots mixes the visits, and so their light."""
    kept, directed = np.isnan(poses[:, 2]), np.flatnonzero(np.isfinite(poses[:, 2]))
    if len(directed):
        cells, order = assign_cells(poses[directed], SAME_VIEW_M), rng.permutation(len(directed))
        kept[directed[order[np.unique(cells[order], return_index=True)[1]]]] = True
    return kept


def _distinct(camera: Images, poses: np.ndarray) -> list[int]:
    """The frames worth keeping, however slowly the camera moved."""
    kept: list[int] = []
    for index in np.flatnonzero(np.isfinite(poses[:, 0])).tolist():
        if (not kept or _is_another_view(camera, poses, index, kept[-1])) and not is_blank(
            detail_of(camera.rgb[index])
        ):
            kept.append(index)
    return kept


def _is_another_view(camera: Images, poses: np.ndarray, index: int, last: int) -> bool:
    east, north, turn = poses[index] - poses[last]
    if math.hypot(east, north) >= VIEW_SPACING_M:
        return True
    if math.isfinite(turn):
        return bool(abs(wrap(turn)) >= VIEW_SPACING_RAD)
    # Without a heading, only the pictures show a turn on the spot.
    is_due = camera.t[index] - camera.t[last] >= VIEW_SPACING_S
    return is_due and differs(detail_of(camera.rgb[index]), detail_of(camera.rgb[last]))
