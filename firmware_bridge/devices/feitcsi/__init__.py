"""The Intel AX200 and AX210, through FeitCSI."""

from functools import partial

from firmware_bridge.device import Device
from firmware_bridge.devices.feitcsi import transport
from firmware_bridge.devices.feitcsi.records import FORMAT, recognises
from firmware_bridge.devices.packets.decoder import PacketDecoder
from firmware_bridge.devices.packets.log import read_log
from firmware_bridge.devices.packets.warm_up import warm_up

DEVICE = Device(
    title=FORMAT.title,
    settings=transport.FeitCsiSettings,
    decoder=partial(PacketDecoder, FORMAT),
    read_log=partial(read_log, FORMAT),
    recognises=recognises,
    connect=transport.FeitCsiTransport,
    discover=transport.discover,
    warm_up=partial(warm_up, FORMAT, __name__),
    when_silent=(
        "No CSI: `feitcsi --udp-socket` must run as root with its own iwlwifi driver, and `frequency_mhz`, "
        "`bandwidth_mhz` and `format` must be those of a transmitter that is sending."
    ),
)
