"""Receives the packets that the firmware broadcasts to its own host."""

import time
from pathlib import Path
from typing import Annotated, Any

import msgspec

from firmware_bridge.device import Chunk
from firmware_bridge.devices.nexmon.pcap import PORT
from firmware_bridge.devices.nexmon.records import MAGIC, MAX_PACKET_BYTES, PREFIX, split_last_frame
from firmware_bridge.devices.packets.links import LinkSettings
from firmware_bridge.devices.packets.table import CLOCK_PERIOD_US
from firmware_bridge.devices.udp import UdpTransport

QUIET_S = 0.003  # a frame's packets follow each other more closely than this
NOT_CSI = "not a Nexmon packet"
NEXUTIL = (Path("/usr/bin/nexutil"), Path("/usr/local/bin/nexutil"))


class NexmonSettings(LinkSettings, kw_only=True, frozen=True):
    host: str = "0.0.0.0"  # the firmware broadcasts, which a socket bound to one address does not hear
    port: Annotated[int, msgspec.Meta(ge=1, le=65535)] = PORT


class NexmonTransport(UdpTransport):
    """Never ends a chunk between the packets of one frame."""

    def __init__(self, settings: NexmonSettings) -> None:
        super().__init__(settings.host, settings.port, self._prefixed)
        self._last_frame = Chunk(0.0, b"")

    def read(self, timeout_s: float) -> Chunk | None:
        deadline = time.monotonic() + timeout_s
        while True:
            held = self._last_frame
            chunk = super().read(QUIET_S if held.data else deadline - time.monotonic())
            if chunk is None:
                self._last_frame = Chunk(0.0, b"")
                return held if held.data else None
            whole, last = split_last_frame(held.data + chunk.data)
            self._last_frame = Chunk(chunk.t, last)
            if whole:
                return Chunk(held.t if whole == held.data else chunk.t, whole)

    def _prefixed(self, datagram: bytes) -> bytes:
        if len(datagram) > MAX_PACKET_BYTES or int.from_bytes(datagram[:2]) != MAGIC:
            self.dropped[NOT_CSI] += 1
            return b""
        return PREFIX.pack(len(datagram), time.monotonic_ns() // 1000 % CLOCK_PERIOD_US) + datagram


def discover() -> list[dict[str, Any]]:
    """The patched firmware cannot be told from the stock one without root, but its tool can be found."""
    return [{}] if any(path.exists() for path in NEXUTIL) else []
