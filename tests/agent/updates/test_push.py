import json
import threading
from contextlib import ExitStack, contextmanager
from pathlib import Path

import jsonschema
import msgspec
import pytest

from agent.config import Mqtt, load_config
from agent.parts import parts_for
from agent.runtime.agent import Agent
from agent.runtime.feed import feeds_for
from agent.updates import push, receiver, signing
from agent.updates.bundles import Store
from agent.updates.protocol import CHUNK_BYTES, CHUNK_HEADER, signature_file
from agent.updates.swap import starting_bundle
from models.bundle_file import bundle_id, unpack
from scripts.schemas import file_of
from tests.support.broker import Broker, RunningAgent, Subscriber, wait_for, write_config
from tests.support.bundles import install, sealed, unlike_the_site, variant
from tests.support.command import wayfix
from tests.support.robot import replayed_sensor

TRUSTING = '[updates]\nkey_files = ["operator.key.pub"]\nprobation_s = 1\n'
REPORTS = "wayfix/+/+/flash/report"
ACCESS_RULES = Path(__file__).parents[3] / "deploy" / "mosquitto" / "wayfix.acl"


@pytest.fixture(scope="module")
def sensor(tmp_path_factory):
    return replayed_sensor(tmp_path_factory.mktemp("driven"))


class Fleet:
    """Agents in this process, each with its own store, and an operator."""

    def __init__(self, folder, port, bundle, sensor):
        self.folder, self.port, self.bundle, self.sensor = folder, port, bundle, sensor
        signing.generate_key(folder / "operator.key")
        self.key = signing.read_private_key(folder / "operator.key")
        self.first = bundle_id(variant(bundle))

    def store(self, device="robot1"):
        return Store(self.folder / device)

    def config(self, device="robot1", updates=TRUSTING, **options):
        if not self.store(device).read().entries:
            install(self.store(device), variant(self.bundle), on_probation=False)
        keys, tables = f'state_dir = "{device}"', updates + self.sensor
        return write_config(self.folder, self.port, keys=keys, tables=tables, device=device, **options)

    @contextmanager
    def running(self, device="robot1", name=None, **options):
        config, stop = load_config(self.config(device, **options)), threading.Event()
        config = msgspec.structs.replace(config, device=name or device)
        agent = Agent(config, starting_bundle(config), feeds_for(config.streams))
        agent.parts += parts_for(agent)
        (thread := threading.Thread(target=agent.run, args=[stop])).start()
        try:
            wait_for(lambda: agent.connection.connections)
            yield agent
        finally:
            stop.set()
            thread.join()

    def push(self, data, serial=1, offer=None, devices=("robot1",), first=1, timeout_s=90):
        offer = offer or signing.sign(data, "lab", serial, self.key)
        with push.Pusher(Mqtt(port=self.port), offer, data, timeout_s) as pusher:
            return list(pusher.roll_out(list(devices) or pusher.discover(), first))


@pytest.fixture
def fleet(tmp_path, broker, small_site, sensor, monkeypatch):
    """Its agents skip the trial in another process, which test_vetting.py covers."""
    monkeypatch.setattr(receiver, "vet", lambda data, config: unpack(data).card)
    return Fleet(tmp_path, broker.port, small_site.bundle, sensor)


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
    data, offsets, send = variant(fleet.bundle, seed=1), [], push.Pusher._send

    def sending(pusher, device, leaf, payload):
        if leaf.endswith("chunk"):
            offsets.append(CHUNK_HEADER.unpack_from(payload)[1])
            if len(offsets) == 4:
                raise KeyboardInterrupt
            if len(offsets) == 6:
                return broker.restart()
        return send(pusher, device, leaf, payload)

    monkeypatch.setattr(push.Pusher, "_send", sending)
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
