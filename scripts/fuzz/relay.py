"""Fuzz targets for both ends of the relay. The fuzzer holds the key, or it would never pass the seal."""

import runpy
import socket
import tempfile
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from firmware_bridge.devices.relay import wire
from firmware_bridge.devices.relay.settings import Relay
from firmware_bridge.kinds import device_of
from scripts.fuzz import Target
from scripts.fuzz.decoders import ADDRESSES, DATAGRAM_END, check

SCRIPT = Path(__file__).parents[2] / "deploy" / "relay" / "wayfix_relay.py"
KEY = b"k" * wire.MIN_KEY_BYTES
SESSION, ANSWERED = slice(24, 32), slice(56, 64)  # of a report


def _messages(kind: str) -> list[bytes]:
    encoder = import_module(f"firmware_bridge.devices.{kind}.encode")
    h = np.full((len(encoder.subcarrier_hz()), 2, 1), 1e-3 + 0j)
    return encoder.datagrams(b"".join(encoder.encode(h, 9000 * n, n, ADDRESSES[0]) for n in (1, 2)))


def _radio(script: dict[str, Any], kind: str) -> Any:
    """Without its socket."""
    return object.__new__(script[kind.capitalize()])


def agent_end(kind: str) -> Target:
    """Reports that repeat the agent's token, and its time unless the input changes that."""
    script, device = runpy.run_path(str(SCRIPT)), device_of(kind)
    (key_file := Path(tempfile.mkdtemp(), "key")).write_bytes(KEY)
    settings: Any = device.settings
    settings = settings(relay=Relay(key_file=str(key_file), host="127.0.0.1", port=0))

    def test_one(data: bytes) -> None:
        assert device.connect
        transport: Any = device.connect(settings)
        decoder, newest_t = device.decoder(settings), time.monotonic() - 60
        with socket.socket(type=socket.SOCK_DGRAM) as relay:
            relay.connect(("127.0.0.1", transport.port))
            relay.send(script["Link"](KEY, kind).report(b"", 0))
            transport.read(0)
            _, _, token, _, answered_us = wire.ANSWER.unpack_from(relay.recv(99))
            for body in data.split(DATAGRAM_END):
                relay.send(body)
                report = bytearray(body)
                report[SESSION] = token
                report[ANSWERED] = (int.from_bytes(body[ANSWERED]) ^ answered_us).to_bytes(8)
                relay.send(wire.sealed(KEY, bytes(report)))
        transport._quiet_s = 0  # all has arrived
        for chunk in iter(lambda: transport.read(0), None):
            assert newest_t <= chunk.t <= time.monotonic(), "a chunk is misdated"
            newest_t = chunk.t
            for reading in decoder.decode(chunk):
                check(reading)
        transport.close()

    def report(serial: int, record: bytes) -> bytes:
        times = 1000 * serial, 0, 0
        return (
            wire.REPORT.pack(wire.REPORT_MAGIC, kind.encode(), b"run", b"", serial, serial, *times) + record
        )

    unwrapped = _radio(script, kind).record if kind == "intel5300" else bytes
    return test_one, [DATAGRAM_END.join(report(n, unwrapped(m)) for n, m in enumerate(_messages(kind), 1))]


def relay_end() -> Target:
    """What the relay reads: answers, and each radio's datagrams."""
    script = runpy.run_path(str(SCRIPT), run_name=__name__)  # under our name, so that it is instrumented

    def test_one(data: bytes) -> None:
        link = script["Link"](KEY, "nexmon")
        link.hear(data, 0)
        assert not link.is_answered(0)
        link.hear(wire.sealed(KEY, data[:4] + link._run + data[12:]), 0)
        for kind in ("intel5300", "nexmon"):
            assert wire.open_report(KEY, link.report(_radio(script, kind).record(data), 0))

    return test_one, [wire.ANSWER.pack(wire.ANSWER_MAGIC, b"", b"session", 1, 5), *_messages("intel5300")]


TARGETS: dict[str, Callable[[], Target]] = {
    "relay": relay_end,
    **{f"relayed-{kind}": partial(agent_end, kind) for kind in ("intel5300", "nexmon")},
}
