"""A record is the frames of one instant. Frames that positioning does not need, such as GPS, join none."""

import struct
from collections.abc import Iterable, Iterator

from firmware_bridge.devices.witmotion.protocol import Family, Frame, Register

Record = dict[int, bytes]  # a BLE motion frame is filed under ACCELERATION, and a polled field under FIELD

DAY_MS = 86_400_000
MAX_CLOCK_STEP_MS = 600_000  # a longer step is the clock being set, not a pause

_SLOTS: dict[int, int] = {
    kind: kind for kind in (Frame.CLOCK, Frame.ACCELERATION, Frame.ROTATION, Frame.FIELD, Frame.PRESSURE)
}
_SLOTS[Frame.BLE_MOTION] = Frame.ACCELERATION
_POLLED_FIELD = bytes([Frame.BLE_REGISTERS, Register.FIELD])


def group_records(frames: Iterable[bytes]) -> Iterator[Record]:
    """The sensor sends each instant's frames in rising order of type."""
    record: Record = {}
    last_slot = 0
    for frame in frames:
        slot = _SLOTS.get(frame[1]) or (Frame.FIELD if frame.startswith(_POLLED_FIELD, 1) else None)
        if slot is None or (slot == Frame.PRESSURE and not any(frame[2:6])):  # zero: it has no barometer
            continue
        if slot <= last_slot:
            yield record
            record = {}
        record[slot], last_slot = frame, slot
    if record:
        yield record


def record_bytes(records: Iterable[Record]) -> bytes:
    return b"".join([frame for record in records for frame in record.values()])


def clock_step_s(earlier: Record, later: Record) -> float | None:
    """The time between two records by the sensor's clock, if both have it and it ran on."""
    earlier_ms, later_ms = time_of_day_ms(earlier), time_of_day_ms(later)
    if earlier_ms is None or later_ms is None:
        return None
    step_ms = (later_ms - earlier_ms) % DAY_MS
    return step_ms / 1000 if 0 < step_ms <= MAX_CLOCK_STEP_MS else None


def time_of_day_ms(record: Record) -> int | None:
    stamp = record.get(Frame.CLOCK, b"")[2:] or record.get(Frame.ACCELERATION, b"")[Family.BLE :]
    if not stamp:
        return None
    # The date is of no use: a sensor without GPS has never been told it.
    hour, minute, second, millisecond = struct.unpack_from("<BBBH", stamp, 3)
    return ((hour * 60 + minute) * 60 + second) * 1000 + millisecond


def field_counts(record: Record) -> tuple[int, ...] | None:
    frame = record.get(Frame.FIELD)
    return struct.unpack_from("<3h", frame, 2 if frame[1] == Frame.FIELD else 4) if frame else None


def pressure_pa(record: Record) -> tuple[int, ...] | None:
    frame = record.get(Frame.PRESSURE)
    return struct.unpack_from("<i", frame, 2) if frame else None


def motion_counts(record: Record) -> tuple[int, ...] | None:
    """Acceleration, then rotation."""
    frame = record.get(Frame.ACCELERATION)
    if frame and frame[1] == Frame.BLE_MOTION:
        return struct.unpack_from("<6h", frame, 2)
    if frame and Frame.ROTATION in record:
        return struct.unpack("<6h", frame[2:8] + record[Frame.ROTATION][2:8])
    return None
