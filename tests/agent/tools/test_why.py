"""`wayfix why`, on faults that are staged in the demo's site. scripts/why_trials.py tries many more."""

import json
import time
from datetime import datetime

import msgspec
import pytest
from click.testing import CliRunner
from PIL import Image

from agent.cli import main
from agent.config import load_config
from agent.incidents.journal import read_entries, write_journal
from agent.tools.why.finding import recordings_of
from agent.tools.why.inquiry import inquire
from agent.tools.why.times import Span, spans_meant
from agent.tools.why.words import in_words
from firmware_bridge.errors import UserError
from tests.support.broker import RunningAgent, Subscriber, write_config
from tests.support.outing import START, Errand, Outing
from tests.support.robot import replayed_sensor

ERRAND = Errand(22, fault_s=13)
FAULT_T = START.timestamp() + ERRAND.fault_s
# The readings, the cause, and words that must be said.
FAULTS = {
    "uneventful": (ERRAND.uneventful, None, ""),
    "stopped": (ERRAND.stopped, "stopped sensor", "witmotion stopped"),
    "magnet": (ERRAND.magnet, "magnet", "A magnet"),
    "late": (ERRAND.late_clock, "late clock", "clock was late"),
}


def asked_about(outing):
    config = load_config(outing.config_file)
    return inquire(config, recordings_of(config)[-1], Span(FAULT_T, FAULT_T))


def why(outing, *arguments):
    return CliRunner().invoke(main, ["why", "--config", str(outing.config_file), *map(str, arguments)])


@pytest.mark.parametrize("fault", FAULTS)
def test_it_names_the_cause_and_no_other(fault, tmp_path):
    sent, kind, words = FAULTS[fault]
    ticks = sent()
    inquiry = asked_about(Outing(tmp_path, ticks).drive(len(ticks) / 10 - 0.1).ask().finish())
    assert {cause.kind for cause in inquiry.causes + inquiry.other_causes} == {kind} - {None}
    assert all(words in cause.evidence for cause in inquiry.causes)
    if fault == "late":  # whose correction is among the state that a replay must follow
        assert inquiry.replay.identical == inquiry.replay.fixes > 0


@pytest.fixture
def outing(tmp_path, monkeypatch):
    """Its magnetometer stops, which the recorder writes unasked."""
    monkeypatch.chdir(tmp_path)
    return Outing(tmp_path, Errand(6, ("witmotion", "odometry"), fault_s=2).stopped()).finish()


def test_the_command_lists_explains_and_draws(outing, tmp_path):
    assert "2026-03-05 14:31:5" in why(outing).stdout
    result = why(outing, "--at", "2026-03-05 14:31")
    assert "The sensor witmotion stopped." in result.stdout
    (picture,) = tmp_path.glob("why-20260305-1431??.png")
    assert picture.name in result.stdout
    assert len(Image.open(picture).convert("RGB").getcolors(1 << 20)) > 100


def test_mistakes_and_damage_are_named(outing):
    def refusal(*arguments):
        result = why(outing, *arguments)
        assert isinstance(result.exception, SystemExit)
        return result.stderr

    assert "is not a time" in refusal("--at", "after lunch")
    assert "The incidents are:\n  2026-03-05 14:31:5" in refusal("--at", "2026-03-05 09:00")
    (take,), (journal,) = (list(outing.incidents.glob(f"takes/*.{end}")) for end in ("mcap", "journal"))
    take.write_bytes(take.read_bytes()[:500])
    assert take.name in refusal("--at", "2026-03-05 14:31")
    journal.write_bytes(b"")
    assert "holds no incident" in refusal("--at", "2026-03-05 14:31")


def test_it_explains_what_it_can_without_the_filters_state_or_the_bundle(outing, tmp_path):
    (recording,) = recordings_of(load_config(outing.config_file))
    entries = [msgspec.structs.replace(entry, checkpoint=b"?") for entry in read_entries(recording.journal)]
    write_journal(recording.journal, recording.summary, list(map(msgspec.msgpack.encode, entries)))
    assert "cannot be restored" in asked_about(outing).replay.handicap
    (tmp_path / "site.bundle").unlink()
    inquiry = asked_about(outing)
    assert [cause.kind for cause in inquiry.causes] == ["stopped sensor"]
    assert "is no longer here" in in_words(inquiry)


def test_it_asks_a_running_agent_and_replays_what_came_over_the_broker(small_site, broker, tmp_path):
    sensor, keys = replayed_sensor(tmp_path, 60), 'state_dir = "state"'
    config = write_config(tmp_path, broker.port, small_site.bundle, sensor, keys)
    with Subscriber(broker.port) as subscriber, RunningAgent(config) as agent:
        subscriber.wait("position", lambda fix: fix["x"] is not None)
        subscriber.publish("wayfix/lab/robot1/hint", {"x": 2, "y": 2, "radius": 3})
        for step in range(20):
            pose = {"t": time.time(), "x": step / 20, "y": 0, "heading": 0}
            subscriber.publish("wayfix/lab/robot1/odometry", pose)
            subscriber.wait_next("position")
        arguments = [
            "why",
            "--config",
            str(config),
            "--at",
            "now",
            "--json",
            "--plot",
            str(tmp_path / "a.png"),
        ]
        facts = json.loads(CliRunner().invoke(main, arguments, catch_exceptions=False).stdout)
        assert "Traceback" not in agent.log
    assert facts["replay"]["identical"] == facts["replay"]["fixes"] >= 20
    assert facts["senses"].keys() == {"csi", "odometry"}
    assert facts["fix"] in subscriber.json("position")


@pytest.mark.parametrize(
    ("text", "start", "length_s"),
    [
        ("9:05", "2027-03-05 09:05", 60),
        ("14:32", "2027-03-04 14:32", 60),  # today's is still to come
        ("2:32pm", "2027-03-04 14:32", 60),
        ("yesterday 9.05", "2027-03-04 09:05", 60),
        ("2027-03-01T14:32:10", "2027-03-01 14:32:10", 1),
        ("24 December 14:32", "2026-12-24 14:32", 60),
        ("now", "2027-03-05 12:00", 0),
    ],
)
def test_times_as_people_type_them(text, start, length_s):
    t = datetime.fromisoformat(start).timestamp()
    assert spans_meant(text, datetime(2027, 3, 5, 12))[0] == (t, t + length_s)


@pytest.mark.parametrize("text", ["", "25:00", "2027-03-05", "14:32 XYZ", "9" * 500])
def test_what_is_no_time_is_refused(text):
    with pytest.raises(UserError, match="is not a time"):
        spans_meant(text, datetime(2027, 3, 5, 12))
