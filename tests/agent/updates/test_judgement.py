"""The rules, on made-up accounts of a lap. tests/agent/updates has them on real engines."""

import cmath
import math
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace as replace_fields

from agent.estimator.fix import Fix
from agent.updates.judgement import Account, Judgement
from agent.updates.relabelling import relabelling, shared_marks
from models.bundle import MARKS, SURVEYED, TRAINED_ON
from models.site.floors import Floor
from tests.support.tagged import ROOM, bundle

PERIOD_S = 0.5
LAP = 6 * np.exp(1j * np.linspace(0, math.tau, 150))


def accounts(path=LAP, state="tracking", radius_m=0.2, floor="F1", fit=1.0, novelty=0.5, wheels=LAP):
    fix = Fix(t=0, seq=0, state=state, floor=floor, radius95=radius_m, bundle="", frame="f")
    return [
        Account(replace_fields(fix, x=z.real, y=z.imag), fit, novelty, reckoned, frozenset(), False, None)
        for z, reckoned in zip(path.tolist(), wheels.tolist(), strict=False)
    ]


def judged(old, new, frame="f", **options):
    judgement = Judgement(bundle(), bundle(frame=frame), PERIOD_S, **options)
    for pair in zip(old, new, strict=True):
        judgement.note(*pair)
    return judgement


def wandering(seed, radius_m):
    """The lap, with errors that last for a few radii and that the radius holds 95% of the time."""
    knots = np.linspace(0, len(LAP), round(6 * math.tau / max(1, 2 * radius_m)))
    errors = np.random.default_rng(seed).normal(0, radius_m / 2.45, (len(knots), 2)) @ (1, 1j)
    return LAP + np.interp(np.arange(len(LAP)), knots, errors)


@given(st.floats(0.5, 50), st.floats(0, math.tau), st.floats(0.02, 0.6), st.integers(0, 99))
def test_a_shift_of_half_a_metre_is_worse_even_within_the_radii(shift_m, direction, radius_m, seed):
    old = accounts(wandering(seed, radius_m), radius_m=radius_m)
    new = accounts(wandering(seed + 100, radius_m) + cmath.rect(shift_m, direction), radius_m=radius_m)
    assert judged(old, new).verdict().word == "worse"
    assert judged(old, new, frame_moved=True).verdict().word == "same"
    assert judged(old, new, frame="imported again").verdict().word == "worse"


def test_honest_errors_are_hardly_ever_worse():
    """Two maps whose errors are independent do now and then differ by what looks like a shift."""
    words = []
    for radius_m, seed in product([0.02, 0.3, 1, 3], range(200, 225)):
        old, new = (accounts(wandering(seed + n, radius_m), radius_m=radius_m) for n in (0, 1000))
        words.append(judged(old, new).verdict().word)
    assert words.count("same") >= 99


@pytest.mark.parametrize(
    ("routes_m", "track_m", "word"), [(0.5j, 0.4j, "worse"), (0.5j, 0.1j, "same"), (0, 0.4j, "same")]
)
def test_with_wide_radii_a_shift_shows_in_the_routes_and_the_track_together(routes_m, track_m, word):
    route = 6 * np.exp(1j * np.linspace(0, math.tau, 750))
    old, new = (
        replace(bundle(), arrays={SURVEYED: np.column_stack([z.real, z.imag])})
        for z in (route, route + routes_m)
    )
    judgement = Judgement(old, new, PERIOD_S)
    for pair in zip(
        *(accounts(path, radius_m=1.5, floor=None) for path in (LAP, LAP + track_m)), strict=True
    ):
        judgement.note(*pair)
    assert judgement.verdict().word == word


def test_a_turn_is_measured_and_a_better_fit_does_not_excuse_it():
    judgement = judged(accounts(), accounts(LAP * cmath.rect(1, math.radians(5)), novelty=0.2))
    assert judgement.verdict().word == "worse" and "turned by 5.0° on floor F1" in judgement.verdict().reason


@pytest.mark.parametrize(("novelty", "word"), [(0.5, "worse"), (0.3, "better")])
def test_a_contradiction_in_one_place_needs_a_better_fit(novelty, word):
    path = LAP + 1.0 * (np.abs(LAP - 6j) < 2)
    judgement = judged(accounts(), accounts(path, novelty=novelty))
    worst = judgement.contradictions.conflicts()[0]
    assert judgement.verdict().word == word and abs(complex(worst.x, worst.y) - 6j) < 2


@pytest.mark.parametrize(("floor", "word"), [("F2", "worse"), ("f1", "better")])
def test_another_floor_is_worse_and_another_spelling_is_not(floor, word):
    assert judged(accounts(), accounts(floor=floor, novelty=0.2)).verdict().word == word


def test_a_parked_body_earns_nothing_while_the_fixes_lie_outside_each_others_radius():
    judgement = judged(accounts(0 * LAP), accounts(0 * LAP + 0.3))
    assert (judgement.verdict().word, judgement.earned_s) == ("undecided", 0)


def test_tracking_and_odometry_count_in_any_frame():
    searching, in_feet = accounts(state="searching"), accounts(LAP * 3.28)
    assert "did not find itself" in judged(accounts(), searching, frame_moved=True).verdict().reason
    assert "differs from odometry by 228%" in judged(accounts(), in_feet, frame_moved=True).verdict().reason
    assert judged(searching, accounts()).verdict().word == "better"
    assert judged(searching, searching).verdict().word == "undecided"


def marked(marks, digests=range(6)):
    """Three takes on each of two floors, the second of which lies 300 m along in the atlas."""
    site = bundle()
    card = replace_fields(site.card, floors=[Floor("F1", ROOM), Floor("F2", ROOM, (300.0, 0.0))])
    arrays = {TRAINED_ON: np.array(digests), MARKS: np.stack([marks.real, marks.imag], axis=-1)}
    return replace(site, card=card, arrays=arrays, id="old")


def test_labels_that_moved_are_found_with_no_readings():
    upstairs, first = np.arange(6)[:, None] >= 3, np.arange(6)[:, None] == 0
    own = np.random.default_rng(0).uniform(0, 20, (6, 8, 2)) @ (1, 1j)
    own[1, :3] = np.nan
    old = marked(own + 300 * upstairs)

    def moved(new):
        return relabelling(shared_marks(old, new), old.id)

    assert "on floor F2 the takes that old has on floor F1" in moved(marked(own + 300 * ~upstairs))
    assert "by 0.50 m and turned by 0.0° on floor F2" in moved(marked(own + 300.5 * upstairs))
    assert moved(marked(own + 300 * upstairs + 2 * first)) is None  # one take was put right
    assert moved(marked(own + 300 * (upstairs | first))) is None
    assert moved(marked(own, digests=range(6, 12))) is None
    assert moved(bundle()) is None
