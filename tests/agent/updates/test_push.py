import json
from contextlib import ExitStack
from pathlib import Path

import jsonschema
import msgspec
import pytest
from click.testing import CliRunner

from agent.cli import main
from agent.updates import fleet as operators
from agent.updates import receiver, signing
from agent.updates.protocol import CHUNK_BYTES, CHUNK_HEADER, signature_file
from models.bundle_file import bundle_id, load_bundle
from scripts.schemas import file_of
from tests.support.broker import Broker, RunningAgent, Subscriber, wait_for, write_config
from tests.support.bundles import install, sealed, unlike_the_site, variant
from tests.support.command import wayfix
from tests.support.fleet import Fleet
from tests.support.probation import moved, refitted

REPORTS = "wayfix/+/+/flash/report"
ACCESS_RULES = Path(__file__).parents[3] / "deploy" / "mosquitto" / "wayfix.acl"


def test_sign_and_push_through_a_broker_with_the_shipped_access_rules(tmp_path, small_site, sensor):
    (rules := tmp_path / "rules").write_text(ACCESS_RULES.read_text())
    (bundle := tmp_path / "new.bundle").write_bytes(data := variant(small_site.bundle, seed=1))
    with Broker(tmp_path, f"listener {{port}} 127.0.0.1\nallow_anonymous true\nacl_file {rules}") as broker:
        fleet = Fleet(tmp_path, broker.port, small_site.bundle, sensor)
        operator = write_config(tmp_path, broker.port, mqtt='username = "operator"', device="desk")
        pushing = ("bundle", "push", bundle, "--config", operator)
        with RunningAgent(fleet.config(mqtt='username = "robot1"')) as agent:
            assert "is not signed" in wayfix(*pushing, "--all", check=False).stderr
            wayfix("bundle", "sign", bundle, "--key", tmp_path / "operator.key", "--site", "lab")
            wait_for(lambda: "Connected" in agent.log)
            results = json.loads(wayfix(*pushing, "--all", "--json").stdout)
            assert results == [{"device": "robot1", "result": "good", "reason": None}]
            assert fleet.store().read().active.id == bundle_id(data)
            both = wayfix(*pushing, "--device", "robot1", "--device", "ghost", "--timeout", 4, check=False)
            assert "robot1: good" in both.stdout and "ghost: no answer" in both.stdout
            bundle.write_bytes(variant(small_site.bundle, seed=2))
            assert "changed since it was signed" in wayfix(*pushing, "--all", check=False).stderr
            ordering = ("--all", "--key", tmp_path / "operator.key", "--config", operator)
            assert "robot1: rolled back" in wayfix("bundle", "rollback", *ordering).stdout
            assert (
                "keeps no takes" in wayfix("collect", "-o", tmp_path / "takes", *ordering, check=False).stdout
            )


def test_a_push_without_the_right_signature_is_refused_before_any_data(fleet, tmp_path):
    data = variant(fleet.bundle, seed=1)
    signing.generate_key(tmp_path / "other.key")
    right = signing.sign(data, "lab", 1, fleet.key)
    offers = {
        "not signed": msgspec.structs.replace(right, key="", signature=b""),
        "does not trust": signing.sign(data, "lab", 1, signing.read_private_key(tmp_path / "other.key")),
        "signature is wrong": msgspec.structs.replace(right, serial=2),
        "signed for the site 'hall'": signing.sign(data, "hall", 1, fleet.key),
    }
    with fleet.running(), Subscriber(fleet.port) as operator:
        for junk in (b"", b"[" * 4000, b"\xff", b"{}", bytes(100_000)):
            operator.publish("wayfix/lab/robot1/flash/offer", junk)
            operator.publish("wayfix/lab/robot1/flash/chunk", junk)
        for cause, offer in offers.items():
            for _ in range(2):  # the second answer shows that the chunk has been dealt with
                seen = len(operator.json(REPORTS))

                def answer(offer=offer, seen=seen):
                    operator.publish("wayfix/lab/robot1/flash/offer", msgspec.json.encode(offer))
                    return operator.json(REPORTS)[seen:]

                wait_for(answer)
                operator.publish(
                    "wayfix/lab/robot1/flash/chunk", CHUNK_HEADER.pack(offer.serial, 0) + data[:99]
                )
            operator.wait(REPORTS, lambda report, cause=cause: cause in report["reason"])
        assert {report["state"] for report in operator.json(REPORTS)} == {"refused"}
    assert not list(fleet.store().folder.glob("incoming*")) and fleet.store().read().active.id == fleet.first


@pytest.mark.parametrize("cause", ["trusts no key", "names its bundle"])
def test_a_device_that_takes_no_pushes_says_so(fleet, cause):
    with fleet.running(**({"updates": ""} if "key" in cause else {"bundle": fleet.bundle})):
        (result,) = fleet.push(variant(fleet.bundle, seed=1))
    assert result.result == "refused" and cause in result.reason


def test_other_bytes_than_were_signed_are_refused_and_a_second_try_succeeds(fleet):
    data = variant(fleet.bundle, seed=1)
    flipped = data[:5000] + bytes([data[5000] ^ 1]) + data[5001:]
    with fleet.running(), Subscriber(fleet.port, "wayfix/+/+/flash/#") as subscriber:
        for wrong in (flipped, sealed(flipped), variant(fleet.bundle, seed=2)):
            (result,) = fleet.push(wrong, offer=signing.sign(data, "lab", 1, fleet.key))
            assert "not the bundle that was signed" in result.reason
            assert fleet.store().read().active.id == fleet.first
        assert fleet.push(data)[0].result == "good"
        subscriber.wait(REPORTS, lambda report: report["state"] == "good")
    for leaf in ("flash/offer", "flash/report"):
        validator = jsonschema.Draft202012Validator(json.loads(file_of(leaf).read_text()))
        assert {validator.is_valid(message) for message in subscriber.json(f"wayfix/+/+/{leaf}")} == {True}


def test_an_unforeseen_fault_in_the_checks_is_a_refusal(fleet, monkeypatch):
    monkeypatch.setattr(receiver, "vet", lambda data, config: 1 / 0)
    with fleet.running():
        (result,) = fleet.push(variant(fleet.bundle, seed=1))
    assert result.result == "refused" and "ZeroDivisionError" in result.reason


def test_a_replay_cannot_downgrade_even_after_a_rollback_and_a_restart(fleet):
    older, newer = variant(fleet.bundle, seed=1), variant(fleet.bundle, seed=2)
    with fleet.running():
        assert [fleet.push(older, 1)[0].result, fleet.push(newer, 2)[0].result] == ["good", "good"]
        assert "not above 2" in fleet.push(older, 1)[0].reason
    fleet.store().roll_back()
    fleet.store().roll_back()
    with fleet.running():
        assert "not above 2" in fleet.push(older, 1)[0].reason
        assert fleet.push(newer, 2)[0].result == "rolled back"
        assert fleet.store().read().active.id == fleet.first
        assert fleet.push(older, 3)[0].result == "good"


def test_a_signed_bundle_that_came_by_hand_is_not_downgraded_by_an_older_push(fleet, tmp_path):
    (file := tmp_path / "new.bundle").write_bytes(variant(fleet.bundle, seed=2))
    offer = signing.sign(file.read_bytes(), "lab", 2, fleet.key)
    signature_file(file).write_bytes(msgspec.json.encode(offer))
    wayfix("bundle", "install", file, "--config", fleet.config())
    with fleet.running():
        assert "not above 2" in fleet.push(variant(fleet.bundle, seed=1), 1)[0].reason


def test_a_transfer_resumes_after_both_sides_and_the_broker_restart(fleet, broker, monkeypatch):
    data, offsets, send = variant(fleet.bundle, seed=1), [], operators.Fleet.send

    def sending(pusher, device, leaf, payload):
        if leaf.endswith("chunk"):
            offsets.append(CHUNK_HEADER.unpack_from(payload)[1])
            if len(offsets) == 4:
                raise KeyboardInterrupt
            if len(offsets) == 6:
                return broker.restart()
        return send(pusher, device, leaf, payload)

    monkeypatch.setattr(operators.Fleet, "send", sending)
    with fleet.running(), pytest.raises(KeyboardInterrupt):
        fleet.push(data)
    with fleet.running():
        assert fleet.push(data)[0].result == "good"
    assert offsets == sorted(offsets) and set(offsets) == set(range(0, len(data), CHUNK_BYTES))


def test_the_others_get_a_bundle_only_if_the_first_keep_it(fleet):
    devices = ["a", "b/+#", "c"]
    with ExitStack() as stack, Subscriber(fleet.port) as subscriber:
        for number, device in enumerate(devices):
            stack.enter_context(fleet.running(f"robot{number}", name=device))
        subscriber.wait("wayfix/lab/c/position", lambda fix: fix["state"] == "tracking")
        results = fleet.push(unlike_the_site(fleet.bundle, frame="elsewhere"), devices=())
        assert [(r.device, r.result) for r in results] == [
            ("a", "rolled back"),
            ("b/+#", "not sent"),
            ("c", "not sent"),
        ]
        assert "it was lost" in results[0].reason and len(fleet.store("robot2").read().entries) == 1
        results = fleet.push(variant(fleet.bundle, seed=1), 2, devices=())
        assert {r.device: r.result for r in results} == dict.fromkeys(devices, "good")


def test_groups_get_it_in_turn_and_one_command_takes_it_back(fleet, tmp_path):
    key, groups = tmp_path / "operator.key", 'early = ["robot2"]\nlate = ["robot1", "robot2"]'
    (file := tmp_path / "new.bundle").write_bytes(data := variant(fleet.bundle, seed=1))
    signature_file(file).write_bytes(
        msgspec.json.encode(signing.sign(data, "lab", 1, fleet.key, "no probation"))
    )
    with ExitStack() as stack:
        agents = [stack.enter_context(fleet.running(f"robot{number}")) for number in (1, 2, 3)]
        assert (
            "It has 'early', 'late'"
            in fleet.command("bundle", "push", file, "--group", "x", groups=groups).stderr
        )
        pushing = ("bundle", "push", file, "--group", "early", "--group", "late", "--first", 0)
        assert fleet.command(*pushing, groups=groups).stdout.splitlines() == ["robot2: good", "robot1: good"]
        wait_for(lambda: [agent.status.bundle for agent in agents] == [bundle_id(data)] * 2 + [fleet.first])

        going_back = ("bundle", "rollback", "--key", key, "--json")
        assert f"'{bundle_id(data)}' on 2" in fleet.command(*going_back, "--all").stderr
        results = {
            r["device"]: r["result"] for r in json.loads(fleet.command(*going_back, file, "--all").stdout)
        }
        assert results == {"robot1": "rolled back", "robot2": "rolled back", "robot3": "unchanged"}
        wait_for(lambda: {agent.status.bundle for agent in agents} == {fleet.first})
        assert fleet.command(*going_back, "--group", "late", groups=groups).exit_code == 0  # and no further
        assert "not above" in fleet.command(*pushing, groups=groups).stdout
    assert {fleet.store(f"robot{number}").read().active.id for number in (1, 2, 3)} == {fleet.first}


def test_a_recall_needs_a_trusted_key_and_cannot_be_replayed(fleet, tmp_path):
    signing.generate_key(tmp_path / "other.key")
    new = install(fleet.store(), variant(fleet.bundle, seed=1), on_probation=False, serial=5)
    going_back = ("bundle", "rollback", new, "--device", "robot1", "--key")
    with fleet.running():
        assert "does not trust" in fleet.command(*going_back, tmp_path / "other.key").stdout
        replayed = fleet.command(*going_back, tmp_path / "operator.key", "--serial", 4)
        assert "not above 5" in replayed.stdout and replayed.exit_code == 1
    assert fleet.store().read().active.id == new


def test_a_shifted_bundle_stops_its_stage_unless_it_is_signed_as_moved(fleet, small_site, tmp_path):
    data = refitted(small_site.survey, load_bundle(fleet.bundle), moved(2))
    (file := tmp_path / "new.bundle").write_bytes(data)
    signing_it = ["bundle", "sign", str(file), "--key", str(tmp_path / "operator.key"), "--site", "lab"]
    pushing = ("bundle", "push", file, "--device", "robot1", "--first", 0)
    with fleet.running(), Subscriber(fleet.port) as subscriber:
        CliRunner().invoke(main, signing_it)
        failed = fleet.command(*pushing, "--group", "rest", groups='rest = ["robot2"]').stdout
        assert "robot1: rolled back - its survey's labels are shifted by 2.00 m" in failed
        assert "robot2: not sent" in failed
        assert {fix["bundle"] for fix in subscriber.json("position")} <= {fleet.first}
        CliRunner().invoke(main, [*signing_it, "--frame-moved"])
        assert fleet.command(*pushing).stdout == "robot1: good\n"
        subscriber.wait("position", lambda fix: fix["bundle"] == bundle_id(data))
        # The bundle from before the move was good here, so it is not held against the moved one.
        assert fleet.push(variant(fleet.bundle), signing.new_serial())[0].result == "good"
