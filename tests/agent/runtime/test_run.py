"""`wayfix run` as a process, fed through the devices' real transports."""

import csv
import signal
import socketserver
import subprocess
import sys
import threading
import time
import uuid
from contextlib import ExitStack

import numpy as np
import pytest

from tests.support.broker import Broker, RunningAgent, Subscriber, wait_for, write_config
from tests.support.command import built_once, wayfix
from tests.support.netlink import in_private_network, send_log, timed_records
from tests.support.robot import (
    Esp32Board,
    FeitCsiServer,
    NexmonFirmware,
    Robot,
    links_of,
    replayed_sensor,
    simulate_small_world,
)

DEVICES = {"esp32": Esp32Board, "nexmon": NexmonFirmware, "feitcsi": FeitCsiServer}


@pytest.fixture(scope="module")
def mixed_bundle(tmp_path_factory):
    def build(folder):
        simulate_small_world(folder, DEVICES)
        wayfix("train", folder / "survey", "-o", folder / "site.bundle", "--no-report")

    return built_once(tmp_path_factory, "three-receivers", build) / "site.bundle"


def is_tracking(fix):
    return fix["state"] == "tracking"


def test_a_real_take_from_netlink_to_a_subscriber(request, data, wsr_los, tmp_path):
    if not in_private_network(request):
        return
    with (data / "wsr" / "los-test.csv").open() as manifest:
        rows = [row for row in csv.DictReader(manifest) if row["take"] == "arc01-run5"]
    files = {row["name"] or row["kind"]: data / "wsr" / row["file"] for row in rows}
    packets = [
        packet
        for row in rows
        if row["kind"] == "intel5300"
        for packet in timed_records(
            files[row["name"]], float(row["start"]), f"00:16:ea:00:00:0{row['name'][-1]}"
        )
    ]
    truth = np.genfromtxt(files["truth"], delimiter=",", names=True)
    sensor = f'[[sensor]]\nkind = "intel5300"\n{links_of("intel5300")}'
    with (
        Broker(tmp_path) as broker,
        Subscriber(broker.port) as subscriber,
        RunningAgent(write_config(tmp_path, broker.port, wsr_los.bundle, sensor)) as agent,
    ):
        subscriber.wait("status", lambda status: status["online"])
        zero = time.time()
        send_log(packets)
        assert agent.stop() == 0
        subscriber.wait("status", lambda status: not status["online"])
        assert "Traceback" not in agent.log
        assert "XNNPACK" not in agent.log

    settle_s, end_s = 2.0, min(truth["t"][-1], max(t for t, _ in packets))
    fixes = [fix for fix in subscriber.json("position") if settle_s <= fix["t"] - zero <= end_s]
    t, x, y = np.array([(fix["t"] - zero, fix["x"], fix["y"]) for fix in fixes], float).T
    error_m = np.hypot(x - np.interp(t, truth["t"], truth["x"]), y - np.interp(t, truth["t"], truth["y"]))
    print(f"{len(fixes) / (end_s - settle_s):.1f} fixes a second, {error_m.mean():.4f} m off")
    assert len(fixes) / (end_s - settle_s) == pytest.approx(10, abs=0.7)
    assert error_m.mean() < 0.05


@pytest.mark.parametrize("kind", DEVICES)
def test_each_receiver_gives_fixes_and_the_others_are_missed(kind, mixed_bundle, broker, tmp_path):
    with (
        DEVICES[kind](tmp_path) as device,
        Subscriber(broker.port) as subscriber,
        RunningAgent(write_config(tmp_path, broker.port, mixed_bundle, device.table)) as agent,
    ):
        subscriber.wait("status")
        with Robot({kind: device}) as robot:
            subscriber.wait("position", lambda fix: fix["x"] is not None and robot.error_m(fix) < 0.3)
            status = subscriber.wait("status", lambda status: "gets none from" in str(status.get("problems")))
    absent = status["problems"][0].partition("gets none from")[2]
    assert {name for name in DEVICES if name in absent} == DEVICES.keys() - {kind}
    assert status["sensors"][kind]["state"] == "ok"
    assert agent.log.count(status["problems"][0]) == 1


def test_an_unplugged_sensor_leaves_no_gap_and_comes_back(mixed_bundle, broker, tmp_path):
    def esp32_is(state):
        return lambda status: status["sensors"]["esp32"]["state"] == state

    with ExitStack() as stack:
        devices = {kind: stack.enter_context(device(tmp_path)) for kind, device in DEVICES.items()}
        subscriber = stack.enter_context(Subscriber(broker.port))
        tables = "".join(device.table for device in devices.values())
        agent = stack.enter_context(RunningAgent(write_config(tmp_path, broker.port, mixed_bundle, tables)))
        subscriber.wait("status")
        robot = stack.enter_context(Robot(devices))
        first = subscriber.wait("position", lambda fix: fix["x"] is not None and robot.error_m(fix) < 1)
        devices["esp32"].unplug()
        subscriber.wait_next("status", lambda status: "Plug the device in" in str(status.get("problems")))
        devices["esp32"].plug_in()
        plugged = time.time()
        assert subscriber.wait_next("status", esp32_is("ok"))["t"] - plugged < 5
        fixes = [fix for fix in subscriber.json("position") if fix["seq"] >= first["seq"]]
    assert np.diff([fix["t"] for fix in fixes]).max() < 0.35
    assert all(fix["x"] is not None for fix in fixes)
    assert "esp32 works again" in agent.log


def test_another_kind_of_csi_is_named(small_site, broker, tmp_path):
    with NexmonFirmware(tmp_path) as device, Subscriber(broker.port) as subscriber, Robot({"nexmon": device}):
        table = device.table.replace("nexmon-tx", "tx")
        with RunningAgent(write_config(tmp_path, broker.port, small_site.bundle, table)) as agent:
            status = subscriber.wait("status", lambda status: "but gets" in str(status.get("problems")))
    assert "30 subcarriers" in status["problems"][0]
    assert "52 subcarriers" in status["problems"][0]
    assert status["problems"][0] in agent.log
    assert {fix["state"] for fix in subscriber.json("position")} == {"lost"}


class FakeSystemd(socketserver.UnixDatagramServer):
    def __init__(self):
        self.address, self.lines = f"@wayfix-test-{uuid.uuid4()}", []
        super().__init__(self.address.replace("@", "\0"), None)
        threading.Thread(target=self.serve_forever).start()

    def finish_request(self, request, _):
        self.lines += request[0].decode().splitlines()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


def test_sighup_takes_a_good_configuration_and_outlives_a_wrong_one(small_site, broker, tmp_path):
    sensor = replayed_sensor(tmp_path)
    config = write_config(tmp_path, broker.port, small_site.bundle, sensor)
    with (
        Subscriber(broker.port) as subscriber,
        FakeSystemd() as systemd,
        RunningAgent(config, NOTIFY_SOCKET=systemd.address) as agent,
    ):
        subscriber.wait("position", is_tracking)
        for keys, bundle, cause in [
            ("rate_hx = 5", small_site.bundle, "Did you mean 'rate_hz'"),
            ("", tmp_path / "gone.bundle", "gone.bundle"),
            ('updates.key_files = ["gone.pub"]', small_site.bundle, "gone.pub"),
        ]:
            write_config(tmp_path, broker.port, bundle, sensor, keys)
            agent.process.send_signal(signal.SIGHUP)
            subscriber.wait_next("status", lambda status, cause=cause: cause in str(status.get("problems")))
        assert all(status["online"] for status in subscriber.json("status"))

        write_config(tmp_path, broker.port, small_site.bundle, f"{sensor}[ros2]")
        agent.process.send_signal(signal.SIGHUP)
        subscriber.wait("ros2")
        assert "Not reloaded" not in str(subscriber.wait_next("status"))
        assert agent.stop() == 0
        wait_for(lambda: "STOPPING=1" in systemd.lines)
    states = [line[:-2] for line in systemd.lines if line.endswith("=1") and "WATCHDOG" not in line]
    assert states == ["READY", *["RELOADING", "READY"] * 4, "STOPPING"]
    assert (np.diff([fix["seq"] for fix in subscriber.json("position")]) > 0).all()


def test_a_killed_agent_leaves_its_will_and_its_last_position_is_only_a_hint(small_site, broker, tmp_path):
    config = write_config(tmp_path, broker.port, small_site.bundle, replayed_sensor(tmp_path, 60))
    with Subscriber(broker.port) as subscriber:
        with RunningAgent(config):
            wait_for(lambda: list(tmp_path.glob("*.state/wayfix/position-*.json")))
        subscriber.wait("status", lambda status: status == {"online": False})
    with Subscriber(broker.port) as subscriber, NexmonFirmware(tmp_path) as silent:
        assert subscriber.wait("status") == {"online": False}
        with RunningAgent(write_config(tmp_path, broker.port, small_site.bundle, silent.table)):
            subscriber.wait("position", since=10)
    assert {(fix["state"], fix["x"]) for fix in subscriber.json("position")} == {("lost", None)}


NOTHING_LOADS_LATE = """
import sys
from pathlib import Path
from numba.core.dispatcher import Dispatcher
from agent.config import load_config
from agent.runtime.agent import Agent
from agent.runtime.feed import feeds_for
from agent.estimator.motion import Reckoned
from models.bundle_file import load_bundle
from tests.support.broker import wait_for
from tests.support.robot import running

def kernels():
    modules = [m for name, m in list(sys.modules.items()) if name.startswith(("agent", "models", "firmware"))]
    found = [item for module in modules for item in vars(module).values() if isinstance(item, Dispatcher)]
    return {(kernel.__name__, str(signature)) for kernel in found for signature in kernel.signatures}

config = load_config(Path(sys.argv[1]))
agent = Agent(config, load_bundle(Path(config.bundle)), feeds_for(config.streams))
agent.warm_up()
warm, states = kernels(), []
agent.on_fix.append(lambda fix: states.append(fix.state != "lost"))
with running(agent):
    wait_for(lambda: sum(states) > 40)
engine = agent.engine
engine.filter.predict(Reckoned(engine.bundle.card.motion, (0.1, 0.0, 0.0), 0.1, engine.dead_reckoning.wheels))
print(sorted(kernels() - warm))
"""


def test_no_kernel_is_loaded_once_readings_flow(mixed_bundle, broker, tmp_path, request):
    with ExitStack() as stack:
        devices = {kind: stack.enter_context(device(tmp_path)) for kind, device in DEVICES.items()}
        stack.enter_context(Robot(devices))
        config = write_config(tmp_path, broker.port, mixed_bundle, "".join(d.table for d in devices.values()))
        command = [sys.executable, "-c", NOTHING_LOADS_LATE, config]
        result = subprocess.run(command, capture_output=True, text=True, cwd=request.config.rootpath)
    assert result.stdout == "[]\n", result.stderr
