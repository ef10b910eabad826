"""The 5G receiver on simulated IQ at 23.04 MS/s. Each ratio is the signal's duration over the CPU time."""

import itertools
import multiprocessing
import time
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection

import numpy as np
import zmq

from firmware_bridge.devices import nr
from firmware_bridge.devices.nr import transmit
from firmware_bridge.devices.nr.raster import FROM_CENTRE, PERIOD_S, Carrier, Tuning, carriers_in
from firmware_bridge.devices.nr.receiver import receive
from firmware_bridge.devices.nr.search import WINDOW_S
from firmware_bridge.devices.nr.sequences import MAX_PCI, SUBCARRIERS
from firmware_bridge.devices.nr.settings import RadioSettings

RATE_HZ = 23.04e6
BAND_N3, BAND_N78 = Tuning(1842.5e6, RATE_HZ), Tuning(3502.8e6, RATE_HZ)
ERROR_HZ = 20e3
DELAY_SPREAD_S = 50e-9
FOLLOW_S = 4.0


def _indoor_channel(carrier: Carrier, rng: np.random.Generator) -> np.ndarray:
    """Eight random paths, with a mean power of 1."""
    delays_s = rng.exponential(DELAY_SPREAD_S, 8)
    paths = np.exp(-2j * np.pi * np.outer(FROM_CENTRE * carrier.spacing_hz, delays_s))
    gains = paths @ rng.standard_normal(16).view(complex)
    return gains / np.sqrt(np.mean(np.abs(gains) ** 2))


def search(trials: int = 20, snr_db: float = 0.0) -> dict:
    """One burst of a random cell, raster point, time and channel, 20 kHz off; and as many of noise alone."""
    rng = np.random.default_rng(0)
    found = false_cells = 0
    cpu_s = 0.0
    for trial in range(trials):
        tuning = (BAND_N3, BAND_N78)[trial % 2]
        carriers = carriers_in(tuning)
        carrier = carriers[rng.integers(len(carriers))]
        pci, beam = int(rng.integers(MAX_PCI + 1)), int(rng.integers(carrier.max_beams))
        channels = {beam: _indoor_channel(carrier, rng)[None]}
        clean = transmit.bursts(carrier, pci, channels, period_s=WINDOW_S, delay_s=rng.uniform(0, 0.015))
        error_hz, noise_power = rng.choice([-ERROR_HZ, ERROR_HZ]), 10 ** (-snr_db / 10)
        iq, noise = (transmit.impair(x, carrier, rng, noise_power, error_hz) for x in (clean, 0 * clean))
        began = time.process_time()
        heard = [(ssb.carrier, ssb.pci, ssb.beam) for ssb in receive(iq, tuning)]
        cpu_s += time.process_time() - began
        right = (carrier, pci, beam) in heard
        found += right
        false_cells += len(heard) - right + len(receive(noise, tuning))
    return {
        "ratio": WINDOW_S * trials / cpu_s,
        "trials": trials,
        "found": found,
        "false_cells": false_cells,
        "cpu_s_per_search": cpu_s / trials,
    }


def _serve(beams: int, pipe: Connection) -> None:
    """As srsRAN does: a millisecond of samples for each request."""
    carrier = carriers_in(BAND_N78)[-1]
    clean = transmit.bursts(carrier, 500, dict.fromkeys(range(beams), np.ones((2, SUBCARRIERS))))
    iq = transmit.impair(clean, carrier, np.random.default_rng(0), 0.1, ERROR_HZ)
    socket: zmq.Socket = zmq.Context().socket(zmq.REP)
    pipe.send(socket.bind_to_random_port("tcp://127.0.0.1"))
    for block in itertools.cycle(iq.reshape(40, -1)):
        socket.recv()
        socket.send(block.data)


def follow(beams: int) -> dict:
    """Everything this process spends, ZeroMQ's thread included, once the cell is found."""
    processes = multiprocessing.get_context("spawn")
    ours, theirs = processes.Pipe()
    server = processes.Process(target=_serve, args=(beams, theirs), daemon=True)
    server.start()
    theirs.close()
    settings = RadioSettings(zmq=f"tcp://127.0.0.1:{ours.recv()}", frequency_hz=BAND_N78.frequency_hz)
    radio, decoder = nr.radio.connect(settings), nr.RADIO.decoder(settings)
    try:
        radio.read(30.0)
        estimates, first, began = 0, radio.samples_read, time.process_time()
        while (signal_s := (radio.samples_read - first) / RATE_HZ) < FOLLOW_S:
            if not (chunk := radio.read(30.0)):
                raise RuntimeError("the receiver lost the cell")
            estimates += sum(map(len, decoder.decode(chunk)))
        cpu_s = time.process_time() - began
    finally:
        radio.close()
        server.terminate()
        server.join()
    return {
        "ratio": signal_s / cpu_s,
        "share_of_core": cpu_s / signal_s,
        "bursts_followed": estimates / beams * PERIOD_S / signal_s,
    }


BENCHMARKS: dict[str, Callable[[], dict]] = {
    "nr_search": search,
    "nr_follow_1_beam": partial(follow, 1),
    "nr_follow_8_beams": partial(follow, 8),
}
