"""Whether two bundles that learnt from the same takes, or the same routes, were given the same labels.

This needs no readings, so it holds for a parked body, for every floor and for any radius.
"""

from collections import Counter, defaultdict

import numpy as np

from agent.updates.displacement import TOLERATED_SHIFT_M, Displacement, Spot
from models.bundle import MARKS, SURVEYED, TRAINED_ON, Bundle

MOST_TAKES = 500  # a probation begins between two fixes; digests are random, so the first are a fair sample
SAMPLED_PLACES, SEARCHED_M, STEP_M = 200, 1.5, 0.05  # the tracks alone prove a larger shift
ON_ROUTES, CLEARLY_MORE = 0.7, 0.2  # shares of the new survey's places that lie on the old one's routes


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


def shifted_routes(old: Bundle, new: Bundle) -> dict[str | None, complex]:
    """For each floor where the new survey drove the old one's routes, but shifted, that shift."""
    if not all(SURVEYED in bundle.arrays and bundle.card.has_coordinates for bundle in (old, new)):
        return {}
    olds, news = _routes(old), _routes(new)
    shifts = {floor: _shift_onto(olds[floor], news[floor]) for floor in olds.keys() & news.keys()}
    return {floor: shift for floor, shift in shifts.items() if abs(shift) > TOLERATED_SHIFT_M}


def _routes(bundle: Bundle) -> dict[str | None, np.ndarray]:
    atlas, places = bundle.card.atlas, bundle.arrays[SURVEYED]
    floors, points = atlas.floor_at(places), atlas.on_own_floor(places)
    return {atlas.names[floor] or None: points[floors == floor] for floor in np.unique(floors)}


def _shift_onto(old: np.ndarray, new: np.ndarray) -> complex:
    """Each new place votes for every shift that would lay an old one on it. 0 unless one clearly wins."""
    new, middle = new[:: 1 + len(new) // SAMPLED_PLACES], round(SEARCHED_M / STEP_M)
    votes = np.zeros((len(new), 2 * middle + 1, 2 * middle + 1), bool)
    # Without SciPy's trees and filters, whose import would add 11 MB to the running agent.
    old = np.sort(old @ (1, 1j))  # by x
    for row, place in enumerate(new @ (1, 1j)):
        shifts = place - old[slice(*old.searchsorted([place - SEARCHED_M, place + SEARCHED_M]))]
        steps = np.rint(shifts[abs(shifts) <= SEARCHED_M] / STEP_M)
        votes[row, middle + steps.real.astype(int), middle + steps.imag.astype(int)] = True
    for along in (votes, votes.mT):  # a vote counts for its neighbours too
        along[:, 1:] |= along[:, :-1]
        along[:, :-1] |= along[:, 1:]
    shares = votes.mean(axis=0)
    if shares.max() < max(ON_ROUTES, shares[middle, middle] + CLEARLY_MORE):
        return 0j
    return STEP_M * complex(*np.argwhere(shares == shares.max()).mean(axis=0) - middle)


def _is_marked(bundle: Bundle) -> bool:
    digests, marks = (bundle.arrays.get(name, np.empty(0)) for name in (TRAINED_ON, MARKS))
    return bundle.card.has_coordinates and marks.ndim == 3 and marks.shape[::2] == (digests.size, 2)


def _spots(bundle: Bundle, points: np.ndarray) -> list[Spot]:
    atlas, names = bundle.card.atlas, bundle.card.atlas.names
    return [
        Spot(names[floor] or None, complex(*point))
        for floor, point in zip(atlas.floor_at(points), atlas.on_own_floor(points), strict=True)
    ]
