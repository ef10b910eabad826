from typing import Annotated

import msgspec

from firmware_bridge.device import Settings

DEFAULT_NAME = "beacons"  # of the readings, so that they are never taken for Wi-Fi's


class BeaconSettings(Settings, kw_only=True, frozen=True):
    adapter: Annotated[str, msgspec.Meta(pattern=r"^hci[0-9]+\Z")] | None = None  # None: the first that is on
    any_device: bool = False  # also what is no beacon but keeps its address, such as a lamp
