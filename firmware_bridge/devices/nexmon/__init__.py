"""Broadcom chips, such as the Raspberry Pi's, with the Nexmon CSI firmware."""

from functools import partial

from firmware_bridge.device import Device
from firmware_bridge.devices.nexmon import pcap, transport
from firmware_bridge.devices.nexmon.records import FORMAT
from firmware_bridge.devices.packets.decoder import PacketDecoder
from firmware_bridge.devices.packets.warm_up import warm_up

DEVICE = Device(
    title=FORMAT.title,
    settings=transport.NexmonSettings,
    decoder=partial(PacketDecoder, FORMAT),
    read_log=pcap.read_log,
    recognises=pcap.recognises,
    connect=transport.connect,
    discover=transport.discover,
    warm_up=partial(warm_up, FORMAT, __name__),
    when_silent=(
        "No CSI: configure the extractor with makecsiparams and nexutil after every boot, for a channel with "
        "OFDM traffic, and bring a monitor interface up."
    ),
    access=transport.access,
)
