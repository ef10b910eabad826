"""Signal strengths of Bluetooth Low Energy beacons, from the machine's own adapter."""

import grp
from contextlib import closing
from pathlib import Path
from typing import Any

import msgspec

from firmware_bridge.device import Access, Decoder, Device, Transport
from firmware_bridge.devices.beacons.settings import DEFAULT_NAME, BeaconSettings
from firmware_bridge.devices.wifi import table

SYS_BLUETOOTH = Path("/sys/class/bluetooth")
DISCOVERY_S = 3.0
GROUP = "bluetooth"


def _connect(settings: BeaconSettings) -> Transport:
    from firmware_bridge.devices.beacons.live import Listener

    return Listener(settings)


def _decoder(settings: BeaconSettings) -> Decoder:
    return table.decoder(msgspec.structs.replace(settings, name=settings.name or DEFAULT_NAME))


def _discover() -> list[dict[str, Any]]:
    """Most machines have an adapter and few sites have beacons, so one must be heard."""
    if not any(SYS_BLUETOOTH.glob("hci*")):
        return []
    with closing(_connect(BeaconSettings())) as listener:
        return [{}] if listener.read(DISCOVERY_S) else []


def _access(settings: BeaconSettings) -> Access:
    """Where the group exists, D-Bus's rules for BlueZ may ask for it. Elsewhere it would stop the service."""
    try:
        return Access(groups=(grp.getgrnam(GROUP).gr_name,))
    except KeyError:
        return Access()


DEVICE = Device(
    title="signal strengths of Bluetooth beacons",
    settings=BeaconSettings,
    decoder=_decoder,
    read_log=table.read_log,
    connect=_connect,
    discover=_discover,
    when_silent=(
        "No iBeacon, Eddystone or AltBeacon is in range. Check with `bluetoothctl scan le`; "
        "for transmitters of another make, set any_device = true."
    ),
    min_rate_hz=0.1,
    access=_access,
    encoding="json",
)
