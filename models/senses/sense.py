"""The one seam for sensors: a sense turns recent readings into a likelihood over poses."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from firmware_bridge.readings import AT_ORIGIN, Mount, Reading


@dataclass
class SenseModel:
    """Everything that one sense learnt from a survey, as a bundle stores it."""

    kind: str  # a key of `models.senses.SENSES`
    settings: dict[str, Any]  # plain JSON
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    networks: dict[str, bytes] = field(default_factory=dict)  # full-int8 TFLite
    # The sensors that it expects: {"csi": {"tx1": "30 subcarriers…"}}
    layout: dict[str, dict[str, str]] = field(default_factory=dict)
    weight: float = 1.0  # the tracker raises its likelihood to this power


class Evidence(ABC):
    """What some readings say about where the sensor was at time `t`. Poses are rows of x, y, heading."""

    t: float
    # How unlike the survey the readings are, wherever they were taken. Held-out takes stay below 1.
    # Above `UNFAMILIAR` the evidence supports no more than a guess, and above `ALIEN` it is not used.
    novelty: float = 0.0
    # The tracker moves the body's poses by this offset before asking, and moves proposals back.
    mount: Mount = AT_ORIGIN
    uses_heading: bool = False
    answer: np.ndarray | None = None  # x, y by a published method's own rule, which `--no-tracker` reports

    @abstractmethod
    def log_ratio(self, poses: np.ndarray, memory: np.ndarray) -> np.ndarray:
        """log p(readings | pose) − log p(readings | anywhere on the site), bounded below.

        `memory` has a row for each pose, which follows that hypothesis through time. Update it in place.
        """

    @abstractmethod
    def propose(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Poses drawn in proportion to the likelihood. A heading that it says nothing about is NaN."""

    def least_radius_m(self, memory: np.ndarray) -> float:
        """The radius that no amount of such evidence can better, given the hypotheses' mean memory.

        A sense that is merely guessing errs the same way for long, which would pass for certainty.
        """
        return 0.0


UNFAMILIAR = 1.25
ALIEN = 2.0


class Focus(NamedTuple):
    """A circle that holds the body while it is tracked. A sense may look less closely outside it."""

    x: float
    y: float
    radius: float


class Sense(ABC):
    """The running state of one `SenseModel`. It has no clock, thread or I/O."""

    sensors: tuple[str, ...]  # as a fix names them: "csi", "magnetic", "camera", "rssi"
    reads: tuple[type[Reading], ...]
    # A new hypothesis's `memory`: what a sense estimates along a path, such as a sensor's offset.
    first_memory: np.ndarray = np.empty(0)
    stale_after_s: float = 3.0  # without usable evidence for this long, the sense no longer supports a fix
    # The hypotheses that the sense needs to keep a track, and for each m² to find one from an unknown start.
    tracking_particles: int = 1000
    search_density: float = 0.0

    @abstractmethod
    def __init__(self, model: SenseModel) -> None: ...

    @abstractmethod
    def hear(self, reading: Reading) -> None:
        """Take one source's readings since the last fix. Raises UserError if they do not fit the model."""

    @abstractmethod
    def has_changed(self) -> bool | None:
        """Whether the newest readings differ from the pool by more than standing still explains.

        Asked before `observe`, unless odometry shows a move. None: nothing new was heard, or it cannot tell.
        """

    @abstractmethod
    def empty_pool(self) -> None:
        """Forget earlier readings, because the body has moved or this sense's readings have changed."""

    @abstractmethod
    def observe(self, standing: bool, focus: Focus | None) -> Evidence | None:
        """Add the newest readings to the pool, and return evidence unless nothing new was heard.

        While the body stands, the evidence rests on the whole pool and replaces this sense's last.
        Otherwise it rests on the newest readings and is multiplied in, so a sense whose errors persist over
        some distance or time tempers it, or waits until it has something new to say.
        """
