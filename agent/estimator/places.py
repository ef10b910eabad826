"""Named places, for users who want "kitchen" rather than coordinates."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from agent.estimator.belief import Belief
from firmware_bridge.errors import UserError
from models.recording import Recording

Places = dict[str, list[tuple[float, float]]]

# Places without coordinates are laid out this far apart, so that no sense takes them for neighbours.
SPACING_M = 20.0
REACH_M = SPACING_M / 4  # from a place's nearest point
MIN_PROBABILITY = 0.5


def places_of(recordings: Sequence[Recording]) -> Places:
    """Each name, as it was first spelt, with the points of its takes in the atlas."""
    spellings: dict[str, str] = {}
    places: Places = {}
    for take in recordings:
        if take.place and take.point:
            points = places.setdefault(spellings.setdefault(take.place.casefold(), take.place), [])
            if take.point not in points:
                points.append(take.point)
    return places


def with_made_up_points(recordings: list[Recording]) -> list[Recording]:
    """Give takes that have only a place's name a point that stands for it."""
    named = [take for take in recordings if take.place and not take.is_labelled]
    if named and any(take.is_labelled for take in recordings):
        raise UserError(
            f"The take {named[0]} has a place but, unlike others, no coordinates. "
            "Give coordinates to all of them or to none."
        )
    names = sorted({take.place.casefold() for take in named if take.place})
    across = math.ceil(math.sqrt(len(names)))
    points = {name: (n % across * SPACING_M, n // across * SPACING_M) for n, name in enumerate(names)}
    return [
        replace(take, point=points[take.place.casefold()], has_coordinates=False, floor=None)
        if named and take.place
        else take
        for take in recordings
    ]


class PlaceFinder:
    def __init__(self, places: Places) -> None:
        self._names = list(places)
        self._points = np.array([point for points in places.values() for point in points])
        self._owner = np.repeat(np.arange(len(places)), [len(points) for points in places.values()])

    def place_at(self, positions: np.ndarray) -> np.ndarray:
        """The index of each position's place, or the number of places for none."""
        squared = (self._points**2).sum(axis=1) - 2 * positions @ self._points.T
        nearest = squared.argmin(axis=1)
        is_near = ((positions - self._points[nearest]) ** 2).sum(axis=1) <= REACH_M**2
        return np.where(is_near, self._owner[nearest], len(self._names))

    def likeliest(self, belief: Belief, familiar: float) -> tuple[str | None, float]:
        """A place, or None unless it is more likely than not; and its probability.

        `familiar` is the probability that the readings come from the survey at all.
        """
        on_site = belief.weight * (familiar / (float(belief.weight.sum()) + belief.anywhere))
        probability = np.bincount(self.place_at(belief.particles[:, :2]), on_site, len(self._names) + 1)[:-1]
        best = int(probability.argmax())
        name = self._names[best] if probability[best] >= MIN_PROBABILITY else None
        return name, round(probability[best].item(), 3)
