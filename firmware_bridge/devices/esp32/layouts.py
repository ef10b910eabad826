"""Where the subcarriers sit in an ESP32's list of values, which depends on the chip and the packet."""

import numpy as np
from numba import njit

from firmware_bridge.devices.packets.tones import HE, LEGACY, VHT, Tones, padded


def _without_first_tone(tones: Tones) -> Tones:
    """Tone +1 is in the list's first word, which the original ESP32 fills with something else."""
    return tones._replace(data=tones.data[tones.data != 1])


# The layouts.
TONES = (
    _without_first_tone(LEGACY),
    _without_first_tone(VHT[20]),
    VHT[40],
    HE[20],
    LEGACY._replace(data=LEGACY.used),
    LEGACY._replace(data=LEGACY.used[LEGACY.used % 2 == 0]),
)
LEGACY_20, HT_20, HT_40, HE_20, LEGACY_USED, LEGACY_EVEN = range(6)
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
        # These list their tones alone, lowest first.
        (LEGACY_USED, 0, 52),  # the radar console
        (LEGACY_EVEN, 0, 26),  # the C5's legacy field, in 12 bits
        (LEGACY_EVEN, 0, 52),  # the same, with each number printed as its low byte and its high byte
    ]
)
FIRST_SINGLE_FIELD, FIRST_BARE_FIELD = 3, 10
USED_TONES, EVEN_TONES, EVEN_TONES_IN_BYTES = (2 * (FIRST_BARE_FIELD + n) for n in range(3))
BINS, TONE_COUNTS = padded(
    [
        before + (TONES[layout].data + centred * (size // 2)) % size
        if field < FIRST_BARE_FIELD
        else np.arange(DATA_TONES[layout])
        for field, (layout, before, size) in enumerate(FIELDS)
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
    if len(values) == 2 * 26:
        return EVEN_TONES
    if len(values) == 2 * 53 and _is_in_12_bits(values):
        # Multiplied by a gain, as esp-csi may print them, the bytes no longer make numbers.
        return EVEN_TONES_IN_BYTES if values[1:104:2].max() == 0xF else NO_PLACEMENT
    middle = len(values) // 4 * 2
    for field in range(FIRST_SINGLE_FIELD, FIRST_BARE_FIELD):
        if len(values) == 2 * FIELDS[field, 2]:
            if len(values) == 256 and not (values[64:66].any() or values[192:194].any()) and values.any():
                return NO_PLACEMENT  # two 20 MHz fields, with a null in the middle of each
            centred = not values[middle : middle + 2].any() and values[middle - 6 : middle + 8].any()
            return 2 * field + int(centred)
    return NO_PLACEMENT


@njit(cache=True)
def _is_in_12_bits(values: np.ndarray) -> bool:
    """No column says so. But a high byte is never negative, and it leaps from 0 to 15 with the sign.

    Real parts of 8 bits may all be positive too, and then leap only into the null tone and out of it.
    """
    leaps = 0
    for at in range(1, 104, 2):
        if values[at] < 0:
            return False
        leaps += at > 1 and abs(values[at] - values[at - 2]) >= 8
    return leaps > 2 or bool(values[:2].any() and values[52:54].any())


@njit(cache=True)
def console_placement(values: np.ndarray) -> int:
    """The legacy field leads the list. On a C5 it may hold the two bytes of each signed number."""
    if len(values) not in (104, 216, 328, 552):
        return NO_PLACEMENT
    low, high = values[0:104:2], values[1:104:2]
    is_in_bytes = high.min() >= -8 and high.max() < 8 and max(low.max(), -low.min()) > 64
    return EVEN_TONES_IN_BYTES if is_in_bytes else USED_TONES


@njit(cache=True)
def join_bytes(values: np.ndarray) -> None:
    """Turn the first 104 values into 52 signed numbers of 12 bits."""
    for i in range(52):
        word = (values[2 * i + 1] & 0xF) << 8 | values[2 * i] & 0xFF
        values[i] = word - (word & 0x800) * 2
