"""The Intel 5300 with the Linux 802.11n CSI Tool."""

from functools import partial

from firmware_bridge.device import Device
from firmware_bridge.devices.intel5300 import netlink
from firmware_bridge.devices.intel5300.records import FORMAT, recognises
from firmware_bridge.devices.packets.decoder import PacketDecoder
from firmware_bridge.devices.packets.log import read_log
from firmware_bridge.devices.packets.warm_up import warm_up

DEVICE = Device(
    title=FORMAT.title,
    settings=netlink.Intel5300Settings,
    decoder=partial(PacketDecoder, FORMAT),
    read_log=partial(read_log, FORMAT),
    recognises=recognises,
    connect=netlink.connect,
    discover=netlink.discover,
    warm_up=partial(warm_up, FORMAT, __name__),
    when_silent=(
        "No CSI: the card measures only frames at 802.11n (HT) rates on an unencrypted network. Load the "
        "CSI Tool's firmware and `modprobe iwlwifi connector_log=0x1` (0x5 with `links`), and ping the "
        "access point (`ping`, or a relay's --ping)."
    ),
    access=netlink.access,
)
