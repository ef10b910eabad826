"""Transports over datagram sockets."""

import errno
import select
import socket
import time
from collections import Counter
from collections.abc import Callable

from firmware_bridge.device import Chunk
from firmware_bridge.errors import UserError
from firmware_bridge.origin import Origin

MAX_DATAGRAM_BYTES = 1 << 16
MAX_CHUNK_BYTES, MAX_CHUNK_DATAGRAMS = 1 << 20, 4096  # a flood cannot keep one read from returning
RECEIVE_BUFFER_BYTES = 1 << 22  # the kernel caps this at net.core.rmem_max
OVERFLOW = "receive buffer overflow"


def udp_socket(host: str) -> socket.socket:
    return socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM)


class DatagramTransport:
    """Joins what has arrived on a socket. `frame` gives the bytes to keep of each datagram, or b""."""

    def __init__(self, sock: socket.socket, frame: Callable[[bytes], bytes] = bytes) -> None:
        sock.setblocking(False)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, RECEIVE_BUFFER_BYTES)
        self.socket = sock
        self.dropped: Counter[str] = Counter()
        self._frame = frame
        self._poll = select.poll()
        self._poll.register(sock, select.POLLIN)

    def read(self, timeout_s: float) -> Chunk | None:
        deadline = time.monotonic() + timeout_s
        while self._poll.poll(max(0.0, deadline - time.monotonic()) * 1000):
            if data := self._drain():
                return Chunk(time.monotonic(), data)
            if time.monotonic() >= deadline:
                break
        return None

    def close(self) -> None:
        self.socket.close()

    def _drain(self) -> bytes:
        kept = bytearray()
        for _ in range(MAX_CHUNK_DATAGRAMS):
            try:
                kept += self._receive()
            except BlockingIOError:
                break
            except OSError as error:
                if error.errno != errno.ENOBUFS:
                    raise UserError(f"Reading from the socket failed: {error.strerror}.") from error
                self.dropped[OVERFLOW] += 1
            if len(kept) >= MAX_CHUNK_BYTES:
                break
        return bytes(kept)

    def _receive(self) -> bytes:
        return self._frame(self.socket.recv(MAX_DATAGRAM_BYTES))


class UdpTransport(DatagramTransport):
    """Listens on a UDP port, of one interface or of all. Port 0 takes a free one."""

    def __init__(
        self, host: str, port: int, frame: Callable[[bytes], bytes] = bytes, interface: str | None = None
    ) -> None:
        sock = udp_socket(host)
        try:
            if interface:
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, interface.encode())
            sock.bind((host, port))
        except (OSError, OverflowError, TypeError) as error:  # the last for a host that is no name at all
            sock.close()
            raise UserError(
                f"Cannot listen on {_port_name(host, port, interface)}: {error}. {_cure(error, interface)}"
            ) from error
        super().__init__(sock, frame)
        self.port: int = sock.getsockname()[1]
        self.origin = Origin(_port_name(host, self.port, interface))


def _port_name(host: str, port: int, interface: str | None) -> str:
    return f"UDP port {port} of {interface or host}"


def _cure(error: Exception, interface: str | None) -> str:
    match getattr(error, "errno", None):
        case errno.ENODEV:
            return "Set `interface` to the radio's, as `ip link` lists it."
        case errno.EPERM if interface:
            return "Before Linux 5.7, only root may listen on one interface. Upgrade, or use the relay."
        case errno.EADDRINUSE:
            return "Stop the program that holds the port, such as the wayfix service."
    return "Give an address of this machine and a port that no other program holds."
