"""A client of `feitcsi --udp-socket`, which measures on request and answers to whoever asked."""

import contextlib
import time
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from firmware_bridge.device import Chunk
from firmware_bridge.devices.feitcsi.records import HEADER_BYTES, TONES
from firmware_bridge.devices.packets.links import LinkSettings
from firmware_bridge.devices.udp import DatagramTransport, udp_socket
from firmware_bridge.errors import UserError
from firmware_bridge.origin import Origin

# A restarted FeitCSI forgets its client, so a long silence ends the connection and the agent asks again.
MAX_SILENCE_S = 30.0
BAND_STARTS_MHZ = (5180, 5745, 5955)  # from each of these channels on, neighbours pair up into 40 MHz
CHANNEL_7_MHZ = 2442
STOP = b"stop"
BAD_DATAGRAM = "not a FeitCSI record"
START_SERVER = "Start `feitcsi --udp-socket` as root, and check `host` and `port`."
PCI_DEVICES = Path("/sys/bus/pci/devices")
CARDS = ("PCI_ID=8086:2723", "PCI_ID=8086:2725")  # AX200, AX210
PROGRAMS = (Path("/usr/bin/feitcsi"), Path("/usr/local/bin/feitcsi"))


class FeitCsiSettings(LinkSettings, kw_only=True, frozen=True):
    host: str = "127.0.0.1"
    port: Annotated[int, msgspec.Meta(ge=1, le=65535)] = 8008
    frequency_mhz: Annotated[int, msgspec.Meta(ge=2400, le=7125)] = 2412
    bandwidth_mhz: Literal[20, 40, 80, 160] = 20
    format: Literal["NOHT", "HT", "VHT", "HESU"] = "HT"
    secondary_channel: Literal["above", "below"] | None = None  # at 40 MHz; None: as the channel plan has it

    def __post_init__(self) -> None:
        # FeitCSI would send nothing, or exit when the driver refuses the channel.
        widest_mhz = max(TONES[self.format.removesuffix("SU")])
        if self.frequency_mhz < BAND_STARTS_MHZ[0]:
            widest_mhz = min(widest_mhz, 40)
        if self.bandwidth_mhz > widest_mhz:
            raise UserError(
                f"{self.format} frames at {self.frequency_mhz} MHz are at most {widest_mhz} MHz wide. "
                "Set `frequency_mhz`, `bandwidth_mhz` and `format` to the transmitter's."
            )

    @property
    def channel_width(self) -> str:
        """FeitCSI's "40" always puts the secondary channel above."""
        side = self.secondary_channel or _usual_secondary_channel(self.frequency_mhz)
        return "HT40-" if (self.bandwidth_mhz, side) == (40, "below") else str(self.bandwidth_mhz)


def _usual_secondary_channel(frequency_mhz: int) -> str:
    if starts := [start for start in BAND_STARTS_MHZ if start <= frequency_mhz]:
        return "below" if (frequency_mhz - starts[-1]) % 40 else "above"
    return "below" if frequency_mhz > CHANNEL_7_MHZ else "above"


class FeitCsiTransport(DatagramTransport):
    def __init__(self, settings: FeitCsiSettings) -> None:
        self._server = f"{settings.host}:{settings.port}"
        asked = f"{settings.format} frames of {settings.bandwidth_mhz} MHz at {settings.frequency_mhz} MHz"
        self.origin = Origin(f"FeitCSI at {self._server}, asked for {asked}")
        request = (
            f"feitcsi --mode measure --frequency {settings.frequency_mhz} "
            f"--channel-width {settings.channel_width} --format {settings.format}"
        )
        sock = udp_socket(settings.host)
        super().__init__(sock, self._whole_record)
        try:
            sock.connect((settings.host, settings.port))
            sock.send(STOP)  # if its last client was killed, it would start a second measurement
            sock.send(request.encode())
        except (OSError, UnicodeError) as error:
            sock.close()
            raise UserError(f"Cannot reach FeitCSI at {self._server}: {error}. {START_SERVER}") from error
        self._heard = time.monotonic()

    def read(self, timeout_s: float) -> Chunk | None:
        try:
            chunk = super().read(timeout_s)
        except UserError as error:
            raise UserError(f"Nothing listens at {self._server}. {START_SERVER}") from error
        if chunk:
            self._heard = chunk.t
        elif time.monotonic() - self._heard > MAX_SILENCE_S:
            raise UserError(
                f"{self.origin.name}, sent nothing for {MAX_SILENCE_S:.0f} s. "
                "Check that `frequency_mhz`, `bandwidth_mhz` and `format` are the transmitter's."
            )
        return chunk

    def close(self) -> None:
        with contextlib.suppress(OSError):  # it may be gone already
            self.socket.send(STOP)
        super().close()

    def _whole_record(self, datagram: bytes) -> bytes:
        if len(datagram) == HEADER_BYTES + int.from_bytes(datagram[:4], "little"):
            return datagram
        self.dropped[BAD_DATAGRAM] += 1
        return b""


def discover() -> list[dict[str, Any]]:
    """Many laptops have the card, so it counts only where FeitCSI is installed too."""
    if not any(program.exists() for program in PROGRAMS):
        return []
    events = "".join(uevent.read_text() for uevent in PCI_DEVICES.glob("*/uevent"))
    return [{}] if any(card in events for card in CARDS) else []
