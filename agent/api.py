"""What `import wayfix` gives: logs as arrays, the kernels, bundles, and fixes from readings."""

import heapq
import itertools
import logging
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any

from agent.config import convert
from agent.estimator.engine import Engine
from agent.estimator.fix import Fix
from agent.estimator.inbox import MAX_LATENESS_S
from agent.estimator.replay import LayoutCheck, in_chunks
from agent.runtime.logs import open_log, settings_type
from agent.runtime.mqtt.messages import Hint
from agent.survey.store import Survey
from firmware_bridge.devices import rosbag
from firmware_bridge.errors import UserError
from firmware_bridge.kinds import device_of, guess_kind
from firmware_bridge.reading_checks import checked
from firmware_bridge.readings import (
    Csi,
    Images,
    Inertial,
    Magnetic,
    Mount,
    Odometry,
    Pressure,
    Reading,
    Rssi,
    Truth,
    joined_by_source,
)
from models.bundle import Bundle
from models.bundle_file import load_bundle
from models.conditioning import Conditioner, Conditioning
from models.kernels.butterworth import Butterworth
from models.kernels.hampel import Hampel
from models.kernels.phase import calibrate_phase
from models.kernels.wavelet import WaveletShrinkage
from models.recording import Recording

__all__ = [
    "Bundle",
    "Butterworth",
    "Conditioner",
    "Conditioning",
    "Csi",
    "Fix",
    "Hampel",
    "Images",
    "Inertial",
    "Locator",
    "Magnetic",
    "Mount",
    "Odometry",
    "Pressure",
    "Reading",
    "Recording",
    "Rssi",
    "Truth",
    "UserError",
    "WaveletShrinkage",
    "calibrate_phase",
    "locate",
    "open_bundle",
    "read_log",
    "read_survey",
]

log = logging.getLogger(__name__)


def read_log(
    file: str | PathLike[str], kind: str | None = None, *, start: float | None = None, **settings: Any
) -> list[Reading]:
    """A device's log, a table or a ROS 2 bag, as one reading for each source, such as a link.

    `kind`, `start` and the `settings` are those of a manifest's row. The kind is guessed if it is left out.
    """
    path = Path(file)
    kind = kind or (rosbag.KIND if rosbag.is_bag(path) else guess_kind(path))
    if kind is None:
        raise UserError(f"{path} is no log that wayfix knows. If it is one, name its kind.")
    kind = kind.lower()
    dropped: Counter[str] = Counter()
    readings: list[Reading] = []
    for part in open_log(
        kind, convert(settings, settings_type(kind), "the settings"), path, start, str(path)
    ):
        decoder = device_of(part.stream.kind).decoder(part.stream.settings)
        readings += (reading for chunk in part.read(dropped) for reading in decoder.decode(chunk))
        dropped += decoder.dropped
    for reason, count in (+dropped).items():
        log.warning("%s: dropped %d: %s", path, count, reason)
    return joined_by_source(filter(len, readings))


def read_survey(folder: str | PathLike[str]) -> Iterator[Recording]:
    """Its takes, each read when its turn comes."""
    return (take.load() for take in Survey.open(Path(folder)).takes())


def open_bundle(file: str | PathLike[str]) -> Bundle:
    return load_bundle(Path(file))


def locate(bundle: Bundle, readings: Iterable[Reading]) -> list[Fix]:
    """The fixes of one recording, ten a second on its own clock, as `wayfix locate` gives them."""
    return list(LayoutCheck().replay(Engine(bundle), _chunks(readings), "The readings"))


class Locator:
    """Follows one body as its readings come. It has no clock or thread: all times are the caller's."""

    def __init__(self, bundle: Bundle, rate_hz: float = 10.0) -> None:
        """`rate_hz` is how often `fix` will be called."""
        if not 0.1 <= rate_hz <= 50:
            raise UserError(f"rate_hz must be from 0.1 to 50, not {rate_hz}.")
        self._engine, self._last_t = Engine(bundle, rate_hz), -math.inf
        # The engine goes through all that waits at each fix, so readings of the far future wait here.
        self._early: list[tuple[float, int, Reading]] = []
        self._count = itertools.count()

    @property
    def problems(self) -> list[str]:
        """Such as readings that the bundle cannot use, each with its cure."""
        return self._engine.problems

    def feed(self, *readings: Reading) -> None:
        """In any order. None is used before its time, or over 10 s after it."""
        for chunk in _chunks(readings):
            heapq.heappush(self._early, (chunk.t.item(0), next(self._count), chunk))

    def hint(
        self, x: float, y: float, heading: float | None = None, radius: float = 1.0, floor: str | None = None
    ) -> None:
        """A guess that narrows the search. It takes readings to turn it into a fix."""
        numbers = {"x": x, "y": y, "radius": radius} | ({} if heading is None else {"heading": heading})
        hint = convert(
            {key: float(value) for key, value in numbers.items()} | {"floor": floor}, Hint, "the hint"
        )
        if hint.floor and self._engine.bundle.card.atlas.number_of(hint.floor) is None:
            raise UserError(f"The bundle has no floor {hint.floor}. Name one of its card's floor_names.")
        self._engine.hint(hint.x, hint.y, hint.heading, hint.radius, hint.floor)

    def fix(self, t: float) -> Fix:
        """Where the body is at `t`, on the readings' clock."""
        if not self._last_t < t < math.inf:
            raise UserError(f"Each fix must be later than the last, and {t} s is not after {self._last_t} s.")
        self._last_t = t
        while self._early and self._early[0][0] <= t + MAX_LATENESS_S:
            self._engine.hear(heapq.heappop(self._early)[2])
        return self._engine.fix(float(t))


def _chunks(readings: Iterable[Reading]) -> list[Reading]:
    return in_chunks(filter(len, (checked(one) for one in readings if not isinstance(one, Truth))))
