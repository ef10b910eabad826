import threading
import time
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.config import Stream
from agent.runtime import feed as feed_module
from agent.runtime import health
from agent.runtime.beat import Beat
from agent.runtime.feed import MAX_WAITING_S, OVERRUN, READ_LEAD_S, Feed
from agent.runtime.health import Monitor
from firmware_bridge.device import MAX_WAIT_S, Chunk
from firmware_bridge.devices.intel5300.encode import encode
from firmware_bridge.devices.witmotion.encode import encode_records
from firmware_bridge.errors import UserError
from firmware_bridge.kinds import device_of
from firmware_bridge.readings import Magnetic, Odometry, Rssi
from tests.support.broker import wait_for
from tests.support.robot import Wire
from tests.support.wifi_csi import channel

INTEL = Stream("intel5300", device_of("intel5300").settings())


def field(value):
    return [Magnetic(t=np.zeros(1), field_ut=np.full((1, 3), value))]


def opened(kind):
    monitor = Monitor(device_of(kind))
    monitor.opening(0)
    monitor.opened(0)
    return monitor


@contextmanager
def started(connect, beat=None):
    feed = Feed(INTEL, connect)
    feed.start(beat)
    try:
        yield feed
    finally:
        feed.stop()
        feed.join(5)


def test_a_slow_opening_is_no_fault_but_silence_after_it_is():
    monitor = Monitor(device_of("intel5300"))
    monitor.opening(0)
    assert monitor.health(6, {}).state == "starting"
    monitor.opened(6)
    assert monitor.health(8, {}).state == "starting"
    assert all(cause in monitor.health(10, {}).problem for cause in ("HT", "firmware", "connector_log"))
    assert not monitor.needs_reopening(20)
    assert monitor.needs_reopening(22)
    monitor.opening(23)
    monitor.opened(23)
    assert monitor.health(23, {}).state == "silent"


def test_a_scan_every_half_minute_is_healthy():
    monitor = opened("wifi")
    scan = [Rssi(t=np.zeros(1), address=np.ones(1, np.uint64), dbm=np.full(1, -60))]
    for now in range(1, 1000):
        assert now % 30 != 1 or monitor.admit(scan, now)
        assert monitor.health(now, {}).state == "ok"
        assert not monitor.needs_reopening(now)


@pytest.mark.parametrize(("rate_hz", "state"), [(100, "ok"), (10, "ok"), (0.6, "slow")])
def test_the_rate_is_measured(rate_hz, state):
    monitor = opened("witmotion")
    for now in np.arange(0, 20, 1 / rate_hz):
        monitor.admit(field(now), now)
    report = monitor.health(now + 0.5 / rate_hz, {})
    assert (report.state, report.rate_hz) == (state, pytest.approx(rate_hz, rel=0.05))


def test_a_stuck_sensor_is_not_believed_until_it_varies_but_standing_wheels_are():
    magnetometer, wheels = opened("witmotion"), opened("odometry")
    for now in np.arange(1, 20, 0.1):
        assert wheels.admit([Odometry(t=np.zeros(1), pose=np.zeros((1, 3)))], now)
        assert magnetometer.admit(field(40), now) or now > 3.9
    assert magnetometer.health(20, {}).state == "stuck"
    assert magnetometer.needs_reopening(20)
    magnetometer.opened(20)
    assert not magnetometer.admit(field(40), 20)
    assert magnetometer.admit(field(41), 20.1)
    assert magnetometer.health(20.1, {}).state == "ok"


def test_a_sensor_that_repeats_one_buffer_is_stuck():
    monitor, buffer = opened("witmotion"), Magnetic(t=np.zeros(4), field_ut=np.arange(12.0).reshape(4, 3))
    assert [monitor.admit([buffer], now) for now in (1, 2, 3, 4, 5)] == [True, True, True, False, False]


def test_a_silent_device_is_opened_again(monkeypatch):
    monkeypatch.setattr(health, "REOPEN_AFTER_S", 0)
    working = Wire()
    working.send(Chunk(0, encode(channel(30), 0, 0)))
    wires = iter([Wire(), working])
    with started(lambda: next(wires)) as feed:
        assert len(wait_for(feed.take)[0].readings[0]) == 1


def test_a_costly_failure_is_retried_less_often_than_a_cheap_one(monkeypatch):
    monkeypatch.setattr(feed_module, "RECONNECT_AFTER_S", 0.01)

    def attempts_in_a_second(cost_s):
        attempts = []

        def search():
            attempts.append(began := time.thread_time())
            while time.thread_time() < began + cost_s:
                pass
            raise UserError("No cell.")

        with started(search) as feed:
            wait_for(lambda: feed.health().problem == "No cell.")
            time.sleep(1)
        return len(attempts)

    assert attempts_in_a_second(0.2) == 1
    assert attempts_in_a_second(0) > 5


def test_a_device_that_blocks_holds_up_nobody():
    released = threading.Event()
    with started(lambda: released.wait(90) and Wire()) as feed:
        assert (feed.take(), feed.health().state) == ([], "starting")
        released.set()


def test_readings_that_nobody_takes_are_bounded_and_counted():
    feed = Feed(INTEL, Wire)
    for second in range(100):
        feed.receive(Chunk(second, encode(channel(30, seed=second), 0, second)), second)
    kept = [arrival.chunk.t for arrival in feed.take()]
    assert (kept[0], kept[-1]) == (99 - MAX_WAITING_S, 99)
    assert feed.health(99).dropped == {OVERRUN: 100 - len(kept)}


@given(st.floats(0, 1e7), st.floats(0.01, 10), st.floats(-5, 1e6))
def test_a_divided_beat_keeps_its_steps_short_and_meets_every_fix(first_t, period_s, later_s):
    beat, t = Beat(first_t, period_s), first_t + later_s
    due, divided = beat.after(t), beat.divided(MAX_WAIT_S)
    assert -1e-6 < due - t < period_s + 1e-6
    assert divided.period_s <= MAX_WAIT_S + 1e-9
    assert divided.after(due - 1e-3) == pytest.approx(due, abs=1e-6)


@pytest.mark.parametrize(
    ("rate_hz", "can_wait", "rests"), [(100, True, True), (20, True, False), (100, False, False)]
)
def test_only_a_fast_stream_that_can_wait_is_read_just_before_each_fix(monkeypatch, rate_hz, can_wait, rests):
    clock, woken, heard = SimpleNamespace(now=0.0), [], []

    class Card(Wire):
        def read(self, timeout_s):
            if clock.now > 5:
                return super().read(timeout_s)
            clock.now = max(clock.now, (len(heard) + 1) / rate_hz)
            due = range(len(heard), int(clock.now * rate_hz + 1e-6))
            heard.extend(due)
            return Chunk(
                clock.now, b"".join(encode(channel(30, seed=n), n * 10**6 // rate_hz, n) for n in due)
            )

    def sleep(seconds):
        clock.now += seconds
        woken.append(clock.now)

    Card.can_wait = can_wait
    monkeypatch.setattr(
        feed_module, "time", SimpleNamespace(monotonic=lambda: clock.now, sleep=sleep, thread_time=float)
    )
    with started(Card, Beat(0.03, 0.1)) as feed:
        wait_for(lambda: clock.now > 5)
    assert sum(len(reading) for arrival in feed.take() for reading in arrival.readings) == len(heard)
    assert (len(woken) > 25) == rests == bool(woken)
    np.testing.assert_allclose((np.array(woken) + READ_LEAD_S) % 0.1, 0.03, atol=1e-9)


@pytest.mark.parametrize(
    ("then_ut", "until_s", "cause"), [(1e5, 20, "saturated"), (1e5, 11, "stopped"), (0, 0, "stopped")]
)
def test_a_witmotion_is_called_saturated_only_while_it_is(then_ut, until_s, cause):
    feed = Feed(Stream("witmotion", device_of("witmotion").settings()), Wire)
    feed.monitor.opened(0)
    for now in np.arange(0, max(until_s, 10), 0.5):
        record = encode_records([now], [20 + now, 0, then_ut if now >= 10 else -40], [0, 0, 9.8], [0, 0, 0])
        feed.receive(Chunk(now, record), now)
    report = feed.health(20)
    assert report.state == "silent"
    assert [word for word in ("saturated", "stopped") if word in report.problem] == [cause]
