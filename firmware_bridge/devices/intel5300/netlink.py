"""Receives the driver's records from the kernel's connector, of this machine or of a relay's."""

import contextlib
import re
import socket
import struct
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import msgspec

from firmware_bridge.device import Access, Chunk, Transport
from firmware_bridge.devices.intel5300.ping import Pinger
from firmware_bridge.devices.intel5300.records import (
    CODE,
    COUNT,
    CSI_CODE,
    FRAME_CODE,
    FRAME_END,
    PAYLOAD,
    TRANSMITTER,
)
from firmware_bridge.devices.relay.settings import Relay, RelayableSettings
from firmware_bridge.devices.relay.transport import RelayTransport
from firmware_bridge.devices.udp import OVERFLOW, RECEIVE_BUFFER_BYTES, DatagramTransport
from firmware_bridge.errors import UserError

NETLINK_CONNECTOR, SOL_NETLINK, NETLINK_ADD_MEMBERSHIP, SO_RCVBUFFORCE = 11, 270, 1, 33
CONNECTORS = Path("/proc/net/connector")
DEFAULT_GROUP = 26
HEADERS = struct.Struct("=32xH2x")  # nlmsghdr and cn_msg, of which only the data's length matters
BLANK_FRAME = bytes([0, FRAME_END - CODE, FRAME_CODE]).ljust(TRANSMITTER, b"\0")
COUNT_PERIOD = 1 << 16
LOST = "lost before it was read"
PING_NOT_SENT = "ping not sent"
BAD_DATAGRAM = "broken netlink message"


class Intel5300Settings(RelayableSettings, kw_only=True, frozen=True):
    ping: str | None = None  # the card measures only what it receives, so ask this IPv4 address for replies
    ping_hz: Annotated[float, msgspec.Meta(ge=1, le=1000)] = 100.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.ping and self.relay:
            raise UserError("The card's own machine must ping. Remove `ping`, and give the relay --ping.")


class Messages:
    """Makes a log's records of the driver's messages, and counts the gaps in the card's own numbering."""

    def __init__(self, dropped: Counter[str]) -> None:
        self._dropped = dropped
        self._frame_record = b""
        self._count: int | None = None

    def record(self, message: bytes) -> bytes:
        record = len(message).to_bytes(2) + message
        if not message or (record[CODE] == CSI_CODE and len(record) < PAYLOAD):
            self._dropped[BAD_DATAGRAM] += 1
            self.forget_frame()
        elif record[CODE] == FRAME_CODE:
            addressed = len(record) >= FRAME_END
            self._frame_record = BLANK_FRAME + record[TRANSMITTER:FRAME_END] if addressed else b""
        elif record[CODE] == CSI_CODE:
            self._count_losses(int.from_bytes(record[COUNT : COUNT + 2], "little"))
            frame, self._frame_record = self._frame_record, b""
            return frame + record
        return b""

    def forget_frame(self) -> None:
        """After a loss, the next measurement may be of another frame."""
        self._frame_record = b""

    def _count_losses(self, count: int) -> None:
        if self._count is not None:
            missing = (count - self._count - 1) % COUNT_PERIOD
            if 0 < missing < COUNT_PERIOD // 2:  # more is a restart of the firmware
                self._dropped[LOST] += missing
        self._count = count


class NetlinkTransport(DatagramTransport):
    can_wait = True

    def __init__(self, sock: socket.socket, pinger: Pinger | None = None) -> None:
        super().__init__(sock, self._record)
        self._pinger = pinger
        self._messages = Messages(self.dropped)

    def read(self, timeout_s: float) -> Chunk | None:
        if self._pinger and self._pinger.failures:
            self.dropped[PING_NOT_SENT] = self._pinger.failures
        overflows, chunk = self.dropped[OVERFLOW], super().read(timeout_s)
        if self.dropped[OVERFLOW] > overflows:
            self._messages.forget_frame()  # the queue ended at the overflow, which took its record
        return chunk

    def close(self) -> None:
        if self._pinger:
            self._pinger.close()
        super().close()

    def _record(self, datagram: bytes) -> bytes:
        length = HEADERS.unpack_from(datagram)[0] if len(datagram) > HEADERS.size else 0
        message = datagram[HEADERS.size : HEADERS.size + length]
        return self._messages.record(message if len(message) == length else b"")


class RelayedCard(RelayTransport):
    can_wait = True

    def __init__(self, relay: Relay) -> None:
        super().__init__(relay, "intel5300", self._record)
        self._messages = Messages(self.dropped)

    def _record(self, message: bytes, relay_us: int, follows_gap: bool) -> bytes:
        if follows_gap:  # it has been counted, so the card's numbering starts afresh
            self._messages = Messages(self.dropped)
        return self._messages.record(message)


def connect(settings: Intel5300Settings) -> Transport:
    if settings.relay:
        return RelayedCard(settings.relay)
    sock = _join(_driver_group() or DEFAULT_GROUP)
    try:
        transport = NetlinkTransport(sock, Pinger(settings.ping, settings.ping_hz) if settings.ping else None)
    except UserError:
        sock.close()
        raise
    with contextlib.suppress(PermissionError):  # in a user namespace, net.core.rmem_max stays the limit
        sock.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, RECEIVE_BUFFER_BYTES)
    return transport


def discover() -> list[dict[str, Any]]:
    return [{}] if _driver_group() else []


def access(settings: Intel5300Settings) -> Access:
    if settings.relay:
        return settings.relay.access
    capabilities = ("CAP_NET_ADMIN", "CAP_NET_RAW") if settings.ping else ("CAP_NET_ADMIN",)
    return Access(capabilities=capabilities, address_families=("AF_NETLINK",))


def _driver_group() -> int | None:
    listed = re.search(r"^iwlagn\s+(\d+):", CONNECTORS.read_text(), re.M) if CONNECTORS.exists() else None
    return int(listed[1]) if listed else None


def _join(group: int) -> socket.socket:
    sock = None
    try:
        sock = socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, NETLINK_CONNECTOR)
        sock.bind((0, 0))
        sock.setsockopt(SOL_NETLINK, NETLINK_ADD_MEMBERSHIP, group)
    except OSError as error:
        if sock:
            sock.close()
        cure = (
            "It needs CAP_NET_ADMIN: run as root, or as the service (`wayfix service install`)."
            if isinstance(error, PermissionError)
            else "It needs a kernel with CONFIG_CONNECTOR and the CSI Tool's driver, or else `relay`."
        )
        raise UserError(f"Cannot open the Intel 5300's netlink socket: {error.strerror}. {cure}") from error
    return sock
