from contextlib import closing, nullcontext
from itertools import count

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path

from agent.config import Zone
from agent.estimator.fix import Fix
from agent.runtime.mqtt.connection import MAX_QUEUED
from agent.runtime.mqtt.messages import ZoneEvent
from agent.runtime.outputs.zone_events import Backlog, ZoneEvents
from agent.runtime.outputs.zones import Zones
from agent.runtime.part import Tick
from tests.support.broker import Subscriber, wait_for
from tests.support.robot import wired_agent

DOCK = Zone(name="dock", polygon=[(0, 0), (2, 0), (2, 2), (0, 2)])
HALL = Zone(name="hall", polygon=[(2, 0), (2, 2), (5, 2), (5, 6), (7, 6), (7, 0), (2, 0)])


def events(zones, xs, state="tracking", radius95=0.1, start=0.0, **floor):
    fixes = [
        Fix(
            t=start + n / 10,
            seq=n,
            state=state,
            x=float(x),
            y=1.0,
            radius95=radius95,
            bundle="",
            frame="",
            **floor,
        )
        for n, x in enumerate(xs)
    ]
    return [(event.event, event.zone) for fix in fixes for event in zones.update(fix.t, fix)]


def test_a_zone_is_on_its_floor_or_on_all():
    zones = Zones(
        [Zone(name="lift", polygon=DOCK.polygon), Zone(name="lab", polygon=DOCK.polygon, floor="f2")]
    )
    assert events(zones, [1] * 15, floor="F1") == [("enter", "lift")]
    assert events(zones, [1] * 15, start=2, floor="F2") == [("enter", "lab")]
    assert events(zones, [1] * 15, start=4, floor="F3") == [("leave", "lab")]
    assert zones.problems(["F1", "F2"]) == []
    assert "'lab' is on floor f2, but the bundle has only 1, 2" in zones.problems(["1", "2"])[0]


def test_a_drive_enters_and_leaves_in_order():
    zones = Zones([DOCK, HALL])
    seen = events(zones, np.arange(-1, 5, 0.05))
    assert seen == [("enter", "dock"), ("enter", "hall"), ("leave", "dock")]
    assert zones.current == ["hall"]


@given(st.integers(0, 1000), st.floats(0.02, 1))
def test_noise_at_a_border_does_not_flap(seed, radius95):
    noise = np.random.default_rng(seed).normal(0, radius95 / 2.45, 600)
    seen = events(Zones([DOCK, HALL]), 2 + noise, radius95=radius95)
    assert len(seen) == len(set(seen))
    assert all(event == "enter" for event, _ in seen)


def test_guesses_and_brief_jumps_change_nothing():
    zones = Zones([DOCK, HALL])
    assert events(zones, [1] * 20 + [4] * 5 + [1] * 20) == [("enter", "dock")]
    assert events(zones, [4] * 50, "searching", start=10) == []
    assert zones.current == ["dock"]


@given(st.integers(0, 1000))
def test_distances_agree_with_matplotlib_and_dense_sampling(seed):
    x, y = np.random.default_rng(seed).uniform(-1, 8, 2)
    for zone, distance in zip([DOCK, HALL], Zones([DOCK, HALL]).distances(x, y), strict=True):
        outline = Path(zone.polygon + zone.polygon[:1])
        to_border = np.hypot(*(outline.interpolated(2000).vertices - (x, y)).T).min()
        assert abs(distance - (0 if outline.contains_point((x, y)) else to_border)) < 0.003


def test_a_point_level_with_a_corner():
    assert Zones([HALL]).distances(6, 2) == 0
    assert Zones([HALL]).distances(0, 2) == 2


def zones_after(events):
    """As a subscriber keeps them. It must never be told to enter twice, or to leave what it is not in."""
    inside = set()
    for zone, event in events:
        assert (zone in inside) == (event == "leave")
        inside ^= {zone}
    return inside


@given(st.lists(st.sampled_from(["a", "b", "c", "send"]), max_size=60), st.integers(1, 9))
def test_a_backlog_of_any_size_adds_up_to_the_true_zones(steps, size):
    backlog, inside, sent = Backlog(size), set(), []
    for t, step in enumerate([*steps, *["send"] * (size + 3)]):
        if step != "send":
            backlog.add(ZoneEvent(t, step, "leave" if step in inside else "enter"))
            inside ^= {step}
        elif backlog:
            sent.append(backlog.oldest())
            backlog.drop_oldest()
    last = {event.zone: event.event for event in sent}  # which holds whatever a subscriber believed before
    assert last == {zone: "enter" if zone in inside else "leave" for zone in set(steps) - {"send"}}
    assert not backlog
    assert sorted(sent, key=lambda event: event.t) == sent


@pytest.mark.parametrize("outage", ["stopped", "stalled", "reloaded"])
def test_no_event_is_lost_while_the_broker_is_away(outage, small_site, broker):
    agent = wired_agent(small_site.bundle, broker.port)[0]
    part, seconds, trips = ZoneEvents(agent, Zones([DOCK, HALL])), count(), MAX_QUEUED + 1

    def stand(x):
        now = next(seconds)
        fix = Fix(t=now, seq=now, state="tracking", x=x, y=1, radius95=0.1, bundle="", frame="")
        part.tick(Tick(now, [], [], [], fix))

    with closing(agent.connection), Subscriber(broker.port) as subscriber:
        agent.connection.start()
        wait_for(lambda: agent.connection.connections)
        if outage != "stalled":
            broker.stop()
            wait_for(lambda: not (subscriber.client.is_connected() or agent.connection.is_connected))
        with broker.paused() if outage == "stalled" else nullcontext():
            for x in [1, 1, 4, 4] * trips:
                stand(x)
        if outage == "reloaded":
            part.close()
            old, part = part, ZoneEvents(agent, Zones([DOCK]))  # or it would enter the hall again
            part.take_over(old)
        if outage != "stalled":
            broker.start()
            wait_for(lambda: subscriber.client.is_connected())
            wait_for(lambda: subscriber.publish("back/again", 1) or subscriber.on("back/again"))
        wait_for(lambda: stand(4) or len(subscriber.on("zone")) >= 4 * trips - 1)
    assert zones_after((event["zone"], event["event"]) for event in subscriber.json("zone")) == {"hall"}
