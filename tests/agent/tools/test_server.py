import json
import time
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit
from urllib.request import urlopen

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.config import Mqtt, Stream, load_config
from agent.survey.editing import relabel
from agent.survey.listing import entry_of
from agent.survey.store import Survey
from agent.survey.take import TakeInfo
from agent.toml_text import toml_line
from agent.tools.view.launch import serve_configured
from agent.tools.view.server import MAX_REQUEST_BYTES, serve_view
from agent.tools.view.zone_file import with_zone_renamed
from firmware_bridge.device import Settings
from firmware_bridge.errors import UserError
from firmware_bridge.logs.tables import table_chunk
from tests.support.broker import Subscriber, wait_for, write_config
from tests.support.trial import running

TRIANGLE = [[0, 0], [2, 0], [0, 2]]


@pytest.fixture
def config(tmp_path, broker):
    return write_config(tmp_path, broker.port)


@pytest.fixture
def view(tmp_path, config):
    with serve_configured(config, tmp_path / "lab", "127.0.0.1", 0) as url:
        yield urlsplit(url)


def request(view, method, path, body=None, **headers):
    with closing(HTTPConnection(view.netloc)) as connection:
        connection.request(method, path, body, headers)
        response = connection.getresponse()
        return response.status, response.read()


def post(view, **fields):
    _, answer = request(view, "POST", "/survey", json.dumps(fields), Authorization=f"Bearer {view.fragment}")
    return json.loads(answer)


def test_changes_need_the_token_which_no_page_gives_away(view, config):
    zone = json.dumps({"action": "zone", "name": "dock", "points": TRIANGLE})
    for headers in ({}, {"Authorization": "Bearer "}, {"Authorization": "Bearer é"}):
        assert request(view, "POST", "/survey", zone, **headers)[0] == 403
    assert load_config(config).zone == []
    for path in ("/", "/scene", "/survey"):
        status, body = request(view, "GET", path)
        assert status == 200 and view.fragment.encode() not in body


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:1", 200), ("[::1]:1", 200), ("other.example", 421), ("", 421), ("[", 421)],
)
def test_it_answers_only_to_its_own_names(view, host, status):
    assert request(view, "GET", "/scene", Host=host)[0] == status


def test_it_serves_its_own_files_alone_and_refuses_large_requests(view):
    assert request(view, "GET", "/../server.py")[0] == 404
    assert request(view, "POST", "/survey", **{"Content-Length": str(MAX_REQUEST_BYTES + 1)})[0] == 413


def test_a_zone_is_added_to_the_configuration_only_if_that_still_loads(view, config):
    name = 'dock" ]\\ é'
    assert "said" in post(view, action="zone", name=name, points=TRIANGLE)
    written = config.read_text()
    assert "two zones" in post(view, action="zone", name=name, points=TRIANGLE)["error"]
    assert "no area" in post(view, action="zone", name="line", points=[[0, 0], [1, 1], [2, 2]])["error"]
    assert config.read_text() == written
    (zone,) = load_config(config).zone
    assert (zone.name, zone.polygon) == (name, [(0, 0), (2, 0), (0, 2)])


def test_a_zone_that_cannot_be_saved_comes_back_as_text(view, config):
    config.unlink()
    assert '[[zone]]\nname = "dock"' in post(view, action="zone", name="dock", points=TRIANGLE)["error"]


def test_wrong_requests_get_their_cause(view):
    assert "Connect the sensors" in post(view, action="stand", points=[[0, 0]])["error"]
    assert "no [[sensor]]" in post(view, action="connect")["error"]
    assert "malformed" in post(view, action="stand", points="here")["error"]
    assert "no take 4" in post(view, action="remove", number=4)["error"]


def news(url, after=0):
    with urlopen(f"{url}news?after={after}") as answer:
        return json.load(answer)


def test_the_news_carries_the_sites_messages_and_no_broken_one(broker):
    with Subscriber(broker.port) as robot:
        robot.publish("wayfix/lab/broken/status", {"online": "perhaps"}, retain=True)
        robot.publish("wayfix/other/elsewhere/status", {"online": True}, retain=True)
        robot.publish("wayfix/lab/a%2Fb/status", {"online": False}, retain=True)
    with serve_view(Mqtt(port=broker.port), site="lab") as url:
        (notice,) = wait_for(lambda: news(url)["notices"])
        assert (notice["device"], notice["message"]) == ("a/b", {"online": False})
        assert news(url, news(url)["number"])["notices"] == []


def test_a_stored_status_has_its_own_age_and_a_cleared_device_is_gone(broker):
    with Subscriber(broker.port) as robot:
        robot.publish("wayfix/lab/a/status", {"online": True, "t": time.time() - 40}, retain=True)
        with serve_view(Mqtt(port=broker.port)) as url:
            assert wait_for(lambda: news(url)["notices"])[0]["heard_s"] >= 40
            robot.publish("wayfix/lab/a/truth", {"x": 1, "y": 2})
            robot.publish("wayfix/lab/a/status", b"", retain=True)
            wait_for(lambda: news(url)["notices"] == [{"site": "lab", "device": "a", "message": None}])


def undo(view):
    last = json.loads(request(view, "GET", "/survey")[1])["last_edit"]
    return post(view, action="undo", number=last["number"])


def stored_takes(survey):
    return [(take.path.name, take.info, entry_of(take.path)) for take in survey.takes()]


@pytest.fixture
def survey(view, tmp_path):
    """A standing take that was warned about, and a walk with no labels."""
    survey = Survey.open(tmp_path / "lab")
    for name, point in [("a", (1, 2)), ("b", None)]:
        with survey.write_take(TakeInfo("monday", name, point)) as take:
            for t in range(5):
                take.write(Stream("odometry", Settings()), table_chunk(t=t, x=t / 2, y=0, heading=0))
            take.keep_warnings(["It moved."] * bool(point))
    return survey


def test_every_edit_is_undone_in_turn(view, config, survey):
    edits = [
        {"action": "relabel", "number": 1, "points": [[5, 5]], "floor": "F1"},
        {"action": "anchor", "number": 2, "t": 1, "points": [[0, 0]]},
        {"action": "anchor", "number": 2, "t": 1, "points": [[3, 0]]},
        {"action": "unanchor", "number": 2, "anchor": 1},
        {"action": "remove", "number": 1},
        {"action": "restore", "number": 1},
        {"action": "zone", "name": "dock", "points": TRIANGLE},
        {"action": "rename zone", "zone": "dock", "name": "bay"},
        {"action": "remove zone", "zone": "bay"},
    ]
    states = []
    for edit in edits:
        states.append((stored_takes(survey), config.read_bytes()))
        assert "said" in post(view, **edit)
        assert (stored_takes(survey), config.read_bytes()) != states[-1]
    assert survey.takes()[0].warnings() == ["It moved."]
    for state in reversed(states):
        assert "said" in undo(view)
        assert (stored_takes(survey), config.read_bytes()) == state


def test_an_undo_overwrites_nobody_elses_change(view, config, survey):
    post(view, action="relabel", number=1, points=[[5, 5]])
    post(view, action="zone", name="dock", points=TRIANGLE)
    assert "no longer the last" in post(view, action="undo", number=1)["error"]
    relabel(survey, 1, (6, 6))
    config.write_text(f"{config.read_text()}# mine\n")
    assert ["changed since" in undo(view)["error"] for _ in range(2)] == [True, True]
    assert survey.takes()[0].info.point == (6, 6) and config.read_text().endswith("# mine\n")


def test_a_walk_cannot_be_moved_to_a_point(view, survey):
    assert "not a standing take" in post(view, action="relabel", number=2, points=[[5, 5]])["error"]
    assert survey.takes()[1].info.point is None


def test_the_configuration_keeps_its_link_and_its_permissions(view, config, tmp_path):
    real = config.rename(tmp_path / "real.toml")
    real.chmod(0o640)
    config.symlink_to(real)
    assert "said" in post(view, action="zone", name="dock", points=TRIANGLE)
    assert config.is_symlink() and real.stat().st_mode & 0o777 == 0o640 and "dock" in real.read_text()


HEAD = 'site = "lab"\ndevice = "robot"\n'
NAMES = st.text("ab#=[]\"'\\é", min_size=1, max_size=8)
STYLES = [
    "[[zone]]\n{name}\npolygon = [[0, 0], [2, 0], [0, 2]]\n",
    "  [[ zone ]]\n  polygon = [\n  [0, 0],\n\n  [2, 0],\n  [0, 2]\n]\n  {name}  # its name\n\n",
]


@given(
    names=st.lists(NAMES, min_size=3, max_size=3, unique=True),
    styles=st.tuples(*[st.sampled_from(STYLES)] * 2),
    newline=st.sampled_from(["\n", "\r\n"]),
    mark=st.sampled_from(["", "\ufeff"]),
)
def test_changing_a_zone_leaves_the_other_lines_as_they_are(names, styles, newline, mark):
    first, second, new = names

    def text(*zones):
        tables = [
            style.format(name=toml_line("name", n)) if n else ""
            for style, n in zip(styles, zones, strict=True)
        ]
        return f"{mark}{HEAD}{tables[0]}# the broker\n[mqtt]\nport = 1\n{tables[1]}".replace("\n", newline)

    assert with_zone_renamed(text(first, second), first, new) == text(new, second)
    assert with_zone_renamed(text(first, second), first, None) == text(None, second)
    assert with_zone_renamed(text(first, second), second, None) == text(first, None)
    with pytest.raises(UserError, match="two zones"):
        with_zone_renamed(text(first, second), first, second)


def test_a_zone_that_is_written_inline_is_left_to_an_editor():
    with pytest.raises(UserError, match="in an editor"):
        with_zone_renamed(f'{HEAD}zone = [{{ name = "a", polygon = {TRIANGLE} }}]', "a", None)


def test_a_busy_port_is_named(view, broker):
    with pytest.raises(UserError, match="another --port"), serve_view(Mqtt(port=broker.port), port=view.port):
        pass


def test_the_command_serves_loopback_with_the_bundles_plan(tmp_path, broker, small_site):
    config = write_config(tmp_path, broker.port, small_site.bundle)
    with running("view", "--config", config, "--port", 0, "--no-browser") as command:
        url = command.stdout.readline().strip()
        assert url.startswith("http://127.0.0.1:")
        assert json.load(urlopen(f"{url}scene"))["frame"] == Survey.open(small_site.survey).frame
        command.terminate()
        assert command.wait() == 0
