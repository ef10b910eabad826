"""Plane geometry on poses: x, y and heading. Arrays hold one in each row."""

import math
from typing import Any

import numba
import numpy as np
from numba.extending import register_jitable

# Three numbers, or three columns of them.
Pose = Any
NO_STEP = (0.0, 0.0, 0.0)
# Taylor's series of cos(x) and sin(x) / x in powers of x², highest first: to 1e-12 within a quarter turn.
SERIES = tuple(tuple((-1) ** n / math.factorial(2 * n + odd) for odd in (0, 1)) for n in range(8, -1, -1))


def wrap(angle: Any) -> Any:
    return (angle + math.pi) % math.tau - math.pi


def pose_after(pose: Pose, step: Pose, trig: Any = math) -> Pose:
    """Where `step`, given in the frame of `pose`, leads. `math` is far quicker than NumPy on one number."""
    return stepped(pose, trig.cos(pose[2]), trig.sin(pose[2]), step)


def step_to(start: Pose, end: Pose, trig: Any = math) -> Pose:
    """The step, in the frame of `start`, that leads to `end`."""
    cos, sin, dx, dy = trig.cos(start[2]), trig.sin(start[2]), end[0] - start[0], end[1] - start[1]
    return cos * dx + sin * dy, cos * dy - sin * dx, wrap(end[2] - start[2])


def compose(poses: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """`pose_after`, for rows on either side."""
    return np.stack(pose_after(poses.T, steps.T, np), axis=-1)


def step_between(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """`step_to`, for rows on either side."""
    return np.stack(step_to(starts.T, ends.T, np), axis=-1)


@numba.njit(cache=True, fastmath={"contract"})
def cos_sin(angle: float) -> tuple[float, float]:
    """For kernels, in which the C library's functions take three times as long."""
    half_turns = np.rint(angle * (1 / math.pi))
    rest, sign = angle - half_turns * math.pi, 1 - 2 * abs(half_turns - 2 * np.rint(half_turns / 2))
    cos = sin = 0.0
    for of_cos, of_sin in SERIES:
        cos, sin = cos * (rest * rest) + of_cos, sin * (rest * rest) + of_sin
    return sign * cos, sign * rest * sin


@numba.njit(cache=True)
def all_after(poses: np.ndarray, step: tuple[float, float, float]) -> np.ndarray:
    """`compose` for many poses and one step. Columns beyond the third are ignored."""
    moved = np.empty((len(poses), 3))
    for i in range(len(poses)):
        pose = (poses[i, 0], poses[i, 1], poses[i, 2])
        cos, sin = cos_sin(pose[2])
        moved[i, 0], moved[i, 1], moved[i, 2] = stepped(pose, cos, sin, step)
    return moved


@register_jitable
def stepped(pose: Pose, cos: Any, sin: Any, step: Pose) -> Pose:
    return pose[0] + cos * step[0] - sin * step[1], pose[1] + sin * step[0] + cos * step[1], pose[2] + step[2]


def interpolate(times: np.ndarray, poses: np.ndarray, at: np.ndarray, is_joined: np.ndarray) -> np.ndarray:
    """Poses along a path; NaN outside it, and between a pose and the next unless they are joined."""
    if len(times) == 0:
        return np.full((len(at), 3), np.nan)
    before = np.clip(np.searchsorted(times, at, side="right") - 1, 0, len(times) - 1)
    after = np.minimum(before + 1, len(times) - 1)
    gap = times[after] - times[before]
    share = np.divide(at - times[before], gap, out=np.zeros(len(at)), where=gap > 0)
    change = poses[after] - poses[before]
    change[:, 2] = wrap(change[:, 2])
    result = poses[before] + share[:, None] * change
    result[(at < times[0]) | (at > times[-1]) | (~np.append(is_joined, True)[before] & (share > 0))] = np.nan
    return result
