"""Up, turns and steps, however the sensor lies."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from firmware_bridge.readings import Inertial, Magnetic
from models.motion.inertial import InertialTracker

T = np.arange(1000) / 50
GAIN = 0.45
MOUNTS = {
    "level": (0, 0),
    "pitched": (0, 12),
    "rolled": (25, 0),
    "both": (-30, 40),
    "sideways": (90, 0),
    "upside down": (180, 0),
}


def as_sensed(vectors, mount):
    return vectors @ Rotation.from_euler("xy", MOUNTS[mount], degrees=True).as_matrix()


def inertial(mount="level", lift=0 * T, turn_rad_s=0.0):
    rng = np.random.default_rng(0)
    return Inertial(
        t=T,
        acceleration=as_sensed(np.outer(9.8 + lift, (0, 0, 1)), mount) + rng.normal(0, 0.1, (len(T), 3)),
        rotation=as_sensed(np.outer(turn_rad_s + 0 * T, (0, 0, 1)), mount)
        + rng.normal(0, 0.003, (len(T), 3)),
    )


def gait(steps_per_s, swing=5.0):
    return swing / 2 * np.sin(2 * np.pi * steps_per_s * T)


@pytest.mark.parametrize("has_gyroscope", [True, False])
@pytest.mark.parametrize("mount", MOUNTS)
def test_the_field_is_levelled_and_turns_are_about_the_vertical(mount, has_gyroscope):
    level = 20 * np.exp(-0.3j * T)
    field, tracker = np.column_stack([level.real, level.imag, -45 + 0 * T]), InertialTracker(GAIN)
    reading = inertial(mount, turn_rad_s=0.3)
    reading.rotation *= 1 if has_gyroscope else np.nan
    path = tracker.hear(reading)
    levelled = tracker.level(Magnetic(t=T, field_ut=as_sensed(field, mount)))
    np.testing.assert_allclose(levelled.field_ut[50:], field[50:], atol=0.3)
    if has_gyroscope:
        np.testing.assert_allclose(path.pose[-1], (0, 0, 0.3 * T[-1]), atol=0.02)
    else:
        assert path is None


def test_a_sensor_that_stands_on_end_still_gives_the_vertical_and_the_strength():
    tracker = InertialTracker(GAIN)
    tracker.hear(Inertial(t=T[:1], acceleration=np.array([[9.8, 0, 0]]), rotation=np.zeros((1, 3))))
    (field,) = tracker.level(Magnetic(t=T[:1], field_ut=np.array([[-45.0, 12, -16]]))).field_ut
    np.testing.assert_allclose(field, (16, 12, -45))


@pytest.mark.parametrize("mount", ["level", "both", "upside down"])
@pytest.mark.parametrize("steps_per_s", [1.4, 2.0])
def test_a_gait_gives_its_steps_at_weinbergs_length(mount, steps_per_s):
    path = InertialTracker(GAIN).hear(inertial(mount, gait(steps_per_s) * (T > 2) * (T < 17)))
    smoothed_swing = 5 / (1 + (steps_per_s / 3) ** 2)
    stride_m = GAIN * smoothed_swing**0.25
    assert path.pose[-1, 0] / stride_m == pytest.approx(15 * steps_per_s, abs=1.5)
    assert abs(path.pose[-1, 1]) < 0.2


def test_the_path_ends_within_a_second_of_the_last_step():
    path = InertialTracker(GAIN).hear(inertial(lift=gait(2) * (T < 10)))
    assert np.ptp(path.pose[path.t > 11, 0]) == 0 < np.ptp(path.pose[(path.t > 9) & (path.t < 10), 0])


@pytest.mark.parametrize(
    "lift",
    [gait(2, swing=0.5), gait(15), gait(2) * (T % 4 < 0.5)],
    ids=["a sway", "a motor's hum", "single jolts"],
)
def test_what_is_no_gait_leads_nowhere(lift):
    assert not InertialTracker(GAIN).hear(inertial(lift=lift)).pose[:, :2].any()


def test_the_path_does_not_depend_on_how_readings_are_cut():
    reading, tracker = inertial("both", gait(2), 0.2), InertialTracker(GAIN)
    last = [tracker.hear(reading[start : start + 7]) for start in range(0, len(T), 7)][-1]
    np.testing.assert_allclose(last.pose[-1], InertialTracker(GAIN).hear(reading).pose[-1])
