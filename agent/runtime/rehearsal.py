"""Running a bundle on made-up readings, which shows that its parts fit together and readies its kernels.

The readings are noise, so this says nothing about accuracy, and its fixes go nowhere.
"""

from collections.abc import Iterator

import numpy as np

from agent.estimator.engine import Engine
from agent.estimator.estimate import estimate
from agent.estimator.motion import Carried, Move, Reckoned
from agent.estimator.pool import Observation
from agent.runtime.layout import csi_links
from firmware_bridge.errors import UserError
from firmware_bridge.readings import (
    IMAGE_HEIGHT,
    IMAGE_WIDTH,
    Csi,
    Images,
    Inertial,
    Magnetic,
    Odometry,
    Pressure,
    Reading,
    Rssi,
)
from models.bundle import Bundle
from models.senses.csi.links import Link

STEP_S, ROWS_PER_STEP = 0.5, 25
FEWEST_STEPS, MOST_STEPS = 6, 60  # it goes on until every sense has spoken
SPEED, DRIVE_S = 0.5, 1.5  # then it stands
FIELD_UT, GRAVITY = (20.0, 0.0, -40.0), (0.0, 0.0, 9.81)


def rehearse(bundle: Bundle) -> None:
    try:
        _run(bundle)
    except UserError:
        raise
    except Exception as error:  # nonsense can fail anywhere
        cause = f"{type(error).__name__}: {error!s:.200}"
        raise UserError(f"it fails its trial run ({cause}). Train it again.") from None


def _run(bundle: Bundle) -> None:
    engine, rng = Engine(bundle, 1 / STEP_S), np.random.default_rng(0)
    for step in range(MOST_STEPS):
        t = (step + np.arange(1, ROWS_PER_STEP + 1) / ROWS_PER_STEP) * STEP_S
        for reading in _readings(bundle, t, rng):
            engine.hear(reading)
        engine.fix(t[-1])
        if step + 1 >= FEWEST_STEPS and all(pool.measurement for pool in engine.pools):
            break
    # Whichever way the body moves, and however far a likelihood is tempered, the belief must stay numbers.
    now, motion = t.item(-1), bundle.card.motion
    drive = Reckoned(motion, (SPEED * STEP_S, 0.0, 0.0), STEP_S, engine.dead_reckoning.wheels)
    moves: list[Move] = [Carried(motion, STEP_S, None), drive]
    for move in moves:
        engine.filter.predict(move)
        engine.filter.belief.carry_off(0.5)
        for pool in engine.pools:
            if pool.measurement:
                observation = Observation(pool.number, pool.measurement, pool.weight / 2, now, STEP_S)
                engine.filter.update(observation, move, now, pool.sense.locates)
                _check_and_resample(engine)  # at once, or the newcomers would set the agent's peak memory


def _check_and_resample(engine: Engine) -> None:
    belief = engine.filter.belief
    if not (np.isfinite(belief.weight).all() and np.isfinite([belief.anywhere, belief.unsurveyed]).all()):
        raise UserError("its likelihoods are not numbers. Train it again.")
    if found := estimate(belief, engine.bundle.site):
        engine.filter.resample(found)


def _readings(bundle: Bundle, t: np.ndarray, rng: np.random.Generator) -> Iterator[Reading]:
    layout, zeros = bundle.layout, np.zeros((len(t), 3))
    travel_m = SPEED * np.minimum(t, DRIVE_S)
    yield Odometry(t=t, pose=np.outer(travel_m, (1, 0, 0)))
    yield Inertial(t=t, acceleration=zeros + GRAVITY, rotation=zeros)
    yield Pressure(t=t, hpa=rng.normal(1000, 0.01, len(t)))
    for link in dict.fromkeys(csi_links([model.settings for model in bundle.senses])):
        yield _packets(link, t, rng)
    for name in layout.get("magnetic", ()):
        yield Magnetic(t=t, name=name, field_ut=rng.normal(FIELD_UT, 1, zeros.shape))
    for name in layout.get("camera", ()):
        yield Images(
            t=t[-1:], name=name, rgb=rng.integers(256, size=(1, IMAGE_HEIGHT, IMAGE_WIDTH, 3), dtype=np.uint8)
        )
    if "rssi" in layout:
        # A map of signal strengths heeds only the access points that it knows.
        for model in bundle.senses:
            for array in model.arrays.values():
                if "rssi" in model.layout and array.dtype == np.uint64 and array.ndim == 1:
                    yield Rssi(
                        t=np.full(len(array), t[-1]), address=array, dbm=rng.normal(-60, 5, len(array))
                    )


def _packets(link: Link, t: np.ndarray, rng: np.random.Generator) -> Csi:
    subcarriers, span_hz, antennas, streams = link.shape
    h = np.zeros((len(t), subcarriers, max(antennas) + 1, streams), np.complex64)
    h[:, :, antennas] = 1e-3 * rng.rayleigh(size=(len(t), subcarriers, len(antennas), streams))
    return Csi(t=t, name=link.name, h=h, subcarrier_hz=np.linspace(-span_hz / 2, span_hz / 2, subcarriers))
