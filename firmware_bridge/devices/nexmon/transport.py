"""Receives the packets that the firmware broadcasts to its own host, which may be a relay's."""

import time
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from firmware_bridge.device import MAX_CHUNK_SPAN_S, Access, Chunk, Transport
from firmware_bridge.devices.nexmon.pcap import PORT
from firmware_bridge.devices.nexmon.records import MAGIC, MAX_FRAME_SPAN_US, MAX_PACKET_BYTES, PREFIX, index
from firmware_bridge.devices.packets.table import CLOCK, CLOCK_PERIOD_US, START
from firmware_bridge.devices.relay.settings import Relay, RelayableSettings
from firmware_bridge.devices.relay.transport import RelayTransport
from firmware_bridge.devices.udp import MAX_DATAGRAM_BYTES, UdpTransport
from firmware_bridge.errors import UserError

FIRMWARE, BROADCAST = "10.10.10.10", "255.255.255.255"  # whence and whither it sends
# With this address, the interface has a route to the firmware, without which rp_filter drops its packets.
NEIGHBOUR = "10.10.10.11/31"
DEFAULT_INTERFACE = "wlan0"
QUIET_S = 0.003  # a frame's packets follow each other more closely than this, unless they cross a network
NOT_CSI = "not a Nexmon packet"
NOT_FIRMWARE = "not from the firmware"
NEXUTIL = (Path("/usr/bin/nexutil"), Path("/usr/local/bin/nexutil"))


class NexmonSettings(RelayableSettings, kw_only=True, frozen=True):
    interface: Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9_.-]{1,15}\Z")] | None = None
    host: str | None = None  # take packets from whoever sends to this address, in place of the firmware
    port: Annotated[int, msgspec.Meta(ge=1, le=65535)] = PORT

    def __post_init__(self) -> None:
        super().__post_init__()
        given = [key for key in ("interface", "host", "relay") if getattr(self, key)]
        if len(given) > 1:
            raise UserError(
                f"Both `{given[0]}` and `{given[1]}` say where Nexmon's packets come from. Keep one."
            )


class OpenPort(UdpTransport):
    def __init__(self, host: str, port: int, interface: str | None = None) -> None:
        super().__init__(host, port, self._dated, interface)

    def _dated(self, packet: bytes) -> bytes:
        return _prefixed(packet, time.monotonic_ns() // 1000, self.dropped)


class LocalFirmware(OpenPort):
    """Hears only broadcasts on one interface, which no router passes on, from the firmware's address."""

    def __init__(self, interface: str, port: int) -> None:
        super().__init__(BROADCAST, port, interface)
        self.origin.advice = (
            f"Run `sudo ip address replace {NEIGHBOUR} dev {interface}`, and let the firewall pass that port."
        )

    def _receive(self) -> bytes:
        packet, (sender, _) = self.socket.recvfrom(MAX_DATAGRAM_BYTES)
        if sender != FIRMWARE:
            self.dropped[NOT_FIRMWARE] += 1
            return b""
        return self._dated(packet)


class RelayedFirmware(RelayTransport):
    def __init__(self, relay: Relay) -> None:
        super().__init__(relay, "nexmon", lambda packet, us, _: _prefixed(packet, us, self.dropped))


class WholeFrames:
    """Never ends a chunk between the packets of one frame."""

    def __init__(self, packets: UdpTransport, quiet_s: float) -> None:
        self._packets, self._quiet_s = packets, quiet_s
        self.dropped, self.origin, self.port = packets.dropped, packets.origin, packets.port
        self._last_frame = Chunk(0.0, b"")

    def read(self, timeout_s: float) -> Chunk | None:
        deadline = time.monotonic() + timeout_s
        while True:
            held = self._last_frame
            chunk = self._packets.read(self._quiet_s if held.data else deadline - time.monotonic())
            if chunk is None:
                self._last_frame = Chunk(held.t, b"")
                return held if held.data else None
            data = held.data + chunk.data
            frames, _ = index(np.frombuffer(data, np.uint8))
            cut = frames[-1, START]
            self._last_frame = Chunk(chunk.t, data[cut:])
            if cut == len(held.data) > 0:
                return held
            if cut:
                earlier_s = int(frames[-1, CLOCK] - frames[-2, CLOCK]) % CLOCK_PERIOD_US / 1e6
                return Chunk(max(chunk.t - min(earlier_s, MAX_CHUNK_SPAN_S), held.t), data[:cut])

    def close(self) -> None:
        self._packets.close()


def _prefixed(packet: bytes, clock_us: int, dropped: Counter[str]) -> bytes:
    if len(packet) > MAX_PACKET_BYTES or int.from_bytes(packet[:2]) != MAGIC:
        dropped[NOT_CSI] += 1
        return b""
    return PREFIX.pack(len(packet), clock_us % CLOCK_PERIOD_US) + packet


def connect(settings: NexmonSettings) -> Transport:
    if settings.relay:
        return WholeFrames(RelayedFirmware(settings.relay), MAX_FRAME_SPAN_US / 1e6)
    if settings.host:
        return WholeFrames(OpenPort(settings.host, settings.port), QUIET_S)
    return WholeFrames(LocalFirmware(settings.interface or DEFAULT_INTERFACE, settings.port), QUIET_S)


def access(settings: NexmonSettings) -> Access:
    return settings.relay.access if settings.relay else Access()


def discover() -> list[dict[str, Any]]:
    """The patched firmware cannot be told from the stock one without root, but its tool can be found."""
    return [{}] if any(path.exists() for path in NEXUTIL) else []
