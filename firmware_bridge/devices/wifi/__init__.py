"""Wi-Fi signal strength: `wifi` is the machine's own adapter, and `rssi` a table."""

from firmware_bridge.device import Access, Device, Settings, Transport
from firmware_bridge.devices.wifi.interfaces import wireless_interfaces
from firmware_bridge.devices.wifi.settings import MAX_SCAN_INTERVAL_S, SCAN_ACTION, WifiSettings
from firmware_bridge.devices.wifi.table import MAX_SCAN_STEP_S, SERIES, decoder, read_log


def _connect(settings: WifiSettings) -> Transport:
    from firmware_bridge.devices.wifi.live import Scanner

    return Scanner(settings)


DEVICE = Device(
    title="Wi-Fi signal strengths",
    settings=WifiSettings,
    decoder=decoder,
    read_log=read_log,
    connect=_connect,
    discover=lambda: [{"interface": name} for name in wireless_interfaces()[:1]],
    when_silent="No scan has found an access point. Switch Wi-Fi on (`nmcli radio wifi on`).",
    min_rate_hz=1 / (MAX_SCAN_INTERVAL_S + 30),  # one access point, and a scan that starts late
    access=lambda settings: Access(address_families=("AF_NETLINK",), polkit_actions=(SCAN_ACTION,)),
    encoding="json",
)

RSSI_TABLE = Device(
    title="a table of signal strengths",
    settings=Settings,
    decoder=decoder,
    read_log=read_log,
    recognises=SERIES.recognises,
    when_silent="The table has ended.",
    min_rate_hz=1 / MAX_SCAN_STEP_S,
    encoding="json",
)
