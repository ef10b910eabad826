"""The frames that a WitMotion sensor sends, for the simulator. Vectors are along the sensor's axes."""

import struct

import numpy as np
from numpy.typing import ArrayLike

from firmware_bridge.devices.witmotion.protocol import (
    M_S2_PER_COUNT,
    RAD_S_PER_COUNT,
    SYNC,
    USUAL_MAGNETOMETER,
    UT_PER_COUNT,
    Frame,
)


def encode_records(t: ArrayLike, field_ut: ArrayLike, acceleration: ArrayLike, rotation: ArrayLike) -> bytes:
    """Standard frames, with the clock, for (n,) times and (n, 3) vectors in µT, m/s² and rad/s.

    They decode with the default settings, as a log or as a chunk dated at the last time.
    """
    rows = zip(
        np.atleast_1d(t).tolist(),
        _counts(acceleration, M_S2_PER_COUNT),
        _counts(rotation, RAD_S_PER_COUNT),
        _counts(field_ut, UT_PER_COUNT[USUAL_MAGNETOMETER]),
        strict=True,
    )
    return b"".join(
        clock_frame(time)
        + standard_frame(Frame.ACCELERATION, *a)
        + standard_frame(Frame.ROTATION, *w)
        + standard_frame(Frame.FIELD, *m)
        for time, a, w, m in rows
    )


def standard_frame(kind: int, *words: int) -> bytes:
    body = _frame(kind, words, 4)
    return body + bytes([sum(body) & 0xFF])


def ble_frame(kind: int, *words: int) -> bytes:
    return _frame(kind, words, 9)


def clock_frame(t: float) -> bytes:
    seconds, millisecond = divmod(round(t * 1000), 1000)
    hour, minute, second = seconds // 3600 % 24, seconds // 60 % 60, seconds % 60
    return standard_frame(Frame.CLOCK, 0, hour << 8, second << 8 | minute, millisecond)


def pressure_frame(hpa: float) -> bytes:
    """It follows the field in a record. Its height is left at zero."""
    return standard_frame(Frame.PRESSURE, *struct.unpack("<2h", struct.pack("<i", round(100 * hpa))))


def _frame(kind: int, words: tuple[int, ...], count: int) -> bytes:
    return struct.pack(f"<BB{count}h", SYNC, kind, *words, *[0] * (count - len(words)))


def _counts(vectors: ArrayLike, per_count: float) -> list[list[int]]:
    return np.clip(np.rint(np.atleast_2d(vectors) / per_count), -32768, 32767).astype(int).tolist()
