"""Finished CSI from any source: `.npz` files, or frames over UDP."""

from typing import Annotated

from msgspec import Meta

from firmware_bridge.csi_frames import BadFrame, FrameDecoder, encode, split
from firmware_bridge.device import Device, Settings
from firmware_bridge.devices.csi_frames import npz
from firmware_bridge.devices.udp import UdpTransport

__all__ = ["DEVICE", "FrameDecoder", "encode"]


class CsiSettings(Settings, frozen=True):
    host: str = "127.0.0.1"  # frames carry no proof of their sender, so other machines are let in by choice
    port: Annotated[int, Meta(ge=0, le=65_535)] = 5600


class FrameListener(UdpTransport):
    """Checks each datagram by itself, so that one cut short cannot swallow the next."""

    def __init__(self, settings: CsiSettings) -> None:
        super().__init__(settings.host, settings.port, self._whole_frames)

    def _whole_frames(self, datagram: bytes) -> bytes:
        try:
            list(split(datagram))
        except BadFrame as reason:
            self.dropped[str(reason)] += 1
            return b""
        return datagram


DEVICE = Device(
    title="CSI in a NumPy .npz file",
    settings=CsiSettings,
    decoder=FrameDecoder,
    read_log=npz.read_log,
    recognises=npz.recognises,
    connect=FrameListener,
    when_silent=(
        "Check the sender's address and port, and the firewall; "
        "a sender on another machine needs `host` set to an address of this one."
    ),
)
