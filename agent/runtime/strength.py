"""How strong a sensor's signal is, in words for a person who is placing it."""

from collections.abc import Iterable

import numpy as np

from firmware_bridge.readings import Csi, Images, Magnetic, Reading, Rssi

MAX_SOURCES = 8


def describe_signal(newest: Iterable[Reading]) -> str | None:
    """`newest` has the last batch of each of the sensor's links."""
    return ", ".join(sorted(filter(None, map(_describe, newest)))[:MAX_SOURCES]) or None


def _describe(reading: Reading) -> str:
    match reading:
        case Csi():
            power = np.sum(np.abs(reading.h[-1]) ** 2) / len(reading.subcarrier_hz)
            return f"{reading.name} {10 * np.log10(power + 1e-30):.0f} dB".strip()
        case Magnetic():
            return f"{np.linalg.norm(reading.field_ut[-1]):.0f} µT"
        case Images():
            return f"brightness {reading.rgb[-1, ::4, ::4].mean() / 255:.0%}"
        case Rssi():
            return f"strongest {reading.dbm.max():.0f} dBm"
    return ""
