"""WitMotion's wire formats, and the registers that we use."""

import math
import struct
from collections import Counter
from enum import IntEnum
from functools import cache

from firmware_bridge.logs.units import STANDARD_GRAVITY

SYNC = 0x55
BROKEN_FRAME = "broken frame"


class Family(IntEnum):
    """The value is the length of a frame."""

    STANDARD = 11  # sync, type, four words, checksum
    BLE = 20  # sync, type, nine words; also spoken over USB
    STAMPED = 28  # the same, but a motion frame ends in the date and time


class Frame(IntEnum):
    """A frame's second byte."""

    CLOCK = 0x50
    ACCELERATION = 0x51
    ROTATION = 0x52
    FIELD = 0x54
    PRESSURE = 0x56  # pascals and a height, 32 bits each
    REGISTERS = 0x5F  # four registers, without their address
    BLE_MOTION = 0x61  # acceleration, rotation, angles
    BLE_REGISTERS = 0x71  # an address and eight registers


class Register(IntEnum):
    CONTENT = 0x02
    RATE = 0x03
    BAUD = 0x04
    READ = 0x27
    FIELD = 0x3A
    UNLOCK = 0x69
    MAGNETOMETER = 0x72


UNLOCK_KEY = 0xB588
RATE_CODES = {1: 3, 2: 4, 5: 5, 10: 6, 20: 7, 50: 8, 100: 9, 200: 11}
BAUD_CODES = {4800: 1, 9600: 2, 19200: 3, 38400: 4, 57600: 5, 115200: 6, 230400: 7, 460800: 8, 921600: 9}

M_S2_PER_COUNT = 16 * STANDARD_GRAVITY / 32768
RAD_S_PER_COUNT = math.radians(2000) / 32768
# By the value of Register.MAGNETOMETER. For 6, the vendor's C# divides by 120, and its Java and Swift by 150.
UT_PER_COUNT = {2: 0.15, 3: 0.013, 4: 0.058, 5: 0.098, 6: 1 / 120, 7: 0.02}
USUAL_MAGNETOMETER = 6

_BLE_HEADERS = (bytes([SYNC, Frame.BLE_MOTION]), bytes([SYNC, Frame.BLE_REGISTERS]))


def command(register: Register, value: int) -> bytes:
    return struct.pack("<BBBH", 0xFF, 0xAA, register, value)


def magnetometer_in(frame: bytes) -> int | None:
    """The magnetometer's type, if the frame answers a read of it. We read no other standard register."""
    if frame[1] == Frame.REGISTERS:
        return int.from_bytes(frame[2:4], "little")
    if frame[1] == Frame.BLE_REGISTERS and frame[2] == Register.MAGNETOMETER:
        return frame[4]
    return None


class Framer:
    """Finds whole frames in a stream, through noise and cuts. It never holds more than one frame back."""

    def __init__(self, family: Family, dropped: Counter[str]) -> None:
        self._sizes, self._dropped = _frame_sizes(family), dropped
        self._is_frame = _is_standard_frame if family is Family.STANDARD else _is_ble_frame
        self._rest = b""
        self._in_step = False  # a stream may be joined in mid-frame, which is no loss

    def feed(self, data: bytes, last: bool = False) -> list[bytes]:
        data = self._rest + data
        frames, at, length = [], 0, len(data)
        while at + 1 < length and (end := at + self._sizes[data[at + 1]]) <= length:
            whole = self._is_frame(data, at, end)
            if whole is None and not last:
                break
            if whole is False:
                self._lose_step()
                following = data.find(SYNC, at + 1)
                at = len(data) if following < 0 else following
            else:
                frames.append(data[at:end])
                at = end
                self._in_step = True
        self._rest = data[at:]
        if last and self._rest:
            self._lose_step()
        return frames

    def _lose_step(self) -> None:
        if self._in_step:
            self._dropped[BROKEN_FRAME] += 1
        self._in_step = False


@cache
def _frame_sizes(family: Family) -> bytes:
    """By a frame's second byte. An answer carries no date."""
    return bytes(min(family, Family.BLE) if kind == Frame.BLE_REGISTERS else family for kind in range(256))


def _is_standard_frame(data: bytes, at: int, end: int) -> bool:
    return data[at] == SYNC and data[at + 1] >> 4 == 5 and sum(data[at : end - 1]) & 0xFF == data[end - 1]


def _is_ble_frame(data: bytes, at: int, end: int) -> bool | None:
    """With no checksum, only the next header shows that a frame was not cut short. None: too soon to say."""
    if not data.startswith(_BLE_HEADERS, at):
        return False
    if len(data) >= end + 2:
        return data.startswith(_BLE_HEADERS, end)
    # Waiting for every next header would delay each reading, so wait only if another frame may start inside.
    return None if SYNC in data[at + 1 : end] or len(data) > end else True


def split_frames(data: bytes, dropped: Counter[str]) -> tuple[Family, list[bytes]]:
    """The family that explains most of some bytes, and their frames."""
    tries = []
    for family in Family:
        losses: Counter[str] = Counter()
        frames = Framer(family, losses).feed(data, last=True)
        if sum(map(len, frames)) == len(data):
            return family, frames
        tries.append((family, frames, losses))
    family, frames, losses = max(tries, key=lambda found: sum(map(len, found[1])))
    dropped.update(losses)
    return family, frames


def family_of(data: bytes) -> Family | None:
    """The family of a stream that is mostly frames, at least two of them."""
    family, frames = split_frames(data, Counter())
    return family if len(frames) >= 2 and 2 * sum(map(len, frames)) >= len(data) else None
