"""The conditioning kernels against their plain twins on NumPy, SciPy and PyWavelets."""

from collections.abc import Callable
from functools import partial

import csiread
import numpy as np

from firmware_bridge.devices.intel5300.records import SUBCARRIER_HZ
from models.conditioning import Conditioner, Conditioning
from models.kernels.hampel import Hampel
from models.kernels.phase import calibrate_phase
from scripts.benchmarks.timing import DATA, best_times
from tests.models.kernels import twins

Filter = Callable[[np.ndarray], np.ndarray]

RECORDING = DATA / "captures" / "intel5300" / "monitor-mode.dat"
SETTINGS = Conditioning.for_window(201)
PACKETS, LIVE_PACKETS = 500, 10
CHANNELS = 180  # amplitude and phase of 30 subcarriers on 3 antennas
POSITIONS = SUBCARRIER_HZ[20]


class CountingHampel(twins.Hampel):
    """The same output without the MAD: a sample is an outlier if most of its window is much nearer."""

    def newest(self, windows: np.ndarray, median_of: twins.Median) -> np.ndarray:
        median = median_of(windows)
        reach = np.abs(windows - median[..., None])
        distance = reach[..., -1:].copy()
        reach *= self.limit_mads
        near = (reach < distance).sum(axis=-1, dtype=np.int16)
        return np.where(near > windows.shape[-1] // 2, median, windows[..., -1])


# np.median takes four times as long as np.partition, scipy.ndimage.median_filter twice, and np.sort the same.
PLAIN_HAMPELS: dict[str, type[twins.Hampel]] = {"median and MAD": twins.Hampel, "counting": CountingHampel}
HAMPEL = (CHANNELS, SETTINGS.hampel_window, SETTINGS.hampel_threshold)


def plain_conditioner(hampel: type[twins.Hampel] = CountingHampel) -> twins.Conditioner:
    conditioner = twins.Conditioner(SETTINGS, CHANNELS)
    conditioner.hampel = hampel(*HAMPEL)
    return conditioner


def load_csi() -> np.ndarray:
    """(packets, subcarriers, antennas): recorded if the recording is there, else a fixed channel in noise."""
    if RECORDING.exists():
        log = csiread.Intel(str(RECORDING), nrxnum=3, ntxnum=1, if_report=False)
        log.read()
        return log.get_scaled_csi()[:PACKETS, :, :, 0].astype(np.complex64)
    rng = np.random.default_rng(0)
    echo = 0.5 * np.exp(-2j * np.pi * np.outer(POSITIONS, rng.uniform(20e-9, 100e-9, 3)))
    noise = 0.05 * rng.standard_t(4, (PACKETS, len(POSITIONS), 3, 2)) @ [1, 1j]
    timing = np.exp(-2j * np.pi * np.outer(rng.uniform(0, 200e-9, PACKETS), POSITIONS))
    return ((1 + echo + noise) * timing[..., None]).astype(np.complex64)


def amplitude_and_phase(h: np.ndarray, calibrate: Callable = calibrate_phase) -> np.ndarray:
    return np.concatenate([np.abs(h), calibrate(h, POSITIONS)], axis=1, dtype=np.float32).reshape(len(h), -1)


def feed(process: Filter, chunks: list[np.ndarray]) -> None:
    for chunk in chunks:
        process(chunk)


def race(ours: Filter, peers: dict[str, Filter], stream: np.ndarray) -> dict:
    """Times all sides with full windows, in calls of the size that the running agent makes."""
    chunks = np.split(stream, PACKETS // LIVE_PACKETS)
    seconds = best_times({name: partial(feed, side, chunks) for name, side in (peers | {"": ours}).items()})
    ours_s = seconds.pop("")
    fastest = min(seconds, key=seconds.__getitem__)
    return {
        "ratio": seconds[fastest] / ours_s,
        "ours_s": ours_s / PACKETS,
        "peer_s": seconds[fastest] / PACKETS,
        "peer": fastest,
        "ratio_to_twin": seconds["median and MAD"] / ours_s,
        "input": "recorded" if RECORDING.exists() else "generated",
    }


def hampel() -> dict:
    samples = amplitude_and_phase(load_csi())
    ours, peers = Hampel(*HAMPEL), {name: plain(*HAMPEL) for name, plain in PLAIN_HAMPELS.items()}
    output = ours(samples)
    for peer in peers.values():
        np.testing.assert_array_equal(output, peer(samples))
    return race(ours, dict(peers), samples)


def conditioning() -> dict:
    h = load_csi()
    # Checked in two halves, or a last-bit difference in phase could tip the Hampel test.
    samples = amplitude_and_phase(h)
    np.testing.assert_allclose(samples, amplitude_and_phase(h, twins.calibrate_phase), atol=1e-4)
    ours = Conditioner(SETTINGS, CHANNELS)
    peers = {name: plain_conditioner(plain) for name, plain in PLAIN_HAMPELS.items()}
    output = ours(samples)
    for peer in peers.values():
        np.testing.assert_allclose(output, peer(samples), atol=1e-4)

    def chain(calibrate: Callable, condition: Filter) -> Filter:
        return lambda chunk: condition(amplitude_and_phase(chunk, calibrate))

    chains = {name: chain(twins.calibrate_phase, peer) for name, peer in peers.items()}
    return race(chain(calibrate_phase, ours), chains, h)


BENCHMARKS = {"hampel": hampel, "conditioning": conditioning}
