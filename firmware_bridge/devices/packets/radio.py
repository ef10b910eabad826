"""What the encoders share: a receiver's gain control and its signal strength meter."""

import numpy as np


def quantised(h: np.ndarray, full_scale: int) -> np.ndarray:
    """Integer (real, imaginary) pairs on a new last axis, the largest being `full_scale`."""
    pairs = np.stack([h.real, h.imag], axis=-1).astype(np.float64)
    return np.round(pairs * (full_scale / (np.abs(pairs).max() or 1.0))).astype(np.int64)


def rssi_dbm(h: np.ndarray) -> int:
    """The power of a channel in √mW whose first axis is the subcarriers, as a signed byte holds it."""
    power_mw = float((np.abs(h) ** 2).mean(axis=0).sum())
    return int(np.clip(round(10 * np.log10(max(power_mw, 1e-30))), -127, -1))
