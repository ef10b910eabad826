import json
import os
import shutil
import stat
from pathlib import Path

import msgspec
import pytest

from agent.mapping.comparison import Comparison
from agent.survey.store import Survey
from agent.tools import refresh
from agent.updates import signing
from agent.updates.judgement import Verdict
from agent.updates.protocol import Fetch
from models.bundle_file import bundle_id
from tests.support.broker import Subscriber
from tests.support.bundles import variant

KEEPING = "keep_takes_mb = 100"


def give_takes(fleet, device, survey):
    """As if the device had kept them. Returns their files, oldest first."""
    fleet.config(device)
    return Survey.open(Path(shutil.copytree(survey, fleet.store(device).folder / "recent"))).take_files()


def names(folder):
    return [str(take) for take in Survey.open(folder).takes()]


def test_takes_arrive_whole_and_once_and_the_broker_cannot_read_them(fleet, small_site, tmp_path):
    old, damaged, newest = give_takes(fleet, "robot1", small_site.survey)
    os.utime(old, (0, 0))
    damaged.write_bytes(damaged.read_bytes()[:5000] + bytes(9) + damaged.read_bytes()[5009:])
    (copy := newest.with_name("00004-later.mcap")).write_bytes(old.read_bytes())
    collecting = ("collect", "-o", takes := tmp_path / "takes", "--key", tmp_path / "operator.key")
    with fleet.running(keys=KEEPING), Subscriber(fleet.port, "wayfix/+/+/flash/take") as listener:
        first = fleet.command(
            *collecting, "--device", "robot1", "--most-mb", copy.stat().st_size / 1e6 + 0.01
        )
        assert first.exit_code == 0 and names(takes) == ["day1/robot1 loop"]
        again = fleet.command(
            *collecting, "--device", "robot1", "--device", "ghost", "--timeout", 3, "--json"
        )
        assert listener.messages and not any(b"MCAP" in message.payload for message in listener.messages)
    results = {row["device"]: row for row in json.loads(again.stdout)}
    assert (results["ghost"]["result"], again.exit_code) == ("no answer", 1)
    assert results["robot1"]["reason"].startswith("1 new take,")
    assert names(takes) == ["day1/robot1 loop", "day3/robot1 loop"]
    sent, got = Survey.open(small_site.survey).takes()[2], Survey.open(takes).takes()[1]
    assert [chunk.data for _, chunk in got.chunks()] == [chunk.data for _, chunk in sent.chunks()]
    assert stat.S_IMODE(takes.stat().st_mode) == 0o700


def test_a_device_sends_nothing_for_a_key_that_it_does_not_trust(fleet, small_site, tmp_path):
    give_takes(fleet, "robot1", small_site.survey)
    signing.generate_key(other := tmp_path / "other.key")
    with fleet.running(keys=KEEPING), Subscriber(fleet.port, "wayfix/+/+/flash/take") as listener:
        result = fleet.command("collect", "-o", tmp_path / "takes", "--device", "robot1", "--key", other)
    assert "does not trust" in result.stdout and result.exit_code == 1 and not listener.messages


@pytest.mark.parametrize("file", ["../bundles.json", "/etc/a.mcap", "../a.mcap", "a.mcap\n", ".mcap"])
def test_a_fetch_names_only_a_take(file):
    with pytest.raises(msgspec.ValidationError, match="file"):
        msgspec.convert({"site": "lab", "serial": 1, "reader": bytes(32), "file": file}, Fetch)


def test_a_refresh_pushes_only_what_does_as_well_on_takes_that_it_did_not_learn_from(
    fleet, small_site, tmp_path, monkeypatch
):
    """`adapt` and the verdict are stood in for. They have their own tests, and scripts/twelve_months.py."""
    new, learnt, judged = variant(fleet.bundle, seed=1), [], []

    def adapt(bundle, survey, takes, output):
        learnt[:] = names(takes)
        output.write_bytes(new)

    monkeypatch.setattr(refresh, "run_adapt", adapt)
    add = Comparison.add

    def judge(comparison, take):
        judged.append(str(take))
        add(comparison, take.between(0, 1))

    monkeypatch.setattr(Comparison, "add", judge)
    give_takes(fleet, "robot1", small_site.survey)
    (folder := tmp_path / "bundles").mkdir()

    def refreshed(word):
        monkeypatch.setattr(Comparison, "verdict", Verdict(word, "as the test says"))
        key = tmp_path / "operator.key"
        return fleet.command("refresh", small_site.survey, folder, "--device", "robot1", "--key", key)

    with fleet.running(keys=KEEPING):
        assert f"runs bundle '{fleet.first}', which is not in" in refreshed("better").stderr
        (folder / "first.bundle").write_bytes(variant(fleet.bundle))
        assert [refreshed(word).exit_code for word in ("worse", "undecided")] == [1, 0]
        assert fleet.store().read().active.id == fleet.first and len(list(folder.iterdir())) == 1
        assert refreshed("same").stdout.endswith("robot1: good\n")
    assert (
        fleet.store().read().active.id
        == bundle_id(new)
        == bundle_id(refresh.bundle_file(folder, bundle_id(new)).read_bytes())
    )
    assert (learnt, set(judged)) == (["day1/robot1 loop", "day3/robot1 loop"], {"day2/robot1 loop"})
