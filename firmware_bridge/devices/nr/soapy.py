"""IQ from a software radio, through SoapySDR."""

import math
from collections import Counter
from contextlib import ExitStack, suppress
from importlib.util import find_spec
from typing import Any

import numpy as np

from firmware_bridge.devices.nr.raster import Tuning
from firmware_bridge.devices.nr.settings import RadioSettings
from firmware_bridge.errors import UserError
from firmware_bridge.origin import Origin

CHANNEL = 0
BLOCK_SAMPLES = 1 << 16
RATE_TOLERANCE = 1e-5


def discover() -> list[dict[str, Any]]:
    if not find_spec("SoapySDR"):
        return []
    radios = [dict(radio) for radio in _soapy().Device.enumerate()]
    return [
        {"soapy": ",".join(f"{key}={radio[key]}" for key in ("driver", "serial") if key in radio)}
        for radio in radios
        if radio.get("driver") != "audio"  # sound cards
    ]


class SoapySource:
    def __init__(self, tuning: Tuning, settings: RadioSettings) -> None:
        self.dropped: Counter[str] = Counter()
        radio = f"the radio {settings.soapy!r}" if settings.soapy else "the first radio"
        self.origin = Origin(f"{radio} at {tuning.frequency_hz / 1e6:.10g} MHz")
        self._soapy = _soapy()
        self._losses = {  # after which the stream goes on
            self._soapy.SOAPY_SDR_OVERFLOW: "radio overflow",
            self._soapy.SOAPY_SDR_CORRUPTION: "damaged packet from the radio",
        }
        try:
            with ExitStack() as undo:
                self._radio = self._soapy.Device(settings.soapy)
                undo.callback(self._radio.close)
                self._tune(tuning, settings)
                self._stream = self._radio.setupStream(
                    self._soapy.SOAPY_SDR_RX, self._soapy.SOAPY_SDR_CF32, [CHANNEL]
                )
                undo.callback(self._radio.closeStream, self._stream)
                if code := self._radio.activateStream(self._stream):
                    raise RuntimeError(self._soapy.errToStr(code))
                undo.callback(self._radio.deactivateStream, self._stream)
                self._undo = undo.pop_all()
        except (RuntimeError, ValueError) as error:
            raise UserError(
                f"SoapySDR cannot open {radio}: {error}. "
                "`SoapySDRUtil --find` lists the radios it has drivers and permission for."
            ) from error

    def read(self, timeout_s: float) -> np.ndarray | None:
        block = np.empty(BLOCK_SAMPLES, np.complex64)
        try:
            count = self._radio.readStream(
                self._stream, [block], len(block), timeoutUs=round(timeout_s * 1e6)
            ).ret
            if count in self._losses:
                self.dropped[self._losses[count]] += 1
            elif count < 0 and count != self._soapy.SOAPY_SDR_TIMEOUT:
                raise RuntimeError(self._soapy.errToStr(count))
        except RuntimeError as error:
            raise UserError(f"The radio stopped: {error}. Check its cable and power.") from error
        # A short read is copied, so that the whole block is not held on to.
        return (block if count == len(block) else block[:count].copy()) if count > 0 else None

    def close(self) -> None:
        with suppress(RuntimeError):  # an unplugged radio cannot be stopped
            self._undo.close()

    def _tune(self, tuning: Tuning, settings: RadioSettings) -> None:
        radio, rx = self._radio, (self._soapy.SOAPY_SDR_RX, CHANNEL)
        radio.setSampleRate(*rx, tuning.sample_rate_hz)
        rate_hz = radio.getSampleRate(*rx)
        if not math.isclose(rate_hz, tuning.sample_rate_hz, rel_tol=RATE_TOLERANCE):
            raise UserError(
                f"The radio samples at {rate_hz:.0f} Hz when asked for {tuning.sample_rate_hz:.0f}. "
                "Set sample_rate_hz to a rate that it supports."
            )
        radio.setBandwidth(*rx, tuning.sample_rate_hz)
        radio.setFrequency(*rx, tuning.frequency_hz)
        if settings.antenna:
            radio.setAntenna(*rx, settings.antenna)
        if radio.hasGainMode(*rx):
            radio.setGainMode(*rx, False)  # automatic gain would erase the received power
        radio.setGain(*rx, settings.gain_db)


def _soapy() -> Any:
    try:
        import SoapySDR
    except ImportError as error:
        raise UserError(
            "SoapySDR's Python module is missing. Install python3-soapysdr and your radio's module, and make "
            "wayfix's environment with --system-site-packages; or set `zmq` to take IQ from another program."
        ) from error
    return SoapySDR
