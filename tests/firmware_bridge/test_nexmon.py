import re
import socket
import struct
import subprocess
from contextlib import closing
from pathlib import Path

import csiread
import msgspec
import numpy as np
import pytest
import scipy.io

from firmware_bridge.devices.nexmon import DEVICE
from firmware_bridge.devices.nexmon.encode import datagrams, encode, log_file, subcarrier_hz
from firmware_bridge.devices.nexmon.records import CHIP, CORE_AND_STREAM, PREFIX, VALUES
from firmware_bridge.devices.nexmon.transport import NOT_CSI, NOT_FIRMWARE
from firmware_bridge.devices.packets import log
from firmware_bridge.devices.packets.tones import VHT
from firmware_bridge.errors import UserError
from tests.support.netlink import in_private_network
from tests.support.nexmon_chip import Tap
from tests.support.wifi_csi import assert_near, channel, decode, read, receive, scaled

H = channel(52, 4, 2)


@pytest.mark.parametrize(("chip", "packets"), [("43455c0", 566), ("4366c0", 293)])
def test_real_captures_equal_their_reference_values(data, chip, packets):
    file = data / f"captures/nexmon/{chip}.pcap"
    csi, dropped = read("nexmon", file)
    peer = csiread.Nexmon(str(file), chip, 80, if_report=False)
    peer.read()
    dbm = (
        (peer.magic >> 16).astype(np.int8) if chip == "43455c0" else [-50] * packets
    )  # the older header has none
    assert (len(csi), dropped) == (packets, {})
    h, dbm = csi.h[:, :, :1], np.array(dbm, float)
    np.testing.assert_allclose(h, scaled(peer.csi[:, VHT[80].data, None, None], dbm), rtol=1e-5)
    plain = peer.caplen == peer.caplen.min()  # the reference tool skips packets with trailing bytes
    reference = scipy.io.loadmat(file.with_suffix(".mat"))["csi_buff"][: plain.sum()]
    np.testing.assert_allclose(
        h[plain], scaled(reference[:, VHT[80].data, None, None], dbm[plain]), rtol=1e-5
    )
    assert csi.t == pytest.approx(peer.sec - peer.sec[0] + (peer.usec.astype(int) - peer.usec[0]) / 1e6)


@pytest.mark.parametrize("mhz", [20, 40, 80])
@pytest.mark.parametrize(("chip", "cores"), [("4339", 1), ("43455c0", 1), ("4358", 2), ("4366c0", 4)])
def test_cores_and_streams_join_into_one_reading_and_agree_with_csiread(tmp_path, chip, cores, mhz):
    h = channel(len(subcarrier_hz(mhz)), cores, cores)
    # Control frames have no sequence number, so a repeated core and stream must end a frame too.
    (tmp_path / "log").write_bytes(
        log_file(encode(h, 0, 0, None, mhz, chip) + encode(-h, 9, 0, None, mhz, chip))
    )
    csi, _ = read("nexmon", tmp_path / "log")
    assert_near(csi.h, [h, -h])
    peer = csiread.Nexmon(str(tmp_path / "log"), chip, mhz, if_report=False)
    peer.read()
    theirs, ours = peer.csi[0, VHT[mhz].data], csi.h[0, :, 0, 0]
    assert_near(ours / np.linalg.norm(ours), theirs / np.linalg.norm(theirs), 1e-6)


def test_weaker_cores_stay_weaker():
    h = H * [[1], [0.3], [0.1], [0.03]]
    (csi,), _ = decode("nexmon", encode(h, 0, 0))
    assert_near(csi.h[0, :, 3], h[:, 3])


def test_swapped_core_bytes_and_trailers_decode_alike():
    at, changed = CORE_AND_STREAM - PREFIX.size, b""
    for packet in datagrams(encode(H, 0, 0)):
        packet = packet[:at] + packet[at : at + 2][::-1] + packet[at + 2 :] + b"tail"
        changed += PREFIX.pack(len(packet), 0) + packet
    assert np.array_equal(decode("nexmon", changed)[0][0].h, decode("nexmon", encode(H, 0, 0))[0][0].h)


def test_huge_junk_in_a_guard_subcarrier_does_not_erase_a_packet():
    sent = bytearray(encode(H[:, :1, :1], 0, 0, chip="4366c0"))
    struct.pack_into("<I", sent, VALUES + 4 * 32, 0x7FF << 6 | 31)
    assert_near(decode("nexmon", bytes(sent))[0][0].h[0, :, :1], H[:, :1, :1])


def test_an_unknown_chip_is_refused_and_never_gives_zeros(tmp_path):
    sent = bytearray(encode(H[:, :1, :1], 0, 0))
    struct.pack_into("<H", sent, CHIP, 0x1234)
    (tmp_path / "log").write_bytes(log_file(bytes(sent)))
    with pytest.raises(UserError, match=r"unsupported chip.*43455c0"):
        read("nexmon", tmp_path / "log")
    with pytest.raises(msgspec.ValidationError, match="chip"):  # the packet says which it is
        msgspec.convert({"chip": "bcm43455c0"}, DEVICE.settings)


def test_a_packet_cut_to_a_narrower_bandwidth_is_dropped():
    (packet,) = datagrams(encode(channel(234), 0, 0, bandwidth_mhz=80))
    assert decode("nexmon", PREFIX.pack(274, 0) + packet[:274]) == ([], {"length does not fit the format": 1})


@pytest.mark.parametrize(("order", "magic", "ticks"), [("<", 0xA1B23C4D, 1000), (">", 0xA1B2C3D4, 1)])
def test_other_pcap_variants_and_other_traffic(tmp_path, order, magic, ticks):
    ip = log_file(encode(H[:, :1, :1], 0, 0))[24 + 16 + 14 :]
    dns = ip[:22] + struct.pack("!H", 53) + ip[24:]
    content = struct.pack(order + "IHHIIII", magic, 2, 4, 0, 0, 65535, 113)
    for microseconds, packet in ((0, ip), (100, dns), (250_000, ip)):
        content += struct.pack(order + "4I16x", 7, microseconds * ticks, *[16 + len(packet)] * 2) + packet
    (tmp_path / "log").write_bytes(content)
    csi, dropped = read("nexmon", tmp_path / "log")
    assert (csi.t.tolist(), dropped) == ([0, 0.25], {})


def test_pcapng_is_refused_with_the_cure(tmp_path):
    (tmp_path / "log").write_bytes(b"\x0a\x0d\x0d\x0a" + bytes(100))
    with pytest.raises(UserError, match="editcap"):
        read("nexmon", tmp_path / "log")


def test_frames_stay_whole_across_the_blocks_of_a_file(tmp_path, monkeypatch):
    monkeypatch.setattr(log, "BLOCK_BYTES", 1000)
    (tmp_path / "log").write_bytes(log_file(b"".join(encode(H, 1000 * i, i) for i in range(5))))
    assert_near(read("nexmon", tmp_path / "log")[0].h, [H] * 5)


def test_live_over_udp():
    settings = DEVICE.settings(host="127.0.0.1", port=0)
    with closing(DEVICE.connect(settings)) as transport, socket.socket(type=socket.SOCK_DGRAM) as firmware:
        assert transport.read(0.01) is None
        firmware.connect(("127.0.0.1", transport.port))
        decoder, sent = DEVICE.decoder(settings), datagrams(b"".join(encode(H, 0, i) for i in range(3)))
        for datagram in (b"hello", *sent[:20]):
            firmware.send(datagram)
        readings = receive(transport, decoder, 2)
        for datagram in sent[20:]:  # the rest of the third frame
            firmware.send(datagram)
        readings += receive(transport, decoder, 1)
        assert_near(np.concatenate([csi.h for csi in readings])[:2], [H] * 2)
        assert transport.dropped == {NOT_CSI: 1}
        with pytest.raises(UserError, match="Cannot listen"):
            DEVICE.connect(DEVICE.settings(host="127.0.0.1", port=transport.port))


def test_after_the_documented_set_up_only_the_firmware_is_heard(request):
    if not in_private_network(request):
        return
    page = (request.config.rootpath / "docs/devices/nexmon.md").read_text()
    radio_tools = "nexutil() { :; }; makecsiparams() { :; }; iw() { ip tuntap add mon0 mode tap; }"
    ours, theirs = (datagrams(encode(channel(52, seed=seed), 0, seed)) for seed in (0, 1))
    settings = DEVICE.settings()
    with pytest.raises(UserError, match=r"port 5500 of wlan0.*Set `interface`"):
        DEVICE.connect(settings)
    with Tap("wlan0") as chip, Tap("eth0") as network, closing(DEVICE.connect(settings)) as transport:
        Path("/proc/sys/net/ipv4/conf/all/rp_filter").write_text("2")  # as systemd has it
        subprocess.run("ip link set wlan0 up", shell=True, check=True)
        chip.send(ours)
        assert transport.read(0.05) is None
        (cure,) = re.findall("`sudo (.*?)`", transport.origin.advice)
        assert cure in page

        subprocess.run(["sh", "-ec", radio_tools + re.search(r"(?s)```sh(.*?)```", page)[1]], check=True)
        for strictness in "12":
            Path("/proc/sys/net/ipv4/conf/all/rp_filter").write_text(strictness)
            chip.send(ours * 20)
            assert sum(map(len, receive(transport, DEVICE.decoder(settings), 20))) == 20

        subprocess.run("ip link set eth0 up; ip address add 192.0.2.1/24 dev eth0", shell=True, check=True)
        network.send(theirs)
        network.send(theirs, sender="192.0.2.2", to="192.0.2.1")
        chip.send(theirs, to="10.10.10.11")
        chip.send(theirs, sender="192.0.2.2")
        chip.send(ours)
        (csi,) = receive(transport, DEVICE.decoder(settings), 1)
        assert_near(csi.h, [channel(52)])
        assert transport.dropped == {NOT_FIRMWARE: 1}
