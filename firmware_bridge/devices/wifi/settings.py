from typing import Annotated

import msgspec

from firmware_bridge.device import Settings

MIN_SCAN_INTERVAL_S = 10
MAX_SCAN_INTERVAL_S = 120
SCAN_ACTION = "org.freedesktop.NetworkManager.wifi.scan"  # as polkit names it


class WifiSettings(Settings, kw_only=True, frozen=True):
    interface: str | None = None  # None: the first
    # A scan takes the radio off its channel, on and off, for a few seconds.
    scan_interval_s: Annotated[float, msgspec.Meta(ge=MIN_SCAN_INTERVAL_S, le=MAX_SCAN_INTERVAL_S)] = 30.0
