"""Takes Nexmon's packets out of a pcap file, and leaves all other traffic behind."""

import struct
from collections import Counter
from collections.abc import Iterator
from itertools import chain, pairwise
from pathlib import Path

import numpy as np
from numba import njit

from firmware_bridge.device import Chunk
from firmware_bridge.devices.nexmon.records import FORMAT, MAX_PACKET_BYTES, PACKET, split_last_frame
from firmware_bridge.devices.packets import log
from firmware_bridge.devices.packets.links import LinkSettings
from firmware_bridge.devices.packets.table import big_endian, copy_bytes, little_endian, widened
from firmware_bridge.errors import UserError

PORT = 5500
FILE_HEADER_BYTES, RECORD_HEADER_BYTES, LINK_TYPE = 24, 16, 20
MAX_RECORD_BYTES = 1 << 18
PCAPNG = b"\x0a\x0d\x0d\x0a"
# magic -> (whether big-endian, ticks in a microsecond)
MAGICS = {
    struct.pack(order + "I", magic): (order == ">", ticks)
    for order in "<>"
    for magic, ticks in ((0xA1B2C3D4, 1), (0xA1B23C4D, 1000))
}
# Ethernet, raw IP, and the two headers of `tcpdump -i any`.
LINK_HEADER_BYTES = {1: 14, 101: 0, 113: 16, 276: 20}
IP_HEADER_BYTES, IP_PROTOCOL, UDP, UDP_HEADER_BYTES = 20, 9, 17, 8


def recognises(head: bytes) -> bool:
    return head[:4] in (*MAGICS, PCAPNG)


def read_log(
    settings: LinkSettings, file: Path, start: float | None, dropped: Counter[str]
) -> Iterator[Chunk]:
    return log.read_log(FORMAT, settings, file, start, dropped, _whole_frames(file, dropped))


def _whole_frames(file: Path, dropped: Counter[str]) -> Iterator[bytes]:
    blocks = log.blocks_of(file)
    head = next(blocks, b"")
    if head.startswith(PCAPNG):
        raise UserError(f"{file} is pcapng, not pcap. Convert it with `editcap -F pcap`.")
    if head[:4] not in MAGICS or len(head) < FILE_HEADER_BYTES:
        raise log.wrong_format(FORMAT, file)
    big, ticks = MAGICS[head[:4]]
    link_type = int.from_bytes(head[LINK_TYPE:FILE_HEADER_BYTES], "big" if big else "little") & 0xFFFF
    if link_type not in LINK_HEADER_BYTES:
        raise UserError(f"{file} has link type {link_type}, not Ethernet. {FORMAT.how_to_record}")
    tail = last_frame = b""
    for block, more in pairwise(chain([head[FILE_HEADER_BYTES:]], blocks, [b""])):
        data = tail + block
        packets, used = _packets(np.frombuffer(data, np.uint8), big, ticks, LINK_HEADER_BYTES[link_type])
        tail = data[used:]
        frames = last_frame + packets.data
        whole, last_frame = split_last_frame(frames) if more else (frames, b"")
        yield whole
        if len(tail) > RECORD_HEADER_BYTES + MAX_RECORD_BYTES:
            raise UserError(f"{file} is damaged: a record's length is impossible. Mend it with `pcapfix`.")
    if tail:
        dropped[log.CUT_SHORT] += 1


@njit(cache=True)
def _packets(buffer: np.ndarray, big: bool, ticks: int, link_bytes: int) -> tuple[np.ndarray, int]:
    """The UDP payloads for Nexmon's port, each after its prefix, and how many bytes were whole records."""
    out = np.empty(len(buffer), np.uint8)
    at = size = 0
    while at + RECORD_HEADER_BYTES <= len(buffer):
        end = at + RECORD_HEADER_BYTES + _word(buffer, at + 8, big)
        if end > len(buffer):
            break
        ip = at + RECORD_HEADER_BYTES + link_bytes
        if ip + IP_HEADER_BYTES <= end and buffer[ip] >> 4 == 4 and buffer[ip + IP_PROTOCOL] == UDP:
            udp = ip + 4 * widened(buffer[ip] & 0xF)
            payload = udp + UDP_HEADER_BYTES
            if payload <= end and big_endian(buffer, udp + 2, 2) == PORT:
                # One byte over the limit is enough for the decoder to refuse the packet.
                length = min(end - payload, MAX_PACKET_BYTES + 1)
                clock = _word(buffer, at, big) * 1_000_000 + _word(buffer, at + 4, big) // ticks
                for i in range(PACKET):
                    out[size + i] = (length | clock << 16) >> 8 * i & 0xFF
                size = copy_bytes(buffer[payload : payload + length], out, size + PACKET)
        at = end
    return out[:size], at


@njit(cache=True)
def _word(buffer: np.ndarray, at: int, big: bool) -> int:
    return big_endian(buffer, at, 4) if big else little_endian(buffer, at, 4)
