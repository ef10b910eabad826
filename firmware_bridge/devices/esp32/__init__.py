"""ESP32 boards that run esp-csi or ESP32-CSI-Tool."""

from functools import partial

from firmware_bridge.device import Device
from firmware_bridge.devices import serial_port
from firmware_bridge.devices.esp32 import transport
from firmware_bridge.devices.esp32.records import FORMAT, MARKER
from firmware_bridge.devices.packets.decoder import PacketDecoder
from firmware_bridge.devices.packets.log import read_log
from firmware_bridge.devices.packets.warm_up import warm_up

DEVICE = Device(
    title=FORMAT.title,
    settings=transport.Esp32Settings,
    decoder=partial(PacketDecoder, FORMAT),
    read_log=partial(read_log, FORMAT),
    recognises=lambda head: MARKER in head,
    connect=transport.Esp32Transport,
    discover=transport.discover,
    warm_up=partial(warm_up, FORMAT, __name__),
    when_silent=(
        "No CSI_DATA lines: check that `baud` is the firmware's console rate, that the board runs esp-csi or "
        "ESP32-CSI-Tool, and that its transmitter is on and uses the same channel."
    ),
    access=lambda settings: serial_port.access(settings.port),
)
