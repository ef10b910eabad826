"""The page, in a browser. Each test names its server before `page`, so that the page closes first."""
# ruff: noqa: F811

import itertools
import math
import time

import cv2
import numpy as np
import pytest

from agent.config import Mqtt, load_config
from agent.survey.plan_files import read_ros_map
from agent.survey.plans import save_plan
from agent.survey.store import Survey
from agent.tools.view.launch import serve_configured
from agent.tools.view.server import serve_view
from models.site.plan import Plan
from tests.support.broker import PATIENCE_S, Subscriber, wait_for
from tests.support.browser import browser, page, scrolls_sideways  # noqa: F401
from tests.support.trial import simulated_robot

MARKUP = "<img src=x onerror=alert(1)>" + "long" * 15
FIRST_COLOUR = [0x25, 0x63, 0xEB]


def fix(x, y, state="tracking", **fields):
    place = {"x": x, "y": y, "heading": 0.0, "radius95": 0.4}
    return {"t": time.time(), "seq": 1, "state": state, "bundle": "b", "frame": "f"} | place | fields


def on_screen(page, x, y):
    return page.evaluate("async point => (await import('./app.js')).floor.toScreen(point)", [x, y])


def colour_at(page, x, y):
    read = "([x, y]) => [...figures.getContext('2d').getImageData(x, y, 1, 1).data]"
    return page.evaluate(read, on_screen(page, x, y))


def tap(page, x, y):
    left, top = on_screen(page, x, y)
    page.locator("#figures").click(position={"x": left, "y": top})


def open_view(page, url):
    page.set_default_timeout(PATIENCE_S * 1000)
    page.goto(url)
    page.get_by_text("live", exact=True).wait_for()


@pytest.fixture
def watching(broker):
    with Subscriber(broker.port, "none") as robot, serve_view(Mqtt(port=broker.port), frame="f") as url:
        yield url, robot


def test_a_device_is_drawn_and_described(watching, page):
    url, robot = watching
    open_view(page, url)
    topic = f"wayfix/lab/{MARKUP}"
    sensors = {
        "esp32": {"state": "ok", "rate_hz": 98, "dropped": {}, "signal": "tx1 -48 dB"},
        MARKUP: {"state": "failed", "rate_hz": 0, "dropped": {MARKUP: 3}, "problem": MARKUP},
    }
    robot.publish(f"{topic}/status", {"online": True, "simulated": True, "sensors": sensors})
    places = [{"x": 3, "y": 2, "probability": 0.7}, {"x": 2, "y": 3, "probability": 0.3}]

    def shows(message, text):
        robot.publish(f"{topic}/position", message)
        robot.publish(f"{topic}/truth", {"x": 3.3, "y": 1.6})
        robot.publish(f"{topic}/hypotheses", {"t": 0, "places": places})
        return text in page.locator(".device").inner_text()

    wait_for(lambda: shows(fix(2, 2), "2.00 m\ny"))
    wait_for(lambda: shows(fix(3, 2), "0.50 m from the truth") and colour_at(page, 3, 2)[:3] == FIRST_COLOUR)
    assert colour_at(page, 2.3, 2)[3] and colour_at(page, 3, 1.7)[3]  # the trail, and the radius
    assert not colour_at(page, 3, 1.5)[3]
    card = page.locator(".device").inner_text()
    assert all(text in card for text in (MARKUP, "simulated", "tracking", "98 Hz", "tx1 -48 dB", "failed"))
    assert page.locator("aside img").count() == 0 and not scrolls_sideways(page)

    wait_for(lambda: shows(fix(None, None, "lost", radius95=None), "lost"))
    wait_for(lambda: shows(fix(3, 2, frame="other"), "another survey") and not colour_at(page, 3, 2)[3])
    page.get_by_text("silent", exact=True).wait_for()
    robot.publish(f"{topic}/status", {"online": False})
    page.get_by_text("offline", exact=True).wait_for()


def test_fifty_devices_each_end_at_their_newest_fix(watching, page):
    url, robot = watching
    open_view(page, url)
    for step in range(10):
        for number in range(50):
            robot.publish(f"wayfix/lab/robot{number}/position", fix(number, step))
    newest = "async () => [...(await import('./app.js')).devices.all.values()].map(device => device.place)"
    wait_for(lambda: sorted(page.evaluate(newest)) == [[number, 9] for number in range(50)])
    assert page.locator(".device .name").all_text_contents() == [f"robot{number}" for number in range(50)]


@pytest.fixture(scope="module")
def robots_config(tmp_path_factory):
    with simulated_robot(tmp_path_factory.mktemp("robot")) as config:
        yield config


@pytest.fixture
def surveying(robots_config, tmp_path):
    config, survey = tmp_path / "trial.toml", Survey.open_or_begin(tmp_path / "lab")
    config.write_text(robots_config.read_text())
    save_plan(read_ros_map(robots_config.parent / "simulated-site" / "map.yaml"), survey.folder)
    with serve_configured(config, survey.folder, "127.0.0.1", 0) as url:
        yield url, survey, config


def test_a_survey_is_driven_by_tapping(surveying, page):
    url, survey, config = surveying

    def press(name):
        page.get_by_role("button", name=name, exact=True).first.click()

    def listed(text):
        page.locator("#take-count", has_text=text).wait_for()

    def record_for_a_second():
        page.wait_for_function("() => !recording.hidden && parseInt(elapsed.textContent) >= 1")

    open_view(page, url)
    press("Connect sensors")
    wait_for(lambda: page.locator("#sensors .pill").all_text_contents() == ["ok", "ok"])
    tap(page, 2, 3)
    page.fill("#name", MARKUP)
    page.fill("#seconds", "1")
    press("Record here")
    listed("1 take")
    wait_for(lambda: MARKUP in page.locator("#takes").inner_text())
    assert not scrolls_sideways(page)
    assert math.dist(survey.takes()[0].info.point, (2, 3)) < 0.05

    press("Move")
    page.fill("#typed", "4.125 1")
    page.press("#typed", "Enter")
    page.get_by_text("Take 1 is now").wait_for()
    assert survey.takes()[0].info.point == (4.125, 1)
    press("Remove")
    listed("0 takes")
    press("Undo removal")
    listed("1 take")

    press("Walk")
    for point in [(1, 1), (1.4, 1.2), (5, 4)]:
        tap(page, *point)
    press("Undo point")
    press("Set off")
    record_for_a_second()
    press("At waypoint 2")
    listed("2 takes")

    press("Drive")
    press("Start recording")
    record_for_a_second()
    press("Stop")
    listed("3 takes")
    assert [take.info.name for take in survey.takes()] == ["point1", "walk2", "drive3"]
    assert survey.takes()[2].load().is_labelled

    press("Zone")
    corners = [(1, 1), (3, 1), (3, 4)]
    for corner in corners:
        tap(page, *corner)
    page.fill("#name", "dock")
    press("Add zone")
    page.get_by_text("Added the zone").wait_for()
    (zone,) = load_config(config).zone
    assert max(map(math.dist, zone.polygon, corners)) < 0.05


def test_a_drive_with_no_poses_is_anchored_by_tapping_then_and_later(surveying, page):
    url, survey, config = surveying
    config.write_text(config.read_text().replace('"robot1"', '"cart"'))  # which sends only what we send
    open_view(page, url)
    steps = itertools.count()

    def press(name):
        page.get_by_role("button", name=name, exact=True).first.click()

    def drive_until(selector, text):
        def drive_on():
            robot.publish("wayfix/lab/cart/odometry", {"x": next(steps) / 20, "y": 0, "heading": 0})
            return text in page.locator(selector).inner_text()

        wait_for(drive_on)

    with Subscriber(load_config(config).mqtt.port, "none") as robot:
        press("Connect sensors")
        wait_for(lambda: page.locator("#sensors .pill").all_text_contents() == ["ok", "ok"])
        press("Drive")
        tap(page, 1, 3)
        press("Start recording")
        drive_until("#coverage", "about 3 m²")
        wait_for(lambda: colour_at(page, 2, 3)[3])
        for point in [(3, 4), (5, 1)]:
            tap(page, *point)
            drive_until("#coverage", "2 anchors" if point == (3, 4) else "3 anchors")
        press("Undo anchor")
        drive_until("#coverage", "2 anchors")
        press("Stop")

    press("Anchors")
    page.fill("#moment-s", "0.5")
    page.press("#moment-s", "Enter")
    tap(page, 1.5, 2)
    page.locator("#takes", has_text="3 anchors").wait_for()
    press("Remove anchor")
    page.locator("#takes", has_text="2 anchors").wait_for()
    anchors = survey.takes()[0].load().anchors
    assert np.allclose(anchors.pose[:, :2], [(1.5, 2), (3, 4)], atol=0.05) and 0.5 <= anchors.t[0] < 0.8
    assert not scrolls_sideways(page)


def test_takes_and_zones_go_on_the_floor_that_is_shown(surveying, page):
    url, survey, config = surveying
    open_view(page, url)
    page.get_by_role("button", name="Connect sensors").click()
    wait_for(lambda: page.locator("#sensors .pill").all_text_contents() == ["ok", "ok"])
    page.fill("#seconds", "1")
    for number, floor in enumerate(["F1", "−1"], 1):
        page.fill("#floor-name", floor)
        page.fill("#typed", "2 3")
        page.get_by_role("button", name="Record here").click()
        page.locator("#take-count", has_text=f"{number} take").wait_for()
    assert [take.info.floor for take in survey.takes()] == ["F1", "-1"]
    assert page.locator("#floors button").count() == 2

    page.locator("#floors button", has_text="F1").click()
    page.get_by_role("button", name="Zone", exact=True).click()
    for corner in ("1 1", "3 1", "3 4"):
        page.fill("#typed", corner)
        page.press("#typed", "Enter")
    page.fill("#name", "dock")
    page.get_by_role("button", name="Add zone").click()
    page.get_by_text("Added the zone").wait_for()
    assert load_config(config).zone[0].floor == "F1"


@pytest.fixture
def two_floors(broker):
    def plan(grey):
        return Plan(cv2.imencode(".png", np.full((8, 10), grey, np.uint8))[1].tobytes(), 1.0)

    with (
        Subscriber(broker.port, "none") as robot,
        serve_view(Mqtt(port=broker.port), {"-1": plan(0), MARKUP: plan(255)}) as url,
    ):
        yield url, robot


def test_each_floor_shows_its_own_plan_and_robots(two_floors, page):
    url, robot = two_floors
    open_view(page, url)

    def shown(floor_of_a):
        robot.publish("wayfix/lab/a/position", fix(2.3, 2.3, floor=floor_of_a))
        robot.publish("wayfix/lab/b/position", fix(7, 5, floor=MARKUP.upper()))
        red = "([x, y]) => ground.getContext('2d').getImageData(x, y, 1, 1).data[0]"
        is_white = page.evaluate(red, on_screen(page, 2.3, 2.3)) > 200
        return is_white, bool(colour_at(page, 2.3, 2.3)[3]), bool(colour_at(page, 7, 5)[3])

    wait_for(lambda: shown("-1") == (False, True, False))
    page.locator("#floors button").first.click()
    wait_for(lambda: shown("-1") == (True, False, True))
    page.locator(".device > button").first.click()  # the view goes to the chosen robot, and follows it
    wait_for(lambda: shown("-1") == (False, True, False))
    wait_for(lambda: shown(MARKUP) == (True, True, True))
    assert page.locator("#floors button").count() == 2 and not scrolls_sideways(page)
