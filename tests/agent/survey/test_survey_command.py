"""`wayfix survey`, on the simulated robot's real transports."""

import itertools
import resource
import signal
import time
from datetime import date

import numpy as np
import pytest

from agent.config import load_config
from agent.survey.listing import entry_of
from agent.survey.plan_files import read_ros_map
from agent.survey.plans import save_plan
from agent.survey.store import Survey
from agent.survey.take import is_finished
from firmware_bridge.readings import Csi, Magnetic, Odometry
from tests.support.broker import RunningAgent, Subscriber, free_port, wait_for, write_config
from tests.support.command import wayfix
from tests.support.fake_witmotion import FakeWitMotion
from tests.support.trial import read_until, running, simulated_robot


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    with simulated_robot(tmp_path_factory.mktemp("robot")) as config:
        yield config


@pytest.fixture
def lab(tmp_path):
    return tmp_path / "lab"


def wait_until_saved(lab, seconds):
    wait_for(lambda: any(entry_of(path).seconds >= seconds for path in Survey.open(lab).take_files()))


def test_standing_from_a_script_and_at_the_prompt_on_another_day(config, lab):
    stand = ("survey", lab, "stand", "--seconds", 1, "--config", config)
    save_plan(read_ros_map(config.parent / "simulated-site" / "map.yaml"), Survey.open_or_begin(lab).folder)
    result = wayfix(*stand, "--at", 1.5, -2, "--visit", "monday")
    assert "Take 1: (1.5, -2)" in result.stdout and "off the floor plan" in result.stderr
    result = wayfix(*stand, input="3,5 4\n1 2 3\nwrong place\nundo\n<b>kitchen</b>\n")
    assert "'1 2 3' is not a point" in result.stderr and "Removed take 3." in result.stdout
    assert "off the floor plan" not in result.stderr
    assert result.stderr.count("mixes places") == 2
    takes, today = Survey.open(lab).takes(), date.today().isoformat()
    assert [(take.info.visit, take.info.point, take.info.place) for take in takes] == [
        ("monday", (1.5, -2), None),
        (today, (3.5, 4), None),
        (today, None, "<b>kitchen</b>"),
    ]
    for take in takes:
        assert take.info.simulated
        assert {link.name for link in take.load().of(Csi)} == {"tx1", "tx2", "tx3"}


def test_takes_get_their_floor_from_the_option_or_from_the_poses(config, lab, tmp_path):
    stand = ("survey", lab, "stand", "--at", 1, 2, "--seconds", 1, "--config", config)
    assert "(1, 2) on floor F1" in wayfix(*stand, "--floor", "F1").stdout
    assert "relabel 2 --floor" in wayfix(*stand).stderr
    cart = tmp_path / "cart.toml"
    cart.write_text(config.read_text().replace('"robot1"', '"cart"'))
    with (
        Subscriber(load_config(config).mqtt.port, "none") as robot,
        running("survey", lab, "drive", "--seconds", 2, "--floor", "f1", "--config", cart) as drive,
    ):
        for pose in itertools.cycle([{"x": 0, "y": 0}] * 3 + [{"x": 80, "y": 0, "floor": -1}] * 3):
            robot.publish("wayfix/lab/cart/pose", pose)
            time.sleep(0.1)
            if drive.poll() is not None:
                break
        assert (
            "0.0 m of route on floors -1, F1" in drive.stdout.read() and "jumped" not in drive.stderr.read()
        )
    truth = Survey.open(lab).takes()[2].load().truth
    assert set(zip(truth.pose[:, 0], truth.floor, strict=True)) == {(0, "F1"), (80, "-1")}


def test_an_action_without_its_survey_is_explained():
    assert "Name the survey first" in wayfix("survey", "stand", "--at", 1, 2, check=False).stderr
    assert "--place" in wayfix("survey", "stand", "--help").stdout


def test_a_walk_is_labelled_between_the_lines_sent_at_its_waypoints(config, lab, tmp_path):
    no_odometry = tmp_path / "cart.toml"
    no_odometry.write_text(config.read_text().replace('"robot1"', '"cart"'))
    with running("survey", lab, "walk", "--config", no_odometry) as walk:
        print("0 0\n1 0\n1 1\n\n", file=walk.stdin, flush=True)  # the route, its end, and setting off
        for seconds in (1, 3):
            read_until(walk.stderr, "Walk to")
            wait_until_saved(lab, seconds)
            print(file=walk.stdin, flush=True)
        assert walk.wait() == 0
        assert "Waypoint 3 of 3, by an even pace" in walk.stderr.read()
    positions = Survey.open(lab).takes()[0].load().positions
    assert np.allclose(positions[[0, -1]], [(0, 0), (1, 1)], atol=0.06)
    assert (np.isclose(positions[:, 1], 0) | np.isclose(positions[:, 0], 1)).all()


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGHUP, signal.SIGKILL])
def test_a_drive_that_is_ended_keeps_its_readings_and_labels(config, lab, how):
    with (
        Subscriber(load_config(config).mqtt.port, "wayfix/lab/robot1/pose") as poses,
        running("survey", lab, "drive", "--config", config) as drive,
    ):
        read_until(drive.stderr, "Recording")
        began = time.monotonic()
        wait_until_saved(lab, 2)
        time.sleep(0.3)  # so that the end does not come just after a sync
        drive.send_signal(how)
        recorded_s = time.monotonic() - began
        status, published = drive.wait(), [(pose["x"], pose["y"]) for pose in poses.json("pose")]
    (take,) = Survey.open(lab).takes()
    recording, is_crash = take.load(), how == signal.SIGKILL
    assert (status, is_finished(take.path)) == ((-how, False) if is_crash else (0, True))
    for reading in (
        recording.truth,
        *recording.of(Csi),
        recording.of(Magnetic)[0],
        recording.of(Odometry)[0],
    ):
        assert reading.t[-1] > recorded_s - (1.0 if is_crash else 0.5)
    assert set(map(tuple, recording.positions[:-10].tolist())) <= set(published)
    if is_crash:
        wayfix("survey", lab, "drive", "--seconds", 1, "--unlabelled", "--config", config)
        assert is_finished(take.path)
        assert [take.load().is_labelled for take in Survey.open(lab).takes()] == [True, False]


def test_a_second_recorder_is_turned_away(config, lab):
    with running("survey", lab, "drive", "--config", config) as first:
        read_until(first.stderr, "Recording")
        second = wayfix("survey", lab, "stand", "--at", 0, 0, "--config", config, check=False)
        assert "Another wayfix is recording" in second.stderr
        assert first.poll() is None


def test_a_full_disk_is_reported_and_what_was_saved_stays(config, lab):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, 150_000))

    result = wayfix("survey", lab, "drive", "--config", config, check=False, preexec_fn=limit_files)
    assert "Recording failed" in result.stderr
    assert Survey.open(lab).takes()[0].load().is_labelled


def test_it_says_when_the_agent_holds_the_sensors(config, lab, tmp_path, small_site):
    agents = tmp_path / "agent.toml"
    agents.write_text(f'bundle = "{small_site.bundle}"\n{config.read_text()}')
    with Subscriber(load_config(config).mqtt.port, "wayfix/+/+/status") as statuses, RunningAgent(agents):
        statuses.wait("status", lambda status: status.get("sensors", {}).get("nexmon", {}).get("signal"))
        result = wayfix("survey", lab, "stand", "--at", 0, 0, "--config", config, check=False)
    assert "`wayfix run` is running and holds the sensors" in result.stderr


def test_nothing_is_recorded_without_the_sensor_or_the_poses(lab, tmp_path):
    sensor = f'[[sensor]]\nkind = "witmotion"\nport = "{tmp_path / "absent"}"'
    config = write_config(tmp_path, free_port(), tables=sensor)
    result = wayfix("survey", lab, "drive", "--wait", 1, "--config", config, check=False)
    assert "Error: witmotion is" in result.stderr and "No poses" in result.stderr
    assert Survey.open(lab).take_files() == []


def test_a_sensor_that_is_unplugged_is_named_while_the_take_goes_on(lab, tmp_path):
    with FakeWitMotion(turn_rad_s=1.0) as sensor:
        table = f'[[sensor]]\nkind = "witmotion"\nport = "{sensor.port}"'
        config = write_config(tmp_path, free_port(), tables=table)
        with running("survey", lab, "drive", "--unlabelled", "--config", config) as drive:
            read_until(drive.stderr, "Recording")
            wait_until_saved(lab, 0.5)
            sensor.unplug()
            read_until(drive.stderr, "witmotion is failed")
            drive.terminate()
            assert drive.stdout.read().startswith("Take 1: unlabelled")


def test_only_a_moving_take_misses_the_broker(lab, tmp_path):
    with FakeWitMotion(turn_rad_s=1.0) as sensor:
        table = f'[[sensor]]\nkind = "witmotion"\nport = "{sensor.port}"'
        options = ("--seconds", 1, "--config", write_config(tmp_path, port := free_port(), tables=table))
        assert "broker" not in wayfix("survey", lab, "stand", "--at", 0, 0, *options).stderr.lower()
        assert f"Broker 127.0.0.1:{port}" in wayfix("survey", lab, "drive", "--unlabelled", *options).stderr


def test_simulated_takes_do_not_join_real_ones(config, lab, tmp_path):
    unmarked = tmp_path / "real.toml"
    unmarked.write_text(config.read_text().replace("simulated = true", ""))
    wayfix("survey", lab, "drive", "--seconds", 1, "--config", config)
    assert "holds simulated takes" in wayfix("survey", lab, "drive", "--config", unmarked, check=False).stderr
    assert "init --simulated" in wayfix("simulate-devices", "--config", unmarked, check=False).stderr
