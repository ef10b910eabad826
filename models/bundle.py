"""The bundle: the whole model of a site."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import msgspec
import numpy as np

from models.motion import MotionModel
from models.senses.sense import SenseModel
from models.site.floors import Atlas, Bounds, Floor, Passage
from models.site.plan import Plan
from models.site.prior import Site, Straying

SURVEYED, TRAINED_ON, MARKS = "surveyed_m", "take_digests", "take_marks"  # among a bundle's arrays


class HeldOut(msgspec.Struct, frozen=True):
    """How the method did on parts of the survey that it had not seen."""

    by: str  # "visit", "take" or "block"
    mean_m: float
    p90_m: float
    centre_m: float  # the mean error of always answering with the survey's centre
    right_place: float | None = None  # the share of takes, in a survey of places without coordinates
    right_floor: float | None = None
    covered: float | None = None  # the share of what was held out that the rest covered, and that was judged
    knn_m: float | None = None  # the baseline's mean error at the same instants


class Card(msgspec.Struct, frozen=True, kw_only=True):
    """What a bundle says about itself and its site."""

    method: str
    seed: int
    options: dict[str, str] = {}
    frame: str
    simulated: bool = False
    bounds: Bounds  # of the survey's labels, each in its own floor's frame
    centre: tuple[float, float]
    floors: list[Floor] = []  # lowest first; empty if the survey names none
    passages: list[Passage] = []
    straying: Straying = Straying()
    motion: MotionModel = MotionModel()
    # The posterior's 95% radius is scaled, and a margin added, so that it held the truth on held-out takes.
    radius_scale: float = 1.0
    radius_margin_m: float = 0.0
    held_out: HeldOut | None = None
    parent: str = ""  # the id of the bundle that it was adapted from
    adapted_on: int = 0  # unlabelled takes
    places: dict[str, list[tuple[float, float]]] = {}  # name -> the points surveyed there, in the atlas
    local_links: list[str] = []  # CSI links that only part of the site hears
    has_coordinates: bool = True  # False if the points merely stand for the places

    @property
    def floor_names(self) -> list[str]:
        return [floor.name for floor in self.floors]

    @property
    def atlas(self) -> Atlas:
        return Atlas(self.floors or [Floor("", self.bounds)])

    @property
    def diagonal(self) -> float:
        """Of its largest floor."""
        return max(floor.bounds.diagonal for floor in self.atlas.floors)

    def describe_held_out(self) -> str:
        if (held_out := self.held_out) is None:
            return (
                "The error is unmeasured, and the radius is a default: the survey passes few places twice. "
                "Record another take over the same places."
            )
        if held_out.right_place is not None:
            return f"The right place in {held_out.right_place:.0%} of held-out takes, int8."
        knn = "" if held_out.knn_m is None else f"kNN: {held_out.knn_m:.3f} m; "
        sentences = [
            f"{'Simulated error' if self.simulated else 'Error'} on held-out {held_out.by}s, int8: "
            f"mean {held_out.mean_m:.3f} m, 90% within {held_out.p90_m:.3f} m "
            f"({knn}centre: {held_out.centre_m:.3f} m)."
        ]
        if held_out.right_floor is not None:
            sentences.append(f"The right floor {held_out.right_floor:.1%} of the time.")
        if held_out.covered is not None and held_out.covered < 0.9:
            sentences.append(f"That is of the {held_out.covered:.0%} that the rest of the survey covers.")
        if held_out.knn_m is not None and held_out.mean_m > held_out.knn_m:
            sentences.append("This bundle is worse than the kNN baseline. Check the labels, and survey more.")
        return " ".join(sentences)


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

    def with_senses(self, senses: list[SenseModel]) -> "Bundle":
        """The same site, which is not built again."""
        other = replace(self, senses=senses)
        other.site = self.site
        return other

    def plans(self) -> dict[str, Plan]:
        """By floor; under "" if the survey names none."""
        found = {
            name: Plan.from_arrays(self.arrays, plan_prefix(number))
            for number, name in enumerate(self.card.atlas.names)
        }
        return {name: plan for name, plan in found.items() if plan}

    @cached_property
    def site(self) -> Site:
        card, box = self.card, self.card.bounds
        if (surveyed_m := self.arrays.get(SURVEYED)) is None:  # then anywhere within its bounds is as likely
            step_m = max(card.straying.usual_m / 2, box.diagonal / 300)
            surveyed_m = (
                np.mgrid[box.x0 : box.x1 + step_m : step_m, box.y0 : box.y1 + step_m : step_m]
                .reshape(2, -1)
                .T
            )
        return Site(card.atlas, surveyed_m, card.straying, self.plans(), card.passages)


def plan_prefix(floor: int) -> str:
    """Of the names of a floor's plan among a bundle's arrays."""
    return f"floor{floor}_" if floor else ""
