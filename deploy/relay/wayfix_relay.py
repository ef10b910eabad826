#!/usr/bin/env python3
"""Forward the records of an Intel 5300 or of Nexmon's firmware to a wayfix agent on another machine."""

# This file is copied alone to old machines: it may use Python 3.6 and its standard library, and nothing else.
# docs/devices/relay.md has the protocol, and firmware_bridge/devices/relay the agent's end.

import argparse
import array
import contextlib
import errno
import hmac
import math
import os
import re
import select
import socket
import struct
import sys
import time
from pathlib import Path
from typing import Optional, Tuple, Union

REPORT_MAGIC, ANSWER_MAGIC = b"WFR1", b"WFA1"
REPORT = struct.Struct("!4s12s8s8sQQqqq")
ANSWER = struct.Struct("!4s8s8sQq")
TOKEN_BYTES, TAG_BYTES = 8, 16
MIN_KEY_BYTES, MAX_KEY_BYTES = 32, 1024
HEARTBEAT_S = 0.25
SILENCE_S = 2.0  # without an answer for this long, records stay here
MAX_DATAGRAM_BYTES = 1 << 16
RECEIVE_BUFFER_BYTES = 1 << 22  # the kernel caps this at net.core.rmem_max


class Failure(Exception):
    """Its message names the cause and the cure."""


class Intel5300:
    """The driver's messages, from the kernel's connector."""

    NETLINK_CONNECTOR, SOL_NETLINK, ADD_MEMBERSHIP = 11, 270, 1
    CONNECTORS, DEFAULT_GROUP = Path("/proc/net/connector"), 26
    HEADERS = struct.Struct("=32xH2x")  # nlmsghdr and cn_msg, of which only the data's length matters
    CSI, FRAME = b"\xbb", b"\xc1"
    TRANSMITTER = slice(11, 17)  # in a frame's message

    def __init__(self) -> None:
        connectors = self.CONNECTORS.read_text() if self.CONNECTORS.exists() else ""
        listed = re.search(r"^iwlagn\s+(\d+):", connectors, re.M)
        if not listed:
            say("The CSI Tool's driver is not loaded yet: `modprobe iwlwifi connector_log=0x1`.")
        self.socket = socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, self.NETLINK_CONNECTOR)
        self.socket.bind((0, 0))
        group = int(listed.group(1)) if listed else self.DEFAULT_GROUP
        self.socket.setsockopt(self.SOL_NETLINK, self.ADD_MEMBERSHIP, group)

    def record(self, datagram: bytes) -> bytes:
        """Of a received frame, only the transmitter's address leaves this machine."""
        length = self.HEADERS.unpack_from(datagram)[0] if len(datagram) > self.HEADERS.size else 0
        message = datagram[self.HEADERS.size :][:length]
        if message.startswith(self.FRAME):
            return self.FRAME.ljust(self.TRANSMITTER.start, b"\0") + message[self.TRANSMITTER]
        return message if message.startswith(self.CSI) else b""

    def count_overflows(self) -> int:
        """The agent finds them in the card's own numbering."""
        return 0


class Nexmon:
    """The firmware's packets, taken as tcpdump takes them: before any bridge, firewall or rp_filter."""

    ETH_P_ALL, SOL_PACKET, PACKET_STATISTICS, SO_ATTACH_FILTER = 3, 263, 6, 26
    LOAD_WORD, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06  # of classic BPF
    # The offset and value of each word that marks a packet as the firmware's.
    MARKS = (
        (0xFFFFF004, socket.PACKET_BROADCAST),  # the packet's type: it came in, and is not on its way out
        (6, int.from_bytes(b"NEXM", "big")),  # the sender's Ethernet address, and IPv4
        (10, int.from_bytes(b"ON\x08\x00", "big")),
        (26, 0x0A0A0A0A),  # 10.10.10.10
        (34, 5500 << 16 | 5500),  # both UDP ports
    )
    UDP_AT, UDP_LENGTH, PAYLOAD_AT = 34, slice(38, 40), 42

    def __init__(self, interface: str) -> None:
        names = [name for _, name in socket.if_nameindex()]
        if interface not in names:
            raise Failure(f"There is no interface {interface}. Give --interface one of {', '.join(names)}.")
        self.socket = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)  # deaf until it is bound
        program = self._filter()
        self.socket.setsockopt(
            socket.SOL_SOCKET,
            self.SO_ATTACH_FILTER,
            struct.pack("HP", len(program) // 8, program.buffer_info()[0]),
        )
        self.socket.bind((interface, self.ETH_P_ALL))

    def _filter(self) -> array.array:
        """The kernel runs it, because in monitor mode every frame in the air arrives here too."""
        steps = []
        for number, (offset, value) in enumerate(self.MARKS, 1):
            to_refusal = 2 * (len(self.MARKS) - number) + 1
            steps += [(self.LOAD_WORD, 0, 0, offset), (self.JUMP_IF_EQUAL, 0, to_refusal, value)]
        steps += [(self.RETURN, 0, 0, MAX_DATAGRAM_BYTES), (self.RETURN, 0, 0, 0)]
        return array.array("B", b"".join(struct.pack("HBBI", *step) for step in steps))

    def record(self, frame: bytes) -> bytes:
        return frame[self.PAYLOAD_AT : self.UDP_AT + int.from_bytes(frame[self.UDP_LENGTH], "big")]

    def count_overflows(self) -> int:
        """Since the last call."""
        return struct.unpack("II", self.socket.getsockopt(self.SOL_PACKET, self.PACKET_STATISTICS, 8))[1]


Radio = Union[Intel5300, Nexmon]


class Link:
    """What the relay tells the agent, and what it believes of the answers. It has no clock or socket."""

    def __init__(self, key: bytes, kind: str) -> None:
        self._key, self._kind = key, kind.encode()
        self._run, self._session = os.urandom(TOKEN_BYTES), bytes(TOKEN_BYTES)
        self._serial = self._answered_serial = self._answered_us = self._heard_us = 0
        self.records = 0

    def is_answered(self, now_us: int) -> bool:
        return self._answered_serial > 0 and now_us - self._heard_us < SILENCE_S * 1e6

    def report(self, record: bytes, now_us: int) -> bytes:
        """Without a record, it is a heartbeat."""
        self._serial += 1
        session = self._session if self.is_answered(now_us) else bytes(TOKEN_BYTES)
        names = REPORT_MAGIC, self._kind, self._run, session
        header = REPORT.pack(*names, self._serial, self.records, now_us, self._answered_us, self._heard_us)
        return self._sealed(header + record)

    def hear(self, datagram: bytes, now_us: int) -> None:
        """An answer counts only if it is to this run, and to a newer heartbeat than any before."""
        body = datagram[: ANSWER.size]
        if len(body) < ANSWER.size or not hmac.compare_digest(self._sealed(body), datagram):
            return
        magic, run, session, serial, answered_us = ANSWER.unpack(body)
        if magic == ANSWER_MAGIC and run == self._run and serial > self._answered_serial:
            self._session, self._answered_serial = session, serial
            self._answered_us, self._heard_us = answered_us, now_us

    def _sealed(self, body: bytes) -> bytes:
        return body + hmac.new(self._key, body, "sha256").digest()[:TAG_BYTES]


class Pinger:
    """A card measures only what it receives. The replies are never read, and the kernel discards them."""

    ECHO_REQUEST = 8

    def __init__(self, address: str, rate_hz: float) -> None:
        self._address, self._period_s = address, 1 / rate_hz
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 0)
        self._sequence = 0
        self.due = time.monotonic()

    def ping(self, now: float) -> None:
        self._sequence = (self._sequence + 1) % 2**16
        total = (self.ECHO_REQUEST << 8) + self._sequence
        request = struct.pack("!BxHxxH", self.ECHO_REQUEST, ~(total + (total >> 16)) & 0xFFFF, self._sequence)
        with contextlib.suppress(OSError):  # the network is down for now
            self._socket.sendto(request, socket.MSG_DONTWAIT, (self._address, 0))
        self.due = max(self.due + self._period_s, now)  # no burst after a stall


class Relay:
    def __init__(self, radio: Radio, link: Link, agent: Tuple[str, int], pinger: Optional[Pinger]) -> None:
        self._radio, self._link, self._pinger = radio, link, pinger
        self._name = "{} port {}".format(*agent)
        try:
            found = socket.getaddrinfo(*agent, type=socket.SOCK_DGRAM)
        except (OSError, UnicodeError) as error:
            raise Failure(f"Cannot find {agent[0]}: {error}. Give the agent's address alone.") from None
        family, _, _, _, self._agent = min(found)  # IPv4 first, which the agent listens on by default
        self._socket = socket.socket(family, socket.SOCK_DGRAM)
        radio.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, RECEIVE_BUFFER_BYTES)
        for sock in (self._socket, radio.socket):
            sock.setblocking(False)
        # The time of day as it was at the start, so that a later step of that clock moves no record.
        self._epoch_s = time.time() - time.monotonic()
        self._recorded_at = self._started_at = time.monotonic()
        self._state = ""

    def run(self) -> None:
        beat_due = time.monotonic()
        while True:
            due = min(beat_due, self._pinger.due if self._pinger else math.inf)
            sockets = [self._socket, self._radio.socket]
            ready, _, _ = select.select(sockets, [], [], max(due - time.monotonic(), 0))
            if self._socket in ready:
                self._link.hear(receive(self._socket), self._clock_us())
            if self._radio.socket in ready:
                self._forward(self._radio.record(receive(self._radio.socket)))
            now = time.monotonic()
            if self._pinger and now >= self._pinger.due:
                self._pinger.ping(now)
            if now >= beat_due:
                beat_due = now + HEARTBEAT_S
                self._link.records += self._radio.count_overflows()
                self._send(b"")
                self._log_state(now)

    def _forward(self, record: bytes) -> None:
        if record:
            self._link.records += 1
            self._recorded_at = time.monotonic()
            if self._link.is_answered(self._clock_us()):
                self._send(record)

    def _send(self, record: bytes) -> None:
        with contextlib.suppress(OSError):  # the network is down or full; the agent counts the gap
            self._socket.sendto(self._link.report(record, self._clock_us()), self._agent)

    def _clock_us(self) -> int:
        return round((self._epoch_s + time.monotonic()) * 1e6)

    def _log_state(self, now: float) -> None:
        if not self._link.is_answered(self._clock_us()):
            state = f"No answer from {self._name}. Check that wayfix runs there with `relay` and this key."
        elif now - self._recorded_at > SILENCE_S:
            state = f"{self._name} answers, but the radio gives no records. Check its set-up."
        else:
            state = f"Forwarding to {self._name}."
        if state != self._state and now - self._started_at > SILENCE_S:
            self._state = state
            say(state)


def receive(sock: socket.socket) -> bytes:
    try:
        return sock.recv(MAX_DATAGRAM_BYTES)
    except OSError as error:
        # An interface that is down may be gone, and only a new socket would hear its successor.
        if error.errno == errno.ENETDOWN:
            raise Failure("The interface is down. Set the radio up, and start the relay again.") from None
        if error.errno not in (errno.EAGAIN, errno.ENOBUFS):
            raise
        return b""


def read_key(path: str) -> bytes:
    try:
        with sys.stdin.buffer if path == "-" else Path(path).open("rb") as file:
            key = file.read(MAX_KEY_BYTES + 1).strip()
    except OSError as error:
        raise Failure(f"Cannot read the key {path}: {error.strerror}. Copy the agent's there.") from None
    if not MIN_KEY_BYTES <= len(key) < MAX_KEY_BYTES:
        size = f"{MIN_KEY_BYTES} to {MAX_KEY_BYTES - 1} characters"
        raise Failure(f"A key has {size}. Make one with `openssl rand -hex 32`.")
    return key


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Example: %(prog)s nexmon 192.168.1.20")
    add = parser.add_argument
    add("kind", choices=("intel5300", "nexmon"))
    add("agent", help="the address or name of the agent's machine")
    add("--port", type=int, default=5610, help="the agent's UDP port (default: %(default)s)")
    add("--key-file", default="/etc/wayfix-relay.key", help="- reads standard input (default: %(default)s)")
    add("--interface", default="wlan0", help="where Nexmon's firmware sends (default: %(default)s)")
    add("--ping", metavar="ADDRESS", help="an IPv4 address to ask for replies, which the card measures")
    add("--ping-hz", type=float, default=100, help="1 to 1000 (default: %(default)s)")
    options = parser.parse_args()
    if not 1 <= options.port <= 65535:
        raise Failure("--port must be 1 to 65535.")
    if not 1 <= options.ping_hz <= 1000:
        raise Failure("--ping-hz must be 1 to 1000.")
    try:
        socket.inet_pton(socket.AF_INET, options.ping or "0.0.0.0")
    except (OSError, ValueError):
        raise Failure(f"--ping must be the access point's IPv4 address, not {options.ping}.") from None
    return options


def main() -> None:
    try:
        options = parse_arguments()
        link = Link(read_key(options.key_file), options.kind)
        radio: Radio = Nexmon(options.interface) if options.kind == "nexmon" else Intel5300()
        pinger = Pinger(options.ping, options.ping_hz) if options.ping else None
        Relay(radio, link, (options.agent, options.port), pinger).run()
    except PermissionError:
        sys.exit(
            "Error: Reading the radio needs CAP_NET_ADMIN and CAP_NET_RAW. Run as root, or as the service."
        )
    except (Failure, OSError) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        pass


if __name__ == "__main__":
    main()
