"""Tells transmitters apart. No message here names an address that the user did not write."""

import re
from collections import Counter

import msgspec

from firmware_bridge.device import Settings
from firmware_bridge.devices.packets.table import UNKNOWN
from firmware_bridge.errors import UserError

ADDRESS_PATTERN = re.compile(r"[0-9a-f]{2}([:-][0-9a-f]{2}){5}", re.IGNORECASE)
DEFAULT_ADDRESS = "00:16:ea:12:34:56"  # what the CSI tools send from, and the encoders too
MAX_TRANSMITTERS = 256  # counted at a time
UNLISTED = "transmitter not in `links`"
UNADDRESSED = "no transmitter address to match with `links`"
SECOND_TRANSMITTER = "another transmitter, and no `links` to tell them apart"


class LinkSettings(Settings, kw_only=True, frozen=True):
    links: dict[str, str] = msgspec.field(default_factory=dict)  # transmitter's address -> link's name

    def __post_init__(self) -> None:
        for address in self.links:
            address_bytes(address)
        if len(set(self.links.values())) < len(self.links):
            raise UserError("Two transmitters in `links` have one name. Give each its own.")


def address_bytes(address: str) -> bytes:
    if not ADDRESS_PATTERN.fullmatch(address):
        raise UserError(f"{address!r} is not a transmitter's address. Write it like 00:16:ea:12:34:56.")
    return bytes.fromhex(re.sub("[:-]", "", address))


class Links:
    """Names the link of each transmitter. With no `links` there is one, and it is the busiest transmitter."""

    def __init__(self, settings: LinkSettings) -> None:
        links = settings.links
        if not links and ADDRESS_PATTERN.fullmatch(settings.name):  # how a manifest picks a transmitter
            links = {settings.name: settings.name}
        self.listed = {int.from_bytes(address_bytes(address)): name for address, name in links.items()}
        self._only_name = settings.name
        self._heard: Counter[int] = Counter()
        self._busiest = UNKNOWN

    def hear(self, address: int, records: int) -> str | None:
        """Count the records, and return `name(address)`."""
        if self.listed or address == UNKNOWN:
            return self.name(address)
        self._heard[address] += records
        if address == self._busiest:
            return self._only_name
        if len(self._heard) > MAX_TRANSMITTERS:
            self._heard = Counter(dict(self._heard.most_common(MAX_TRANSMITTERS // 2)))
        # Twice as busy, so that transmitters with equal rates do not take turns.
        if self._heard[address] > 2 * self._heard[self._busiest]:
            self._busiest = address
        return self.name(address)

    def name(self, address: int) -> str | None:
        """None if this transmitter's records are to be dropped."""
        if self.listed:
            return self.listed.get(address)
        return self._only_name if address in (self._busiest, UNKNOWN) else None

    def why_dropped(self, address: int) -> str:
        if not self.listed:
            return SECOND_TRANSMITTER
        return UNADDRESSED if address == UNKNOWN else UNLISTED
