import math
from typing import Annotated

import msgspec

from firmware_bridge.device import Settings
from firmware_bridge.readings import AT_ORIGIN, Mount

YAW_BY_NAME = {"front": 0.0, "left": math.pi / 2, "back": math.pi, "right": -math.pi / 2}


class ViewSettings(Settings, kw_only=True, frozen=True):
    def __post_init__(self) -> None:
        # By identity, so that a mount given as all zeros is kept.
        if self.mount is AT_ORIGIN and self.name.lower() in YAW_BY_NAME:
            msgspec.structs.force_setattr(self, "mount", Mount(yaw=YAW_BY_NAME[self.name.lower()]))


class CameraSettings(ViewSettings, kw_only=True, frozen=True):
    path: str | None = None  # None: the only camera attached
    rate_hz: Annotated[float, msgspec.Meta(ge=0.5, le=15)] = 2.0
