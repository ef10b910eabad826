import ast
import itertools
import re
import shutil
import socket
import struct
import subprocess
import time
from collections import Counter
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firmware_bridge.devices import intel5300, nexmon
from firmware_bridge.devices.intel5300 import netlink
from firmware_bridge.devices.intel5300.encode import csi_record, frame_record
from firmware_bridge.devices.intel5300.records import CODE
from firmware_bridge.devices.nexmon.encode import datagrams, encode
from firmware_bridge.devices.relay import wire
from firmware_bridge.devices.relay.session import LATE, LOST, REPLAYED, SECOND_RELAY, SILENCE_S, Session
from firmware_bridge.devices.relay.settings import Relay
from firmware_bridge.devices.relay.transport import NO_KEY, OTHER_KIND
from firmware_bridge.errors import UserError
from tests.support.netlink import Driver, in_private_network
from tests.support.nexmon_chip import Tap, ethernet_frame
from tests.support.relay import COMMAND, SCRIPT, Link, running_relay
from tests.support.wifi_csi import ONE, TWO, assert_near, channel, receive

KEY = b"0123456789abcdef" * 4
quick = settings(max_examples=100, deadline=None, derandomize=True, database=None)


@pytest.fixture
def relay(tmp_path):
    (key_file := tmp_path / "relay.key").write_bytes(KEY + b"\r\n")
    return Relay(key_file=str(key_file), host="127.0.0.1", port=0)


class Pair:
    """The relay's own `Link` and the agent's `Session`, on simulated clocks."""

    def __init__(self, drift=0.0):
        self.now, self.drift, self.dropped = 100.0, drift, Counter()
        self.ahead_s = 1.7e9
        self.link, self.session = Link(KEY, "nexmon"), Session(self.dropped)

    @property
    def relay_us(self):
        return round((self.ahead_s + self.now * (1 + self.drift)) * 1e6)

    def record(self):
        self.now += 0.01
        self.link.records += 1
        return self.link.report(b"record", self.relay_us)

    def deliver(self, datagram, delay_s=0.0):
        self.session.expire(self.now)
        return self.session.admit(wire.open_report(KEY, datagram), self.now + delay_s)

    def beat(self, there_s=0.0, back_s=0.0):
        self.deliver(heartbeat := self.link.report(b"", self.relay_us), there_s)
        answer = wire.answer(KEY, wire.open_report(KEY, heartbeat), self.session.token, self.now + there_s)
        self.now += there_s + back_s
        self.link.hear(answer, self.relay_us)
        return answer


@quick
@given(st.lists(st.integers(0, 19), min_size=1, max_size=60))
def test_whatever_the_network_does_each_record_counts_once_as_used_or_lost(order):
    pair = Pair()
    pair.beat()
    pair.beat()
    sent = [pair.record() for _ in range(20)]
    used = [number for number in order if pair.deliver(sent[number]) is not None]
    pair.beat()
    assert used == sorted(set(itertools.accumulate(order, max)))
    assert (pair.dropped[LOST], pair.dropped[REPLAYED]) == (20 - len(used), len(order) - len(used))


def test_nothing_is_replayed_across_a_restart_of_either_end():
    pair = Pair()
    old_answer = pair.beat()
    heard, withheld = pair.record(), pair.record()
    assert pair.deliver(heard)
    assert Session(Counter()).admit(wire.open_report(KEY, withheld), pair.now) is None

    pair.link = Link(KEY, "nexmon")
    pair.link.hear(old_answer, pair.relay_us)
    assert not pair.link.is_answered(pair.relay_us)
    pair.beat()
    assert pair.deliver(pair.record()) is None  # the first run still has the session
    pair.now += SILENCE_S
    answer = pair.beat()
    assert pair.deliver(pair.record())
    assert pair.deliver(heard) is pair.deliver(withheld) is None
    assert pair.dropped == {SECOND_RELAY: 1, REPLAYED: 2}

    pair.now += SILENCE_S
    pair.link.hear(answer, pair.relay_us)
    assert not pair.link.is_answered(pair.relay_us)


def test_an_outage_is_counted_and_a_record_that_was_held_back_is_not_used():
    pair = Pair()
    pair.beat()
    assert pair.deliver(pair.record())
    for _ in range(500):
        pair.record()
    pair.beat()
    assert pair.deliver(pair.record())
    assert pair.deliver(pair.record(), delay_s=1.1) is None
    assert pair.dropped == {LOST: 500, LATE: 1}


@pytest.mark.parametrize("jump_s", [-1.5, 1.5])
def test_times_are_right_again_one_exchange_after_a_clock_jumps(jump_s):
    pair = Pair()
    pair.beat()
    pair.deliver(pair.record())
    pair.ahead_s += jump_s
    pair.beat(0.01, 0.01)
    assert pair.deliver(pair.record(), 0.01) == pytest.approx(pair.now, abs=0.011)


@pytest.mark.parametrize("drift", [-1e-4, 1e-4])
def test_times_survive_a_wrong_drifting_clock_and_a_jittery_network(drift):
    pair, delays_s = Pair(drift), iter(0.001 + np.random.default_rng(0).exponential(0.02, 5000))
    errors_s = []
    for _ in range(600):
        pair.beat(next(delays_s), next(delays_s))
        pair.now += 0.2
        errors_s.append(pair.deliver(pair.record(), next(delays_s)) - pair.now)
    assert np.abs(errors_s[40:]).max() < 0.005  # dated on arrival, they would be up to 0.15 s late


@quick
@given(st.integers(0, 10_000), st.integers(0, 255), st.sampled_from(["flip", "cut", "add"]))
def test_neither_end_believes_a_changed_datagram(place, byte, how):
    def changed(data):
        head, tail = data[: place % len(data)], data[place % len(data) :]
        return (
            head
            + {"flip": bytes([tail[0] ^ (byte or 1)]) + tail[1:], "cut": b"", "add": bytes([byte]) + tail}[
                how
            ]
        )

    link = Link(KEY, "nexmon")
    report = link.report(b"record", 0)
    answer = wire.answer(KEY, wire.open_report(KEY, report), b"session!", 1.0)
    assert wire.open_report(KEY, changed(report)) is wire.open_report(KEY, answer) is None
    for wrong in (changed(answer), report):
        link.hear(wrong, 0)
    assert not link.is_answered(0)
    link.hear(answer, 0)
    assert link.is_answered(0)


def read_until(transport, condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, transport.origin
        transport.read(0.01)


def test_a_relay_that_does_not_get_through_is_explained(relay):
    with (
        closing(nexmon.DEVICE.connect(nexmon.DEVICE.settings(relay=relay))) as transport,
        socket.socket(type=socket.SOCK_DGRAM) as sock,
    ):
        advice = transport.origin.explain("Nothing", nexmon.DEVICE.when_silent)
        assert f"address and port {transport.port}" in advice and "makecsiparams" not in advice
        for link, cure in (
            (Link(KEY[::-1], "nexmon"), f"copy of {relay.key_file}"),
            (Link(KEY, "intel5300"), "is not for nexmon"),
            (Link(KEY, "nexmon"), "gets our answers late or never"),
        ):
            sock.sendto(link.report(b"", 0), ("127.0.0.1", transport.port))
            read_until(transport, lambda cure=cure: cure in transport.origin.advice)
        assert transport.dropped == {NO_KEY: 1, OTHER_KIND: 1}


def test_a_loss_does_not_give_a_measurement_another_frames_transmitter(relay):
    config = intel5300.DEVICE.settings(relay=relay, links={ONE: "one", TWO: "two"})
    link, h = Link(KEY, "intel5300"), channel(30)
    with (
        closing(intel5300.DEVICE.connect(config)) as transport,
        socket.socket(type=socket.SOCK_DGRAM) as sock,
    ):
        sock.connect(("127.0.0.1", transport.port))
        sock.send(link.report(b"", time.monotonic_ns() // 1000))
        transport.read(0.01)
        link.hear(sock.recv(99), time.monotonic_ns() // 1000)
        records = [
            r for n, who in enumerate([ONE, ONE, TWO, TWO]) for r in (frame_record(who), csi_record(h, n, n))
        ]
        for number, record in enumerate(records):
            link.records += 1
            if number not in (3, 4):
                sock.send(link.report(record[CODE:], time.monotonic_ns() // 1000))
        readings = receive(transport, intel5300.DEVICE.decoder(config), 2)
        assert sorted((csi.name, len(csi)) for csi in readings) == [("one", 1), ("two", 1)]
        assert transport.dropped == {LOST: 2}


def test_the_relay_itself_forwards_both_radios(request, relay):
    """One test, because each namespace costs a process."""
    if not in_private_network(request):
        return
    h, config = channel(30, 3), intel5300.DEVICE.settings(relay=relay, links={ONE: "one"})
    intel5300.DEVICE.warm_up()
    with (
        closing(intel5300.DEVICE.connect(config)) as transport,
        running_relay(
            relay.key_file, "intel5300", "127.0.0.1", "--port", transport.port, "--ping", "127.0.0.1"
        ),
        Driver() as driver,
        socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP) as icmp,
    ):
        read_until(transport, lambda: transport.origin.clock)
        assert abs(transport.origin.clock.clock_offset_s) <= transport.origin.clock.round_trip_s / 2 + 0.05
        assert "makecsiparams" in transport.origin.explain("Nothing", "makecsiparams")
        with socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_UDP) as wiretap:
            for count in (1, 2, 7):
                driver.send(frame_record(ONE, b"a secret") + csi_record(h, 1000 * count, count))
            readings = receive(transport, intel5300.DEVICE.decoder(config), 3)
            on_the_wire = b"".join(wiretap.recv(2000) for _ in range(6))
        assert bytes.fromhex(ONE.replace(":", "")) in on_the_wire and b"secret" not in on_the_wire
        assert {csi.name for csi in readings} == {"one"} and transport.dropped == {netlink.LOST: 4}
        assert_near(readings[0].h[0, :, :, :1], h)
        icmp.settimeout(30)
        replies = (
            m[1] for m in iter(lambda: struct.unpack_from("!20xB5xH", icmp.recv(99)), None) if m[0] == 0
        )
        assert len(set(itertools.islice(replies, 5))) == 5

    h, config = channel(52, 4, 2), nexmon.DEVICE.settings(relay=relay)
    nexmon.DEVICE.warm_up()
    with Tap("eth6") as chip, closing(nexmon.DEVICE.connect(config)) as transport:
        # As on the router: the interface has no address, and belongs to a bridge.
        for command in ("link add br0 type bridge", "link set eth6 master br0 up", "link set br0 up"):
            subprocess.run(["ip", *command.split()], check=True)
        with (
            running_relay(
                relay.key_file, "nexmon", "127.0.0.1", "--port", transport.port, "--interface", "eth6"
            ),
            socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as bridge,
        ):
            read_until(transport, lambda: transport.origin.clock)
            other = datagrams(encode(channel(52, seed=1), 0, 9))
            chip.send(other, mac=b"\2other")
            chip.send(other, sender="10.10.10.9")
            bridge.sendto(ethernet_frame(*other), ("eth6", 0))
            chip.send(datagrams(b"".join(encode(h, 0, number) for number in range(5))))
            readings = receive(transport, nexmon.DEVICE.decoder(config), 5)
        assert_near(np.concatenate([csi.h for csi in readings]), [h] * 5)
        assert not transport.dropped


@pytest.mark.parametrize(
    ("key", "arguments", "cure"),
    [
        (b"short", "nexmon 127.0.0.1", "openssl rand"),
        (KEY, "nexmon 127.0.0.1 --key-file /no/key", "Cannot read the key /no/key"),
        (KEY, "nexmon 127.0.0.1 --interface none0", "no interface none0"),
        (KEY, "intel5300 127.0.0.1 --ping router", "IPv4 address"),
        (KEY, "intel5300 127.0.0.1 --ping-hz nan", "1 to 1000"),
    ],
)
def test_a_mistake_at_the_relay_gets_one_line(key, arguments, cure):
    result = subprocess.run([*COMMAND, "--key-file", "-", *arguments.split()], input=key, capture_output=True)
    assert result.returncode == 1 and cure in result.stderr.decode() and result.stderr.count(b"\n") == 1


def test_a_mistake_at_the_agent_names_its_cure(relay, tmp_path, monkeypatch):
    with pytest.raises(UserError, match="--ping"):
        intel5300.DEVICE.settings(relay=relay, ping="192.168.1.1")
    with pytest.raises(UserError, match="`interface` and `relay`"):
        nexmon.DEVICE.settings(relay=relay, interface="wlan1")
    missing = Relay(key_file=str(tmp_path / "missing"))
    with pytest.raises(UserError, match="missing: No such file"):
        wire.read_key(missing)
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    (tmp_path / missing.credential).write_bytes(KEY)
    assert wire.read_key(missing) == KEY
    (tmp_path / missing.credential).write_bytes(b"password\n")
    with pytest.raises(UserError, match="openssl rand"):
        wire.read_key(missing)


def test_the_relay_is_written_for_python_36():
    ast.parse(SCRIPT.read_text("ascii"), feature_version=(3, 6))


# As systemd.exec(5), systemd.service(5) and systemd.unit(5) of version 237 have them.
KNOWN_TO_237 = """
    Description After StartLimitIntervalSec EnvironmentFile ExecStart StandardInput StandardOutput
    SyslogIdentifier Restart RestartSec DynamicUser AmbientCapabilities CapabilityBoundingSet
    RestrictAddressFamilies NoNewPrivileges PrivateDevices ProtectHome ProtectControlGroups
    ProtectKernelModules ProtectKernelTunables RestrictNamespaces RestrictRealtime LockPersonality
    SystemCallFilter SystemCallErrorNumber UMask WantedBy
    @clock @cpu-emulation @debug @module @mount @obsolete @raw-io @reboot @swap
"""


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_the_unit_is_clean_and_old_enough():
    unit = SCRIPT.with_name("wayfix-relay.service")
    assert set(re.findall(r"(?m)^\w+(?==)|@[\w-]+", unit.read_text())) <= set(KNOWN_TO_237.split())
    result = subprocess.run(["systemd-analyze", "verify", "--recursive-errors=no", unit], capture_output=True)
    assert (result.returncode, result.stderr) == (0, b"")
