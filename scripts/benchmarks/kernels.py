"""The conditioning kernels against their plain twins on NumPy, SciPy and PyWavelets."""

from collections.abc import Callable
from functools import partial

import csiread
import numpy as np

from firmware_bridge.devices.intel5300.records import SUBCARRIER_HZ
from models.conditioning import Conditioner, Conditioning
from models.kernels.hampel import Hampel
from models.kernels.phase import calibrate_phase
from scripts.benchmarks.timing import DATA, best_time
from tests.models.kernels import twins

Filter = Callable[[np.ndarray], np.ndarray]

RECORDING = DATA / "captures" / "intel5300" / "monitor-mode.dat"
SETTINGS = Conditioning.for_window(201)
PACKETS, LIVE_PACKETS = 500, 10
CHANNELS = 180  # amplitude and phase of 30 subcarriers on 3 antennas
POSITIONS = SUBCARRIER_HZ[20]

# np.partition finds the same medians several times sooner than np.median, so it is timed too.
MEDIANS: dict[str, twins.Median] = {"": partial(np.median, axis=-1), "_partition": twins.upper_median}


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


def feed(process: Filter, chunks: list[np.ndarray]) -> np.ndarray:
    return np.vstack([process(chunk) for chunk in chunks])


def race(ours: Filter, peer_with: Callable[[twins.Median], Filter], stream: np.ndarray) -> dict:
    """Times both sides with full windows, on the whole stream at once and in live-sized chunks."""
    result: dict = {"input": "recorded" if RECORDING.exists() else "generated"}
    for prefix, size in (("", PACKETS), ("live_", LIVE_PACKETS)):
        chunks = np.split(stream, PACKETS // size)
        our_seconds = best_time(partial(feed, ours, chunks))
        result[f"{prefix}us_per_packet"] = our_seconds / PACKETS * 1e6
        for suffix, median in MEDIANS.items():
            result[f"{prefix}ratio{suffix}"] = (
                best_time(partial(feed, peer_with(median), chunks)) / our_seconds
            )
    return result


def hampel() -> dict:
    samples = amplitude_and_phase(load_csi())
    arguments = (CHANNELS, SETTINGS.hampel_window, SETTINGS.hampel_threshold)
    for median in MEDIANS.values():
        np.testing.assert_array_equal(Hampel(*arguments)(samples), twins.Hampel(*arguments, median)(samples))
    return race(Hampel(*arguments), partial(twins.Hampel, *arguments), samples)


def conditioning() -> dict:
    h = load_csi()
    # Checked in two halves, or a last-bit difference in phase could tip the Hampel test.
    samples = amplitude_and_phase(h)
    np.testing.assert_allclose(samples, amplitude_and_phase(h, twins.calibrate_phase), atol=1e-4)
    for median in MEDIANS.values():
        expected = twins.Conditioner(SETTINGS, CHANNELS, median)(samples)
        np.testing.assert_allclose(Conditioner(SETTINGS, CHANNELS)(samples), expected, atol=1e-4)

    def chain(calibrate: Callable, condition: Filter) -> Filter:
        return lambda chunk: condition(amplitude_and_phase(chunk, calibrate))

    def peer_with(median: twins.Median) -> Filter:
        return chain(twins.calibrate_phase, twins.Conditioner(SETTINGS, CHANNELS, median))

    return race(chain(calibrate_phase, Conditioner(SETTINGS, CHANNELS)), peer_with, h)


BENCHMARKS = {"hampel": hampel, "conditioning": conditioning}
