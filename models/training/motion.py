"""Fitting the motion model to a survey's moving takes."""

from dataclasses import replace

import numpy as np
from msgspec.structs import replace as replace_fields
from scipy.ndimage import uniform_filter1d
from scipy.optimize import least_squares

from firmware_bridge.readings import Inertial, Odometry
from models.motion import MotionModel
from models.motion.inertial import InertialTracker
from models.recording import MAX_LABEL_GAP_S, Recording
from models.site.poses import compose, interpolate, step_between, wrap

STRIDE_S = 1.0  # long enough for the labels' noise not to matter
MOVING_M_PER_S = 0.02
STRAIGHT_RAD = 0.15  # in a stride
HEADING_NOISES = (0.02, 0.06)  # rad after a metre: the least, since another robot may drive, and the most
MIN_STRIDES = 10
# Another floor or tyre slips more than the survey's did.
NOISE_MARGIN = 1.5
MIN_POSITION_NOISE_M = 0.025
HEADING_WINDOW_S, HEADING_WINDOW_ON_FOOT_S = 4.0, 16.0  # a walker's labels are straight lines between marks
SIGMA_PER_MEDIAN = 1.4826
MIN_WALKED_SHARE = 0.5  # of the survey's travel, by its steps
MOST_SIDEWAYS = 0.2
# A body at work is less steady than it was on its survey, so a course lasts this share of the survey's.
COURSE_SHARE, LONGEST_COURSE_S = 0.25, 25.0


def survey_speeds(recordings: list[Recording]) -> np.ndarray:
    """Speeds in m/s, wherever the body moved."""
    speeds = np.concatenate([[], *(take.speed_at(take.truth.t) for take in recordings if take.truth)])
    return speeds[speeds > MOVING_M_PER_S]


def usual_speed(recordings: list[Recording]) -> float:
    speeds = survey_speeds(recordings)
    return float(np.median(speeds)) if len(speeds) else MotionModel().usual_speed


def is_walked(recordings: list[Recording]) -> bool:
    reckoned_m, true_m = _walked_m(recordings)
    return bool(reckoned_m > MIN_WALKED_SHARE * true_m > 0)


def dead_reckoning(take: Recording, motion: MotionModel) -> Odometry | None:
    """The path of the body's origin by its wheels or, if the survey was walked, by its steps."""
    if wheels := take.of(Odometry):
        return replace(wheels[0], pose=compose(wheels[0].pose, np.array([*motion.lever_m, 0.0])))
    return _steps(take, motion.stride_gain) if motion.is_walked else None


def pose_along(path: Odometry, t: np.ndarray) -> np.ndarray:
    return interpolate(path.t, path.pose, t, np.diff(path.t) <= MAX_LABEL_GAP_S)


def fit_motion(recordings: list[Recording]) -> MotionModel:
    speeds = survey_speeds(recordings)
    if len(speeds) == 0:
        return MotionModel()
    usual, fast = np.quantile(speeds, [0.5, 0.99]).tolist()
    walk = MotionModel(
        usual_speed=usual,
        top_speed=max(2 * fast, 0.5),
        course_s=_course_s(recordings),
        drives_forward=_drives_forward(recordings),
    )
    if is_walked(recordings):
        reckoned_m, true_m = _walked_m(recordings)
        walk = replace_fields(
            walk, is_walked=True, stride_gain=round(walk.stride_gain * true_m / reckoned_m, 4)
        )
    strides = np.concatenate([np.empty((0, 6)), *(_strides(take) for take in recordings if _is_driven(take))])
    strides = strides[np.isfinite(strides[:, :5]).all(axis=1)]
    steps, lengths = strides[:, :3], np.hypot(strides[:, 3], strides[:, 4])
    moving = lengths > MOVING_M_PER_S * STRIDE_S
    if moving.sum() < MIN_STRIDES:
        return walk
    steps, lengths = steps[moving], lengths[moving]

    # Lengths need no true heading. The faint pull to zero settles what the survey's turns leave open.
    def misfit(lever: np.ndarray) -> np.ndarray:
        return np.append(np.hypot(*_of_body(steps, lever)[:, :2].T) - lengths, 0.05 * lever)

    lever = least_squares(misfit, [0.0, 0.0], loss="soft_l1", f_scale=0.01).x
    misfits = np.abs(misfit(lever)[:-2])
    misfits = misfits[misfits <= 10 * SIGMA_PER_MEDIAN * np.median(misfits)]  # beyond, a label or a reset
    noise = np.sqrt(np.mean(misfits**2) / lengths.mean())
    return replace_fields(
        walk,
        lever_m=(round(lever[0].item(), 3), round(lever[1].item(), 3)),
        position_noise_m=max(NOISE_MARGIN * noise.item(), MIN_POSITION_NOISE_M),
        heading_noise_per_m=_heading_noise_per_m(strides[moving]),
    )


def _heading_noise_per_m(strides: np.ndarray) -> float:
    """From straight strides, if their labels have headings."""
    straight = strides[(np.abs(strides[:, 2]) < STRAIGHT_RAD) & np.isfinite(strides[:, 5])]
    if len(straight) < MIN_STRIDES:
        return MotionModel().heading_noise_per_m
    misfits = np.abs(wrap(straight[:, 2] - straight[:, 5])) / np.sqrt(np.hypot(*straight[:, 3:5].T))
    return round(float(np.clip(NOISE_MARGIN * SIGMA_PER_MEDIAN * np.median(misfits), *HEADING_NOISES)), 4)


def with_headings(take: Recording, motion: MotionModel) -> Recording:
    """Fill in true headings that the labels lack, by turning dead reckoning's path onto the true one."""
    if (
        take.truth is None
        or np.isfinite(take.truth.pose[:, 2]).all()
        or not (path := dead_reckoning(take, motion))
    ):
        return take
    window_s, pose = (
        HEADING_WINDOW_S if take.of(Odometry) else HEADING_WINDOW_ON_FOOT_S,
        take.truth.pose.copy(),
    )
    for own in np.split(np.arange(len(pose)), take.floor_changes + 1):  # each floor has its own frame
        t = take.truth.t[own]
        reckoned = pose_along(path, t)
        driven, true = (
            np.diff(poses[:, 0] + 1j * poses[:, 1], prepend=np.nan) for poses in (reckoned, pose[own])
        )
        rows = max(1, round(window_s * len(t) / (t[-1] - t[0] + window_s / 100)))
        turn = uniform_filter1d(np.nan_to_num(true * driven.conj()), rows)
        telling = np.abs(turn) > (MOVING_M_PER_S * window_s / rows) ** 2
        if telling.any():
            heading = reckoned[:, 2] + np.interp(t, t[telling], np.unwrap(np.angle(turn[telling])))
            pose[own, 2] = np.where(np.isfinite(pose[own, 2]), pose[own, 2], heading)
    return replace(take, truth=replace(take.truth, pose=pose))


def _course_s(recordings: list[Recording]) -> float:
    """From how much the velocity changes in the shortest course: by 2·lag/course of its mean square."""
    shortest_s, changes, squares = MotionModel().course_s, 0.0, 0.0
    for take in recordings:
        if take.truth:
            t = np.arange(take.truth.t[0], take.truth.t[-1] - 2 * shortest_s, STRIDE_S)
            path = np.array([take.pose_at(t + n * shortest_s)[:, :2] for n in range(3)])
            travel = np.diff(path[:, np.isfinite(path).all(axis=(0, 2))], axis=0)
            changes, squares = changes + np.sum((travel[1] - travel[0]) ** 2), squares + np.sum(travel**2)
    return float(
        np.clip(COURSE_SHARE * shortest_s * squares / (changes + 1e-9), shortest_s, LONGEST_COURSE_S)
    )


def _drives_forward(recordings: list[Recording]) -> bool:
    """Whether nearly all travel ran along a known heading."""
    steps = np.concatenate(
        [
            step_between(take.pose_at(take.truth.t), take.pose_at(take.truth.t + STRIDE_S / 2))
            for take in recordings
            if take.truth
        ]
    )
    ahead, aside = np.nansum(np.abs(steps[:, :2]), axis=0)
    return bool(aside < MOST_SIDEWAYS * ahead)


def _is_driven(take: Recording) -> bool:
    return bool(take.truth and take.of(Odometry))


def _steps(take: Recording, stride_gain: float) -> Odometry | None:
    return InertialTracker(stride_gain).hear(take.of(Inertial)[0]) if take.of(Inertial) else None


def _walked_m(recordings: list[Recording]) -> tuple[float, float]:
    """The travel of the moving takes: by their steps at the usual stride, and by their labels."""
    reckoned_m = true_m = 0.0
    for take in recordings:
        if take.truth and any(isinstance(reading, Inertial | Odometry) for reading in take.readings):
            t = np.arange(take.truth.t[0], take.truth.t[-1], 2 * STRIDE_S)
            path = None if take.of(Odometry) else _steps(take, MotionModel().stride_gain)
            true, reckoned = (
                np.linalg.norm(np.diff(poses[:, :2], axis=0), axis=1)
                for poses in (take.pose_at(t), pose_along(path, t) if path else np.zeros((len(t), 2)))
            )
            known = np.isfinite(true + reckoned)
            reckoned_m, true_m = reckoned_m + reckoned[known].sum(), true_m + true[known].sum()
    return float(reckoned_m), float(true_m)


def _strides(take: Recording) -> np.ndarray:
    """Rows of odometry's step, then the true travel in x and y, and the true turn."""
    t = np.arange(*take.span, STRIDE_S / 2)
    steps = step_between(*(pose_along(take.of(Odometry)[0], times) for times in (t, t + STRIDE_S)))
    return np.hstack([steps, (take.pose_at(t + STRIDE_S) - take.pose_at(t))])


def _of_body(steps: np.ndarray, lever: np.ndarray) -> np.ndarray:
    offset = np.array([*lever, 0.0])
    return step_between(offset, compose(steps, offset))
