"""The keys of a 5G `[[sensor]]` table."""

from typing import Annotated, Literal

from msgspec import Meta

from firmware_bridge.device import Settings
from firmware_bridge.devices.nr.sequences import MAX_PCI


class CellSettings(Settings, frozen=True):
    pci: Annotated[int, Meta(ge=0, le=MAX_PCI)] | None = None  # follow only this cell


class RadioSettings(CellSettings, frozen=True):
    frequency_hz: float | None = None  # the centre of the IQ
    sample_rate_hz: float = 23.04e6

    zmq: str | None = None  # an address, such as "tcp://127.0.0.1:2000"; without it, SoapySDR is used
    zmq_socket: Literal["req", "sub"] = "req"
    zmq_format: Literal["cf32", "sc16"] = "cf32"

    soapy: str = ""  # which radio, such as "driver=uhd"; empty takes the first
    antenna: str | None = None
    gain_db: float = 40.0
