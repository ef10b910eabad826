"""Reads a board over its USB serial port."""

import time
from typing import Annotated, Any

import msgspec
import numpy as np

from firmware_bridge.device import Chunk
from firmware_bridge.devices.esp32.records import index
from firmware_bridge.devices.packets.links import LinkSettings
from firmware_bridge.devices.packets.table import BROKEN, FAULT, FAULTS, copy_records
from firmware_bridge.devices.serial_port import USB_BRIDGES, SerialTransport, usb_ports
from firmware_bridge.errors import UserError

ESPRESSIF = 0x303A  # the USB vendor of the chip's own port


class Esp32Settings(LinkSettings, kw_only=True, frozen=True):
    port: str = ""  # by default, the only board attached
    baud: Annotated[int, msgspec.Meta(ge=9600, le=12_000_000)] = 921_600


class Esp32Transport(SerialTransport):
    """Passes on whole records alone: boot messages name networks, which a take must not keep."""

    def __init__(self, settings: Esp32Settings) -> None:
        super().__init__(settings.port or _only_port(), settings.baud)
        self._tail = b""

    def read(self, timeout_s: float) -> Chunk | None:
        deadline = time.monotonic() + timeout_s
        while chunk := super().read(deadline - time.monotonic()):
            data = self._tail + chunk.data
            buffer = np.frombuffer(data, np.uint8)
            table, used = index(buffer)
            self._tail = data[used:]
            whole = table[table[:, FAULT] != BROKEN]
            if len(whole) < len(table):
                self.dropped[FAULTS[BROKEN]] += len(table) - len(whole)
            if len(whole):
                return Chunk(chunk.t, copy_records(buffer, whole)[0].tobytes())
            if chunk.t >= deadline:
                break
        return None


def discover() -> list[dict[str, Any]]:
    """Other devices use the same USB bridges, so only Espressif's own ports are sure to be boards."""
    return [{"port": port} for port in usb_ports({ESPRESSIF})]


def _only_port() -> str:
    ports = usb_ports({ESPRESSIF}) or usb_ports(USB_BRIDGES)
    if len(ports) != 1:
        found = f"There are several: {', '.join(ports)}" if ports else "None was found: plug it in"
        raise UserError(f"Which serial port is the ESP32? {found}, and set `port`.")
    return ports[0]
