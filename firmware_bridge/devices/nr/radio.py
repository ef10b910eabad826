"""The live transport: IQ in, CSI frames out."""

import time
from collections import Counter
from typing import Protocol

import numpy as np

from firmware_bridge.device import Access, Chunk
from firmware_bridge.devices.nr.diagnosis import SAMPLES_NEEDED, why_no_cell
from firmware_bridge.devices.nr.raster import Tuning
from firmware_bridge.devices.nr.receiver import LOOK_BACK_S, Receiver, as_frames
from firmware_bridge.devices.nr.settings import RadioSettings
from firmware_bridge.devices.nr.soapy import SoapySource
from firmware_bridge.devices.nr.tape import Tape
from firmware_bridge.errors import UserError
from firmware_bridge.origin import Origin

FIND_WITHIN_S = 0.3  # of samples. A cell that was once found is waited for without limit.


class Source(Protocol):
    dropped: Counter[str]
    origin: Origin

    def read(self, timeout_s: float) -> np.ndarray | None:
        """The next block of samples, in a form that `Tape.append` takes."""

    def close(self) -> None: ...


class Radio:
    def __init__(self, source: Source, tuning: Tuning, pci: int | None) -> None:
        self.dropped, self.origin = source.dropped, source.origin
        self._source, self._tuning, self._pci = source, tuning, pci
        self._tape = Tape(keep=max(SAMPLES_NEEDED, round(LOOK_BACK_S * tuning.sample_rate_hz)))
        self._receiver = Receiver(tuning, self._tape.read, pci)
        self._newest = 0.0

    @property
    def samples_read(self) -> int:
        return self._tape.end

    def read(self, timeout_s: float) -> Chunk | None:
        deadline = time.monotonic() + timeout_s
        while True:
            block = self._source.read(max(0.0, deadline - time.monotonic()))
            if block is not None and len(block) and (chunk := self._take(block)):
                return chunk
            if time.monotonic() >= deadline:
                return None

    def close(self) -> None:
        self._source.close()

    def _take(self, block: np.ndarray) -> Chunk | None:
        arrived, tape, rate_hz = time.monotonic(), self._tape, self._tuning.sample_rate_hz
        tape.append(block)
        if heard := self._receiver.advance(tape.end):
            age_s = (tape.end - max(ssb.start for ssb in heard)) / rate_hz
            self._newest = max(self._newest, arrived - age_s)
            return Chunk(self._newest, as_frames(heard))
        if self._receiver.last is None and tape.end > FIND_WITHIN_S * rate_hz:
            cause = why_no_cell(tape.read, tape.end, self._tuning, self._pci, "sample_rate_hz")
            raise UserError(f"IQ arrives, but no 5G cell: {cause}")
        return None


def connect(settings: RadioSettings) -> Radio:
    if settings.frequency_hz is None:
        raise UserError(
            "The 5G receiver needs the centre frequency of its IQ. Set frequency_hz, such as 3502.8e6."
        )
    tuning = Tuning(settings.frequency_hz, settings.sample_rate_hz)
    if settings.zmq is None:
        return Radio(SoapySource(tuning, settings), tuning, settings.pci)
    if settings.soapy:
        raise UserError("Both `zmq` and `soapy` name a source of IQ. Keep one.")
    from firmware_bridge.devices.nr.zeromq import ZmqSource  # loads libzmq

    return Radio(ZmqSource(settings.zmq, settings), tuning, settings.pci)


def access(settings: RadioSettings) -> Access:
    if settings.zmq is not None:
        scheme, _, place = settings.zmq.partition("://")
        return Access(paths=(place,) if scheme == "ipc" and not place.startswith("@") else ())  # @: no file
    # libusb learns of devices from udev, over netlink.
    return Access(address_families=("AF_NETLINK",), device_classes=("char-usb_device",), groups=("plugdev",))
