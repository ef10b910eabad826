"""The real bleak, on a private bus with a stand-in for BlueZ."""
# ruff: noqa: F811

import os
import subprocess
import sys
import time
from contextlib import closing

import pytest
from jeepney import DBusAddress, HeaderFields, new_error, new_method_return, new_signal

from firmware_bridge.devices import beacons, wifi
from firmware_bridge.devices.beacons import DEVICE
from firmware_bridge.devices.beacons.settings import BeaconSettings
from firmware_bridge.devices.wifi.table import address_number
from firmware_bridge.errors import UserError
from firmware_bridge.readings import Rssi
from tests.support.broker import write_config
from tests.support.command import wayfix
from tests.support.dbus import bus, bus_address, serving  # noqa: F401

ADAPTER = "/org/bluez/hci0"
EDDYSTONE = "0000feaa-0000-1000-8000-00805f9b34fb"


def made_by(maker, data):
    return {"ManufacturerData": ("a{qv}", {maker: ("ay", data)})}


BEACONS = {
    "C1:00:00:00:00:01": made_by(0x004C, b"\x02\x15" + bytes(21)),
    "C1:00:00:00:00:02": {"ServiceData": ("a{sv}", {EDDYSTONE: ("ay", bytes(18))})},
    "C1:00:00:00:00:03": made_by(0x0118, b"\xbe\xac" + bytes(22)),
}
PHONE, LAMP = "5A:00:00:00:00:04", "00:17:88:00:00:05"
OTHERS = {PHONE: made_by(0x004C, b"\x10\x05hello"), LAMP: {"AddressType": ("s", "public")}}


class FakeBlueZ:
    def __init__(self):
        self.in_range, self.powered, self.refusal = BEACONS | OTHERS, True, None
        self.filters, self.is_discovering, self._known = [], False, set()

    def answer(self, call):
        member = call.header.fields[HeaderFields.member]
        if member == "GetManagedObjects":
            self._known.clear()
            adapter = {"Powered": ("b", self.powered), "Roles": ("as", ["central"])}
            return new_method_return(call, "a{oa{sa{sv}}}", ({ADAPTER: {"org.bluez.Adapter1": adapter}},))
        if self.refusal:
            return new_error(call, self.refusal, "s", ("no",))
        if member == "SetDiscoveryFilter":
            self.filters.append(call.body[0])
        else:
            self.is_discovering = member == "StartDiscovery"
        return new_method_return(call)

    def signals(self):
        for address, fields in self.in_range.items() if self.is_discovering else ():
            path = f"{ADAPTER}/dev_{address.replace(':', '_')}"
            heard = {"RSSI": ("n", -60 - int(address[-2:]))} | fields
            if address in self._known:
                device = DBusAddress(path, interface="org.freedesktop.DBus.Properties")
                yield new_signal(device, "PropertiesChanged", "sa{sv}as", ("org.bluez.Device1", heard, []))
                continue
            self._known.add(address)
            names = {"Address": address, "AddressType": "random", "Alias": "Ann's"}
            whole = {key: ("s", text) for key, text in names.items()} | {"Adapter": ("o", ADAPTER)} | heard
            root = DBusAddress("/", interface="org.freedesktop.DBus.ObjectManager")
            yield new_signal(root, "InterfacesAdded", "oa{sa{sv}}", (path, {"org.bluez.Device1": whole}))


@pytest.fixture
def bluez(bus):
    with serving(bus, "org.bluez", FakeBlueZ()) as fake:
        yield fake


def listen(**keys):
    settings = BeaconSettings(**keys)
    with closing(DEVICE.connect(settings)) as listener:
        chunks = [listener.read(10) for _ in range(5)]
    assert not any(b"Ann" in chunk.data for chunk in chunks)
    return Rssi.join([reading for chunk in chunks for reading in DEVICE.decoder(settings).decode(chunk)])


def test_beacons_are_heard_again_and_again_and_passers_by_never(bluez):
    began, rssi = time.monotonic(), listen()
    assert dict(zip(rssi.address.tolist(), rssi.dbm, strict=True)) == {
        address_number(address): -61 - n for n, address in enumerate(BEACONS)
    }
    assert len(rssi) > 2 * len(BEACONS) and began < rssi.t[0] < rssi.t[-1] < time.monotonic()
    assert bluez.filters[0] == {"Transport": ("s", "le"), "DuplicateData": ("b", True), "RSSI": ("n", -120)}
    assert not bluez.is_discovering


def test_any_device_adds_those_that_keep_their_address(bluez):
    assert set(listen(any_device=True, adapter="hci0").address) == set(map(address_number, [*BEACONS, LAMP]))


def test_beacons_and_wifi_are_separate_sources(tmp_path):
    (tmp_path / "rssi.csv").write_text("t,address,dbm\n0,a,-60")
    sources = set()
    for device in (DEVICE, wifi.DEVICE):
        (chunk,) = device.read_log(device.settings(), tmp_path / "rssi.csv", None, {})
        sources.add(device.decoder(device.settings()).decode(chunk)[0].source)
    assert sources == {(Rssi, ""), (Rssi, "beacons")}


def test_faults_name_their_cure_and_leak_nothing(bluez):
    def refusal(**keys):
        with pytest.raises(UserError) as refused:
            DEVICE.connect(BeaconSettings(**keys))
        return str(refused.value)

    assert "'hci7' not found" in refusal(adapter="hci7")
    bluez.refusal = "org.freedesktop.DBus.Error.AccessDenied"
    assert "group bluetooth" in refusal()
    bluez.powered, descriptors = False, len(os.listdir("/proc/self/fd"))  # noqa: PTH208
    assert all("power on" in refusal() for _ in range(20))  # the agent tries again each second, for ever
    assert len(os.listdir("/proc/self/fd")) <= descriptors  # noqa: PTH208


def test_a_missing_bus_or_bluez_is_named(request):
    with pytest.raises(UserError, match="Cannot reach BlueZ"):
        DEVICE.connect(BeaconSettings())
    request.getfixturevalue("bus")
    with pytest.raises(UserError, match="BlueZ is not running"):
        DEVICE.connect(BeaconSettings())


def test_they_are_discovered_only_where_one_is_heard(bluez, tmp_path, monkeypatch):
    monkeypatch.setattr(beacons, "SYS_BLUETOOTH", tmp_path)
    assert DEVICE.discover() == [] and not bluez.filters
    (tmp_path / "hci0").mkdir()
    assert DEVICE.discover() == [{}]
    bluez.in_range = OTHERS
    monkeypatch.setattr(beacons, "DISCOVERY_S", 0.3)
    assert DEVICE.discover() == []


def test_doctor_and_a_survey_hear_them(bluez, broker, tmp_path):
    config = write_config(tmp_path, broker.port, None, '[[sensor]]\nkind = "beacons"', 'state_dir = "state"')
    assert "ok    beacons" in wayfix("doctor", "--config", config).stdout
    stand = ("survey", tmp_path / "lab", "stand", "--at", 1, 2, "--seconds", 1, "--config", config)
    assert "beacons" in wayfix(*stand).stdout


def test_bleak_is_imported_only_to_listen():
    check = "import sys, firmware_bridge.devices.beacons; sys.exit('bleak' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
