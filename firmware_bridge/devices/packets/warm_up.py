"""Readying a format's kernels, so that no packet waits for the compiler and is dated late."""

from importlib import import_module

import numpy as np

from firmware_bridge.device import Chunk
from firmware_bridge.devices.packets.decoder import PacketDecoder
from firmware_bridge.devices.packets.links import DEFAULT_ADDRESS, LinkSettings
from firmware_bridge.devices.packets.table import Format

STRAY_ADDRESS = "02:00:00:00:00:01"


def warm_up(form: Format, package: str) -> None:
    """Pass packets from the `encode` module of the device's package through the live path."""
    encoder = import_module(f"{package}.encode")
    h = np.full((len(encoder.subcarrier_hz()), 1, 1), 1e-3 + 0j)
    packet, stray = (encoder.encode(h, 0, 0, address) for address in (DEFAULT_ADDRESS, STRAY_ADDRESS))
    for data in (packet, packet + stray):  # a second transmitter makes the decoder sort
        PacketDecoder(form, LinkSettings()).decode(Chunk(0.0, data))
    buffer = np.frombuffer(packet, np.uint8)
    form.keep(buffer, form.index(buffer)[0])
