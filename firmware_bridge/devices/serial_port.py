"""A transport over a serial port."""

import errno
import re
import select
import termios
import time
from collections import Counter
from pathlib import Path

import serial
from serial.tools import list_ports

from firmware_bridge.device import Access, Chunk
from firmware_bridge.devices.nodes import how_to_get_access
from firmware_bridge.errors import UserError
from firmware_bridge.origin import Origin

USB_PORT = re.compile(r"/dev/(ttyUSB|ttyACM|serial/by-id/|serial/by-path/.*usb)")
USB_BRIDGES = {0x1A86, 0x10C4}  # the vendors of the usual adapters: WCH and Silicon Labs
MAX_CHUNK_BYTES = 1 << 16
WRITE_TIMEOUT_S = 1.0
BUSY = "another program is using it. Close that program, or stop the wayfix service."
OPEN_FAILURES = {
    errno.ENOENT: "it does not exist. Plug the device in, and look for its name in /dev/serial/by-id.",
    errno.EPERM: "the service is not allowed to. Run `sudo wayfix service install --force`.",
    errno.EBUSY: BUSY,
    errno.EAGAIN: BUSY,
}


class SerialTransport:
    """An 8N1 port, held exclusively: two readers would each get half of the bytes."""

    def __init__(self, path: str, baud: int) -> None:
        self.dropped: Counter[str] = Counter()
        self._path = path
        self.origin = Origin(f"{path} at {baud} baud")
        try:
            self.port = serial.Serial(path, baud, timeout=0, write_timeout=WRITE_TIMEOUT_S, exclusive=True)
        except (OSError, ValueError, termios.error) as error:
            raise UserError(f"Cannot open the serial port {path}: {_why_not(path, error)}") from error
        self._poll = select.poll()
        self._poll.register(self.port, select.POLLIN)

    def read(self, timeout_s: float) -> Chunk | None:
        if not self._poll.poll(max(0.0, timeout_s) * 1000):
            return None
        try:
            data = self.port.read(MAX_CHUNK_BYTES)
        except OSError as error:
            raise self._unplugged() from error
        return Chunk(time.monotonic(), data) if data else None

    def write(self, data: bytes) -> None:
        try:
            self.port.write(data)
        except OSError as error:
            raise self._unplugged() from error

    def close(self) -> None:
        self.port.close()

    def _unplugged(self) -> UserError:
        return UserError(f"The serial port {self._path} was unplugged or stopped answering. Check its cable.")


def _why_not(path: str, error: Exception) -> str:
    code = getattr(error, "errno", 0)
    if code == errno.EACCES:
        return f"permission denied. {how_to_get_access(Path(path))}"
    return OPEN_FAILURES.get(code, f"{error}. Check the port and baud rate.")


def access(path: str) -> Access:
    """A USB port is allowed by its class, since its node comes and goes with the plug."""
    return Access(
        device_classes=("char-ttyUSB", "char-ttyACM"),
        groups=("dialout",),
        paths=(path,) if path and not USB_PORT.match(path) else (),
    )


def usb_ports(vendors: set[int]) -> list[str]:
    """The attached USB serial ports of these vendors, by names that survive a reboot where udev gives any."""
    stable = {str(link.resolve()): str(link) for link in Path("/dev/serial/by-id").glob("*")}
    return sorted(stable.get(p.device, p.device) for p in list_ports.comports() if p.vid in vendors)
