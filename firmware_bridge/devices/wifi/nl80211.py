"""The kernel's cache of access points, which anyone may read. Constants are from linux/nl80211.h."""

import errno
import os
import socket
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

NETLINK_GENERIC = 16
NLMSG_ERROR, NLMSG_DONE, MAX_ERRNO = 2, 3, 4095
NLM_F_REQUEST, NLM_F_ACK, NLM_F_DUMP = 0x1, 0x4, 0x300
GENL_ID_CTRL, CTRL_CMD_GETFAMILY, CTRL_ATTR_FAMILY_ID, CTRL_ATTR_FAMILY_NAME = 16, 3, 1, 2
CMD_GET_SCAN, ATTR_IFINDEX, ATTR_BSS = 32, 3, 47
BSS_BSSID, BSS_SIGNAL_MBM, BSS_STATUS, BSS_SEEN_MS_AGO = 1, 7, 9, 10

MESSAGE = struct.Struct("=IHHII")  # length, type, flags, sequence, port
GENERIC = struct.Struct("=BBxx")  # command, version
ATTRIBUTE = struct.Struct("=HH")  # length, type
ATTRIBUTE_TYPE_MASK = 0x3FFF
ANSWER_TIMEOUT_S = 1.0


class AccessPoint(NamedTuple):
    address: int
    dbm: float | None  # None if the driver gives only a unitless quality
    age_s: float
    joined: bool  # its beacons refresh it between scans


def open_socket() -> socket.socket:
    return socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_GENERIC)


class ScanCache:
    """Every method raises OSError if the kernel refuses, or its answer makes no sense."""

    def __init__(self, interface_index: int) -> None:
        self._interface = _attribute(ATTR_IFINDEX, struct.pack("=I", interface_index))
        self._socket = open_socket()
        self._socket.settimeout(ANSWER_TIMEOUT_S)
        try:
            name = _attribute(CTRL_ATTR_FAMILY_NAME, b"nl80211\0")
            answers = list(self._ask(GENL_ID_CTRL, CTRL_CMD_GETFAMILY, NLM_F_ACK, name))
            self._family = _value("=H", answers[0].get(CTRL_ATTR_FAMILY_ID, b"") if answers else b"")
        except OSError:
            self.close()
            raise

    def access_points(self) -> list[AccessPoint]:
        """Network names are in the entries' information elements, which are never parsed."""
        answers = self._ask(self._family, CMD_GET_SCAN, NLM_F_DUMP, self._interface)
        entries = (_attributes(answer.get(ATTR_BSS, b"")) for answer in answers)
        return [
            AccessPoint(
                address=int.from_bytes(_value("6s", entry[BSS_BSSID])),
                dbm=_value("=i", entry[BSS_SIGNAL_MBM]) / 100 if BSS_SIGNAL_MBM in entry else None,
                age_s=_value("=I", entry[BSS_SEEN_MS_AGO]) / 1000,
                joined=BSS_STATUS in entry,
            )
            for entry in entries
            if BSS_BSSID in entry and BSS_SEEN_MS_AGO in entry
        ]

    def close(self) -> None:
        self._socket.close()

    def _ask(self, family: int, command: int, flags: int, attributes: bytes) -> Iterator[dict[int, bytes]]:
        body = GENERIC.pack(command, 1) + attributes
        self._socket.send(MESSAGE.pack(MESSAGE.size + len(body), family, NLM_F_REQUEST | flags, 0, 0) + body)
        while True:
            for kind, payload in _items(self._socket.recv(1 << 16), MESSAGE):
                if kind in (NLMSG_ERROR, NLMSG_DONE):  # an error of 0 is the acknowledgement
                    if (status := _value("=i", payload[:4])) < 0:
                        code = min(-status, MAX_ERRNO)
                        raise OSError(code, os.strerror(code))
                    return
                yield _attributes(payload[GENERIC.size :])


def _value(form: str, data: bytes) -> Any:
    if len(data) != struct.calcsize(form):
        raise OSError(errno.EPROTO, "the kernel's answer is malformed")
    return struct.unpack(form, data)[0]


def _attribute(kind: int, value: bytes) -> bytes:
    return ATTRIBUTE.pack(ATTRIBUTE.size + len(value), kind) + value + bytes(-len(value) % 4)


def _attributes(data: bytes) -> dict[int, bytes]:
    return {kind & ATTRIBUTE_TYPE_MASK: value for kind, value in _items(data, ATTRIBUTE)}


def _items(data: bytes, header: struct.Struct) -> Iterator[tuple[int, bytes]]:
    """Messages and attributes alike start with a length and a type, and are padded to four bytes."""
    at = 0
    while at + header.size <= len(data):
        length, kind, *_ = header.unpack_from(data, at)
        if length < header.size:
            return
        yield kind, data[at + header.size : at + length]
        at += length + -length % 4
