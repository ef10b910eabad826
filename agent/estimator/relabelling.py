"""Whether two bundles that learnt from the same takes were given the same labels for them.

This needs no readings, so it holds for a parked body, for every floor and for any radius.
"""

from collections import Counter, defaultdict

import numpy as np

from agent.estimator.displacement import Displacement, Spot
from models.bundle import MARKS, TRAINED_ON, Bundle


def relabelling(old: Bundle, new: Bundle) -> str | None:
    """How a floor's labels have moved as a whole, if they have. One take that was put right is no move."""
    olds, displacement = _marks(old), Displacement()
    became: dict[str | None, Counter[str | None]] = defaultdict(Counter)  # None: the same floor
    for moment, now in _marks(new).items():
        if was := olds.get(moment):
            became[was.floor][None if was.shares_floor(now) else now.floor] += 1
            if was.shares_floor(now):
                displacement.note(was, now)
    for floor, counts in became.items():
        if other := max(counts, key=counts.__getitem__):
            return f"its survey has on floor {other} the takes that {old.id} has on floor {floor}"
    for move in displacement.moves():
        if move.is_rigid:
            return f"its survey's labels are {move} against those of {old.id}"
    return None


def _marks(bundle: Bundle) -> dict[tuple[int, int], Spot]:
    """By the take's digest and the mark's number."""
    digests, marks = (bundle.arrays.get(name, np.empty(0)) for name in (TRAINED_ON, MARKS))
    if not bundle.card.has_coordinates or marks.ndim != 3 or marks.shape[::2] != (digests.size, 2):
        return {}
    atlas, (takes, numbers) = bundle.card.atlas, np.isfinite(marks).all(axis=2).nonzero()
    points = marks[takes, numbers]
    moments = zip(digests.ravel()[takes].tolist(), numbers.tolist(), strict=True)
    return {
        moment: Spot(atlas.names[floor] or None, complex(*point))
        for moment, floor, point in zip(
            moments, atlas.floor_at(points), atlas.on_own_floor(points), strict=True
        )
    }
