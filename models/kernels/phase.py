"""Linear phase calibration (DF-Loc, Eq. 2-4): removes what timing and carrier offsets add to each packet."""

import math
from functools import lru_cache

import numba
import numpy as np

# Gaps between subcarriers within this fraction of each other count as equal.
GAP_TOLERANCE = 0.01
# atan(x) / x in powers of x², highest first, to 2e-8 for x up to 1: Abramowitz and Stegun, 4.4.49.
ARCTANGENT = np.array(
    [0.0028662257, -0.0161657367, 0.0429096138, -0.07528964, 0.1065626393, -0.1420889944, 0.1999355085,
     -0.3333314528, 1],
    np.float32,
)  # fmt: skip


def calibrate_phase(h: np.ndarray, subcarrier_positions: np.ndarray) -> np.ndarray:
    """The unwrapped phase of `h` (time, subcarriers, chains) less its linear term, in float32 radians.

    Positions ascend, in any unit. Each chain of each packet stands alone. A subcarrier that is zero has no
    phase and follows its neighbour, so a chain of zeros gives zeros.
    """
    h = np.array(h, np.complex64, order="C")
    positions = np.asarray(subcarrier_positions, np.float64)
    if h.ndim != 3 or positions.shape != h.shape[1:2]:
        raise ValueError(f"CSI of shape {h.shape} does not fit {positions.size} subcarrier positions")
    phase = np.empty(h.shape, np.float32)
    _calibrate(h, _in_gaps_from_the_middle(positions.tobytes()), phase)
    return phase


@lru_cache(maxsize=64)  # a link's are always the same, and this takes longer than a few packets do
def _in_gaps_from_the_middle(subcarrier_positions: bytes) -> np.ndarray:
    positions = np.frombuffer(subcarrier_positions)
    gaps = np.sort(np.diff(positions))
    if not (len(gaps) and gaps[0] > 0):
        raise ValueError("subcarrier positions must be two or more, ascending")
    return (positions - positions.mean()) / gaps[len(gaps) // 2]


@numba.njit(cache=True, error_model="numpy")
def _calibrate(h: np.ndarray, positions: np.ndarray, phase: np.ndarray) -> None:
    """Fills `phase`. `positions` have zero mean, and their usual gap is 1."""
    values, angles = h.reshape(-1), phase.reshape(-1)
    for n in range(len(values)):
        angles[n] = _angle(values[n].real, values[n].imag)

    packets, subcarriers, chains = h.shape
    for t in range(packets):
        for chain in range(chains):
            # Eq. 2-3. The timing offset goes first, or it would add whole turns across the wider gaps.
            turn = 0j
            for n in range(1, subcarriers):
                if abs(positions[n] - positions[n - 1] - 1) < GAP_TOLERANCE:
                    turn += np.complex128(h[t, n, chain]) * h[t, n - 1, chain].conjugate()
            timing_slope = math.atan2(turn.imag, turn.real)

            unwrapped = total = previous = 0.0
            started = False
            for n in range(subcarriers):
                if h[t, n, chain] != 0:
                    angle = phase[t, n, chain] - timing_slope * positions[n]
                    step = angle - previous if started else 0.0
                    unwrapped += step - math.tau * np.rint(step * (1 / math.tau))
                    previous, started = angle, True
                phase[t, n, chain] = unwrapped
                total += unwrapped

            # Eq. 4: the slope between the band's edges, and the mean.
            slope = unwrapped / (positions[subcarriers - 1] - positions[0])
            mean = total / subcarriers
            for n in range(subcarriers):
                phase[t, n, chain] -= slope * positions[n] + mean


@numba.njit(inline="always")
def _angle(x: np.float32, y: np.float32) -> float:
    """atan2(y, x), in a form that compiles to vectors. The C library's is ten times as slow."""
    is_steep = abs(y) > abs(x)
    tangent = (abs(x) if is_steep else abs(y)) / (abs(y) if is_steep else abs(x))
    series = np.float32(0)
    for coefficient in range(len(ARCTANGENT)):
        series = series * (tangent * tangent) + ARCTANGENT[coefficient]
    angle = np.float32(math.pi / 2) - series * tangent if is_steep else series * tangent
    return math.copysign(np.float32(math.pi) - angle if x < 0 else angle, y)
