"""Where the subcarriers sit in an ESP32's list of values, which depends on the chip and the packet."""

import numpy as np
from numba import njit

from firmware_bridge.devices.packets.tones import HE, LEGACY, VHT, Tones, padded


def _without_first_tone(tones: Tones) -> Tones:
    """Tone +1 is in the list's first word, which the original ESP32 fills with something else."""
    return tones._replace(data=tones.data[tones.data != 1])


# The layouts.
TONES = (_without_first_tone(LEGACY), _without_first_tone(VHT[20]), VHT[40], HE[20])
LEGACY_20, HT_20, HT_40, HE_20 = range(4)
SUBCARRIER_HZ = [tones.data_hz for tones in TONES]
DATA_TONES = np.array([len(tones.data) for tones in TONES])

LEGACY_BINS = 64  # the older chips list the legacy training field first
# (layout, bins before the field, bins in the field). The order within a field is either that of an FFT
# (0, 1, ..., −1) or centred, so a placement is 2 × a row of this table, plus 1 if centred.
FIELDS = np.array(
    [
        (LEGACY_20, 0, LEGACY_BINS),
        (HT_40, LEGACY_BINS, 128),
        (HT_40, LEGACY_BINS, 121),  # with space-time block coding
        # The C5 and the C6 list one field alone, so its length tells which it is.
        (LEGACY_20, 0, 53),
        (HT_20, 0, 57),
        (HT_20, 0, 64),
        (HT_40, 0, 117),
        (HT_40, 0, 128),
        (HE_20, 0, 245),
        (HE_20, 0, 256),
    ]
)
FIRST_SINGLE_FIELD = 3
BINS, TONE_COUNTS = padded(
    [
        before + (TONES[layout].data + centred * (size // 2)) % size
        for layout, before, size in FIELDS
        for centred in (0, 1)
    ]
)
FIRST_BINS = np.array([bins[:count].min() for bins, count in zip(BINS, TONE_COUNTS, strict=True)], np.int64)
MAX_VALUES = 612
NO_PLACEMENT = -1


@njit(cache=True)
def older_placement(count: int, ht_40: bool, secondary_channel: bool) -> int:
    """The widest field that every packet of its bandwidth has."""
    if ht_40 and count == 384:
        return 2
    if ht_40 and count == MAX_VALUES:
        return 4
    return int(secondary_channel) if count >= 2 * LEGACY_BINS else NO_PLACEMENT


@njit(cache=True)
def newer_placement(values: np.ndarray) -> int:
    """Espressif's manual gives the FFT's order and its code the centred one, so look for the null tone."""
    if len(values) in (4 * 57, 4 * 117):  # space-time block coding adds a second field
        values = values[: len(values) // 2]
    middle = len(values) // 4 * 2
    for field in range(FIRST_SINGLE_FIELD, len(FIELDS)):
        if len(values) == 2 * FIELDS[field, 2]:
            if len(values) == 256 and not (values[64:66].any() or values[192:194].any()) and values.any():
                return NO_PLACEMENT  # two 20 MHz fields, with a null in the middle of each
            centred = not values[middle : middle + 2].any() and values[middle - 6 : middle + 8].any()
            return 2 * field + int(centred)
    return NO_PLACEMENT
