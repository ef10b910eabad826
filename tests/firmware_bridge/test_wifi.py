# ruff: noqa: F811

import errno
import socket
import struct
import threading
import time
from collections import Counter
from contextlib import closing, suppress

import numpy as np
import pytest
from jeepney import HeaderFields, new_error, new_method_return

from firmware_bridge import suspend
from firmware_bridge.device import Settings
from firmware_bridge.devices.wifi import DEVICE, RSSI_TABLE, interfaces, live, nl80211
from firmware_bridge.devices.wifi.live import Sightings
from firmware_bridge.devices.wifi.network_manager import SERVICE, request_scan
from firmware_bridge.devices.wifi.nl80211 import AccessPoint
from firmware_bridge.devices.wifi.settings import WifiSettings
from firmware_bridge.devices.wifi.table import address_number
from firmware_bridge.errors import UserError
from firmware_bridge.readings import Rssi
from tests.support.dbus import bus, bus_address, serving  # noqa: F401

NETWORK_NAME = b"Next door"
DEVICE_PATH = "/org/freedesktop/NetworkManager/Devices/3"


def attribute(kind, value):
    return struct.pack("=HH", 4 + len(value), kind) + value + bytes(-len(value) % 4)


def message(kind, body):
    return struct.pack("=IHHII", 16 + len(body), kind, 0, 0, 0) + body


class FakeKernel:
    """Answers nl80211's requests for interface 3, over a socket pair."""

    FAMILY = 34

    def __init__(self):
        self.cache = []  # address, dBm, when it was seen
        self.error = 0

    def open_socket(self):
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        threading.Thread(target=self._serve, args=[ours], daemon=True).start()
        return theirs

    def _serve(self, peer):
        with peer, suppress(ConnectionError):
            while request := peer.recv(4096):
                for answer in self._answers(request):
                    peer.send(answer)

    def _answers(self, request):
        _, family, flags, _, _, command = struct.unpack_from("=IHHIIB", request)
        asked = (family, flags, command, request[20:])
        if asked == (16, 0x5, 3, attribute(2, b"nl80211\0")):
            return [
                message(16, bytes(4) + attribute(1, struct.pack("=H", self.FAMILY))),
                message(2, bytes(20)),
            ]
        if self.error or asked != (self.FAMILY, 0x301, 32, attribute(3, struct.pack("=I", 3))):
            return [message(2, struct.pack("=i16x", -(self.error or errno.EINVAL)))]
        entries = [message(self.FAMILY, bytes(4) + attribute(0x8000 | 47, self._bss(*e))) for e in self.cache]
        return filter(None, [b"".join(entries[:2]), b"".join(entries[2:]), message(3, bytes(4))])

    def _bss(self, address, dbm, seen_at):
        return (
            attribute(1, address.to_bytes(6))
            + attribute(6, bytes([0, len(NETWORK_NAME)]) + NETWORK_NAME)
            + (attribute(8, b"\x32") if dbm is None else attribute(7, struct.pack("=i", round(dbm * 100))))
            + attribute(10, struct.pack("=I", round((time.monotonic() - seen_at) * 1000)))
        )


@pytest.fixture
def kernel(tmp_path, monkeypatch):
    for folder in ("wlan0/phy80211", "eth0"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "wlan0/ifindex").write_text("3\n")
    fake = FakeKernel()
    monkeypatch.setattr(interfaces, "SYS_NET", tmp_path)
    monkeypatch.setattr(nl80211, "open_socket", fake.open_socket)
    monkeypatch.setattr(nl80211, "ANSWER_TIMEOUT_S", 10)
    monkeypatch.setattr(live, "POLL_S", 0.02)
    return fake


class FakeNetworkManager:
    def __init__(self):
        self.scans, self.refusal = 0, None
        self.on_scan = lambda: None

    def answer(self, call):
        fields = call.header.fields
        asked = (
            fields[HeaderFields.path],
            fields[HeaderFields.interface],
            fields[HeaderFields.member],
            call.body,
        )
        if asked == ("/org/freedesktop/NetworkManager", SERVICE, "GetDeviceByIpIface", ("wlan0",)):
            return new_method_return(call, "o", (DEVICE_PATH,))
        if self.refusal or asked != (DEVICE_PATH, f"{SERVICE}.Device.Wireless", "RequestScan", ({},)):
            return new_error(call, f"{SERVICE}.{self.refusal or 'UnknownDevice'}")
        self.scans += 1
        self.on_scan()
        return new_method_return(call)


@pytest.fixture
def manager(bus):
    with serving(bus, SERVICE, FakeNetworkManager()) as fake:
        yield fake


def decode(device, chunks):
    decoder = device.decoder(device.settings())
    return Rssi.join([reading for chunk in chunks for reading in decoder.decode(chunk)])


def test_one_scan_is_asked_for_and_its_fresh_entries_pass_once(kernel, manager):
    now = time.monotonic()
    stale = (0xAA, -30, now - 20)
    kernel.cache = [stale]
    manager.on_scan = lambda: setattr(
        kernel, "cache", [(0xFFEEDDCCBBAA, -61.5, now), stale, (0xB0, -80, now - 1.5)]
    )
    with closing(DEVICE.connect(WifiSettings())) as scanner:
        chunks = [scanner.read(10), scanner.read(10)]
        assert scanner.read(0.3) is None
    rssi = decode(DEVICE, chunks)
    assert (rssi.address.tolist(), rssi.dbm.tolist()) == ([0xB0, 0xFFEEDDCCBBAA], [-80, -61.5])
    np.testing.assert_allclose(rssi.t, [now - 1.5, now], atol=0.5)
    assert manager.scans == 1
    assert not any(NETWORK_NAME in chunk.data for chunk in chunks)


def test_another_programs_scan_spares_ours(kernel, manager):
    kernel.cache = [(1, -50, time.monotonic())]
    with closing(DEVICE.connect(WifiSettings())) as scanner:
        assert scanner.read(0)
        assert scanner.read(0.3) is None
    assert manager.scans == 0


def test_after_a_suspend_it_asks_until_a_scan_comes(kernel, manager, monkeypatch):
    kernel.cache = [(1, -50, time.monotonic() - 1)]
    with closing(DEVICE.connect(WifiSettings())) as scanner:
        assert scanner.read(0)
        manager.refusal = "Device.NotAllowed"  # the adapter is still waking
        asleep_s = suspend._slept_since_boot_s() + 600
        monkeypatch.setattr(suspend, "_slept_since_boot_s", lambda: asleep_s)
        assert scanner.read(0.2) is None  # what it heard before is of another place
        manager.on_scan = lambda: setattr(kernel, "cache", [(2, -70, time.monotonic())])
        manager.refusal = None
        assert decode(DEVICE, [scanner.read(5)]).address.tolist() == [2]
        scanner.read(0.2)
        scans = manager.scans
        assert scanner.read(0.2) is None and manager.scans == scans


def test_without_network_manager_it_warns_and_listens(kernel, caplog):
    with closing(DEVICE.connect(WifiSettings())) as scanner:
        deadline = time.monotonic() + 10
        while "Cannot reach NetworkManager" not in caplog.text:
            assert scanner.read(0.05) is None and time.monotonic() < deadline
        kernel.cache = [(1, -50, time.monotonic())]
        assert scanner.read(10)


def test_refusals_name_their_cure(manager):
    manager.refusal = "Device.NotAllowed"
    request_scan("wlan0")  # busy, which is no fault
    manager.refusal = "PermissionDenied"
    with pytest.raises(UserError, match="polkit"):
        request_scan("wlan0")
    manager.refusal = None
    with pytest.raises(UserError, match="does not manage wlan9"):
        request_scan("wlan9")


def test_faults_of_the_adapter_are_named(kernel):
    assert DEVICE.discover() == [{"interface": "wlan0"}]
    with pytest.raises(UserError, match="one of wlan0"):
        DEVICE.connect(WifiSettings(interface="eth0"))
    with closing(DEVICE.connect(WifiSettings())) as scanner:
        kernel.cache = [(1, None, time.monotonic())]
        with pytest.raises(UserError, match="no signal strength in dBm"):
            scanner.read(10)
        kernel.error = errno.ENODEV
        with pytest.raises(UserError, match="No such device"):
            scanner.read(10)


def test_the_joined_access_point_passes_once_a_scan():
    sightings, passed = Sightings(scan_interval_s=30), []
    for now in range(100):
        cache = [AccessPoint(1, -40, 0.1, joined=True), AccessPoint(2, -70, now % 30 + 0.5, joined=False)]
        passed += [(now, address) for _, address, _ in sightings.new_in(cache, now)]
    assert passed == [(now, address) for now in (0, 30, 60, 90) for address in (2, 1)]


def test_a_lone_access_point_still_gives_readings():
    sightings = Sightings(scan_interval_s=30)
    assert sum(len(sightings.new_in([AccessPoint(1, -40, 0.1, True)], now)) for now in range(100)) == 3


def read_table(tmp_path, text):
    (tmp_path / "rssi.csv").write_text(text)
    dropped = Counter()
    return decode(RSSI_TABLE, RSSI_TABLE.read_log(Settings(), tmp_path / "rssi.csv", None, dropped)), dropped


def test_any_text_is_an_address_and_other_columns_are_left_behind(tmp_path):
    text = "t,SSID,BSSID,RSSI\n0,A,AA:bb:cc:00:11:22,-60\n1,,aabb.cc00.1122,-61\n2,,Küche 2,-62\n2,,7,100\n"
    rssi, dropped = read_table(tmp_path, text)
    assert rssi.address.tolist() == [0xAABBCC001122, 0xAABBCC001122, address_number("KÜCHE 2")]
    assert (rssi.dbm.tolist(), dropped) == ([-60, -61, -62], {"not heard": 1})
    assert len({address_number(f"ap{n}") for n in range(1000)}) == 1000


@pytest.mark.parametrize(
    ("row", "cause"), [("0,aa:bb,70", "percentage"), ("0,-70,aa:bb", "rssi.csv:2: dbm is not")]
)
def test_errors_never_show_an_address(tmp_path, row, cause):
    with pytest.raises(UserError, match=cause) as refusal:
        read_table(tmp_path, f"t,address,dbm\n{row}\n")
    assert "aa:bb" not in str(refusal.value)


def test_a_real_table_loses_nothing(tmp_path, data):
    rssi, dropped = read_table(tmp_path, (data / "canteen/canteen-13/lap4/rssi.csv").read_text())
    assert (len(rssi), len(set(rssi.address)), dropped) == (5085, 6, {})


def test_an_entry_whose_strength_the_kernel_did_not_measure_is_dropped(kernel):
    kernel.cache = [(1, 0, time.monotonic()), (2, -60, time.monotonic())]
    with closing(DEVICE.connect(WifiSettings())) as scanner:
        chunks = [scanner.read(10), *iter(lambda: scanner.read(0), None)]
    assert decode(DEVICE, chunks).dbm.tolist() == [-60]


FAMILY_FOUND = message(16, bytes(4) + attribute(1, struct.pack("=H", 34))) + message(2, bytes(20))


def scan_of(address=bytes(6), signal=bytes(4), age=bytes(4)):
    entry = attribute(1, address) + attribute(7, signal) + attribute(10, age)
    return [FAMILY_FOUND, message(34, bytes(4) + attribute(47, entry)) + message(3, bytes(4))]


@pytest.mark.parametrize(
    "answers",
    [
        [message(2, bytes(20))],
        [message(16, bytes(4)) + message(2, bytes(20))],
        [FAMILY_FOUND, message(3, b"")],
        [FAMILY_FOUND, message(2, struct.pack("=i", -(2**31)))],
        scan_of(address=bytes(range(200))),
        scan_of(signal=bytes(3)),
        scan_of(age=b""),
    ],
)
def test_a_malformed_answer_is_a_fault_of_the_adapter(kernel, answers):
    waiting = iter(answers)
    kernel._answers = lambda request: [next(waiting)]
    with (
        pytest.raises(UserError, match=r"scans of wlan0: .*(malformed|4095)"),
        closing(DEVICE.connect(WifiSettings())) as scanner,
    ):
        scanner.read(10)
