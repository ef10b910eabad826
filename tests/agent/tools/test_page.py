"""The page, in a browser. Each test names its server before `page`, so that the page closes first."""
# ruff: noqa: F811

import itertools
import json
import math
import re
import resource
import time
from contextlib import contextmanager
from urllib.parse import urlsplit

import cv2
import numpy as np
import pytest

from agent.config import Mqtt, Stream, load_config
from agent.survey.listing import entry_of
from agent.survey.plan_files import read_ros_map
from agent.survey.plans import save_plan
from agent.survey.store import Survey
from agent.survey.take import TakeInfo
from agent.tools.view import desk
from agent.tools.view.launch import serve_configured
from agent.tools.view.server import serve_view
from firmware_bridge.kinds import device_of
from firmware_bridge.logs.tables import table_chunk
from models.site.plan import Plan
from tests.support.broker import PATIENCE_S, Subscriber, wait_for, write_config
from tests.support.browser import browser, only, page, scrolls_sideways  # noqa: F401
from tests.support.proxy import Proxy
from tests.support.trial import running, simulated_robot

MARKUP = "<img src=x onerror=alert(1)>" + "long" * 15
FIRST_COLOUR = [0x25, 0x63, 0xEB]
GREY = [0x94, 0xA3, 0xB8]
ROBOT = "wayfix/lab/robot"
SENSORS = {"esp32": {"state": "ok", "rate_hz": 98, "dropped": {}, "signal": "tx1 -48 dB"}}
PLACES = "async () => [...(await import('./app.js')).devices.all.values()].map(device => device.place)"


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


def press(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()


def shows(page, selector, text):
    """Waits for it."""
    page.locator(selector, has_text=text).first.wait_for()


def plain_plan(grey, metres_per_pixel=1.0):
    return Plan(cv2.imencode(".png", np.full((8, 10), grey, np.uint8))[1].tobytes(), metres_per_pixel)


@contextmanager
def through_proxy(url, **options):
    with Proxy(port := urlsplit(url).port, **options) as proxy:
        yield url.replace(f":{port}/", f":{proxy.port}/"), proxy


def forgive_the_network(page):
    """Closes the page, whose console may complain of requests that failed and of nothing else."""
    page.close()
    page.errors[:] = [error for error in page.errors if "net::ERR_" not in error]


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

    def says(message, text):
        robot.publish(f"{topic}/position", message)
        robot.publish(f"{topic}/truth", {"x": 3.3, "y": 1.6})
        robot.publish(f"{topic}/hypotheses", {"t": 0, "places": places})
        return text in page.locator(".device").inner_text()

    wait_for(lambda: says(fix(2, 2), "2.00 m\ny"))
    wait_for(lambda: says(fix(3, 2), "0.50 m from the truth") and colour_at(page, 3, 2)[:3] == FIRST_COLOUR)
    assert colour_at(page, 2.3, 2)[3] and colour_at(page, 3, 1.7)[3]  # the trail, and the radius
    assert not colour_at(page, 3, 1.5)[3]
    card = page.locator(".device").inner_text()
    assert all(text in card for text in (MARKUP, "simulated", "tracking", "98 Hz", "tx1 -48 dB", "failed"))
    assert page.locator("aside img").count() == 0 and not scrolls_sideways(page)

    wait_for(lambda: says(fix(None, None, "lost", radius95=None), "lost"))
    wait_for(lambda: says(fix(3, 2, frame="other"), "another survey") and not colour_at(page, 3, 2)[3])
    page.get_by_text("silent", exact=True).wait_for()
    robot.publish(f"{topic}/status", {"online": False})
    page.get_by_text("offline", exact=True).wait_for()


def test_fifty_devices_each_end_at_their_newest_fix(watching, page):
    url, robot = watching
    open_view(page, url)
    for step in range(10):
        for number in range(50):
            robot.publish(f"wayfix/lab/robot{number}/position", fix(number, step))
    wait_for(lambda: sorted(page.evaluate(PLACES)) == [[number, 9] for number in range(50)])
    assert page.locator(".device .name").all_text_contents() == [f"robot{number}" for number in range(50)]


def report(page, robot, until, position=(3, 2), **status):
    """Publishes as a working agent does, until the card matches. Returns the card's text at that moment."""

    def is_shown():
        robot.publish(f"{ROBOT}/status", {"online": True, "t": time.time(), "sensors": SENSORS} | status)
        robot.publish(f"{ROBOT}/position", fix(*position))
        return re.search(until, page.locator("#device-list").inner_text(), re.S)

    return wait_for(is_shown).string


def assert_nothing_looks_well(page, note):
    shows(page, ".device .note", re.compile(note))
    card = page.locator(".device").inner_text()
    assert "esp32" in card and "Hz" not in card and "dB" not in card
    assert page.locator(".device [data-tone=good]").count() == 0


@only("phone")
def test_a_frozen_or_killed_agent_is_greyed_also_after_a_reload(watching, page):
    url, robot = watching
    page.clock.install()
    open_view(page, url)
    report(page, robot, "98 Hz")
    page.clock.fast_forward(40_000)
    assert_nothing_looks_well(page, r"silent, and was last heard (4\d|[5-9]\d) s ago")
    page.reload()
    assert_nothing_looks_well(page, r"silent, and was last heard \d+ s ago")

    report(page, robot, "98 Hz")
    robot.publish(f"{ROBOT}/status", {"online": False})
    for _ in range(2):
        assert_nothing_looks_well(page, r"stopped.*last heard \d+ s ago")
        page.reload()


@only("phone")
def test_a_silent_cut_is_named_within_three_seconds_and_blames_no_robot(watching, page):
    url, robot = watching
    page.clock.install()
    with through_proxy(url) as (url, proxy):
        open_view(page, url)
        page.clock.pause_at(time.time() + 1000)

        def runs_to(text):
            robot.publish(f"{ROBOT}/status", {"online": True, "sensors": SENSORS})
            robot.publish(f"{ROBOT}/position", fix(3, 2))
            page.clock.run_for(100)
            return text in page.locator("#device-list").inner_text()

        wait_for(lambda: runs_to("98 Hz") and runs_to("tracking"))
        with proxy.cut():
            page.clock.run_for(3000)
            assert page.inner_text("#link") == "Connection lost"
            page.clock.fast_forward(60_000)
            assert_nothing_looks_well(page, r"^Last heard 6\d s ago")
            assert page.inner_text(".device > button .pill:last-child") == "unknown"
        wait_for(lambda: runs_to("tracking"))
        assert page.inner_text("#link") == "live" and page.is_hidden("#lost")
        forgive_the_network(page)


@only("desktop")
def test_a_broker_that_stops_answering_blames_no_robot(broker, watching, page):
    url, robot = watching
    open_view(page, url)
    report(page, robot, "98 Hz")
    with broker.paused():
        shows(page, "#link", "no broker")
        assert_nothing_looks_well(page, "^Last heard")


@only("desktop")
def test_a_slow_link_skips_old_fixes(watching, page):
    url, robot = watching
    places = np.random.default_rng(0).uniform(0, 50, (20, 50, 2)).tolist()
    with through_proxy(url, bits_per_s=500_000) as (url, proxy):
        open_view(page, url)
        with proxy.cut():  # the worst that a slow link can do
            for step in places:
                for number, place in enumerate(step):
                    robot.client.publish(f"wayfix/lab/robot{number}/position", json.dumps(fix(*place)))
                time.sleep(0.05)
            robot.publish("nothing", b"")  # once this is through, so are they
            before = proxy.carried
        wait_for(lambda: sorted(page.evaluate(PLACES)) == sorted(places[-1]))
        assert proxy.carried - before < 2 * len(json.dumps([fix(*place) for place in places[-1]]))
        forgive_the_network(page)


@only("desktop")
def test_a_fix_is_as_old_as_its_own_time_says(watching, page):
    url, robot = watching
    open_view(page, url)

    def state_of(t):
        robot.publish(f"{ROBOT}/position", fix(3, 2, t=t))
        return page.inner_text(".device > button .pill:last-child")

    wait_for(lambda: state_of(time.time() - 47) == "delayed")
    shows(page, ".device .note", re.compile(r"dated (4[7-9]|[5-9]\d) s ago"))
    wait_for(lambda: colour_at(page, 3, 2)[:3] == GREY)
    wait_for(lambda: state_of(time.time() + 3600) == "tracking")


@only("desktop")
def test_an_open_page_takes_the_plan_of_a_restarted_view(broker, page):
    red = "ground.getContext('2d').getImageData(ground.width / 2 + 3, ground.height / 2 + 3, 1, 1).data[0]"
    with serve_view(Mqtt(port=broker.port), {"": plain_plan(255)}) as url:
        open_view(page, url)
        page.wait_for_function(f"() => {red} > 200")
    with serve_view(Mqtt(port=broker.port), {"": plain_plan(0, 2.0)}, port=urlsplit(url).port):
        page.wait_for_function(f"() => {red} > 0 && {red} < 100")
        assert page.evaluate("async () => (await import('./app.js')).floor.plan.size_m") == [20, 16]
        forgive_the_network(page)


@only("phone")
def test_a_lost_robot_keeps_its_last_place_and_time_after_a_reload(watching, page):
    url, robot = watching
    robot.publish(f"{ROBOT}/position", fix(3, 2, t=time.time() - 600, floor="F2"), retain=True)
    open_view(page, url)
    for _ in range(2):
        report(page, robot, "does not know where", (None, None, "lost"))
        shows(page, ".device", re.compile(r"floor F2.*Last placed at \(3.00, 2.00\), 1\d min ago"))
        wait_for(lambda: colour_at(page, 3, 2)[:3] == GREY)
        page.reload()


@only("phone")
def test_problems_head_the_card_in_plain_words(watching, page):
    url, robot = watching
    open_view(page, url)
    sensors = SENSORS | {"camera": {"state": "failed", "rate_hz": 0, "dropped": {}, "problem": "Plug it in."}}
    senses = {"csi": "used", "camera": "silent", "magnetic": "alien", "rssi": "set aside"}
    status = {"sensors": sensors, "senses": senses, "problems": ["camera is failed: Plug it in."]}
    text = report(page, robot, "tracking.*uses CSI", **status)
    card = text.partition("tracking")[2].strip().split("\n\n")
    assert card[0] == "camera is failed. Plug it in." and "like nothing in the survey" in card[1]
    assert "signal strength readings disagree" in card[2] and card[3].startswith("x")
    assert not re.search("alien|set aside|rssi", " ".join(card))


@pytest.fixture
def with_a_plan(broker):
    with (
        Subscriber(broker.port, "none") as robot,
        serve_view(Mqtt(port=broker.port), {"": plain_plan(255)}) as url,
    ):
        yield url, robot


@only("desktop", "landscape")
def test_a_tapped_card_is_followed_and_fit_shows_a_robot_off_the_plan(with_a_plan, page):
    url, robot = with_a_plan
    open_view(page, url)
    box = page.locator("#map").bounding_box()
    size = np.array([box["width"], box["height"]])
    assert size[1] > 0.9 * page.viewport_size["height"] and not scrolls_sideways(page)

    def is_in_view(x, y):
        return (np.abs(on_screen(page, x, y) - size / 2) < size / 2).all()

    report(page, robot, "3.00 m")
    page.locator(".device > button").click()
    for place in [(3, 2), (40, -30)]:
        report(page, robot, f"{place[0]}.00 m", place)
        wait_for(lambda place=place: np.allclose(on_screen(page, *place), size / 2, atol=1))
    assert not is_in_view(0, 8)
    page.get_by_role("button", name="Show everything").click()
    wait_for(lambda: is_in_view(0, 8) and is_in_view(40, -30))
    report(page, robot, "39.00 m", (39, -30))
    assert is_in_view(0, 8)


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

    def listed(text):
        page.locator("#take-count", has_text=text).wait_for()

    def record_for_a_second():
        page.wait_for_function("() => !recording.hidden && parseInt(elapsed.textContent) >= 1")

    open_view(page, url)
    connect(page)
    tap(page, 2, 3)
    page.fill("#name", MARKUP)
    page.fill("#seconds", "1")
    press(page, "Record here")
    listed("1 take")
    wait_for(lambda: MARKUP in page.locator("#takes").inner_text())
    assert not scrolls_sideways(page)
    assert math.dist(survey.takes()[0].info.point, (2, 3)) < 0.05

    press(page, "Move")
    page.fill("#typed", "4.125 1")
    page.press("#typed", "Enter")
    page.get_by_text("Take 1 is now").wait_for()
    assert survey.takes()[0].info.point == (4.125, 1)
    press(page, "Remove")
    listed("0 takes")
    press(page, "Undo removal")
    listed("1 take")

    press(page, "Walk")
    for point in [(1, 1), (1.4, 1.2), (5, 4)]:
        tap(page, *point)
    press(page, "Undo point")
    press(page, "Set off")
    record_for_a_second()
    press(page, "At waypoint 2")
    listed("2 takes")

    press(page, "Drive")
    press(page, "Start recording")
    record_for_a_second()
    press(page, "Stop")
    listed("3 takes")
    assert [take.info.name for take in survey.takes()] == ["point1", "walk2", "drive3"]
    assert survey.takes()[2].load().is_labelled

    press(page, "Zone")
    corners = [(1, 1), (3, 1), (3, 4)]
    for corner in corners:
        tap(page, *corner)
    page.fill("#name", "dock")
    press(page, "Add zone")
    page.get_by_text("Added the zone").wait_for()
    (zone,) = load_config(config).zone
    assert max(map(math.dist, zone.polygon, corners)) < 0.05


def test_a_drive_with_no_poses_is_anchored_by_tapping_then_and_later(surveying, page):
    url, survey, config = surveying
    config.write_text(config.read_text().replace('"robot1"', '"cart"'))  # which sends only what we send
    open_view(page, url)
    steps = itertools.count()

    def drive_until(selector, text):
        def drive_on():
            robot.publish("wayfix/lab/cart/odometry", {"x": next(steps) / 20, "y": 0, "heading": 0})
            return text in page.locator(selector).inner_text()

        wait_for(drive_on)

    with Subscriber(load_config(config).mqtt.port, "none") as robot:
        connect(page)
        press(page, "Drive")
        tap(page, 1, 3)
        press(page, "Start recording")
        drive_until("#coverage", "about 3 m²")
        wait_for(lambda: colour_at(page, 2, 3)[3])
        for point in [(3, 4), (5, 1)]:
            tap(page, *point)
            drive_until("#coverage", "2 anchors" if point == (3, 4) else "3 anchors")
        press(page, "Undo anchor")
        drive_until("#coverage", "2 anchors")
        press(page, "Stop")

    press(page, "Anchors")
    page.fill("#moment-s", "0.5")
    page.press("#moment-s", "Enter")
    tap(page, 1.5, 2)
    page.locator("#takes", has_text="3 anchors").wait_for()
    press(page, "Remove anchor")
    page.locator("#takes", has_text="2 anchors").wait_for()
    anchors = survey.takes()[0].load().anchors
    assert np.allclose(anchors.pose[:, :2], [(1.5, 2), (3, 4)], atol=0.05) and 0.5 <= anchors.t[0] < 0.8
    assert not scrolls_sideways(page)


def test_takes_and_zones_go_on_the_floor_that_is_shown(surveying, page):
    url, survey, config = surveying
    open_view(page, url)
    connect(page)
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


MAGNETIC = Stream("magnetic", device_of("magnetic").settings())


@contextmanager
def writing_take(survey, point=None):
    with survey.write_take(TakeInfo("monday", f"take{survey.next_number()}", point)) as take:
        yield take
        for t in range(3):
            take.write(MAGNETIC, table_chunk(t=t, mx=t, my=0, mz=0))


@pytest.fixture
def editing(broker, tmp_path):
    """A survey with an unlabelled walk, and then three standing takes. No sensor is configured."""
    config, survey = write_config(tmp_path, broker.port), Survey.open_or_begin(tmp_path / "lab")
    save_plan(plain_plan(255), survey.folder)
    for point in (None, (2, 2), (3, 3), (4, 4)):
        with writing_take(survey, point):
            pass
    with serve_configured(config, survey.folder, "127.0.0.1", 0) as url:
        yield url, survey, config


def points_of(survey):
    return [take.info.point for take in survey.takes()][1:]


def test_a_move_shows_until_it_is_made_or_cancelled_and_can_be_undone(editing, page):
    url, survey, _ = editing
    page.clock.install()
    open_view(page, url)
    shows(page, "#take-count", "4 takes")
    assert page.locator("#takes li", has_text="unlabelled").locator("button").all_inner_texts() == [
        "Anchors",
        "Remove",
    ]
    for cancel in (lambda: page.keyboard.press("Escape"), lambda: press(page, "Cancel")):
        press(page, "Move")
        page.fill("#typed", "9 9")
        page.clock.fast_forward(60_000)
        assert "Moving take 4" in page.inner_text("#moving") and page.is_visible("#moving")
        cancel()
        tap(page, 7, 1)
        assert page.is_hidden("#moving") and page.is_enabled("#back")  # the tap is the next take's point
    assert points_of(survey) == [(2, 2), (3, 3), (4, 4)]

    press(page, "Move")
    tap(page, 7, 1)
    shows(page, "#undo", "Undo move")
    assert math.dist(points_of(survey)[-1], (7, 1)) < 0.05
    page.reload()
    press(page, "Undo move")
    shows(page, "#takes", "(4, 4)")
    assert points_of(survey) == [(2, 2), (3, 3), (4, 4)]


def tap_twice(page, name, until):
    """The second tap comes 0.3 s after the first by the page's clock, however long the answer takes."""
    button = page.get_by_role("button", name=name, exact=True).first
    button.click(trial=True)
    box = button.bounding_box()
    spot = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    touch = page.touchscreen.tap if page.viewport_size["width"] < 500 else page.mouse.click
    page.clock.pause_at(page.evaluate("Date.now() / 1000") + 5)
    touch(*spot)
    wait_for(lambda: until() and page.is_enabled("#modes button"))
    page.clock.run_for(300)
    touch(*spot)
    assert page.is_enabled("#modes button")  # so nothing more was asked
    page.clock.resume()


def test_a_double_tap_removes_or_undoes_once(editing, page):
    url, survey, _ = editing
    page.clock.install()
    open_view(page, url)
    for name, takes in [("Remove", 3), ("Remove", 2), ("Undo removal", 3)]:
        tap_twice(page, name, lambda takes=takes: f"{takes} takes" in page.inner_text("#take-count"))
        assert len(survey.takes()) == takes
    page.click("#removed-count")
    press(page, "Restore")
    shows(page, "#take-count", "4 takes")


@only("desktop")
def test_a_take_from_the_terminal_is_listed_as_it_is(editing, page):
    url, survey, _ = editing
    open_view(page, url)
    with writing_take(survey, (5, 6)):
        shows(page, "#takes li", "Being recorded")
        assert page.locator("#takes li").first.get_by_role("button").count() == 0
    shows(page, "#takes li", re.compile(r"\(5, 6\).*2 s"))


@only("phone")
def test_zones_are_renamed_removed_and_brought_back(editing, page):
    url, _, config = editing
    open_view(page, url)
    press(page, "Zone")
    config.write_text(written := config.read_text() + '[[zone]]\nname = "a"\npolygon = [[0,0],[2,0],[0,2]]\n')
    page.get_by_label("Name of the zone a").fill(MARKUP)
    press(page, "Rename")
    shows(page, "#undo", "renaming")
    assert [zone.name for zone in load_config(config).zone] == [MARKUP] and not scrolls_sideways(page)
    press(page, "Remove zone")
    shows(page, "#undo", "removal")
    assert load_config(config).zone == [] and page.locator("#zone-list li").count() == 0
    press(page, "Undo removal")
    press(page, "Undo renaming")
    page.get_by_label("Name of the zone a", exact=True).wait_for()
    assert config.read_text() == written


@only("desktop")
def test_a_zone_that_the_disk_has_no_room_for_leaves_the_file_as_it_was(broker, tmp_path, page):
    config = write_config(tmp_path, broker.port)
    written = config.read_bytes()
    with running(
        "view", "--config", config, "--survey", tmp_path / "lab", "--port", 0, "--no-browser"
    ) as view:
        open_view(page, view.stdout.readline())
        resource.prlimit(view.pid, resource.RLIMIT_FSIZE, (len(written) + 20,) * 2)
        press(page, "Zone")
        for corner in [(1, 1), (3, 1), (3, 4)]:
            tap(page, *corner)
        page.fill("#name", "dock")
        press(page, "Add zone")
        page.locator("#paste").wait_for()
        assert page.input_value("#paste").startswith('[[zone]]\nname = "dock"')
        page.close()
    assert config.read_bytes() == written and not list(tmp_path.glob(".wayfix*"))


@only("phone")
def test_a_hung_request_says_so_and_is_not_carried_out_late(editing, page, monkeypatch):
    url, survey, _ = editing
    page.clock.install()
    with through_proxy(url) as (url, proxy):
        open_view(page, url)
        shows(page, "#take-count", "4 takes")
        with proxy.cut():
            press(page, "Remove")
            page.clock.fast_forward(2000)
            shows(page, "#hung", "Waiting for the view")
            page.clock.fast_forward(15_000)
            shows(page, "#toast", "did not answer")
            monkeypatch.setattr(desk, "MAX_DELAY_S", 0.0)  # the server's clock has not been put forward
            handled, handle = [], desk.Desk.handle
            monkeypatch.setattr(desk.Desk, "handle", lambda *args: (handled.append(1), handle(*args))[1])
        wait_for(lambda: handled)
        monkeypatch.undo()
        shows(page, "#link", "live")
        press(page, "Remove")
        shows(page, "#take-count", "3 takes")
        assert points_of(survey) == [(2, 2), (3, 3)] and "Removed take 4" in page.inner_text("#toast")
        forgive_the_network(page)


@only("phone")
def test_a_page_without_the_token_says_that_it_can_only_watch(editing, page):
    url, _, _ = editing
    open_view(page, url.partition("#")[0])
    page.locator("#watching").wait_for()
    page.goto(url)
    page.locator("#watching").wait_for(state="hidden")


def connect(page):
    press(page, "Connect sensors")
    wait_for(lambda: page.locator("#sensors .pill").all_text_contents() == ["ok", "ok"])


def is_drawn_as_route(page, x, y):
    return colour_at(page, x, y)[3] > 0


@only("phone")
def test_a_rejected_leg_is_a_gap_with_a_lasting_warning_in_the_visit_that_was_typed(surveying, page):
    url, survey, config = surveying
    config.write_text(config.read_text().replace('"robot1"', '"cart"'))  # which has no odometry
    page.clock.install()
    open_view(page, url)
    press(page, "Walk")
    page.fill("#visit", "after lunch")
    page.fill("#floor-name", "F2")
    page.press("#floor-name", "Enter")
    page.reload()
    connect(page)
    for waypoint in ("1 1", "2 1", "900 1", "901 1"):
        page.fill("#typed", waypoint)
        page.press("#typed", "Enter")
    tap_twice(page, "Set off", lambda: page.is_visible("#recording"))
    for number, seconds in [(2, 1), (3, 2), (4, 4)]:
        page.wait_for_function(f"() => parseInt(elapsed.textContent) >= {seconds}")
        press(page, f"At waypoint {number}")
        if number == 3:
            shows(page, "#warnings", "waypoint 3 has no labels")
            assert page.get_attribute("#toast", "data-tone") != "good"
    shows(page, "#takes", "When recorded")
    assert page.locator("#outcome [data-tone=good]").count() == 0
    page.reload()
    shows(page, "#takes .note", "waypoint 3 has no labels")
    assert re.search(r"\b(1\.\d|2\.0) m of route", page.inner_text("#takes"))
    wait_for(lambda: is_drawn_as_route(page, 1.5, 1))
    assert not is_drawn_as_route(page, 450, 1)
    assert [(take.info.visit, take.info.floor) for take in survey.takes()] == [("after lunch", "F2")]


@only("desktop")
def test_poses_that_stop_are_warned_of_at_once_and_leave_a_gap(surveying, page):
    url, survey, config = surveying
    config.write_text(config.read_text().replace('"robot1"', '"cart"'))
    open_view(page, url)

    def drive(start, until):
        for step in itertools.count():
            robot.publish("wayfix/lab/cart/pose", {"x": start + step % 10 / 10, "y": 2})
            if step % 10 == 9 and until():
                return
            time.sleep(0.03)

    with Subscriber(load_config(config).mqtt.port, "none") as robot:
        connect(page)
        press(page, "Drive")
        drive(1, lambda: True)
        press(page, "Start recording")
        drive(1, lambda: is_drawn_as_route(page, 1.4, 2))
        shows(page, "#warnings", "They have stopped")
        drive(4, lambda: is_drawn_as_route(page, 4.4, 2) and "stopped" not in page.inner_text("#warnings"))
        assert not is_drawn_as_route(page, 3, 2)
        press(page, "Stop")
    shows(page, "#takes .note", "Poses label only")
    wait_for(lambda: is_drawn_as_route(page, 4.4, 2))
    assert not is_drawn_as_route(page, 3, 2) and entry_of(survey.takes()[0].path).route_gaps


@pytest.fixture
def two_floors(broker):
    with (
        Subscriber(broker.port, "none") as robot,
        serve_view(Mqtt(port=broker.port), {"-1": plain_plan(0), MARKUP: plain_plan(255)}) as url,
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
