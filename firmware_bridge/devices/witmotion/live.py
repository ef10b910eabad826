"""A sensor that is streaming."""

import time
from collections import Counter

from firmware_bridge.device import Chunk
from firmware_bridge.devices.witmotion.link import Link
from firmware_bridge.devices.witmotion.protocol import Family, Frame, Framer, Register, command
from firmware_bridge.devices.witmotion.records import group_records, record_bytes
from firmware_bridge.devices.witmotion.settings import DEFAULT_RATE_HZ, WitMotionSettings
from firmware_bridge.errors import UserError
from firmware_bridge.origin import Origin

# Bytes gather for this long between reads, since a read costs more than the frames in it.
# It is also how often the BLE family is polled for the field.
BEAT_S = 0.02
SILENCE_S = 2.5


class WitMotion:
    def __init__(self, settings: WitMotionSettings) -> None:
        self.dropped: Counter[str] = Counter()
        self._port, self.origin = settings.port, Origin(settings.port)
        self._link = Link(settings.port)
        try:
            self._family = self._link.find(settings.baud)
            self._link.set_up(self._family, settings.rate_hz or DEFAULT_RATE_HZ)
            # It leads every chunk, so that any part of a take decodes on its own.
            self._scale_frame = b"" if settings.ut_per_count else self._link.ask_magnetometer()
            self._link.serial.read(0)  # sent before the set-up was complete
        except BaseException:
            self.close()
            raise
        self.can_wait = self._family is Family.STANDARD  # the other must be polled
        self._framer = Framer(self._family, self.dropped)
        self._unfinished: list[bytes] = []
        self._last_frame = Frame.FIELD  # of a whole record
        self._beat_at = self._frame_at = self._field_at = time.monotonic()

    def read(self, timeout_s: float) -> Chunk | None:
        deadline = time.monotonic() + timeout_s
        while True:
            if (wait_s := min(self._beat_at, deadline) - time.monotonic()) > 0:  # even 0 s costs a wake-up
                time.sleep(wait_s)
            if self._beat_at > deadline:
                return None
            self._beat_at = time.monotonic() + BEAT_S
            if self._family is not Family.STANDARD:
                self._link.serial.write(command(Register.READ, Register.FIELD))
            arrived = self._link.serial.read(min(self._beat_at, deadline) - time.monotonic())
            chunk = self._whole_records(arrived) if arrived else None
            self._check_alive()
            if chunk:
                return chunk

    def close(self) -> None:
        self._link.close()

    def _whole_records(self, arrived: Chunk) -> Chunk | None:
        frames = self._framer.feed(arrived.data)
        if not frames:
            return None
        self._frame_at = arrived.t
        records = list(group_records(self._unfinished + frames))
        self._unfinished = []
        if any(Frame.PRESSURE in record for record in records):
            self._last_frame = Frame.PRESSURE
            # The first may come after its record has gone, and would pass for an instant of its own.
            records = [record for record in records if len(record) > 1 or Frame.PRESSURE not in record]
        if records and self._family is Family.STANDARD and self._last_frame not in records[-1]:
            self._unfinished = list(records.pop().values())
        if any(Frame.FIELD in record for record in records):
            self._field_at = arrived.t
        return Chunk(arrived.t, self._scale_frame + record_bytes(records)) if records else None

    def _check_alive(self) -> None:
        now = time.monotonic()
        if now - self._frame_at > SILENCE_S:
            raise UserError(
                f"The sensor on {self._port} stopped sending frames. "
                "It may have lost power and gone back to its own baud rate. Check its supply."
            )
        if self._frame_at - self._field_at > SILENCE_S:
            raise UserError(
                f"The sensor on {self._port} sends no magnetic field. "
                "Six-axis models (JY61, WT61) have no magnetometer; on others, check that RX is wired."
            )
