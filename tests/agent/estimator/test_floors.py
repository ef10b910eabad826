"""Floors, lifts and walls. The tag named "any" tells x and y, and the one named "own" the floor too."""

import struct
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from msgspec import structs

from agent.estimator.engine import Engine
from agent.estimator.motion import Reckoned
from firmware_bridge.readings import Pressure
from models.bundle import SURVEYED, Bundle, plan_prefix
from models.motion.path import Path
from models.senses import SENSES
from models.senses.pressure import SCALE_HEIGHT_M
from models.senses.sense import SenseModel
from models.senses.shapes import CellShares
from models.site.floors import Floor, Passage
from models.site.plan import Plan
from tests.support.tag import Tag, TagSense
from tests.support.tagged import CIRCLE, NOISE_M, ROOM, T, bundle, errors, odometry, run, tag_model, tags

APART_M, STOREY_M = 220.0, 4.0
LIFT = (10.0, 10.0)
# Into the lift by 10 s, and on from 20 s.
THROUGH_THE_LIFT = np.column_stack([5 + 0.5 * (T.clip(0, 10) + (T - 20).clip(0)), 10 + 0 * T, 0 * T])


class AnyFloorSense(TagSense):
    def measure(self, window):
        poses = np.pad(window.features[0] + self.site.atlas.shifts, ((0, 0), (0, 1)), constant_values=np.nan)
        return CellShares(poses, np.full(len(poses), 0.99 / len(poses)), 1.5 * self.scale_m, self.site)


@pytest.fixture(autouse=True)
def any_floor_sense(monkeypatch):
    monkeypatch.setattr("tests.support.tag.AnyFloorSense", AnyFloorSense, raising=False)
    monkeypatch.setitem(SENSES, "any", "tests.support.tag:AnyFloorSense")


def building(names=("1", "2", "3"), has_barometer=False):
    floors = [Floor(name, ROOM, (APART_M * n, 0.0)) for n, name in enumerate(names)]
    ends = [(LIFT[0] + APART_M * n, LIFT[1]) for n in range(len(names))]
    passages = [Passage(start, end, 0.0, True, True) for start, end in pairwise(ends)]
    heights_m = STOREY_M * (np.arange(len(names)) - (len(names) - 1) / 2)  # as `train` centres them
    senses = [tag_model("own"), replace(tag_model("any"), kind="any")]
    senses += [SenseModel("pressure", {}, {"floor_heights_m": heights_m})] * has_barometer
    room = np.mgrid[0:21, 0:21].reshape(2, -1).T.astype(float)
    return Bundle(
        structs.replace(bundle().card, floors=floors, passages=passages),
        senses,
        arrays={SURVEYED: np.concatenate([room + floor.shift for floor in floors])},
    )


def on_floor(number, path):
    return tags(path + np.outer(number * APART_M, (1, 0, 0)), name="own")


def barometer(height_m):
    noisy_m = 130 + height_m + np.random.default_rng(0).normal(0, 0.2, len(T))
    return Pressure(t=T, hpa=1013.25 * np.exp(-noisy_m / SCALE_HEIGHT_M))


@pytest.mark.parametrize("number", [0, 2])
def test_the_floor_is_found_from_an_unknown_start_and_fixes_are_in_its_own_frame(number):
    fixes = run(on_floor(number, CIRCLE)[:50], odometry(CIRCLE)[:50], engine=Engine(building()))
    assert {fix.floor for fix in fixes} == {str(number + 1)}
    assert fixes[-1].state == "tracking" and errors(fixes, CIRCLE[:50]).max() < 0.4


def test_a_position_that_fits_every_floor_is_not_tracking_until_a_hint_names_one():
    engine, readings = Engine(building()), (tags(CIRCLE, name="any"), odometry(CIRCLE))
    fixes = run(*(reading[:40] for reading in readings), engine=engine)
    assert {fix.state for fix in fixes} == {"searching"}
    assert errors(fixes, CIRCLE[:40])[10:].max() < 0.4
    engine = Engine(building())
    engine.hint(*CIRCLE[0, :2], None, 0.5, floor="2")
    fix = run(*(reading[:40] for reading in readings), engine=engine)[-1]
    assert (fix.state, fix.floor) == ("tracking", "2")


def test_a_lift_keeps_the_place_and_the_heading_and_changes_the_floor():
    own = on_floor(2 * (T > 15), THROUGH_THE_LIFT)
    fixes = run(own, odometry(THROUGH_THE_LIFT), engine=Engine(building()))
    assert [(fixes[n].state, fixes[n].floor) for n in (99, 215)] == [("tracking", "1"), ("tracking", "3")]
    assert abs(fixes[215].heading) < 0.3 and errors(fixes, THROUGH_THE_LIFT)[20:].max() < 0.4


@pytest.mark.parametrize("storeys", [0, 1, 2])
def test_the_barometer_alone_tells_where_a_lift_went(storeys):
    height_m = storeys * STOREY_M * ((T - 12) / 6).clip(0, 1)
    readings = on_floor(0, THROUGH_THE_LIFT)[:30], tags(THROUGH_THE_LIFT, name="any"), barometer(height_m)
    fixes = run(*readings, odometry(THROUGH_THE_LIFT), engine=Engine(building(has_barometer=True)))
    assert {(fix.state, fix.floor) for fix in fixes[280:]} == {("tracking", str(1 + storeys))}
    assert all(fix.floor == str(1 + storeys) for fix in fixes[200:] if fix.state == "tracking")


def test_a_lift_that_was_surveyed_past_a_floor_does_not_blur_that_floor():
    site = building(has_barometer=True)
    lower, upper = site.card.passages
    site.card = structs.replace(site.card, passages=[lower, structs.replace(lower, end=upper.end)])
    height_m = STOREY_M * ((T - 11) / 2).clip(0, 1)
    readings = on_floor(0, THROUGH_THE_LIFT)[:30], tags(THROUGH_THE_LIFT, name="any"), barometer(height_m)
    engine = Engine(site)
    fixes = run(*(reading[:195] for reading in (*readings, odometry(THROUGH_THE_LIFT))), engine=engine)
    assert fixes[-1].floor == "2" and engine.estimate.floor_probability > 0.75


def test_a_robot_that_only_drives_through_a_lift_keeps_its_floor_and_one_that_stands_there_does_not():
    through = np.column_stack([5 + 0.3 * T, 10 + 0 * T, 0 * T])
    found = {}
    for name, path in {"drives": through, "stands": THROUGH_THE_LIFT}.items():
        readings = on_floor(0, path)[:30], tags(path, name="any"), odometry(path)
        found[name] = run(*readings, engine=Engine(building(("1", "2"))))[-1].floor
    assert found == {"drives": "1", "stands": "2"}


def test_the_weather_does_not_change_the_floor():
    readings = on_floor(1, CIRCLE)[:30], tags(CIRCLE, name="any"), barometer(T / 30), odometry(CIRCLE)
    fixes = run(*readings, engine=Engine(building(has_barometer=True)))
    assert {(fix.state, fix.floor) for fix in fixes[30:]} == {("tracking", "2")}


@pytest.mark.parametrize("names", [("-1", "0", "1", "2", "3"), ("2",)])
def test_another_bundle_keeps_the_floor_by_its_name(names):
    old, new = Engine(building(has_barometer=True)), Engine(building(names, has_barometer=len(names) > 1))
    readings = tags(CIRCLE, name="any"), barometer(0 * T), odometry(CIRCLE)
    run(on_floor(1, CIRCLE)[:30], *(reading[:80] for reading in readings), engine=old)
    new.take_over(old)
    fixes = run(*(reading[80:200] for reading in readings), engine=new)
    assert {(fix.state, fix.floor) for fix in fixes} == {("tracking", "2")}
    assert errors(fixes, CIRCLE[80:200]).max() < 3 * NOISE_M
    assert new.statuses(20.0).get("pressure", "used") == "used"
    if len(names) > 1:
        belief = new.filter.belief
        assert belief.weight @ belief.particles[:, new.filter.columns.failed[-1]] < 0.1


def test_a_bundle_that_lacks_the_floor_does_not_keep_the_track():
    old, new = Engine(building()), Engine(building(("2", "3")))
    assert run(on_floor(0, CIRCLE)[:30], odometry(CIRCLE)[:30], engine=old)[-1].state == "tracking"
    new.take_over(old)
    assert new.fix(3.1).state != "tracking" and new.filter.belief.unsurveyed > 0.9


def with_a_wall(site, floor=0):
    """From x = 10.5 to 12."""
    walls = np.zeros((200, 200), bool)
    walls[:, 105:120] = True
    plan = Plan(bytes(16) + struct.pack(">II", 200, 200), 0.1, walls=walls)
    arrays = {plan_prefix(floor) + name: array for name, array in plan.as_arrays().items()}
    return replace(site, arrays=site.arrays | arrays)


@pytest.mark.parametrize("weight", [0.25, 1.0])
def test_no_particle_is_born_in_a_wall(weight):
    engine = Engine(with_a_wall(replace(bundle(), senses=[replace(tag_model(scale_m=1.0), weight=weight)])))
    engine.hint(11, 5, None, 2.0)
    run(Tag(t=T[:1], xy=np.array([[11.0, 10]])), engine=engine)
    x, y = engine.filter.belief.particles[:, :2].T
    x = x[(y > 0) & (y < 20)]
    assert not ((x > 10.5) & (x < 12)).any()
    assert min(np.sum((x > 9.5) & (x < 10.5)), np.sum((x > 12) & (x < 13))) > 100


def test_steps_on_stairs_need_not_lead_away_from_them():
    site = building(("1", "2"))
    site.card = structs.replace(site.card, passages=[structs.replace(site.card.passages[0], is_lift=False)])
    engine = Engine(site)
    engine.hint(*LIFT, 0.0, 1.0, floor="1")
    for _ in range(3):  # so quickly that few change floors
        engine.filter.predict(Reckoned(site.card.motion, (3.0, 0.0, 0.0), 0.01, Path(), is_on_foot=True))
    belief = engine.filter.belief
    at_stairs = site.site.at_passages(belief.particles).any(axis=1)
    assert 0.2 < np.average(at_stairs, weights=belief.weight) < 0.7


def test_stairs_put_no_particle_in_a_wall():
    site = with_a_wall(building(("1", "2")), floor=1)
    site.card = structs.replace(site.card, passages=[structs.replace(site.card.passages[0], is_lift=False)])
    engine = Engine(site)
    engine.hint(*LIFT, None, 1.0, floor="1")
    engine.filter.pass_floors(0.5)
    belief = engine.filter.belief
    assert belief.weight @ (belief.particles[:, 0] > APART_M / 2) > 0.1
    assert belief.weight @ site.site.walls.hold(belief.particles) < 0.005
