"""Which advertisements mark a place. Those of passers-by do not, and are never kept."""

from bleak import AdvertisementData

APPLE, IBEACON = 0x004C, b"\x02\x15"
ALTBEACON = b"\xbe\xac"  # under any maker's number
EDDYSTONE = "0000feaa-0000-1000-8000-00805f9b34fb"
STATIC = 0b11  # the top bits of a random address that is kept for as long as the power is on


def is_beacon(advertisement: AdvertisementData) -> bool:
    by_maker = advertisement.manufacturer_data
    return (
        by_maker.get(APPLE, b"").startswith(IBEACON)
        or EDDYSTONE in advertisement.service_data
        or any(data.startswith(ALTBEACON) for data in by_maker.values())
    )


def keeps_its_address(advertisement: AdvertisementData) -> bool:
    """A phone draws a new one every few minutes."""
    _, properties = advertisement.platform_data
    return properties.get("AddressType") == "public" or int(properties["Address"][:2], 16) >> 6 == STATIC
