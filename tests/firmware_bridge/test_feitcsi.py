import socket
import struct
from contextlib import closing

import numpy as np
import pytest
from CSIKit.reader import FeitCSIBeamformReader

from firmware_bridge.devices.feitcsi import DEVICE, records, transport
from firmware_bridge.devices.feitcsi.encode import datagrams, encode, measurement, subcarrier_hz
from firmware_bridge.errors import UserError
from tests.support.wifi_csi import assert_near, channel, decode, read, receive, scaled

FORMATS = [(name, mhz) for name, widths in records.TONES.items() for mhz in widths]
H = channel(52, 2)


@pytest.mark.parametrize(
    ("name", "packets", "edge_mhz"), [("ht20", 48, 8.75), ("vht80", 40, 38.125), ("he20", 28, 9.53125)]
)
def test_real_captures_equal_csikit(data, name, packets, edge_mhz):
    file = data / f"captures/feitcsi/{name}.csi"
    csi, dropped = read("feitcsi", file)
    peer = FeitCSIBeamformReader().read_file(str(file), interpolate=False)
    raw = np.array([frame.csi_matrix for frame in peer.frames])
    raw = raw[:, raw.any(axis=(0, 2, 3))]  # the card leaves pilots zero
    assert (len(csi), dropped, csi.subcarrier_hz[-1]) == (packets, {}, edge_mhz * 1e6)
    for antenna, dbm in enumerate(zip(*[(-f.rssi_1, -f.rssi_2) for f in peer.frames], strict=True)):
        np.testing.assert_allclose(csi.h[:, :, [antenna]], scaled(raw[:, :, [antenna]], dbm), rtol=1e-5)
    assert csi.t == pytest.approx(peer.timestamps, abs=1e-3)


@pytest.mark.parametrize(("form", "mhz"), FORMATS)
def test_every_format_keeps_each_antennas_power(form, mhz):
    h = channel(len(subcarrier_hz(mhz, form)), 2, 2) * [[1], [0.1]]
    (csi,), _ = decode("feitcsi", measurement(h, form, mhz))
    assert_near(csi.h[0, :, 0], h[:, 0], 0.01)
    assert_near(csi.h[0, :, 1], h[:, 1], 0.01)


@pytest.mark.parametrize(("form", "mhz"), [pair for pair in FORMATS if pair[0] != "NOHT"])
def test_pilots_are_those_that_csikit_interpolates(form, mhz):
    tones = records.TONES[form][mhz]
    before = np.random.default_rng(0).uniform(1, 2, (len(tones.used), 1, 1)).astype(complex)
    packet = {"header": {"rate_format": form, "channel_width": str(mhz)}, "csi_matrix": before.copy()}
    changed = (FeitCSIBeamformReader().interpolate(packet)["csi_matrix"] != before).ravel()
    assert np.array_equal(tones.used[~changed], tones.data)


@pytest.mark.parametrize(("form", "half", "filler"), [("VHT", 242, 14), ("HE", 996, 28)])
def test_the_firmwares_filler_at_160_mhz_is_skipped(form, half, filler):
    clean = measurement(channel(len(subcarrier_hz(160, form))), form, 160)
    middle = records.HEADER_BYTES + 4 * half
    padded = bytearray(clean[:middle] + b"\x55" * 4 * filler + clean[middle:])
    struct.pack_into("<I", padded, records.SIZE, 4 * (2 * half + filler))
    struct.pack_into("<I", padded, records.SUBCARRIERS, 2 * half + filler)
    assert np.array_equal(decode("feitcsi", bytes(padded))[0][0].h, decode("feitcsi", clean)[0][0].h)


def test_a_rate_that_does_not_fit_the_subcarriers_is_dropped():
    sent = bytearray(encode(H, 1, 1))
    struct.pack_into("<I", sent, records.RATE, records.RATE_FORMATS["HE"] << records.RATE_FORMAT_SHIFT)
    assert decode("feitcsi", bytes(sent)) == ([], {"unsupported chip or packet format": 1})


@pytest.fixture
def server():
    with socket.socket(type=socket.SOCK_DGRAM) as sock:
        sock.bind(("127.0.0.1", 0))
        sock.settimeout(30)
        yield sock


def test_live_it_asks_for_measurements_and_stops_them(server):
    settings = DEVICE.settings(port=server.getsockname()[1], frequency_mhz=5180, format="VHT")
    with closing(DEVICE.connect(settings)) as client:
        assert server.recv(1024) == b"stop"  # of what a killed client left running
        request, address = server.recvfrom(1024)
        assert request == b"feitcsi --mode measure --frequency 5180 --channel-width 20 --format VHT"
        for datagram in (encode(H, 1, 1)[:300], *datagrams(encode(H, 2, 2) + encode(H, 3, 3))):
            server.sendto(datagram, address)
        assert_near(receive(client, DEVICE.decoder(settings), 2)[0].h[0], H)
        assert client.dropped == {transport.BAD_DATAGRAM: 1}
    assert server.recv(1024) == b"stop"


def test_a_silent_or_absent_server_ends_the_connection(server, monkeypatch):
    monkeypatch.setattr(transport, "MAX_SILENCE_S", 0.0)
    settings = DEVICE.settings(port=server.getsockname()[1])
    with closing(DEVICE.connect(settings)) as client, pytest.raises(UserError, match="sent nothing"):
        client.read(0.01)
    server.close()
    with pytest.raises(UserError, match="--udp-socket"), closing(DEVICE.connect(settings)) as client:
        client.read(5)


@pytest.mark.parametrize(
    ("frequency_mhz", "side", "width"),
    [
        *[(mhz, None, "40") for mhz in (2412, 2437, 5180, 5500, 5745, 5955)],
        *[(mhz, None, "HT40-") for mhz in (2462, 5200, 5720, 5765, 5975)],
        (2437, "below", "HT40-"),
    ],
)
def test_40_mhz_is_asked_for_on_the_right_side(server, frequency_mhz, side, width):
    keys = {"frequency_mhz": frequency_mhz, "bandwidth_mhz": 40, "secondary_channel": side}
    with closing(DEVICE.connect(DEVICE.settings(port=server.getsockname()[1], **keys))):
        assert f"--channel-width {width} ".encode() in server.recv(1024) + server.recv(1024)


@pytest.mark.parametrize(
    ("form", "frequency_mhz", "mhz"), [("HT", 5180, 80), ("NOHT", 5180, 40), ("HESU", 2412, 80)]
)
def test_a_bandwidth_that_no_frame_has_is_refused(form, frequency_mhz, mhz):
    with pytest.raises(UserError, match=f"at most {mhz // 2} MHz"):
        DEVICE.settings(format=form, frequency_mhz=frequency_mhz, bandwidth_mhz=mhz)
