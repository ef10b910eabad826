import json
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit
from urllib.request import urlopen

import pytest

from agent.config import Mqtt, load_config
from agent.survey.store import Survey
from agent.tools.view.launch import serve_configured
from agent.tools.view.server import MAX_REQUEST_BYTES, serve_view
from firmware_bridge.errors import UserError
from tests.support.broker import Subscriber, write_config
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


def test_the_stream_carries_the_sites_messages_and_no_broken_one(broker):
    with Subscriber(broker.port) as robot:
        robot.publish("wayfix/lab/broken/status", {"online": "perhaps"}, retain=True)
        robot.publish("wayfix/other/elsewhere/status", {"online": True}, retain=True)
        robot.publish("wayfix/lab/a%2Fb/status", {"online": False}, retain=True)
    with serve_view(Mqtt(port=broker.port), site="lab") as url, urlopen(f"{url}events") as stream:
        events = (json.loads(line[5:]) for line in stream if line.startswith(b"data:"))
        (notice,) = next(event["notices"] for event in events if event["notices"])
        assert (notice["device"], notice["message"]) == ("a/b", {"online": False})
        assert next(events)["notices"] == []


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
