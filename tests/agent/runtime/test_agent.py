"""The agent's loop under faults and load, in this process."""

import json
import os
import re
import socket
import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest
from msgspec.structs import replace

from agent.runtime.clock import unix_from_monotonic
from agent.runtime.last_position import LastPosition
from agent.runtime.part import Part
from agent.runtime.systemd.notify import Heartbeat
from agent.runtime.throttle import TOO_FAST, Throttle
from firmware_bridge.kinds import device_of
from tests.support.broker import Subscriber, free_port, wait_for
from tests.support.bundles import variant
from tests.support.robot import Robot, running, small_rig, small_world, wired_agent


def drive(agent, duration_s):
    """Tick on a simulated clock. Returns the fixes, with their errors."""
    path = small_world()[1]
    feeds = {feed.stream.kind: feed for feed in agent.feeds}
    rig, fixes = small_rig(list(feeds)), []
    agent.on_fix.append(fixes.append)
    times = np.arange(1, duration_s * 10) / 10
    for now in times.tolist():
        for (kind, _), chunk in rig.advance(now):
            feeds[kind].receive(chunk, now)
        agent.tick(now)
    return fixes, np.hypot(*(path.pose(times)[:, :2] - np.array([(f.x, f.y) for f in fixes], float)).T)


def test_tracking_goes_on_when_the_wall_clock_steps(small_site, broker, monkeypatch):
    agent, robot, _ = wired_agent(small_site.bundle, broker.port)
    true_time = time.time
    with Subscriber(broker.port) as subscriber, running(agent), robot:
        first = subscriber.wait("position", robot.is_tracked)
        for step_s in (3600, -3600):
            monkeypatch.setattr(time, "time", lambda step_s=step_s: true_time() + step_s)
            fix = subscriber.wait("position", since=len(subscriber.on("position")) + 12)
            assert fix["t"] == pytest.approx(true_time() + step_s, abs=5)
            assert robot.is_tracked(fix | {"t": fix["t"] - step_s})
        fixes = [fix for fix in subscriber.json("position") if fix["seq"] >= first["seq"]]
    assert set(np.diff([fix["seq"] for fix in fixes])) == {1}
    assert "lost" not in {fix["state"] for fix in fixes}
    assert agent.connection.connections == 1


def test_odometry_stamped_behind_is_named_in_the_status_and_still_tracks(small_site, broker):
    def publish(chunk):
        for reading in decoder.decode(chunk):
            x, y, heading = reading.pose[-1].tolist()
            message = {"t": unix_from_monotonic(reading.t[-1]) - 3, "x": x, "y": y, "heading": heading}
            subscriber.client.publish(agent.topic("odometry"), json.dumps(message))

    agent, _, wires = wired_agent(small_site.bundle, broker.port, ["intel5300"])
    robot = Robot(wires | {"odometry": SimpleNamespace(send=publish)})
    (wheels,) = [stream for stream in robot.streams if stream.kind == "odometry"]
    decoder = device_of(wheels.kind).decoder(wheels.settings)
    with Subscriber(broker.port) as subscriber, running(agent):
        subscriber.wait("status")
        with robot:
            status = subscriber.wait("status", lambda status: "clock" in str(status.get("problems")))
            subscriber.wait_next("position", robot.is_tracked)
    (problem,) = [problem for problem in status["problems"] if "clock" in problem]
    named = re.match(r"Odometry's clock is (\S+) s behind", problem)
    assert float(named[1]) == pytest.approx(3, abs=0.2) and "dropped_inputs" not in status


@pytest.mark.parametrize(("keys", "tracks"), [({}, True), ({"max_radius_m": 0.5}, False)])
def test_no_fix_is_tracking_with_a_radius_above_the_configured_one(small_site, tmp_path, keys, tracks):
    (tmp_path / "wide.bundle").write_bytes(variant(small_site.bundle, radius_margin_m=0.6))
    fixes, error_m = drive(wired_agent(tmp_path / "wide.bundle", free_port(), **keys)[0], 10)
    assert error_m[-1] < 0.5 and any(fix.state == "tracking" for fix in fixes) == tracks


def test_at_ten_times_the_rate_readings_are_shed_and_fixes_stay_fresh(small_site, broker):
    def shed(status):
        return status["sensors"]["intel5300"]["dropped"].get(TOO_FAST, 0)

    agent, robot, wires = wired_agent(small_site.bundle, broker.port)
    with Subscriber(broker.port) as subscriber, running(agent):
        subscriber.wait("status")
        with robot:
            subscriber.wait("position", robot.is_tracked)
            assert shed(subscriber.wait_next("status")) == 0
            wires["intel5300"].copies = 10
            subscriber.wait("status", lambda status: shed(status) > 2000)
            subscriber.wait_next("position", robot.is_tracked, timeout_s=10)
    pairs = zip(subscriber.on("position"), subscriber.json("position"), strict=True)
    assert max(message.arrived - fix["t"] for message, fix in pairs) < 0.5


def test_it_is_the_oldest_readings_that_are_shed(small_site):
    feed = wired_agent(small_site.bundle, free_port(), ["intel5300"])[0].feeds[0]
    for _, chunk in small_rig(["intel5300"]).advance(10):
        feed.receive(chunk, chunk.t)
    t = np.concatenate([r.t for arrival in Throttle(feed).take(10, 120, 0.1) for r in arrival.readings])
    assert 115 <= len(t) <= 120
    assert t.min() > 8.6
    assert len(t) + feed.health(10).dropped[TOO_FAST] == pytest.approx(980, abs=20)


def test_a_hung_engine_leaves_the_watchdog_unfed(small_site, monkeypatch):
    name = f"wayfix-test-{os.getpid()}"
    monkeypatch.setenv("NOTIFY_SOCKET", f"@{name}")
    monkeypatch.setenv("WATCHDOG_USEC", "400000")
    agent, _, _ = wired_agent(small_site.bundle, free_port())
    agent.parts.append(Heartbeat())
    hung, released, fix = threading.Event(), threading.Event(), agent.engine.fix
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{name}")
        systemd.settimeout(90)
        with running(agent):
            assert b"READY=1" in systemd.recv(1024)  # though there is no broker
            assert systemd.recv(1024).splitlines()[-1] == b"WATCHDOG=1"
            agent.engine.fix = lambda now: (hung.set(), released.wait(90), fix(now))[-1]
            assert hung.wait(90)
            systemd.settimeout(1)
            with pytest.raises(TimeoutError):
                for _ in range(12):  # more than a socket's queue holds from before
                    systemd.recv(1024)
            released.set()
            systemd.settimeout(90)
            assert b"WATCHDOG=1" in systemd.recv(1024)


def test_a_failing_part_is_reported_once_and_fixes_go_on(small_site, broker, caplog):
    class Broken(Part):
        def tick(self, tick):
            raise RuntimeError("out of order")

    agent, _, _ = wired_agent(small_site.bundle, broker.port)
    agent.parts.append(Broken())
    with Subscriber(broker.port) as subscriber, running(agent):
        assert "Broken failed: out of order" in subscriber.wait("status")["problems"]
        subscriber.wait("position", since=5)
    assert caplog.text.count("Traceback") == 1


def test_the_last_position_is_a_hint_in_its_own_frame_and_a_wrong_one_is_overcome(small_site, tmp_path):
    def start():
        agent = wired_agent(small_site.bundle, free_port(), state_dir=str(tmp_path))[0]
        hints, hint = [], agent.engine.hint
        agent.engine.hint = lambda *guess: (hints.append(guess), hint(*guess))
        agent.parts.append(LastPosition(agent))
        return agent, agent.parts[-1], hints

    agent, memory, _ = start()
    last = [fix for fix in drive(agent, 15)[0] if fix.state == "tracking"][-1]
    memory.close()

    agent, memory, hints = start()
    memory.hint()
    assert hints[0][:2] == (last.x, last.y)
    fixes, error_m = drive(agent, 10)  # from the route's start, so the hint is wrong
    is_tracking = np.array([fix.state == "tracking" for fix in fixes])
    assert is_tracking.any()
    assert error_m[is_tracking].max() < 0.5
    memory.close()

    agent, memory, hints = start()
    agent.engine.bundle.card = replace(agent.engine.bundle.card, frame="another")
    memory.hint()
    next(tmp_path.glob("position-*.json")).write_bytes(b"\xff")
    memory.hint()
    assert hints == []


def test_a_state_folder_that_cannot_be_written_is_reported(small_site, tmp_path):
    (tmp_path / "file").touch()
    agent = wired_agent(small_site.bundle, free_port(), state_dir=str(tmp_path / "file" / "state"))[0]
    agent.parts.append(memory := LastPosition(agent))
    drive(agent, 10)
    assert "Cannot keep the last position" in wait_for(lambda: memory.status()["problems"])[0]
