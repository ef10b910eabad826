"""IQ from ZeroMQ, as srsRAN and GNU Radio serve it: bare samples, with no header."""

import math
import struct
import time
from collections import Counter

import numpy as np
import zmq

from firmware_bridge.devices.nr.settings import RadioSettings
from firmware_bridge.errors import UserError
from firmware_bridge.origin import Origin

FORMATS = {"cf32": np.dtype("<c8"), "sc16": np.dtype(("<i2", 2))}
# GNU Radio reads a request as the most samples to send. srsRAN looks only at its first byte, and ignores it.
REQUEST = struct.pack("<I", 1 << 18)
ASK_AGAIN_S = 1.0  # a server that restarted has forgotten the request
MAX_MESSAGE_BYTES = 32 << 20
MAX_QUEUED_MESSAGES = 128
SERVER_ADVICE = (
    'Check that the server runs and that zmq_socket suits it: "req" for a REP socket, "sub" for PUB. '
    "GNU Radio needs pass_tags off, and srsRAN's gNB waits for samples on its rx_port."
)


class ZmqSource:
    def __init__(self, address: str, settings: RadioSettings) -> None:
        self.dropped: Counter[str] = Counter()
        self.origin = Origin(address, SERVER_ADVICE)
        self._dtype = FORMATS[settings.zmq_format]
        self._asks = settings.zmq_socket == "req"
        self._ask_at = 0.0
        self._context: zmq.Context = zmq.Context()
        self._socket = self._context.socket(zmq.REQ if self._asks else zmq.SUB)
        self._socket.maxmsgsize = MAX_MESSAGE_BYTES
        self._socket.rcvhwm = MAX_QUEUED_MESSAGES
        if self._asks:
            self._socket.req_relaxed = 1
            self._socket.immediate = 1  # requests do not pile up while the server is away
        else:
            self._socket.subscribe(b"")
        try:
            self._socket.connect(address)
        except zmq.ZMQError as error:
            self.close()
            raise UserError(
                f'Cannot use the ZeroMQ address {address!r}: {error}. Write it like "tcp://127.0.0.1:2000".'
            ) from error

    def read(self, timeout_s: float) -> np.ndarray | None:
        timeout_ms = math.ceil(min(timeout_s, ASK_AGAIN_S) * 1000)
        if self._asks and time.monotonic() >= self._ask_at and not self._socket.poll(0):
            if not self._socket.poll(timeout_ms, zmq.POLLOUT):
                return None
            self._ask()
        if not self._socket.poll(timeout_ms):
            return None
        message = self._socket.recv_multipart(copy=False)[-1]  # a publisher may put its topic first
        if self._asks:
            self._ask()
        if len(message) % self._dtype.itemsize:
            self.dropped["message that is not whole samples"] += 1
            return None
        return np.frombuffer(message.buffer, self._dtype)

    def close(self) -> None:
        self._context.destroy(linger=0)

    def _ask(self) -> None:
        try:
            self._socket.send(REQUEST, zmq.NOBLOCK)
        except zmq.Again:
            self._ask_at = 0.0
        else:
            self._ask_at = time.monotonic() + ASK_AGAIN_S
