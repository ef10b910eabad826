"""The bundle: the whole model of a site."""

from dataclasses import dataclass, field

import msgspec
import numpy as np

from models.motion import MotionModel
from models.senses.evidence import Bounds
from models.senses.sense import SenseModel


class HeldOut(msgspec.Struct, frozen=True):
    """How the method did on parts of the survey that it had not seen."""

    by: str  # "visit", "take" or "block"
    mean_m: float
    p90_m: float
    centre_m: float  # the mean error of always answering with the survey's centre
    right_place: float | None = None  # the share of takes, in a survey of places without coordinates


class Card(msgspec.Struct, frozen=True, kw_only=True):
    """What a bundle says about itself and its site."""

    method: str
    seed: int
    options: dict[str, str] = {}
    frame: str
    simulated: bool = False
    bounds: Bounds  # of the survey's labels
    centre: tuple[float, float]
    motion: MotionModel = MotionModel()
    # Added to the posterior's 95% radius in each state, so that it held the truth on held-out takes.
    radius_margin_m: dict[str, float] = {}
    held_out: HeldOut | None = None
    adapted_on: int = 0  # unlabelled takes; the held-out figures are those from before
    places: dict[str, list[tuple[float, float]]] = {}  # name -> the points surveyed there
    has_coordinates: bool = True  # False if the points merely stand for the places

    def describe_held_out(self) -> str:
        if (held_out := self.held_out) is None:
            return "The survey passes few places twice, so the error was not measured. Record another take."
        if held_out.right_place is not None:
            return f"The right place in {held_out.right_place:.0%} of held-out {held_out.by}s' takes, int8."
        return (
            f"{'Simulated error' if self.simulated else 'Error'} on held-out {held_out.by}s, int8: "
            f"mean {held_out.mean_m:.3f} m, 90% within {held_out.p90_m:.3f} m "
            f"(centre: {held_out.centre_m:.3f} m)."
        )


@dataclass
class Bundle:
    card: Card
    senses: list[SenseModel]
    baselines: list[SenseModel] = field(default_factory=list)  # kNN tables, for `evaluate`
    arrays: dict[str, np.ndarray] = field(default_factory=dict)  # of the site as a whole
    id: str = ""  # from the file's checksum, once saved or loaded

    @property
    def layout(self) -> dict[str, dict[str, str]]:
        """The sensors that it expects: sensor -> link or camera -> description."""
        return {sensor: sources for sense in self.senses for sensor, sources in sense.layout.items()}
