"""Transports over datagram sockets."""

import errno
import select
import socket
import time
from collections import Counter
from collections.abc import Callable

from firmware_bridge.device import Chunk
from firmware_bridge.errors import UserError

MAX_DATAGRAM_BYTES = 1 << 16
MAX_CHUNK_BYTES = 1 << 20  # a flood cannot keep one read from returning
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
        kept, received = [], 0
        while received < MAX_CHUNK_BYTES:
            try:
                datagram = self.socket.recv(MAX_DATAGRAM_BYTES)
            except BlockingIOError:
                break
            except OSError as error:
                if error.errno != errno.ENOBUFS:
                    raise UserError(f"Reading from the socket failed: {error.strerror}.") from error
                self.dropped[OVERFLOW] += 1
                continue
            received += len(datagram) + 1  # empty datagrams count too
            kept.append(self._frame(datagram))
        return b"".join(kept)


class UdpTransport(DatagramTransport):
    """Listens on a UDP port; port 0 takes a free one."""

    def __init__(self, host: str, port: int, frame: Callable[[bytes], bytes] = bytes) -> None:
        sock = udp_socket(host)
        try:
            sock.bind((host, port))
        except (OSError, OverflowError) as error:
            sock.close()
            raise UserError(
                f"Cannot listen on UDP {host}:{port}: {error}. "
                "Give an address of this machine and a port that no other program holds."
            ) from error
        super().__init__(sock, frame)
        self.port: int = sock.getsockname()[1]
