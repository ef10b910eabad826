import errno
import itertools
import socket
import struct
from collections import Counter
from contextlib import closing

import csiread
import numpy as np
import pytest
import scipy.io

from firmware_bridge.devices.intel5300 import DEVICE, netlink
from firmware_bridge.devices.intel5300.encode import csi_record, datagrams, encode, frame_record, record
from firmware_bridge.devices.udp import OVERFLOW
from firmware_bridge.errors import UserError
from firmware_bridge.readings import Csi
from tests.support.netlink import Driver, in_private_network, send_log, timed_records
from tests.support.wifi_csi import ONE, TWO, assert_near, channel, decode, read, receive, scaled

H = channel(30, 3)


@pytest.mark.parametrize(
    ("name", "records"),
    [
        ("mixed-streams", 29),
        ("antennas-change", 1377),
        ("access-point", 540),
        ("monitor-mode", 2998),
        ("cut-short", 678),
    ],
)
def test_real_captures_equal_csiread(data, tmp_path, name, records):
    file = data / f"captures/intel5300/{name}.dat"
    csi, dropped = read("intel5300", file)
    peer = csiread.Intel(str(file), 3, 3, if_report=False)
    peer.read()
    assert (len(csi), dropped) == (records, {"cut short": 1} if name == "cut-short" else {})
    expected = scaled(peer.csi, peer.get_total_rss())[..., : csi.h.shape[3]]
    np.testing.assert_allclose(csi.h, expected, rtol=1e-5)
    steps = np.diff(peer.timestamp_low.astype(np.int64))
    assert np.diff(csi.t) == pytest.approx(np.where(steps < 0, 1000, steps) / 1e6)
    assert csi.subcarrier_hz[-1] == (58 if name == "cut-short" else 28) * 312.5e3


def test_the_reference_tool_agrees(data):
    csi, _ = read("intel5300", data / "captures/intel5300/mixed-streams.dat")
    references = scipy.io.loadmat(data / "captures/intel5300/mixed-streams.mat")["csi"].ravel()
    for h, reference in zip(csi.h, (entry["csi"].item().T for entry in references), strict=True):
        assert_near(
            h[..., : reference.shape[2]] / np.linalg.norm(h), reference / np.linalg.norm(reference), 1e-6
        )


def test_antenna_counts_may_change_with_every_packet():
    sent = [csi_record(H[:, :rx], 1000 * rx, rx) for rx in (1, 2, 3)] * 2
    assert [len(one) - 2 for one in sent[:3]] == [93, 153, 213]
    (csi,), _ = decode("intel5300", b"".join(sent))
    for h, rx in zip(csi.h, (1, 2, 3) * 2, strict=True):
        assert_near(h[:, :rx], H[:, :rx])
        assert not h[:, rx:].any()


def test_a_log_written_in_4_kb_pieces_decodes_whole():
    log = b"".join(csi_record(channel(30, 3, seed=i), 1000 * i, i) for i in range(100))
    readings, dropped = decode("intel5300", *(log[at : at + 4096] for at in range(0, len(log), 4096)))
    assert np.array_equal(Csi.join(readings).h, decode("intel5300", log)[0][0].h)
    assert (sum(map(len, readings)), dropped) == (100, {})


def test_two_chains_on_antennas_a_and_c_leave_b_zero():
    h = H * [[1], [0], [1]]
    sent = csi_record(h, 0, 0, antenna_sel=0x18)
    assert (sent[11], sent[18]) == (2, 0x18)
    (csi,), _ = decode("intel5300", sent)
    assert_near(csi.h[0], h)
    assert not csi.h[0, :, 1].any()


def test_every_antenna_order_decodes_alike():
    sent = [csi_record(H, 0, 0, antenna_sel=order) for order in (0x24, 0x18, 0x09)]
    assert len({one[23:] for one in sent}) == 3
    (csi,), _ = decode("intel5300", b"".join(sent))
    assert np.array_equal(csi.h[0], csi.h[1]) and np.array_equal(csi.h[0], csi.h[2])


def test_an_impossible_antenna_order_is_dropped():
    sent = bytearray(csi_record(H, 0, 0))
    sent[18] = 0x3F
    assert decode("intel5300", bytes(sent)) == ([], {"broken record": 1})


def test_unknown_codes_are_skipped():
    (csi,), dropped = decode("intel5300", (record(0xD0, bytes(9)) + csi_record(H, 0, 0)) * 2)
    assert (len(csi), dropped) == (2, {})


def test_a_frame_names_only_the_record_after_it():
    (csi,), dropped = decode("intel5300", encode(H, 0, 0, ONE) + encode(H, 1, 1), links={ONE: "one"})
    assert len(csi) == 1 and "no transmitter address" in next(iter(dropped))


def test_a_log_of_frames_alone_is_refused(tmp_path):
    (tmp_path / "log").write_bytes(frame_record(ONE) * 50)
    with pytest.raises(UserError, match=r"no CSI record.*connector_log"):
        read("intel5300", tmp_path / "log")


@pytest.mark.parametrize(("at", "extra"), list(itertools.product([0, 8, 20, 212], [1, 6, 12])))
def test_records_with_added_bytes_are_refused(tmp_path, at, extra):
    body = csi_record(H, 0, 0)[3:]
    (tmp_path / "log").write_bytes(record(0xBB, body[:at] + b"\x07" * extra + body[at:]) * 20)
    with pytest.raises(UserError, match=r"length does not fit.*patched driver"):
        read("intel5300", tmp_path / "log")


def test_chunks_keep_only_the_address_of_a_frame(tmp_path):
    (tmp_path / "log").write_bytes(frame_record(ONE, b"a secret") + csi_record(H, 0, 0) + frame_record(TWO))
    (chunk,) = DEVICE.read_log(DEVICE.settings(), tmp_path / "log", None, Counter())
    assert chunk.data == record(0xC1, bytes(10) + bytes.fromhex("0016ea000001")) + csi_record(H, 0, 0)


class OverflowingSocket(socket.socket):
    """Fails one `recv`, as a netlink socket does after its buffer overflowed."""

    overflowed = False

    def recv(self, size):
        if self.overflowed:
            self.overflowed = False
            raise OSError(errno.ENOBUFS, "No buffer space available")
        return super().recv(size)


def test_reading_goes_on_after_an_overflow_and_counts_the_loss():
    driver, ours = socket.socketpair(type=socket.SOCK_DGRAM)
    sock = OverflowingSocket(fileno=ours.detach())
    with driver, closing(netlink.NetlinkTransport(sock)) as transport:
        for count in (65_500, 65_700):
            sock.overflowed = count > 65_500
            driver.send(*datagrams(csi_record(H, 0, count)))
            assert transport.read(5).data == csi_record(H, 0, count)
        driver.send(b"short")
        assert transport.read(0.01) is None
        assert transport.dropped == {OVERFLOW: 1, netlink.LOST: 199, netlink.BAD_DATAGRAM: 1}


def test_the_driver_is_found_in_the_list_of_connectors(tmp_path, monkeypatch):
    monkeypatch.setattr(netlink, "CONNECTORS", tmp_path / "connector")
    assert DEVICE.discover() == []
    netlink.CONNECTORS.write_text("Name            ID\ncn_proc         1:1\niwlagn          25:1\n")
    assert DEVICE.discover() == [{}]


def test_the_real_socket(request, tmp_path):
    """One test, because each namespace costs a process."""
    if not in_private_network(request):
        return
    settings = DEVICE.settings(links={ONE: "one", TWO: "two"}, ping="127.0.0.1", ping_hz=200)
    assert "CAP_NET_RAW" in DEVICE.access(settings).capabilities
    with pytest.raises(UserError, match="IPv4 address"):
        DEVICE.connect(DEVICE.settings(ping="router"))
    icmp = socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP)
    with icmp, closing(DEVICE.connect(settings)) as transport, Driver() as driver:
        assert transport.read(0.01) is None
        assert all(cause in DEVICE.when_silent for cause in ("No CSI", "HT", "firmware", "connector_log"))

        icmp.settimeout(30)
        replies = (
            m[1] for m in iter(lambda: struct.unpack_from("!20xB5xH", icmp.recv(99)), None) if m[0] == 0
        )
        assert len(set(itertools.islice(replies, 5))) == 5

        (tmp_path / "log").write_bytes(b"".join(csi_record(H, 2000 * i, i) for i in range(10)))
        send_log(timed_records(tmp_path / "log", address=ONE) + timed_records(tmp_path / "log", 0.001, TWO))
        readings = receive(transport, DEVICE.decoder(settings), 20)
        assert {name: sum(len(r) for r in readings if r.name == name) for name in ("one", "two")} == {
            "one": 10,
            "two": 10,
        }
        assert_near(readings[0].h[0], H)

        driver.send(frame_record(ONE, b"a secret") + csi_record(H, 0, 10))
        assert b"secret" not in transport.read(5).data

        transport.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 0)
        driver.send(csi_record(H, 0, 11) * 50)
        while transport.read(0.01):
            pass
        driver.send(csi_record(H, 0, 211))
        assert transport.read(5)
        assert transport.dropped == {OVERFLOW: 1, netlink.LOST: 199}


def test_gaps_in_the_count_leave_each_record_its_transmitter():
    driver, ours = socket.socketpair(type=socket.SOCK_DGRAM)
    records = b"".join(frame_record(ONE) + csi_record(H, 1000 * count, count) for count in (1, 3, 9))
    with driver, closing(netlink.NetlinkTransport(ours)) as transport:
        for datagram in datagrams(records):
            driver.send(datagram)
        (csi,) = DEVICE.decoder(DEVICE.settings(links={ONE: "tx1"})).decode(transport.read(5))
    assert (csi.name, len(csi)) == ("tx1", 3)


def test_a_frame_whose_record_overflowed_does_not_name_the_next():
    driver, ours = socket.socketpair(type=socket.SOCK_DGRAM)
    first, after_loss = csi_record(H, 0, 1), csi_record(H, 0, 3)
    sock = OverflowingSocket(fileno=ours.detach())
    sock.overflowed = True
    with driver, closing(netlink.NetlinkTransport(sock)) as transport:
        for sent, kept in ((first + frame_record(ONE), first), (after_loss, after_loss)):
            for datagram in datagrams(sent):
                driver.send(datagram)
            assert transport.read(5).data == kept
