"""The known signals of a 5G NR synchronisation block (SSB) and where they lie, from 3GPP TS 38.211, 7.4."""

from functools import cache, lru_cache

import numpy as np

SYMBOLS, SUBCARRIERS = 4, 240
PSS_SYMBOL, SSS_SYMBOL = 0, 2
SYNC = slice(56, 183)  # the subcarriers of the PSS and the SSS
SYNC_LENGTH = 127
SECTORS, GROUPS = 3, 336  # a physical cell identity (PCI) is 3 * group + sector
MAX_PCI = SECTORS * GROUPS - 1
DMRS_STEP = 4
DMRS_VARIANTS = 8
GOLD_WARM_UP = 1600


def _shift_register(seed: list[int], taps: tuple[int, ...], length: int) -> np.ndarray:
    bits = list(seed)
    for i in range(length - len(seed)):
        bits.append(sum(bits[i + tap] for tap in taps) % 2)
    return 1 - 2 * np.array(bits, np.float32)  # as ±1, so that adding bits is multiplying


@cache
def pss(sector: int) -> np.ndarray:
    return np.roll(_shift_register([0, 1, 1, 0, 1, 1, 1], (0, 4), SYNC_LENGTH), -43 * sector)


@cache
def sss(sector: int) -> np.ndarray:
    """(GROUPS, SYNC_LENGTH): the SSS of every cell with this PSS."""
    x0, x1 = (_shift_register([1, 0, 0, 0, 0, 0, 0], taps, SYNC_LENGTH) for taps in ((0, 4), (0, 1)))
    n, group = np.arange(SYNC_LENGTH), np.arange(GROUPS)[:, None]
    return x0[(n + 15 * (group // 112) + 5 * sector) % SYNC_LENGTH] * x1[(n + group % 112) % SYNC_LENGTH]


def sss_of(pci: int) -> np.ndarray:
    return sss(pci % SECTORS)[pci // SECTORS]


@lru_cache(maxsize=32)
def dmrs(pci: int) -> np.ndarray:
    """(DMRS_VARIANTS, 144): the PBCH's reference signal. Symbol 1 takes the first 60, symbol 3 the last."""
    length = GOLD_WARM_UP + 2 * 144
    first = _shift_register([1] + [0] * 30, (0, 3), length)
    variants = []
    for variant in range(DMRS_VARIANTS):
        seed = (variant + 1) * (2048 * (pci // 4 + 1) + 64) + pci % 4
        second = _shift_register([seed >> bit & 1 for bit in range(31)], (0, 1, 2, 3), length)
        variants.append((first * second)[GOLD_WARM_UP:].view(np.complex64) / 2**0.5)
    return np.array(variants)


def dmrs_subcarriers(pci: int) -> slice:
    return slice(pci % DMRS_STEP, SUBCARRIERS, DMRS_STEP)
