"""`wayfix run` with a bundle of two floors."""

import math

import numpy as np

from tests.support.broker import RunningAgent, Subscriber, write_config
from tests.support.command import wayfix
from tests.support.standing import ORIGINS, POINTS, write_floors_manifest, write_scans

POINT = POINTS[3]


def standing_agent(folder, port, first_address, are_twins):
    wayfix("import", write_floors_manifest(folder, [1, 2, 3], are_twins=are_twins), "-o", folder / "survey")
    wayfix("train", folder / "survey", "-o", folder / "site.bundle", "--no-report")
    scans = write_scans(folder / "live.csv", POINT, seed=0, first_address=first_address, count=300)
    tables = f'[[sensor]]\nkind = "rssi"\nfile = "{scans}"'
    return RunningAgent(write_config(folder, port, folder / "site.bundle", tables))


def error_m(place, origin=(0, 0)):
    return math.dist((place["x"], place["y"]), np.add(origin, POINT))


def test_fixes_and_hypotheses_name_the_floor_and_are_in_its_frame(tmp_path, broker):
    with Subscriber(broker.port) as subscriber, standing_agent(tmp_path, broker.port, 10, are_twins=False):
        fix = subscriber.wait("position", lambda fix: fix["x"] is not None and fix["seq"] > 30)
        likeliest = subscriber.wait_next("hypotheses")["places"][0]
    assert fix["floor"] == likeliest["floor"] == "F2"
    # The frames lie 110 m apart, and a few access points place a body within metres.
    assert max(error_m(place, ORIGINS["F2"]) for place in (fix, likeliest)) < fix["radius95"] < 6
    assert all(("floor" in fix) == (fix["x"] is not None) for fix in subscriber.json("position"))


def test_a_hint_tells_apart_two_floors_that_sound_alike(tmp_path, broker):
    def hint(floor):
        subscriber.publish("wayfix/lab/robot1/hint", {"x": POINT[0], "y": POINT[1], "floor": floor})

    def chance(floor, hypotheses):
        return sum(place["probability"] for place in hypotheses["places"] if place["floor"] == floor)

    with Subscriber(broker.port) as subscriber, standing_agent(tmp_path, broker.port, 0, are_twins=True):
        hint_free = subscriber.wait("hypotheses", since=6)
        assert all(0.3 < chance(floor, hint_free) < 0.7 for floor in ORIGINS)
        hint("F9")
        subscriber.wait("status", lambda status: status.get("dropped_inputs") == {"hint: off the site": 1})
        for floor in ("F2", "F1"):
            hint(floor.lower())
            subscriber.wait_next("hypotheses", lambda message, floor=floor: chance(floor, message) > 0.6, 10)
            fix = subscriber.wait_next("position")
            assert fix["floor"] == floor and error_m(fix) < 1
