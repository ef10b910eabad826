"""CPU for one fix, from Intel 5300 bytes to a position, against DF-Loc on ordinary libraries.

The baseline has the paper's sizes: a Hampel window of 200 and images of 90 packets. It decodes with csiread,
filters only the new packets with the fastest plain twins, and runs the network in float, in the fastest of
Keras and LiteRT. `dfloc` runs the same filters and the same network through our engine, and `fix` runs our
own method there. All sides get the same bytes, ten times a second.
"""

import os
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import csiread
import numpy as np

from agent.estimator.engine import RATE_HZ, Engine
from agent.survey.store import Survey
from firmware_bridge.device import Chunk
from firmware_bridge.devices.intel5300 import DEVICE
from firmware_bridge.devices.intel5300.encode import csi_record
from firmware_bridge.devices.intel5300.records import SUBCARRIER_HZ
from firmware_bridge.readings import Csi, Odometry
from models.bundle import Bundle
from models.network import Network
from models.recording import Recording
from scripts.benchmarks.kernels import SETTINGS, plain_conditioner
from scripts.benchmarks.timing import DATA
from scripts.datasets import DATASETS, survey_at, wayfix
from tests.models.kernels import twins

IMAGE_PACKETS = 90
SUBCARRIERS, ANTENNAS = 30, 3
MOST_TIMED_FIXES, ROUNDS = 100, 3
RECORD_LENGTH_BYTES = 2


class Period(NamedTuple):
    """What arrives between two fixes."""

    now: float
    records: dict[str, list[Chunk]]  # by link
    odometry: Odometry


Locator = Callable[[Period], object]
Starts = dict[str, Callable[[], Locator]]


def through_engine(bundle: Bundle) -> Locator:
    engine = Engine(bundle)
    decoders = {name: DEVICE.decoder(DEVICE.settings(name=name)) for name in bundle.layout["csi"]}

    def locate(period: Period) -> object:
        for name, records in period.records.items():
            for reading in decoders[name].decode(Chunk(records[-1].t, b"".join(r.data for r in records))):
                engine.hear(reading)
        if len(period.odometry):
            engine.hear(period.odometry)
        return engine.fix(period.now)

    return locate


def as_published(network: Callable, links: list[str]) -> Locator:
    card, width = csiread.Intel(None, ANTENNAS, 1), 2 * SUBCARRIERS * ANTENNAS
    filters = {link: plain_conditioner() for link in links}
    windows = {link: np.zeros((IMAGE_PACKETS, width), np.float32) for link in links}

    def decode(record: Chunk) -> np.ndarray:
        card.pmsg(record.data[RECORD_LENGTH_BYTES:])
        return card.get_scaled_csi()[0, :, :, 0]

    def locate(period: Period) -> object:
        for link, records in period.records.items():
            h = np.array([decode(record) for record in records], np.complex64)
            rows = np.hstack([np.abs(h), twins.calibrate_phase(h, SUBCARRIER_HZ[20])], dtype=np.float32)
            rows = filters[link](rows.reshape(len(h), -1))
            windows[link] = np.vstack([windows[link], rows], dtype=np.float32)[-IMAGE_PACKETS:]
        shape = (IMAGE_PACKETS, 2, SUBCARRIERS, ANTENNAS)
        images = np.concatenate([window.reshape(shape) for window in windows.values()], axis=-1)
        return network(images[:, 0], images[:, 1])

    return locate


def periods_of(take: Recording) -> list[Period]:
    periods = []
    for now in np.arange(take.span[0], take.span[1], 1 / RATE_HZ)[1:].tolist():
        piece = take.between(now - 1 / RATE_HZ, now)
        records = {
            csi.name: [
                Chunk(t, csi_record(h, round(t * 1e6) + 1, 0)) for t, h in zip(csi.t, csi.h, strict=True)
            ]
            for csi in piece.of(Csi)
        }
        periods.append(Period(now, records, (piece.of(Odometry) or [take.of(Odometry)[0][:0]])[0]))
    return periods


def seconds_per_fix(start: Callable[[], Locator], filling: list[Period], timed: list[Period]) -> float:
    locate = start()
    for period in filling:
        locate(period)
    started = time.process_time()
    for period in timed:
        locate(period)
    return (time.process_time() - started) / len(timed)


def load_site() -> tuple[list[Recording], Recording, str]:
    with tempfile.TemporaryDirectory() as scratch:
        work, wsr = Path(scratch), DATASETS["wsr/los"]
        if is_recorded := (DATA / f"{wsr.survey}.csv").exists():
            folders = [survey_at(work, wsr.survey), survey_at(work, wsr.test)]
        else:
            wayfix("simulate", "-o", work, "--area", 30, "--sensors", "intel5300,odometry")
            folders = [work / "survey", work / "test"]
        survey, test = ([take.load() for take in Survey.open(folder).takes()] for folder in folders)
    return survey, test[0], "recorded" if is_recorded else "simulated"


def contenders(survey: list[Recording]) -> tuple[Starts, Starts]:
    # Idle threads would spin at the baseline's expense. TensorFlow is imported late because it takes seconds.
    os.environ.update(TF_NUM_INTRAOP_THREADS="1", TF_NUM_INTEROP_THREADS="1")
    from agent.mapping.training import train_recordings
    from models.training.export import export
    from models.training.framework import tf
    from models.training.job import Job
    from models.training.published import dfloc
    from models.training.published.fitting import fit_design
    from models.training.published.spectral import with_spectral_convolutions

    bundle = train_recordings(survey, "", False, "wayfix", Job()).bundle
    # Weights do not change what a network costs, so DF-Loc learns only briefly, from a few takes.
    takes, networks = [take.between(take.span[0], take.span[0] + 4) for take in survey[:4]], []

    def with_dfloc(options: dfloc.Options) -> Callable[[], Locator]:
        design = dfloc.design(survey, options, adapts=False)

        def briefly(inputs: list) -> Any:
            networks.append((recipe := design.recipe(inputs)).network)
            return replace(recipe, batch=2)

        sense = fit_design(replace(design, recipe=briefly, epochs=1), takes, Job())
        return partial(through_engine, bundle.with_senses([sense]))

    ours: Starts = {
        "wayfix": partial(through_engine, bundle),
        "dfloc": with_dfloc(dfloc.Options(rows=IMAGE_PACKETS, packets=IMAGE_PACKETS)),
        "small dfloc": with_dfloc(dfloc.Options()),
    }

    def in_keras(xla: bool) -> Callable:
        traced = tf.function(partial(networks[0], training=False), jit_compile=xla, autograph=False)
        return lambda *images: traced([image[None] for image in images]).numpy()

    shapes = [np.zeros((1, *image.shape[1:])) for image in networks[0].inputs]
    runtimes = {
        "Keras": in_keras(xla=False),
        "Keras with XLA": in_keras(xla=True),
        "LiteRT": Network(export(networks[0], shapes, int8=False)).run,
        "LiteRT, spectral": Network(export(with_spectral_convolutions(networks[0]), shapes, int8=False)).run,
    }
    links = list(bundle.layout["csi"])
    return ours, {name: partial(as_published, network, links) for name, network in runtimes.items()}


@cache
def race() -> tuple[dict[str, float], dict[str, float], str]:
    """The seconds for a fix by each of our methods, and by each baseline."""
    survey, test, source = load_site()
    full_t = max(csi.t[SETTINGS.hampel_window] for csi in test.of(Csi))
    periods, (ours, peers) = periods_of(test), contenders(survey)
    filling = [period for period in periods if period.now <= full_t]
    timed = periods[len(filling) :][:MOST_TIMED_FIXES]
    rounds = [
        {name: seconds_per_fix(start, filling, timed) for name, start in (ours | peers).items()}
        for _ in range(ROUNDS)
    ]
    ours_s, peers_s = (
        {name: min(times[name] for times in rounds) for name in side} for side in (ours, peers)
    )
    return ours_s, peers_s, source


def against_published(method: str) -> dict:
    ours_s, peers_s, source = race()
    fastest = min(peers_s, key=peers_s.__getitem__)
    return {
        "ratio": peers_s[fastest] / ours_s[method],
        "ours_s": ours_s[method],
        "peer_s": peers_s[fastest],
        "peer": fastest,
        "same_algorithm": method == "dfloc",
        "input": source,
        "peers_s": peers_s,
    }


def dfloc_benchmark() -> dict:
    return against_published("dfloc") | {"ratio_at_default_size": against_published("small dfloc")["ratio"]}


BENCHMARKS = {"fix": partial(against_published, "wayfix"), "dfloc": dfloc_benchmark}
