"""Listening for beacons through bleak, which asks BlueZ over the system bus."""

import asyncio
import time
from collections import Counter
from contextlib import suppress

from bleak import AdvertisementData, BleakScanner, BLEDevice
from bleak.args.bluez import BlueZScannerArgs
from bleak.exc import (
    BleakBluetoothNotAvailableError,
    BleakBluetoothNotAvailableReason,
    BleakDBusError,
    BleakError,
)
from dbus_fast.errors import DBusFastError

from firmware_bridge.device import Chunk
from firmware_bridge.devices.beacons.advertisements import is_beacon, keeps_its_address
from firmware_bridge.devices.beacons.settings import BeaconSettings
from firmware_bridge.devices.wifi.table import address_number
from firmware_bridge.errors import UserError
from firmware_bridge.logs.tables import WEAKEST_DBM, table_chunk
from firmware_bridge.origin import Origin

# A beacon counts once in this time, since BlueZ may announce each field of one advertisement apart.
GATHER_S = 0.1
ANSWER_S = 5.0
NO_STRENGTH = -127  # as bleak reports a device that BlueZ only remembers
FAULTS = (BleakError, DBusFastError, OSError, EOFError)

SWITCH_ON = "Bluetooth is off. Run `rfkill unblock bluetooth` and `bluetoothctl power on`."
FORBIDDEN = "BlueZ does not let this user scan. Add the user to the group bluetooth."
NOT_RUNNING = "BlueZ is not running. Install bluez, and run `systemctl enable --now bluetooth`."
CURES: dict[object, str] = {
    BleakBluetoothNotAvailableReason.NO_BLUETOOTH: "This machine has no Bluetooth adapter. Plug one in.",
    BleakBluetoothNotAvailableReason.NO_BLE_CENTRAL_ROLE: "The adapter lacks Low Energy. Use another.",
    BleakBluetoothNotAvailableReason.POWERED_OFF: SWITCH_ON,
    BleakBluetoothNotAvailableReason.DENIED_BY_SYSTEM: FORBIDDEN,
    "org.bluez.Error.NotReady": SWITCH_ON,
    "org.freedesktop.DBus.Error.AccessDenied": FORBIDDEN,
    "org.freedesktop.DBus.Error.ServiceUnknown": NOT_RUNNING,
    "org.freedesktop.systemd1.NoSuchUnit": NOT_RUNNING,
}


class Listener:
    """Its event loop runs inside `read`, so it needs no thread of its own."""

    def __init__(self, settings: BeaconSettings) -> None:
        self.dropped: Counter[str] = Counter()
        self.origin = Origin(f"the Bluetooth adapter {settings.adapter or 'that is on'}")
        self._any_device = settings.any_device
        self._heard: dict[int, tuple[float, int]] = {}  # address -> time and dBm
        # Otherwise BlueZ is silent about a beacon for as long as its strength stays the same. Without a
        # limit on the strength, however low, it may also hide every change of less than 8 dB.
        bluez: BlueZScannerArgs = {"filters": {"DuplicateData": True, "RSSI": int(WEAKEST_DBM)}}
        if settings.adapter:
            bluez["adapter"] = settings.adapter
        self._scanner = BleakScanner(self._hear, bluez=bluez)
        self._runner = asyncio.Runner()
        try:
            self._runner.run(asyncio.wait_for(self._scanner.start(), ANSWER_S))
        except FAULTS as error:
            self._runner.close()
            raise UserError(_explained(error)) from None

    def read(self, timeout_s: float) -> Chunk | None:
        deadline = time.monotonic() + timeout_s
        while True:
            self._runner.run(asyncio.sleep(min(GATHER_S, deadline - time.monotonic())))
            if self._heard:
                heard, self._heard = self._heard, {}
                t, dbm, address = zip(*sorted((*row, key) for key, row in heard.items()), strict=True)
                return table_chunk(t=t, address=address, dbm=dbm)
            if time.monotonic() >= deadline:
                return None

    def close(self) -> None:
        with self._runner, suppress(*FAULTS):  # the adapter or the bus may be gone
            self._runner.run(asyncio.wait_for(self._scanner.stop(), ANSWER_S))

    def _hear(self, device: BLEDevice, advertisement: AdvertisementData) -> None:
        is_wanted = is_beacon(advertisement) or (self._any_device and keeps_its_address(advertisement))
        if is_wanted and advertisement.rssi != NO_STRENGTH:
            self._heard[address_number(device.address)] = time.monotonic(), advertisement.rssi


def _explained(error: Exception) -> str:
    match error:
        case BleakBluetoothNotAvailableError(reason=cause) | BleakDBusError(dbus_error=cause) if (
            cause in CURES
        ):
            return CURES[cause]
        case BleakError():
            return f"Cannot scan for beacons: {error}. `bluetoothctl list` shows the adapters."
    why = str(error) or "no answer"
    return f"Cannot reach BlueZ on the system bus ({why}). Check `systemctl status bluetooth`."
