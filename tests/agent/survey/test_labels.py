import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.config import Stream
from agent.runtime.feed import Arrival
from agent.runtime.mqtt.messages import Odometry, Pose
from agent.survey.listing import entry_of
from agent.survey.merging import copy_survey
from agent.survey.recording.console import parse_point
from agent.survey.recording.legs import Mark, leg_between
from agent.survey.recording.modes import Driven, Standing, Walking
from agent.survey.recording.recorder import Recorder
from agent.survey.store import Survey
from agent.survey.take import TakeInfo
from firmware_bridge.errors import UserError
from firmware_bridge.kinds import device_of
from firmware_bridge.logs.tables import table_chunk
from firmware_bridge.simulator.rig import Rig
from firmware_bridge.simulator.routes import roam
from firmware_bridge.simulator.site import Site
from models.site.poses import compose, wrap

NO_ODOMETRY = np.empty((0, 4))
T = np.linspace(0, 10, 201)
ARC = np.column_stack([2 * np.sin(T / 5), 2 - 2 * np.cos(T / 5), T / 5])


def test_an_even_pace_is_a_straight_line_with_no_heading():
    leg = leg_between(Mark(2, 0, 1), Mark(6, 4, 3), NO_ODOMETRY)
    assert np.allclose(leg.pose[:, :2], np.column_stack([leg.t - 2, leg.t / 2]))
    assert np.isnan(leg.pose[:, 2]).all()


@given(frame=st.tuples(st.floats(-99, 99), st.floats(-99, 99), st.floats(-3, 3)), scale=st.floats(0.9, 1.1))
def test_odometry_gives_the_curve_whatever_its_frame_and_scale(frame, scale):
    odometry = np.column_stack([T, compose(np.array(frame), ARC * [scale, scale, 1])])
    leg = leg_between(Mark(0, *ARC[0, :2]), Mark(10, *ARC[-1, :2]), odometry)
    assert np.allclose(leg.pose[:, :2], ARC[:, :2])
    assert np.allclose(wrap(leg.pose[:, 2] - ARC[:, 2]), 0)


def test_odometry_with_a_hole_gives_way_to_an_even_pace():
    odometry = np.column_stack([T, ARC])[(T < 3) | (T > 6)]
    assert leg_between(Mark(0, 0, 0), Mark(10, *ARC[-1, :2]), odometry).by == "an even pace"


@pytest.mark.parametrize(
    ("end", "path", "cause"),
    [
        (Mark(0.2, 5, 0), ARC, "too fast"),
        (Mark(10, 8, 0), ARC, "8.0 m apart, but odometry says 3.4 m"),
        (Mark(10, 0, 0), np.column_stack([2 * np.sin(T * np.pi / 10), 0 * T, 0 * T]), "a loop"),
    ],
)
def test_a_leg_that_cannot_be_true_is_refused(end, path, cause):
    with pytest.raises(UserError, match=cause):
        leg_between(Mark(0, 0, 0), end, np.column_stack([T, path]))


def start(folder, mode, kind="magnetic"):
    """A recorder whose clock starts at 100, and a function that hands it a row."""
    survey, stream = Survey.open_or_begin(folder), Stream(kind, device_of(kind).settings())
    recorder = Recorder(survey, TakeInfo("monday", "a", mode.point, mode.place), mode, [stream], 100.0)

    def hear(t, **columns):
        chunk = table_chunk(t=np.full(np.size(columns.get("dbm", 0)), 100.0 + t), **columns)
        recorder.hear_sensor(Arrival(stream, chunk, device_of(kind).decoder(stream.settings).decode(chunk)))

    return survey, recorder, hear


def test_a_walk_on_simulated_wheels_is_labelled_to_centimetres(tmp_path):
    site = Site(0, 30)
    path, marks_s = roam(site), np.arange(0.0, 41.0, 8.0)
    walk = Walking([tuple(point) for point in path.pose(marks_s)[:, :2].tolist()])
    survey, recorder, hear = start(tmp_path, walk)
    rig = Rig(site, 0, path, ["odometry"])
    for mark_s in marks_s[1:]:
        for (kind, settings), chunk in rig.advance(mark_s):
            (wheels,) = device_of(kind).decoder(settings).decode(chunk)
            for t, (x, y, heading) in zip(wheels.t.tolist(), wheels.pose.tolist(), strict=True):
                recorder.hear_robot(100 + t, Odometry(x=x, y=y, heading=heading))
                hear(t, mx=t, my=0, mz=0)
        recorder.label(walk.mark(mark_s)[0])
    assert recorder.is_done(140)
    assert recorder.finish(140, {}).doubts == []
    truth = survey.takes()[0].load().truth
    assert np.ptp(truth.t) > 39.9
    assert np.linalg.norm(truth.pose[:, :2] - path.pose(truth.t)[:, :2], axis=1).max() < 0.1


def test_a_doubtful_leg_is_left_without_labels_and_the_walk_goes_on(tmp_path):
    walk = Walking([(0, 0), (4, 0), (90, 0), (94, 0), (99, 0)])
    survey, recorder, hear = start(tmp_path, walk)
    for t in range(13):
        hear(t, mx=t, my=0, mz=0)
        if t in (4, 8, 12):
            recorder.label(walk.mark(t)[0])
            assert "does not count" in walk.mark(t + 0.2)[1]  # a double press
    doubts = " ".join(recorder.finish(112, {}).doubts)
    assert "waypoint 3 has no labels" in doubts and "end at waypoint 4" in doubts
    x = survey.takes()[0].load().pose_at(np.array([2.0, 6.0, 10.0]))[:, 0]
    assert np.allclose(x, [2, np.nan, 92], equal_nan=True)


@pytest.mark.parametrize("rejected_s", [0.6, 2.0, 6.0])
def test_a_rejected_leg_is_neither_trained_on_nor_counted_however_short(tmp_path, rejected_s):
    walk = Walking([(0, 0), (4, 0), (90, 0), (94, 0)])
    survey, recorder, hear = start(tmp_path, walk)
    for t in range(16):
        hear(t, mx=t, my=0, mz=0)
    for t in (4, 4 + rejected_s, 8 + rejected_s):
        recorder.label(walk.mark(t)[0])
    outcome = recorder.finish(115, {})
    (take,) = survey.takes()
    x = take.load().pose_at(np.arange(0, 15, 0.05))[:, 0]
    assert not ((x > 4) & (x < 90)).any() and (x > 93).any()
    entry = entry_of(take.path)
    assert entry.label in outcome.summary and 5.5 < float(entry.label.split()[0]) <= 8
    assert entry.warnings == outcome.doubts != []
    copy_survey(survey, copy := Survey.create(tmp_path / "copy"))
    assert copy.takes()[0].warnings() == outcome.doubts


def test_a_long_drive_tells_of_one_short_gap():
    drive = Driven()
    for t in [*range(100), *range(103, 200)]:
        drive.hear(t, Pose(x=t, y=0))
    assert drive.conclude(199) == "195.0 m of route" and "only 195 s of 199" in drive.doubts[0]


def test_standing_waits_for_fresh_scans_and_leaves_out_an_older_one(tmp_path):
    survey, recorder, hear = start(tmp_path, Standing(None, "kitchen"), "wifi")
    for t in (-2, 1, 11, 21):
        assert not recorder.is_done(100 + t)
        hear(t, address=[1, 2, 3, 4], dbm=[-40, -50, -60, -70])
    assert recorder.is_done(121)
    assert recorder.finish(121, {}).summary == "Take 1: kitchen, 21.0 s; wifi 3 scans."
    assert set(survey.takes()[0].load().readings[0].t) == {1, 11, 21}


def test_standing_says_that_a_sensor_gave_too_little_and_that_the_robot_moved(tmp_path):
    survey, recorder, hear = start(tmp_path, Standing((1, 2), None, 5))
    for t in range(3):
        hear(t, mx=t, my=0, mz=0)
        recorder.hear_robot(100 + t, Odometry(x=t / 2, y=0, heading=0))
    assert (recorder.is_done(106), recorder.is_done(110)) == (False, True)
    outcome = recorder.finish(110, {"magnetic": "Check its cable."})
    assert outcome.faults == ["magnetic gave too little: 3 of 10 readings. Check its cable."]
    assert "moved 1.0 m" in outcome.doubts[0]
    assert len(survey.takes()) == 1


def test_a_take_with_no_reading_is_not_kept(tmp_path):
    _, recorder, _ = start(tmp_path, Standing((1, 2), None))
    assert recorder.finish(110, {}).number is None
    assert not list(tmp_path.glob("takes/*"))


def test_a_drive_tells_of_sparse_and_jumping_poses():
    drive = Driven()
    for t, x in [(0, 0), (1, 0.5), (1.1, 9), (20, 9)]:
        drive.hear(t, Pose(x=x, y=0))
    drive.conclude(20)
    assert "only 1 s of 20" in drive.doubts[0] and "jumped at 1 s" in drive.doubts[1]


@pytest.mark.parametrize("text", ["3.5 -2", "3.5,-2", "(3.5, -2)", "3,5; -2", "3,5 −2,0", "3,5, -2"])
def test_points_as_people_type_them(text):
    assert parse_point(text) == (3.5, -2)


def test_names_are_not_points_and_half_points_are_neither():
    assert [parse_point(text) for text in ("kitchen", "room 3", "101", "3b", "Küche")] == [None] * 5
    for text in ("3.5", "1 2 3", "3,5,2", "1..2 3", "-"):
        with pytest.raises(UserError, match="not a point"):
            parse_point(text)
    with pytest.raises(UserError, match="cannot last"):
        Standing((0, 0), None, math.nan)
