from typing import Annotated

import msgspec

from firmware_bridge.device import Access
from firmware_bridge.devices.packets.links import LinkSettings


class Relay(msgspec.Struct, kw_only=True, frozen=True, forbid_unknown_fields=True):
    key_file: str
    host: str = "0.0.0.0"  # nothing is believed without the key
    port: Annotated[int, msgspec.Meta(ge=1, le=65535)] = 5610

    @property
    def credential(self) -> str:
        return f"relay-key-{self.port}"

    @property
    def access(self) -> Access:
        return Access(credentials=((self.credential, self.key_file),))


# A take stores these. With the defaults left out, a version that lacks one of the keys still opens it.
class RelayableSettings(LinkSettings, kw_only=True, frozen=True, omit_defaults=True):
    relay: Relay | None = None  # None: the radio is in this machine
