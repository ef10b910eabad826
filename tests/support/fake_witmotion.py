"""A WitMotion sensor behind a pty, which obeys commands and is garbled at any baud rate but its own."""

import math
import os
import random
import select
import struct
import termios
import threading
import time
import tty

from firmware_bridge.devices.witmotion.encode import ble_frame, clock_frame, pressure_frame, standard_frame

BAUDS = dict(enumerate([4800, 9600, 19200, 38400, 57600, 115200, 230400, 460800, 921600], 1))
RATES = {3: 1, 4: 2, 5: 5, 6: 10, 7: 20, 8: 50, 9: 100, 11: 200}
GPS = standard_frame(0x57, 0x1234, 0x2345, 0x3456, 0x4567)


class FakeWitMotion:
    def __init__(self, baud=9600, ble=False, magnetometer=3, obeys=(2, 3, 4), has_field=True, turn_rad_s=0.0):
        self.baud, self.ble, self.magnetometer, self.obeys = baud, ble, magnetometer, obeys
        self.has_field, self.turn_rad_s = has_field, turn_rad_s
        self.hpa = 0  # as one without a barometer sends
        self.rate_hz, self.content, self.written = 10, 0x9E, []
        self._unlocked, self._t = False, 0.0
        self._master, self._slave = os.openpty()
        tty.setraw(self._slave)
        os.set_blocking(self._master, False)
        self.port = os.ttyname(self._slave)
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self.unplug()
        os.close(self._slave)

    def unplug(self):
        if not self._stop.is_set():
            self._stop.set()
            self._thread.join()
            os.close(self._master)

    def _understood(self):
        return termios.tcgetattr(self._slave)[4] == getattr(termios, f"B{self.baud}", None)

    def _send(self, data):
        if not self._understood():
            data = bytes(random.choices(range(0xF9, 0x100), k=len(data)))
        if select.select([], [self._master], [], 0)[1]:
            os.write(self._master, data)

    def _field(self):
        angle = self.turn_rad_s * time.monotonic()  # on a busy machine, its own clock falls behind
        return 200 + round(1000 * math.cos(angle)), -2400 - round(1000 * math.sin(angle)), 4800

    def _burst(self):
        rotation = round(math.degrees(self.turn_rad_s) / 2000 * 32768)
        if self.ble:
            return ble_frame(0x61, 0, 0, 2048, 0, 0, rotation)
        frames = {
            0: clock_frame(self._t),
            1: standard_frame(0x51, 0, 0, 2048),
            2: standard_frame(0x52, 0, 0, rotation),
            3: standard_frame(0x53),
            4: standard_frame(0x54, *self._field()) if self.has_field else b"",
            6: pressure_frame(self.hpa),
            7: GPS,
        }
        return b"".join(frame for bit, frame in frames.items() if self.content >> bit & 1)

    def _obey(self, register, value):
        if register == 0x27:
            words = self._field() if value == 0x3A else (self.magnetometer,)
            self._send(ble_frame(0x71, value, *words) if self.ble else standard_frame(0x5F, *words))
        elif register == 0x69:
            self._unlocked = value == 0xB588
        elif self._unlocked:
            self._unlocked = False
            self.written.append(register)
            if register == 2 and 2 in self.obeys:
                self.content = value
            if register == 3 and 3 in self.obeys:
                self.rate_hz = RATES[value]
            if register == 4 and 4 in self.obeys:
                self.baud = BAUDS[value]

    def _run(self):
        while not self._stop.is_set():
            burst = self._burst()
            cut = -7 if self.hpa else 7  # in mid-frame
            self._send(burst[:cut])
            time.sleep(0.002)
            self._send(burst[cut:])
            self._t += 1 / self.rate_hz
            due = time.monotonic() + 1 / self.rate_hz - 0.002
            while (left := due - time.monotonic()) > 0:
                if select.select([self._master], [], [], left)[0]:
                    for _, register, value in struct.iter_unpack("<HBH", os.read(self._master, 500)):
                        self._obey(register, value)
