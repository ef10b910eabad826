"""Sends echo requests at a steady rate, so that the card has replies to measure."""

import contextlib
import ipaddress
import socket
import struct
import threading
import time

from firmware_bridge.errors import UserError

ECHO_REQUEST = 8


class Pinger:
    """Replies are never read: the kernel discards them once the socket's small buffer is full."""

    def __init__(self, address: str, rate_hz: float) -> None:
        try:
            self._address = str(ipaddress.IPv4Address(address))
        except ValueError as error:
            raise UserError(f"`ping` must be the access point's IPv4 address, not {address!r}.") from error
        self._period_s = 1 / rate_hz
        self._socket = _icmp_socket()
        self._socket.setblocking(False)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 0)
        self.failures = 0
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="ping", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        self._socket.close()

    def _run(self) -> None:
        due, sequence = time.monotonic(), 0
        while not self._closing.wait(due - time.monotonic()):
            try:
                self._socket.sendto(echo_request(sequence), (self._address, 0))
            except OSError:  # the network is down for now
                self.failures += 1
            sequence = (sequence + 1) % 2**16
            due = max(due + self._period_s, time.monotonic())  # no burst after a stall


def echo_request(sequence: int) -> bytes:
    total = (ECHO_REQUEST << 8) + sequence
    checksum = ~((total & 0xFFFF) + (total >> 16)) & 0xFFFF
    return struct.pack("!BBHHH", ECHO_REQUEST, 0, checksum, 0, sequence)


def _icmp_socket() -> socket.socket:
    # A datagram socket needs net.ipv4.ping_group_range, which a unit cannot grant; a raw one, CAP_NET_RAW.
    for kind in (socket.SOCK_DGRAM, socket.SOCK_RAW):
        with contextlib.suppress(PermissionError):
            return socket.socket(socket.AF_INET, kind, socket.IPPROTO_ICMP)
    raise UserError(
        "`ping` needs CAP_NET_RAW, or a group within net.ipv4.ping_group_range. "
        "Run as root, or install the service again with this configuration."
    )
