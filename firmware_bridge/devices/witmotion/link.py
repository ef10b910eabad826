"""Finding a sensor's baud rate and family, and setting it up. Nothing is saved to its flash."""

import termios
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from typing import Any

from firmware_bridge.devices.serial_port import USB_BRIDGES, SerialTransport, usb_ports
from firmware_bridge.devices.witmotion import protocol
from firmware_bridge.devices.witmotion.protocol import Family, Frame, Register, command
from firmware_bridge.errors import UserError

FAST_BAUD = 115200  # carries five frames at 200 Hz, while the factory's 9600 cannot carry one at 100 Hz
USUAL_BAUDS = (FAST_BAUD, 9600, 921600)
LISTEN_S = 0.35  # three bursts at the factory's 10 Hz
SLOW_LISTEN_S = 1.2
COMMAND_PAUSE_S = 0.05
ATTEMPTS = 3
CONTENT = sum(
    1 << kind - Frame.CLOCK for kind in (Frame.CLOCK, Frame.ACCELERATION, Frame.ROTATION, Frame.FIELD)
)
WITH_PRESSURE = CONTENT | 1 << Frame.PRESSURE - Frame.CLOCK


class Link:
    def __init__(self, port: str) -> None:
        self.serial = SerialTransport(port, FAST_BAUD)
        self._port = port
        self._heard_bytes = False

    def close(self) -> None:
        self.serial.close()

    def find(self, first_baud: int | None) -> Family:
        """Listens, without writing, until the line makes sense."""
        likely = [first_baud, *USUAL_BAUDS] if first_baud else USUAL_BAUDS
        family = self.try_bauds([*likely, *protocol.BAUD_CODES], LISTEN_S)
        if family := family or self.try_bauds(likely[:2], SLOW_LISTEN_S):
            return family
        if self._heard_bytes:
            raise UserError(
                f"{self._port} sends bytes, but no WitMotion frames at any baud rate. Check that it is the "
                "sensor's port, and that the adapter can run at the sensor's baud rate (921600 for a WT931)."
            )
        raise UserError(
            f"{self._port} is silent. Check the sensor's power, and that its TX goes to the adapter's RX. "
            "RS-485 models are not supported."
        )

    def try_bauds(self, bauds: Sequence[int], listen_s: float) -> Family | None:
        for baud in dict.fromkeys(bauds):
            try:
                self.serial.port.baudrate = baud
                self.serial.port.reset_input_buffer()
            except (OSError, ValueError, termios.error):  # not every adapter has every rate
                continue
            if family := self._listen(protocol.family_of, listen_s):
                return family
        return None

    def set_up(self, family: Family, rate_hz: float) -> None:
        if self.serial.port.baudrate < FAST_BAUD:
            self._set(Register.BAUD, protocol.BAUD_CODES[FAST_BAUD])
            self.find(None)
        frames_per_s = self.serial.port.baudrate / 10 / family
        if family is Family.STANDARD:  # pressure must not cost the field any of its rate
            self._set(Register.CONTENT, WITH_PRESSURE if self.serial.port.baudrate >= FAST_BAUD else CONTENT)
        # A sensor that kept its slow line gets the best rate that fits.
        limit_hz = min(rate_hz, frames_per_s / CONTENT.bit_count())
        self._set(Register.RATE, max(code for hz, code in protocol.RATE_CODES.items() if hz <= limit_hz))

    def ask_magnetometer(self) -> bytes:
        """The frame that names the magnetometer's type, and with it the scale."""

        def answer(data: bytes) -> bytes | None:
            _, frames = protocol.split_frames(data, Counter())
            return next((f for f in frames if protocol.magnetometer_in(f) in protocol.UT_PER_COUNT), None)

        for _ in range(ATTEMPTS):
            self.serial.write(command(Register.READ, Register.MAGNETOMETER))
            if frame := self._listen(answer, LISTEN_S):
                return frame
        raise UserError(
            f"The sensor on {self._port} names no magnetometer that we know. Check that its RX is wired, "
            "or set ut_per_count from its data sheet."
        )

    def _set(self, register: Register, value: int) -> None:
        for each in (command(Register.UNLOCK, protocol.UNLOCK_KEY), command(register, value)):
            self.serial.write(each)
            time.sleep(COMMAND_PAUSE_S)

    def _listen(self, found_in: Callable[[bytes], Any], listen_s: float) -> Any:
        data = b""
        deadline = time.monotonic() + listen_s
        while (left_s := deadline - time.monotonic()) > 0:
            if chunk := self.serial.read(left_s):
                self._heard_bytes = True
                data += chunk.data
                if found := found_in(data):
                    return found
                data = data[-4 * Family.BLE :]  # noise before the frames must not outweigh them for long
        return None


def discover() -> list[dict[str, Any]]:
    """Many devices use these USB bridges, so listen to each."""
    tables = []
    for port in usb_ports(USB_BRIDGES):
        with suppress(UserError), closing(Link(port)) as link:
            if link.try_bauds(USUAL_BAUDS, LISTEN_S):
                tables.append({"port": port})
    return tables
