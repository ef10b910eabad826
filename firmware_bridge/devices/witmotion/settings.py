from typing import Annotated

import msgspec

from firmware_bridge.device import Settings
from firmware_bridge.devices.witmotion.iron import Iron

DEFAULT_RATE_HZ = 100


class WitMotionSettings(Settings, kw_only=True, frozen=True):
    port: str = "/dev/ttyUSB0"
    baud: Annotated[int, msgspec.Meta(ge=1200, le=4_000_000)] | None = None  # tried first
    # What the sensor is set to, and what dates a log that has no clock. None: DEFAULT_RATE_HZ.
    rate_hz: Annotated[float, msgspec.Meta(ge=1, le=200)] | None = None
    ut_per_count: Annotated[float, msgspec.Meta(gt=0, le=10)] | None = None  # None: as the sensor says
    iron: Iron = Iron()

    @property
    def period_s(self) -> float:
        return 1 / (self.rate_hz or DEFAULT_RATE_HZ)
