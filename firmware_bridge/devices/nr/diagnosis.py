"""Why no cell was found in some IQ."""

import numpy as np

from firmware_bridge.devices.nr.raster import Tuning, carriers_in
from firmware_bridge.devices.nr.search import WINDOW_S, search
from firmware_bridge.devices.nr.ssb import Read

USUAL_RATES_HZ = (7.68e6, 11.52e6, 15.36e6, 23.04e6, 30.72e6, 46.08e6, 61.44e6)
SAMPLES_NEEDED = round(WINDOW_S * max(USUAL_RATES_HZ))


@np.errstate(all="ignore")  # samples in the wrong format are any bits
def why_no_cell(read: Read, end: int, tuning: Tuning, pci: int | None, rate_key: str) -> str:
    """The cause and the cure, from the samples before `end`. `rate_key` is where the user states the rate."""
    samples = read(max(0, end - SAMPLES_NEEDED), min(end, SAMPLES_NEEDED))
    if not samples.any():
        return "the samples are all zero. Check that the source is receiving."
    if not np.isfinite(samples).all():
        return "some samples are not numbers. Check the sample format."
    if pci is not None and (cells := _cells(read, end, tuning)) and pci not in cells:
        heard = ", ".join(map(str, cells))
        return f"cell {pci} is not there. Set pci to one that is ({heard}), or leave it out."
    others = [rate_hz for rate_hz in USUAL_RATES_HZ if rate_hz != tuning.sample_rate_hz]
    for rate_hz in sorted(others, key=lambda rate_hz: abs(np.log(rate_hz / tuning.sample_rate_hz))):
        if _cells(read, end, Tuning(tuning.frequency_hz, rate_hz)):
            return (
                f"the sample rate is wrong. A cell appears at {rate_hz / 1e6:g} MS/s, "
                f"not {tuning.sample_rate_hz / 1e6:g}: set {rate_key} to {rate_hz:.0f}."
            )
    return (
        f"no SSB lies in {tuning}. "
        "Check the centre frequency, the sample rate and format, the antenna and the gain."
    )


def _cells(read: Read, end: int, tuning: Tuning) -> list[int]:
    count = min(end, round(WINDOW_S * tuning.sample_rate_hz))
    return sorted({ssb.pci for ssb in search(read, end - count, count, carriers_in(tuning))})
