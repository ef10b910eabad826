"""Whether two bundles that learnt from the same takes were given the same labels for them.

This needs no readings, so it holds for a parked body, for every floor and for any radius.
"""

from collections import Counter, defaultdict

import numpy as np

from agent.estimator.displacement import Displacement, Spot
from models.bundle import MARKS, TRAINED_ON, Bundle

MOST_TAKES = 500  # a probation begins between two fixes; digests are random, so the first are a fair sample


def shared_marks(old: Bundle, new: Bundle) -> list[tuple[Spot, Spot]]:
    """Where each bundle's survey puts the same moments."""
    if not (_is_marked(old) and _is_marked(new)) or old.arrays[MARKS].shape[1] != new.arrays[MARKS].shape[1]:
        return []
    _, olds, news = np.intersect1d(old.arrays[TRAINED_ON], new.arrays[TRAINED_ON], return_indices=True)
    was, now = old.arrays[MARKS][olds[:MOST_TAKES]], new.arrays[MARKS][news[:MOST_TAKES]]
    in_both = np.isfinite(was + now).all(axis=2)
    return list(zip(_spots(old, was[in_both]), _spots(new, now[in_both]), strict=True))


def relabelling(marks: list[tuple[Spot, Spot]], old_id: str) -> str | None:
    """How a floor's labels have moved as a whole, if they have. One take that was put right is no move."""
    displacement = Displacement()
    became: dict[str | None, Counter[str | None]] = defaultdict(Counter)  # None: the same floor
    for was, now in marks:
        became[was.floor][None if was.shares_floor(now) else now.floor] += 1
        if was.shares_floor(now):
            displacement.note(was, now)
    for floor, counts in became.items():
        if other := max(counts, key=counts.__getitem__):
            return f"its survey has on floor {other} the takes that {old_id} has on floor {floor}"
    for move in displacement.moves():
        if move.is_rigid:
            return f"its survey's labels are {move} against those of {old_id}"
    return None


def _is_marked(bundle: Bundle) -> bool:
    digests, marks = (bundle.arrays.get(name, np.empty(0)) for name in (TRAINED_ON, MARKS))
    return bundle.card.has_coordinates and marks.ndim == 3 and marks.shape[::2] == (digests.size, 2)


def _spots(bundle: Bundle, points: np.ndarray) -> list[Spot]:
    atlas, names = bundle.card.atlas, bundle.card.atlas.names
    return [
        Spot(names[floor] or None, complex(*point))
        for floor, point in zip(atlas.floor_at(points), atlas.on_own_floor(points), strict=True)
    ]
