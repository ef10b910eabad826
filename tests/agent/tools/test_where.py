"""A laptop with named places and no coordinates, from its manifest to `where`."""

import json

import numpy as np
import pytest

from tests.support.broker import Broker, RunningAgent, Subscriber, free_port, write_config
from tests.support.command import wayfix

ROOMS = {"Kitchen": [-40, -70, -80, -60], "Study": [-70, -45, -62, -80], "=Hall": [-60, -62, -50, -50]}


def write_scans(path, levels, rng, first_address=0):
    rows = [
        f"{t},ap{first_address + n},{dbm + rng.normal(0, 2):.0f}"
        for t in range(60)
        for n, dbm in enumerate(levels)
    ]
    path.write_text("\n".join(["t,address,dbm", *rows]))


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder, rng, rows = tmp_path_factory.mktemp("home"), np.random.default_rng(0), ["visit,kind,file,place"]
    for day in range(3):
        for number, (room, levels) in enumerate(ROOMS.items()):
            write_scans(folder / f"{day}-{number}.csv", levels + rng.normal(0, 2, 4), rng)
            rows.append(f"{day},rssi,{day}-{number}.csv,{room}")
    (folder / "manifest.csv").write_text("\n".join(rows))
    write_scans(folder / "study.csv", ROOMS["Study"], rng)
    write_scans(folder / "cafe.csv", ROOMS["Study"], rng, first_address=10)
    wayfix("import", folder / "manifest.csv", "-o", folder / "survey")
    assert (
        "The right place in 100%" in wayfix("train", folder / "survey", "-o", folder / "home.bundle").stdout
    )
    return folder


def config(folder, port, home, scans):
    tables = f'[[sensor]]\nkind = "rssi"\nfile = "{home / scans}"'
    return write_config(folder, port, home / "home.bundle", tables)


def test_with_no_broker_it_asks_the_sensors(home, tmp_path):
    assert wayfix("where", "--config", config(tmp_path, free_port(), home, "study.csv")).stdout.startswith(
        "Study ("
    )


def test_a_place_that_was_not_surveyed_is_unknown(home, tmp_path):
    result = wayfix("where", "--config", config(tmp_path, free_port(), home, "cafe.csv"), "--timeout", 3)
    assert result.stdout == "unknown\n"


def test_a_running_agent_publishes_the_place_and_answers_for_the_sensors(home, tmp_path):
    (tmp_path / "asker").mkdir()
    with (
        Broker(tmp_path) as broker,
        Subscriber(broker.port) as subscriber,
        RunningAgent(config(tmp_path, broker.port, home, "study.csv")),
    ):
        subscriber.wait("position", lambda fix: fix["place"] == "Study" and fix["x"] is None)
        asker = config(tmp_path / "asker", broker.port, home, "cafe.csv")
        fix = json.loads(wayfix("where", "--config", asker, "--json").stdout)
    assert fix["place"] == "Study" and fix["place_probability"] > 0.5
