"""The one seam for sensors. A sense turns readings into features, and features into a measurement.

It knows nothing of motion: the estimator pools its features, and tempers its measurements.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from firmware_bridge.readings import AT_ORIGIN, Mount, Reading
from models.site.prior import Site

# Novelty says how unlike the survey some readings are, wherever they were taken. Held-out takes stay below 1.
UNFAMILIAR = 1.25  # an unsurveyed place is as likely as a surveyed one
ALIEN = 2.0
MOST_FAMILIAR = 10.0  # the odds for a surveyed place, however low the novelty


def familiarity(novelty: float) -> float:
    """The likelihood of a novelty on the site, against that somewhere unsurveyed: 1 to 40 at ALIEN."""
    return min((UNFAMILIAR / max(novelty, 0.1)) ** 8, MOST_FAMILIAR)


@dataclass
class SenseModel:
    """Everything that one sense learnt from a survey, as a bundle stores it."""

    kind: str  # a key of `models.senses.SENSES`
    settings: dict[str, Any]  # plain JSON
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    networks: dict[str, bytes] = field(default_factory=dict)  # full-int8 TFLite
    # The sensors that it expects: {"csi": {"tx1": "30 subcarriers…"}}
    layout: dict[str, dict[str, str]] = field(default_factory=dict)
    weight: float = 1.0  # the power of its likelihood; at 0 the sense is not run


class Measurement(ABC):
    """What some readings say about where their sensor was. Poses are rows of x, y, heading in the atlas."""

    novelty: float = 0.0
    completeness: float = 1.0  # less if it holds only part of what can be heard here
    mount: Mount = AT_ORIGIN  # the filter asks about the sensor's poses, not the body's
    uses_heading: bool = False
    is_compass: bool = False  # it can tell a heading wherever the body is
    answer: np.ndarray | None = None  # x, y by a published method's own rule, which `--no-tracker` reports
    # If it recognises only exact routes: the prior's density on them, against the site's.
    route_gain: float = 1.0

    @abstractmethod
    def log_likelihood(self, poses: np.ndarray, memory: np.ndarray, exponent: float) -> np.ndarray:
        """log p(readings | pose) − log p(readings | somewhere unsurveyed), before tempering.

        `memory` has a row for each pose, which follows that particle through time. Update it in place, as far
        as a likelihood with this exponent would.
        """

    @property
    def most_odds(self) -> float:
        """The most that it can favour the site as a whole over "somewhere unsurveyed".

        An unsurveyed place resembles one surveyed place for as long as the body is there. So a track that
        keeps fitting proves nothing, and only the readings' familiarity does.
        """
        return familiarity(self.novelty)

    def propose(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Poses about where the likelihood is high. A heading that it says nothing about is NaN."""
        raise NotImplementedError("only a sense that `locates` is asked")

    def proposal_density(self, poses: np.ndarray) -> np.ndarray:
        """That of `propose` for each m², times its density of headings against a uniform one."""
        raise NotImplementedError("only a sense that `locates` is asked")

    def headings(self, poses: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A likely heading at each position."""
        raise NotImplementedError("only a compass is asked")


class Focus(NamedTuple):
    """A circle that holds the body while it is tracked. A sense may look less closely outside it."""

    x: float
    y: float
    radius: float


# A channel is a part of a sense that is heard on its own, such as a link or a camera.
Features = dict[Hashable, np.ndarray]
FeatureRows = dict[Hashable, tuple[np.ndarray, np.ndarray]]  # times, and a row of features for each


def add_rows(heard: FeatureRows, channel: Hashable, t: np.ndarray, rows: np.ndarray) -> None:
    if channel in heard:
        t, rows = np.concatenate([heard[channel][0], t]), np.concatenate([heard[channel][1], rows])
    heard[channel] = t, rows


class Window(NamedTuple):
    """What a sense is asked to measure."""

    features: Features  # each channel's mean: the newest, or that of a whole stop
    focus: Focus | None = None
    advance: float = 0.0  # the independent readings since the last window; 0 if it replaces that one
    knows_turns: bool = False  # wheels or a gyroscope keep the particles' headings


class Persistence(NamedTuple):
    """A reading's errors are wholly new once the body has travelled this far, and this time has passed."""

    distance_m: float
    time_s: float = 0.0


class Failure(NamedTuple):
    """A failed sense says as much about the pose as it would somewhere unsurveyed: nothing."""

    prior: float = 0.02
    begins_per_s: float = 0.003
    ends_per_s: float = 0.1


class Sense(ABC):
    """The running state of one `SenseModel`. It has no clock, thread or I/O."""

    sensors: tuple[str, ...]  # as a fix names them: "csi", "magnetic", "camera", "rssi", "pressure"
    reads: tuple[type[Reading], ...]
    persistence: Persistence
    telling_m: float  # a body that moves this far sees the features change
    failure = Failure()
    least_radius_m = 0.0  # if its errors last so long that no track averages them away
    locates = True  # False if it only tells particles apart, and could never place a body alone
    covers_site = True  # False if it recognises only the survey's exact routes
    window_s = 0.0  # on the move, rows of features this close together are averaged
    period_s = 1.0  # features are expected this often,
    longest_period_s = 0.0  # or at whatever pace they keep, up to this
    first_memory: np.ndarray = np.empty(0)  # what a particle estimates along its path, such as an offset
    # The particles that it needs to keep a track, and for each m² in doubt.
    tracking_particles = 1000
    search_density = 25.0

    @abstractmethod
    def __init__(self, model: SenseModel, site: Site) -> None: ...

    @abstractmethod
    def hear(self, reading: Reading) -> None:
        """Take one source's readings since the last fix. Raises UserError if they do not fit the model."""

    @abstractmethod
    def take_features(self, now: float) -> FeatureRows:
        """Those of the readings heard since the last call. Their mean must make sense as features too."""

    @abstractmethod
    def differ(self, newest: Features, pooled: Features) -> bool:
        """Whether features of the same channels differ by more than standing still explains."""

    @abstractmethod
    def measure(self, window: Window) -> Measurement: ...
