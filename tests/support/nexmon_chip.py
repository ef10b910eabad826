"""Plays a Nexmon chip through a tap interface, inside `in_private_network`."""

import fcntl
import os
import socket
import struct
from contextlib import AbstractContextManager

from tests.support.netlink import INSIDE

TUNSETIFF, IFF_TAP, IFF_NO_PI = 0x400454CA, 0x2, 0x1000


def ethernet_frame(packet, sender="10.10.10.10", to="255.255.255.255", mac=b"NEXMON"):
    """By default, with the headers that real captures have."""
    udp = struct.pack("!4H", 5500, 5500, 8 + len(packet), 0) + packet
    ip = struct.pack("!BxHHxxBBxx4s4s", 0x45, 20 + len(udp), 1, 1, 17, *map(socket.inet_aton, (sender, to)))
    checksum = -sum(struct.unpack("!10H", ip)) % 0xFFFF
    return b"\xff" * 6 + mac + b"\x08\x00" + ip[:10] + checksum.to_bytes(2) + ip[12:] + udp


class Tap(AbstractContextManager):
    """An interface. What is sent here comes in on it, as from its hardware."""

    def __init__(self, name):
        assert os.environ.get(INSIDE), "only inside in_private_network"
        self._file = os.open("/dev/net/tun", os.O_RDWR)
        fcntl.ioctl(self._file, TUNSETIFF, struct.pack("16sH22x", name.encode(), IFF_TAP | IFF_NO_PI))

    def send(self, packets, **addresses):
        for packet in packets:
            os.write(self._file, ethernet_frame(packet, **addresses))

    def __exit__(self, *exception):
        os.close(self._file)
