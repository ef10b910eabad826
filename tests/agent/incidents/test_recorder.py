"""The recorder, on a simulated clock and with an engine that has little to do."""

import errno
import logging
import pickle
import threading
from itertools import pairwise

import pytest
import zstandard

from agent.config import load_config
from agent.estimator.engine import Engine
from agent.incidents.checkpoint import restore
from agent.incidents.ring import SPAN_S, STRETCH_S, Ring
from agent.survey.store import Survey
from agent.tools.demo import BUNDLE
from agent.tools.why.finding import recordings_of
from agent.tools.why.inquiry import inquire
from models.bundle_file import load_bundle
from tests.support.outing import START, Errand, Outing


@pytest.fixture(scope="module")
def ticks():
    """Too short for any incident of its own."""
    return Errand(25, ("rssi", "odometry")).uneventful()


def recordings(outing):
    return recordings_of(load_config(outing.config_file))


def filled(ring, seconds, tick_bytes):
    for now in range(seconds):
        if ring.needs_stretch(now):
            ring.begin_stretch(now)
        ring.add(b"", bytes(tick_bytes))
        while ring.surplus_until(now) is not None:
            ring.drop_oldest()
    return ring


def test_the_ring_holds_two_minutes_unless_they_are_too_large():
    assert SPAN_S <= len(filled(Ring(10**6), 500, 100).ticks()) <= SPAN_S + STRETCH_S
    assert 0.7e6 < filled(Ring(10**6), 500, 50_000).size <= 1e6


def test_a_request_writes_a_private_take_whose_clock_fits_its_name(tmp_path, ticks):
    outing = Outing(tmp_path, ticks).drive(3)
    assert not outing.incidents.exists()
    outing.ask(b'{"note": "by the lift"}').drive(5)
    (take,) = Survey.open(outing.incidents).takes()
    assert str(take) == f"{START:%Y-%m-%d/%H:%M:%S}.100"  # the first tick
    wheels_t = [chunk.t for stream, chunk in take.chunks() if stream.kind == "odometry"]
    assert (wheels_t[0], wheels_t[-1]) == pytest.approx((0, 3), abs=0.2)
    assert "by the lift" in outing.agent.status.incident.trigger
    assert not [
        path for path in (outing.incidents, *outing.incidents.rglob("*")) if path.stat().st_mode & 0o077
    ]


def test_a_stream_of_requests_is_written_seldom_and_the_disks_cap_holds(tmp_path, ticks):
    def pestered(folder, tables):
        folder.mkdir()
        outing = Outing(folder, ticks, tables)
        for second in range(1, 23):
            outing.drive(second).ask()
        return outing, sum(path.stat().st_size for path in outing.incidents.glob("takes/*"))

    free, size = pestered(tmp_path / "free", "")
    assert len(recordings(free)) == 3
    capped, capped_size = pestered(tmp_path / "capped", f"[recorder]\ndisk_mb = {0.9 * size / 1e6}")
    assert 0 < capped_size <= 0.9 * size
    assert recordings(capped)[-1].summary == recordings(free)[-1].summary


def test_a_full_disk_leaves_no_debris_and_is_named_until_there_is_room(tmp_path, ticks, monkeypatch):
    def no_room(path):
        raise OSError(errno.ENOSPC, "No space left on device")

    outing = Outing(tmp_path, ticks).drive(1).ask().drive(2)
    before = set(outing.incidents.rglob("*"))
    with monkeypatch.context() as patch:
        patch.setattr("agent.incidents.journal.sync", no_room)
        outing.ask().drive(13)
    assert [fix.seq for fix in outing.fixes] == list(range(1, 131))
    assert "No space left on device" in str(outing.agent.status.problems)
    assert set(outing.incidents.rglob("*")) == before
    outing.ask().drive()
    assert "No space" not in str(outing.agent.status.problems)
    assert len(recordings(outing)) == 2


def test_a_disk_that_hangs_holds_up_no_fix(tmp_path, ticks, monkeypatch):
    outing, is_stuck, freed = Outing(tmp_path, ticks), threading.Event(), threading.Event()
    monkeypatch.setattr("agent.incidents.recorder.save", lambda *_: (is_stuck.set(), freed.wait(60)))
    monkeypatch.setattr(outing.recorder, "wait", lambda: None)
    outing.ask().drive(1).ask().drive(12)
    assert is_stuck.wait(60)
    assert len(outing.fixes) == 120
    assert outing.agent.status.incident is None
    freed.set()


@pytest.mark.parametrize("pictures", [False, True])
def test_pictures_are_kept_only_if_configured(tmp_path, pictures):
    ticks = Errand(1.5, ("camera", "odometry")).uneventful()
    outing = Outing(tmp_path, ticks, "[recorder]\npictures = true" * pictures).drive(1.4).ask().finish()
    (take,), (recording,) = Survey.open(outing.incidents).takes(), recordings(outing)
    assert any(stream.kind == "camera" for stream, _ in take.chunks()) == pictures
    inquiry = inquire(load_config(outing.config_file), recording, recording.span)
    assert any(entry.checkpoint for entry in inquiry.flight.entries) == pictures
    assert (inquiry.replay.identical == inquiry.replay.fixes) == pictures


def test_each_change_of_state_is_logged_with_its_cause_even_with_the_recorder_off(tmp_path, caplog):
    caplog.set_level(logging.INFO, "agent.incidents")
    ticks = Errand(16, ("intel5300", "odometry"), fault_s=10).stopped("intel5300")
    outing = Outing(tmp_path, ticks, "[recorder]\ndisk_mb = 0").finish()
    states = [fix.state for fix in outing.fixes]
    changes = [f"Now {new}, no longer {old}" for old, new in pairwise(states) if old != new]
    logged = [text.split(": ", 1) for text in caplog.messages if text.startswith("Now ")]
    assert [change for change, _ in logged] == changes
    assert logged[-1][1] == "csi is silent."
    assert not outing.incidents.exists()


def test_a_checkpoint_can_make_nothing_but_an_engine(tmp_path):
    class Toucher:
        def __reduce__(self):
            return open, (str(tmp_path / "made"), "w")

    with pytest.raises(pickle.UnpicklingError, match="no part of an engine"):
        restore(zstandard.compress(pickle.dumps(Toucher())), Engine(load_bundle(BUNDLE)))
    assert not (tmp_path / "made").exists()
