"""Which subcarriers (tones) each 802.11 format uses, numbered from the channel's centre."""

from typing import NamedTuple

import numpy as np

SPACING_HZ, HE_SPACING_HZ = 312.5e3, 78.125e3


class Tones(NamedTuple):
    used: np.ndarray  # ascending, without guards and nulls
    data: np.ndarray  # those that are not pilots
    spacing_hz: float

    @property
    def data_hz(self) -> np.ndarray:
        return self.data * self.spacing_hz


def _mirrored(lowest: int, highest: int, pilots: tuple[int, ...], spacing_hz: float = SPACING_HZ) -> Tones:
    used = np.r_[-highest : 1 - lowest, lowest : highest + 1]
    return Tones(used, used[~np.isin(np.abs(used), pilots)], spacing_hz)


def _side_by_side(half: Tones, centre: int) -> Tones:
    used, data = (np.r_[tones - centre, tones + centre] for tones in (half.used, half.data))
    return Tones(used, data, half.spacing_hz)


LEGACY = _mirrored(1, 26, (7, 21))

# By bandwidth in MHz. HT uses the same tones as VHT.
VHT = {
    20: _mirrored(1, 28, (7, 21)),
    40: _mirrored(2, 58, (11, 25, 53)),
    80: _mirrored(2, 122, (11, 39, 75, 103)),
}
VHT[160] = _side_by_side(VHT[80], 128)

HE = {
    20: _mirrored(2, 122, (22, 48, 90, 116), HE_SPACING_HZ),
    40: _mirrored(3, 244, (10, 36, 78, 104, 144, 170, 212, 238), HE_SPACING_HZ),
    80: _mirrored(3, 500, (24, 92, 158, 226, 266, 334, 400, 468), HE_SPACING_HZ),
}
HE[160] = _side_by_side(HE[80], 512)


def padded(rows: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Rows of indices as one array and their lengths: the form that a kernel can hold as constants."""
    lengths = np.array([len(row) for row in rows])
    return np.array([np.pad(row, (0, lengths.max() - len(row))) for row in rows], np.uint16), lengths
