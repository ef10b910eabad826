"""Writes what esp-csi's receiver would print, for the simulator and tests."""

import numpy as np

from firmware_bridge.devices.esp32.layouts import BINS, HT_40, LEGACY_20, SUBCARRIER_HZ, older_placement
from firmware_bridge.devices.packets.links import DEFAULT_ADDRESS
from firmware_bridge.devices.packets.radio import quantised, rssi_dbm

FULL_SCALE = 60
CHANNEL, NOISE_DBM, FRAME_BYTES = 11, -96, 47


def subcarrier_hz(bandwidth_mhz: int = 20) -> np.ndarray:
    return SUBCARRIER_HZ[{20: LEGACY_20, 40: HT_40}[bandwidth_mhz]]


def encode(
    h: np.ndarray, clock_us: int, sequence: int, address: str | None = None, bandwidth_mhz: int = 20
) -> bytes:
    """One line for the decoder. `h` is (subcarriers, 1, 1) in √mW."""
    wide = bandwidth_mhz == 40
    pairs = np.zeros((192 if wide else 64, 2), np.int64)
    bins = BINS[older_placement(pairs.size, wide, wide), : len(subcarrier_hz(bandwidth_mhz))]
    pairs[bins] = quantised(h.reshape(len(h)), FULL_SCALE)[:, ::-1]
    signed_clock = (clock_us + 2**31) % 2**32 - 2**31  # the firmware prints it with %d
    columns = (
        f"CSI_DATA,{sequence},{address or DEFAULT_ADDRESS},{rssi_dbm(h)},11,1,0,{wide:d},1,1,0,0,0,0,"
        f"{NOISE_DBM},0,{CHANNEL},{2 * wide},{signed_clock},0,{FRAME_BYTES},0,{pairs.size},0"
    )
    return f'{columns},"[{",".join(map(str, pairs.ravel().tolist()))}]"\n'.encode()


def log_file(packets: bytes) -> bytes:
    return packets
