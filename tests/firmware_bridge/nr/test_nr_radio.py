"""ZeroMQ is real, over loopback. SoapySDR is a fake module."""

import itertools
import struct
import sys
import threading
import time
from contextlib import closing, contextmanager
from importlib.machinery import ModuleSpec
from types import SimpleNamespace
from unittest.mock import Mock

import msgspec
import numpy as np
import pytest
import zmq

from firmware_bridge.devices.nr import RADIO
from firmware_bridge.devices.nr.raster import Carrier, Tuning
from firmware_bridge.devices.nr.transmit import bursts
from firmware_bridge.errors import UserError

CARRIER = Carrier(Tuning(3502.8e6, 7.68e6), 3502.56e6, 30e3)
GAIN = 0.005
IQ = bursts(CARRIER, 42, {5: np.full((1, 240), GAIN)})


def settings(**keys):
    return msgspec.convert({"frequency_hz": 3502.8e6, "sample_rate_hz": 7.68e6} | keys, RADIO.settings)


@contextmanager
def server(iq=IQ, socket_type=zmq.REP, address="tcp://127.0.0.1:*"):
    stop = threading.Event()

    def serve():
        for block in itertools.cycle(np.array_split(iq, 17)):
            while socket_type == zmq.REP and not stop.is_set() and not socket.poll(20):
                pass
            if stop.wait(0.001):
                return
            if socket_type == zmq.REP:
                assert struct.unpack("<I", socket.recv())[0] >= len(block)  # as GNU Radio reads a request
            socket.send(block)

    with zmq.Context() as context, context.socket(socket_type) as socket:
        socket.linger = 0
        socket.bind(address)
        address = socket.last_endpoint.decode()
        thread = threading.Thread(target=serve)
        thread.start()
        try:
            yield address
        finally:
            stop.set()
            thread.join()


def assert_follows(radio):
    decoder, times = RADIO.decoder(settings()), []
    for _ in range(4):
        for csi in decoder.decode(radio.read(30)):
            assert csi.name == "pci42-beam5" and abs(csi.h) == pytest.approx(GAIN, rel=0.05)
            times.append(csi.t[-1])
    assert times == sorted(times) and 0 <= time.monotonic() - times[-1] < 30


@pytest.mark.parametrize(
    ("iq", "socket_type", "keys"),
    [
        (IQ, zmq.REP, {}),
        (IQ, zmq.PUB, {"zmq_socket": "sub"}),
        (
            (IQ.view(np.float32) * 2**15).astype("<i2").reshape(-1, 2),
            zmq.REP,
            {"zmq_format": "sc16", "pci": 42},
        ),
    ],
)
def test_zeromq(iq, socket_type, keys):
    with server(iq, socket_type) as address, closing(RADIO.connect(settings(zmq=address, **keys))) as radio:
        assert_follows(radio)


def test_a_server_may_start_late_and_restart(tmp_path_factory):
    address = f"ipc://{tmp_path_factory.mktemp('iq')}/s"
    with closing(RADIO.connect(settings(zmq=address))) as radio:
        assert radio.read(0.05) is None
        for _ in range(2):
            with server(address=address):
                assert_follows(radio)
            while radio.read(0.1):
                pass


def test_a_wrong_live_sample_rate_is_named():
    with (
        server() as address,
        closing(RADIO.connect(settings(zmq=address, sample_rate_hz=5.76e6))) as radio,
        pytest.raises(UserError, match="set sample_rate_hz to 7680000"),
    ):
        radio.read(60)


def test_messages_that_are_not_samples_are_counted():
    with (
        server(np.zeros(17 * 5, np.uint8)) as address,
        closing(RADIO.connect(settings(zmq=address))) as radio,
    ):
        assert any(radio.read(0.05) is None and radio.dropped for _ in range(600))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"frequency_hz": None}, "Set frequency_hz"),
        ({"zmq": "2000"}, "Write it like"),
        ({"zmq": "inproc://a", "soapy": "driver=uhd"}, "Keep one"),
        ({}, "python3-soapysdr"),
    ],
)
def test_a_wrong_set_up_is_named(monkeypatch, keys, message):
    monkeypatch.setitem(sys.modules, "SoapySDR", None)
    assert RADIO.discover() == []
    with pytest.raises(UserError, match=message):
        RADIO.connect(settings(**keys))


@pytest.fixture
def soapy(monkeypatch):
    module = Mock(
        SOAPY_SDR_RX=1, SOAPY_SDR_TIMEOUT=-1, SOAPY_SDR_OVERFLOW=-4, __spec__=ModuleSpec("SoapySDR", None)
    )
    module.SOAPY_SDR_CORRUPTION, module.codes = -3, []
    blocks = itertools.cycle(np.array_split(IQ, 17))

    def read_stream(stream, buffers, size, timeoutUs):
        if module.codes:
            return SimpleNamespace(ret=module.codes.pop())
        block = next(blocks)
        buffers[0][: len(block)] = block
        return SimpleNamespace(ret=len(block))

    module.Device.return_value = Mock(
        readStream=read_stream, getSampleRate=lambda *_: 7.68e6, activateStream=lambda _: 0
    )
    monkeypatch.setitem(sys.modules, "SoapySDR", module)
    return module


def test_a_radio_runs_at_fixed_gain_through_overflows_until_unplugged(soapy):
    soapy.codes += [-1, -3, -4]
    with closing(RADIO.connect(settings(gain_db=31))) as radio:
        assert_follows(radio)
        assert radio.dropped == {"radio overflow": 1, "damaged packet from the radio": 1}
        soapy.codes.append(-2)
        with pytest.raises(UserError, match="radio stopped"):
            radio.read(1)
    device = soapy.Device.return_value
    device.setGainMode.assert_called_once_with(1, 0, False)
    device.setGain.assert_called_once_with(1, 0, 31)
    assert [call[0] for call in device.method_calls[-3:]] == ["deactivateStream", "closeStream", "close"]


def test_a_radio_that_cannot_do_the_rate_is_released(soapy):
    with pytest.raises(UserError, match="samples at 7680000 Hz when asked for 23040000"):
        RADIO.connect(settings(sample_rate_hz=23.04e6))
    soapy.Device.return_value.close.assert_called_once()


def test_radios_are_discovered_and_given_usb(soapy):
    soapy.Device.enumerate.return_value = [
        {"driver": "audio"},
        {"driver": "uhd", "serial": "31A", "label": "B210"},
    ]
    assert RADIO.discover() == [{"soapy": "driver=uhd,serial=31A"}]
    assert RADIO.access(settings()).device_classes == ("char-usb_device",)
    assert RADIO.access(settings(zmq="inproc://a")).device_classes == ()
